// Package jit turns a [vec.Program] into machine code: x86-64 with AVX2 or AVX-512,
// or arm64 with NEON. It knows primitives only, never an instruction or a kernel, and a
// property test holds its code equal to the portable runner's.
package jit

import (
	"errors"
	"math/bits"
	"sync"

	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Level is a way to run programs.
type Level uint8

// The levels. Those of x86 are in order of speed.
const (
	Portable Level = iota
	AVX2
	AVX512
	NEON
)

// levels has what the shared code must know of each level.
var levels = [...]struct {
	name string
	// splits is how many times a row is halved to give pieces.
	splits uint8
	// registers counts the vector registers. Those from firstValue on hold values.
	registers  int
	firstValue reg
	// reach bounds a program's code and constants together.
	reach int
}{
	Portable: {name: "portable"},
	AVX2:     {name: "avx2", splits: 2, registers: 16, firstValue: firstValueReg, reach: chunkBytes / 2},
	AVX512:   {name: "avx512", splits: 1, registers: 32, firstValue: firstValueReg, reach: chunkBytes / 2},
	NEON:     {name: "neon", splits: 2, registers: 16, firstValue: neonFirstValue, reach: a64.Reach},
}

func (l Level) String() string { return levels[l].name }

// onHost reports whether the host can run the level.
func (l Level) onHost() bool { return l == Portable || l == Best() || l == AVX2 && Best() == AVX512 }

// A Compiler owns machine code. One goroutine at a time may use it, while any run its code.
type Compiler struct {
	level  Level
	chunks []*chunk
	bytes  int
	// generator is kept for its buffers.
	generator generator
}

// New returns a compiler for the level, or for the best that the host has if it lacks that.
func New(level Level) *Compiler {
	if !level.onHost() {
		level = Best()
	}
	c := &Compiler{level: level}
	c.generator.init(c.level)
	return c
}

// Compile prepares a program. If whole, it will only run with all lanes active.
func (c *Compiler) Compile(p *vec.Program, whole bool) vec.Code {
	if code := c.machineCode(p, whole); code != nil {
		return code
	}
	return vec.Portable(p, whole)
}

// Tailors reports whether the compiler takes tailored programs.
func (c *Compiler) Tailors() bool {
	return c.generator.tailor != nil && c.level != Portable
}

// CompileTailored is Compile for a tailored program. It returns nil if the host cannot run it.
func (c *Compiler) CompileTailored(p *vec.Program, whole bool) vec.Code {
	if !c.Tailors() {
		return nil
	}
	return c.machineCode(p, whole)
}

// machineCode returns nil if the host cannot run the program as machine code.
func (c *Compiler) machineCode(p *vec.Program, whole bool) vec.Code {
	if c.level == Portable {
		return nil
	}
	g := &c.generator
	g.generate(p, whole)
	if g.lacking || len(g.code)+len(g.pool) >= levels[c.level].reach {
		return nil
	}
	entry, err := c.place(g)
	if err != nil {
		// A host may forbid executable memory. The results are the same without it.
		c.level = Portable
		return nil
	}
	return &native{entry: entry, start: entry + uintptr(g.start), calls: g.calls}
}

var lasting struct {
	sync.Mutex
	*Compiler
}

// Lasting prepares a program for whole warps that is never freed. Any goroutine may call it.
func Lasting(p *vec.Program) vec.Code {
	lasting.Lock()
	defer lasting.Unlock()
	if lasting.Compiler == nil {
		lasting.Compiler = New(Best())
	}
	return lasting.Compile(p, true)
}

// Bytes is the size of the code so far.
func (c *Compiler) Bytes() int { return c.bytes }

// Reset frees all code, none of which may run again.
func (c *Compiler) Reset() error {
	var err error
	for _, ch := range c.chunks {
		err = errors.Join(err, ch.unmap())
	}
	c.chunks, c.bytes = nil, 0
	return err
}

// native is a program in machine code. To call Go it returns, and is entered again.
type native struct {
	entry, start uintptr
	calls        []vec.Bound
}

func (n *native) Entry() uintptr { return n.start }

func (n *native) Run(m *vec.Machine, warps uint32) error {
	m.Pending, m.Gang = warps, warps
	for pc := n.entry; ; pc = m.Resume {
		enter(m, pc)
		if m.Pending == 0 {
			return nil
		}
		if s := m.Running(); s != nil {
			n = s.Code.(*native)
		}
		if err := m.Invoke(&n.calls[m.Callout], bits.TrailingZeros32(m.Pending), m.Call.Lanes); err != nil {
			return err
		}
	}
}
