package vec

import (
	"sync"
	"unsafe"
)

// Slot is a byte offset in a warp's frame, the memory that holds its registers.
type Slot uint32

// The words of a frame that every program knows.
const (
	ActiveSlot  Slot = 0 // the lanes that run
	OutcomeSlot Slot = 4 // those of them for which the program's outcome held
	FirstSlot   Slot = 8
)

// Frame is the start of one warp's state.
type Frame struct{ p unsafe.Pointer }

// FrameAt is the frame that starts at mem[0].
func FrameAt(mem []Row) Frame { return Frame{unsafe.Pointer(&mem[0])} }

// Word is the word at a slot.
func (f Frame) Word(s Slot) *uint32 { return (*uint32)(unsafe.Add(f.p, s)) }

// Row is the row at a slot.
func (f Frame) Row(s Slot) *Row { return (*Row)(unsafe.Add(f.p, s)) }

// Window is the window at a slot.
func (f Frame) Window(s Slot) *Window { return (*Window)(unsafe.Add(f.p, s)) }

// Sizes of a [Machine].
const (
	// MaxOps bounds a program, and so the scratch rows that it can need.
	MaxOps       = 4096
	MachineWords = 32
	WindowCount  = 1024
)

// A Machine is one host thread's place to run programs.
type Machine struct {
	// Frames is the frame of warp 0; each later one lies Stride bytes on.
	Frames    Frame
	Constants unsafe.Pointer
	Call      Call
	// Stage is the one that runs, if the caller uses stages. A link changes it.
	Stage  *Stage
	Stride uintptr

	// A run may follow links whose rank is below Bound, for as long as Budget pays the stages' costs.
	Bound  uint64
	Budget uint32
	// Ranks gathers the bits of the ranks of the links that are followed.
	Ranks uint64
	// Gang is the warps of the run.
	Gang uint32

	// The warps in which the outcome held for some active lane, and failed for some.
	// Machine code keeps the pair in one register.
	Held, Failed uint32

	// Alone says that no other machine is running, so that atomics need no lock.
	Alone bool
	// Changes becomes non-zero when an atomic changes Wide memory. The executor notes other changes there too.
	Changes uint64

	// Where machine code left off to call Go.
	Resume  uintptr
	Pending uint32
	Callout uint32

	Words   [MachineWords]uint32
	Windows [WindowCount]SiteWindow

	// CounterOffset is how far the machine's copy of a [Counter] lies from the first.
	CounterOffset uintptr
}

// scratched is a machine followed by the rows for values that have no place in a frame.
type scratched struct {
	Machine
	_    [(RowBytes - unsafe.Sizeof(Machine{})%RowBytes) % RowBytes]byte
	rows [ScratchRows]Row
}

// ScratchOffset is the distance from a [Machine] to its scratch rows.
const ScratchOffset = unsafe.Offsetof(scratched{}.rows)

// ScratchRows leaves room beyond a program's values for machine code's own use, and then for an inner frame.
const ScratchRows = MaxOps + 48 + innerRows

// A machine is much of what a device allocates, so a test that opens many would mostly collect garbage.
var machines = sync.Pool{New: func() any { return new(scratched) }}

// NewMachine returns a machine whose calls carry host. Its scratch rows hold anything.
func NewMachine(host Host) *Machine {
	s := machines.Get().(*scratched)
	s.Call.Host, s.Call.scratch = host, unsafe.Pointer(&s.rows)
	return &s.Machine
}

// Release passes the memory of a machine that will not run again to a later one.
func (m *Machine) Release() {
	*m = Machine{}
	machines.Put((*scratched)(unsafe.Pointer(m)))
}

// Frame is the frame of a warp.
func (m *Machine) Frame(warp int) Frame {
	return Frame{unsafe.Add(m.Frames.p, uintptr(warp)*m.Stride)}
}

// Slots hands out scratch rows, and takes them back for reuse.
type Slots struct {
	free []uint32
	next uint32
}

// Take is the byte offset of a free row.
func (s *Slots) Take() uint32 {
	if n := len(s.free); n > 0 {
		offset := s.free[n-1]
		s.free = s.free[:n-1]
		return offset
	}
	s.next += RowBytes
	return s.next - RowBytes
}

// Reset frees every row.
func (s *Slots) Reset() { s.free, s.next = s.free[:0], 0 }

// Give frees a row.
func (s *Slots) Give(offset uint32) { s.free = append(s.free, offset) }
