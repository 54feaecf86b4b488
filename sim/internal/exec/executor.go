// Package exec runs grids: it fetches SASS, has package isa give each
// instruction its meaning, and schedules the warps of a block in gangs.
package exec

import (
	"sync"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/jit"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Slack is how many readable bytes must follow what [Memory.Lookup] returns.
const Slack = vec.Slack

// Memory is the address space. Several workers may call it at once. What it
// returns is used only until the Run, or the run of Steps, that asked has ended.
type Memory interface {
	// Lookup returns the extent around addr that kernels may access. Its host
	// address is congruent to base modulo 16.
	Lookup(addr hw.VA) (base hw.VA, data []byte, ok bool)
	// Explain says why kernels may not access addr.
	Explain(addr hw.VA) (hw.FaultKind, string)
	// Parameter says which of a kernel's parameters, in bank 0, point into the buffer that addr is blamed on.
	Parameter(kernel hw.VA, bank0 []byte, addr hw.VA) string
	// Code returns the named function that holds addr.
	Code(addr hw.VA) (hw.Code, bool)
	// Fetch returns the mapping's bytes from addr on, or nil.
	Fetch(addr hw.VA) []byte
}

// Config describes an [Executor].
type Config struct {
	GPU     hw.GPU
	Memory  Memory
	Workers int
	// Seed, if not zero, varies how the warps of a grid with hooks interleave.
	Seed     uint64
	Clock    func() time.Duration
	ClockMHz int
	// Contended says that other executors may run on the same memory, so that even a lone worker's atomics lock.
	Contended bool
	// Portable uses plain Go even where the host could run machine code.
	Portable bool
}

// An Executor is the SMs of one GPU, with their instruction cache. One goroutine drives it.
type Executor struct {
	Config
	workers []*worker

	// building guards the compiler and every program's segments.
	building sync.Mutex
	compiler *jit.Compiler
	programs map[programKey]*program
	// epoch counts the invalidations of code.
	epoch uint64

	pace

	liveGrids  int
	freeGrids  []*Grid
	freeBlocks []*Block
}

// New returns an executor with no work.
func New(cfg Config) *Executor {
	level := jit.Best()
	if cfg.Portable {
		level = jit.Portable
	}
	cfg.Workers, cfg.ClockMHz = max(cfg.Workers, 1), max(cfg.ClockMHz, 1)
	return &Executor{Config: cfg, compiler: jit.New(level), programs: map[programKey]*program{}, pace: usualPace}
}

// InvalidateCode makes later launches see the code that memory now holds.
func (e *Executor) InvalidateCode() { e.epoch++ }

// Close frees the machine code, and leaves its largest memory to later executors.
func (e *Executor) Close() error {
	for _, w := range e.workers {
		w.Release()
	}
	for _, g := range e.freeGrids {
		spareBanks.Put(g.bankMemory)
	}
	e.workers, e.freeGrids = nil, nil
	return e.compiler.Reset()
}

func (e *Executor) worker(i int) *worker {
	for len(e.workers) <= i {
		w := newWorker(e)
		w.number = len(e.workers)
		w.CountAs(w.number)
		e.workers = append(e.workers, w)
	}
	return e.workers[i]
}

// Recycled takes a value from a free list, or makes one.
func Recycled[T any](free *[]*T) *T {
	n := len(*free)
	if n == 0 {
		return new(T)
	}
	v := (*free)[n-1]
	*free = (*free)[:n-1]
	return v
}
