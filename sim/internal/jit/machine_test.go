package jit

import (
	"io"
	"math/rand/v2"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"testing"

	"golang.org/x/arch/arm64/arm64asm"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A lacking machine has no accesses, and none of some primitives.
// No machine fuses those, as it would not if it lacked them.
type lacking struct{ machine }

func (l lacking) compute(id vec.ID, op *vec.Op) bool {
	lacks := []vec.Kind{vec.Add, vec.Shuffle, vec.Ballot, vec.FMul, vec.DAdd, vec.UnzipOdd, vec.MaskXor}
	return !slices.Contains(lacks, op.Kind) && l.machine.compute(id, op)
}

func (lacking) serves(*vec.Access) bool { return false }
func (lacking) groups(*vec.Access) bool { return false }

func TestGoDoesWhatAMachineLacks(t *testing.T) {
	eachLevel(t, func(t *testing.T, c *Compiler) {
		c.generator.host = lacking{c.generator.host}
		compareWithPortable(t, c, 40)
	})
}

// TestNEONKeepsToItsRegisters runs on any host. The disassembler also refuses whatever is newer than Armv8.0.
func TestNEONKeepsToItsRegisters(t *testing.T) {
	reserved := regexp.MustCompile(`\b[XW](18|27|28|29)\b|^\w+ SP,|SP,#-?\d+\]!|\[SP\],`)
	routines := map[routine]bool{}
	check := func(b *buffer) {
		for code := range slices.Chunk(b.code, 4) {
			inst, err := arm64asm.Decode(code)
			if err != nil || reserved.MatchString(inst.String()) {
				t.Fatalf("%x is %v (%v)", code, inst, err)
			}
		}
	}
	var g generator
	g.init(NEON)
	for seed := range uint64(6) {
		g.generate(randomProgram(rand.New(rand.NewPCG(seed, 0)), seed%2 == 0, nil), seed%2 == 0)
		check(&g.buffer)
		for _, ref := range g.refs {
			if !routines[ref.to] {
				routines[ref.to] = true
				check(g.host.assemble(ref.to))
			}
		}
	}
}

// roundsDown adds a little to row 1 many times, which changes nothing only if each sum is rounded down.
func roundsDown(additions int) *vec.Program {
	b := vec.NewBuilder(true)
	x := b.Row(vec.RowBytes)
	for range additions {
		x = b.FAdd(x, b.Const(0x33c00000), fp.Down)
	}
	b.SetRow(vec.RowBytes, x)
	b.Decide(b.False())
	return b.Finish()
}

// TestLinkedCodeSurvivesSignals has threads spin in stages that link to others as those are made,
// while the profiler and the collector interrupt them.
func TestLinkedCodeSurvivesSignals(t *testing.T) {
	const one, threads, stages, laps = 0x3f800000, 2, 20, 300
	if pprof.StartCPUProfile(io.Discard) == nil {
		defer pprof.StopCPUProfile()
	}
	eachLevel(t, func(t *testing.T, c *Compiler) {
		ring := make([]vec.Stage, stages)
		compile := func(s *vec.Stage) {
			s.Code = c.Compile(roundsDown(50), true)
			s.Entry, s.Cost = s.Code.Entry(), 1
		}
		compile(&ring[0])
		var all sync.WaitGroup
		for range threads {
			all.Go(func() {
				m, frame := vec.NewMachine(nil), []vec.Row{{vec.AllLanes}, {one}}
				m.Frames, m.Bound = vec.FrameAt(frame), 1
				// The budget is spent only once the ring is closed.
				for m.Budget = 1; m.Budget > 0; runtime.Gosched() {
					m.Stage, m.Budget = &ring[0], stages*laps
					if err := ring[0].Code.Run(m, 1); err != nil || frame[1][0] != one {
						t.Errorf("error %v, and the sum is %#x", err, frame[1][0])
						return
					}
				}
			})
		}
		for i := 1; i < stages; i++ {
			compile(&ring[i])
			ring[i-1].Link(vec.NoLane, &ring[i], 0)
		}
		ring[stages-1].Link(vec.NoLane, &ring[0], 0)
		runtime.GC()
		all.Wait()
	})
}

// TestLongestProgram has more code than arm64's branches reach, and more values than lie near any register.
func TestLongestProgram(t *testing.T) {
	eachLevel(t, func(t *testing.T, c *Compiler) {
		for _, curves := range []int{300, vec.MaxOps/3 - 10} {
			b := vec.NewBuilder(true)
			values := []vec.V{b.Row(vec.RowBytes)}
			for i := range curves {
				values = append(values, b.Interpolate(fp.Exp2, b.Add(values[i], values[0])))
			}
			sum := b.Const(0)
			for _, v := range values {
				sum = b.Xor(sum, v)
			}
			b.SetRow(2*vec.RowBytes, sum)
			p, m := b.Finish(), vec.NewMachine(nil)
			frame := randomFrame(rand.New(rand.NewPCG(0, 0)), true)
			want := runOn(t, m, vec.Portable(p, true), frame, nil, 1)
			if diff := want.diff(runOn(t, m, c.Compile(p, true), frame, nil, 1)); diff != "" {
				t.Fatalf("%d curves (-portable +machine code):\n%s", curves, diff)
			}
		}
	})
}
