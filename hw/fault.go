package hw

import (
	"fmt"
	"strings"
)

// FaultKind says what a GPU program did wrong. Match one with [errors.Is].
type FaultKind string

// The kinds of fault and finding. The strings are those of the JSON output.
const (
	ErrOutOfBounds   FaultKind = "out-of-bounds"
	ErrMisaligned    FaultKind = "misaligned"
	ErrHazard        FaultKind = "hazard"
	ErrRace          FaultKind = "race"
	ErrMemoryModel   FaultKind = "memory-model"
	ErrUnwrittenRead FaultKind = "unwritten-read"
	ErrUseAfterFree  FaultKind = "use-after-free"
	ErrStale         FaultKind = "stale"
	ErrBarrier       FaultKind = "barrier"
	ErrCollective    FaultKind = "collective"
	ErrDeadlock      FaultKind = "deadlock"
	ErrTimeout       FaultKind = "timeout"
	ErrTrap          FaultKind = "trap"
	ErrBadCommand    FaultKind = "bad-command"
	ErrTexture       FaultKind = "texture"
	ErrLost          FaultKind = "gpu-lost"
	// ErrNaN and ErrInf are a NaN and an infinity that arithmetic made and that reached memory, where that is trapped.
	ErrNaN FaultKind = "nan"
	ErrInf FaultKind = "inf"
	// ErrDifference is a result that differs from that of an earlier run.
	ErrDifference FaultKind = "difference"
	// ErrOverhang is a tensor store that changes data past the end of a row, since a card writes whole 16 bytes.
	ErrOverhang FaultKind = "overhang"
	// ErrSkippedWork marks an estimate that depends on work which it did not simulate.
	ErrSkippedWork FaultKind = "skipped-work"
)

func (k FaultKind) Error() string { return string(k) }

// Warning reports whether a correct program may have findings of this kind.
func (k FaultKind) Warning() bool {
	return k == ErrSkippedWork || k == ErrMemoryModel || k == ErrOverhang
}

// Site is one thread at one instruction. A card fills in little of it.
type Site struct {
	Kernel        string // empty when no kernel is involved
	Function      string // set when the instruction is in code that the kernel calls
	PC            uint32 // bytes from the start of the kernel, or of Function
	Instruction   string
	Source        string // "file.cu:line", for code built with -lineinfo
	Block, Thread Dim3
}

func (s Site) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "kernel %s", s.Kernel)
	if s.Function != "" {
		fmt.Fprintf(&b, " in %s", s.Function)
	}
	if s.Source != "" {
		fmt.Fprintf(&b, " (%s)", s.Source)
	}
	if s.Instruction != "" {
		fmt.Fprintf(&b, ", pc %#x `%s`, block %v thread %v", s.PC, s.Instruction, s.Block, s.Thread)
	}
	return b.String()
}

// A Fault is something that a GPU program did wrong.
type Fault struct {
	Kind   FaultKind
	Site   Site
	Other  Site   // the other side of a finding that has two, such as a race
	Addr   VA     // the offending address, where there is one
	Detail string // what happened: buffer and offset, channel and ring entry, the other access
	// Parameter says which of the kernel's parameters point into the buffer, as in "parameter 1 (y)". They count from 0.
	Parameter string
}

func (f *Fault) Error() string {
	if f.Site.Kernel == "" {
		return fmt.Sprintf("%s: %s", f.Kind, f.Detail)
	}
	if f.Parameter != "" {
		return fmt.Sprintf("%s: %s: %v; the buffer is its %s", f.Kind, f.Detail, f.Site, f.Parameter)
	}
	return fmt.Sprintf("%s: %s: %v", f.Kind, f.Detail, f.Site)
}

func (f *Fault) Unwrap() error { return f.Kind }
