package jit

import (
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

const (
	testWarps = 3
	testBytes = 1024
	frameRows = 24 // row 0 holds the words and masks
)

var corners = []uint32{
	0, 1, 2, 31, 32, 33, 63, 64, 0xffffffff, 0x80000000, 0x7fffffff, 0x7f800000, 0xff800000, 0x7fc00001, 0xff800123,
	0x00000007, 0x00800000, 0x3f800000, 0x3f800001, 0x337ffffe,
	0x4f000000, 0xcf000000, 0x477ff000, 0x33000001, 0x3f000000,
	0x7ff00000, 0xfff00000, 0x7ff80001, 0x7ff40000, 0x3ff00000, 0x41e00000, 0xc1e00000, 0x7c01, 0xfc00, 0x83ff,
}

func word(r *rand.Rand) uint32 {
	if r.IntN(2) == 0 {
		return corners[r.IntN(len(corners))]
	}
	return r.Uint32()
}

func lanes(r *rand.Rand) uint32 {
	return []uint32{vec.AllLanes, r.Uint32() | 1<<r.IntN(32), 1 << r.IntN(32), vec.AllLanes << r.IntN(32)}[r.IntN(4)]
}

func eachLevel(t *testing.T, test func(t *testing.T, c *Compiler)) {
	for _, level := range []Level{AVX2, AVX512, NEON} {
		t.Run(level.String(), func(t *testing.T) {
			if !level.onHost() {
				t.Skipf("the host or the build has no %v", level)
			}
			c := New(level)
			test(t, c)
			if c.level != level {
				t.Error("the compiler got no executable memory")
			}
			if err := c.Reset(); err != nil {
				t.Error(err)
			}
		})
	}
}

// randomAccess loads, stores or updates mem through one of two windows, of which the second covers nothing.
// An address must be a multiple of 16 below half of mem.
func randomAccess(r *rand.Rand, b *vec.Builder, mem []byte, when vec.M, address vec.V, data func() vec.V) []vec.V {
	a := vec.Access{Store: r.IntN(8) == 0, Signed: r.IntN(2) == 0, Size: 1 << r.IntN(5)}
	if r.IntN(8) == 0 {
		a.Store = false
		a.Size = 4
		a.Update = 1 + vec.Update(r.IntN(int(vec.Updates-1)))
	}
	if r.IntN(8) == 0 {
		a.Window.Index = 1
	}
	var loaded []vec.V
	for range 1 + r.IntN(4) {
		in := []vec.V{address}
		for i := 0; i < a.Update.Operands()*a.Words() && (a.Store || a.Update != vec.NoUpdate); i++ {
			in = append(in, data())
		}
		a.Offset = r.Int32N(6) * int32(a.Size)
		for _, x := range b.Access(when, a, plainAccess(a, 0, mem, new(int)), in...) {
			loaded = append(loaded, b.Select(when, x, b.Const(0)))
		}
	}
	return loaded
}

// counters are those of the random programs, which run on the second of two machines.
var counters = func() [2]vec.Counter {
	set := vec.Counters{Machines: 2}
	return [...]vec.Counter{set.New(), set.New()}
}()

// subtractInside works in the frame of a call's inner machine.
func subtractInside(c *vec.Call) error {
	row := func(n vec.Slot) *vec.Row { return c.Inner().Frames.Row(n * vec.RowBytes) }
	vec.Primitive(vec.Sub)(row(3), row(1), row(2), nil, 0)
	vec.Primitive(vec.Sub)(row(4), row(2), row(1), nil, 0)
	c.TakeInner()
	return nil
}

// randomProgram draws from every primitive, with enough live values to spill.
func randomProgram(r *rand.Rand, whole bool, mem []byte) *vec.Program {
	b := vec.NewBuilder(whole)
	rows, masks := []vec.V{b.Lane()}, []vec.M{b.Active()}
	rowSlot := func() vec.Slot { return vec.Slot(1+r.IntN(frameRows-1)) * vec.RowBytes }
	wordSlot := func() vec.Slot { return vec.FirstSlot + 4*vec.Slot(r.IntN(4)) }
	maskSlot := func() vec.Slot { return wordSlot() + 16 }
	v := func() vec.V {
		switch r.IntN(12) {
		case 0:
			return b.Const(word(r))
		case 1:
			return []vec.V{b.Word(wordSlot()), b.MachineWord(r.IntN(4)), b.Constant(4 * r.Uint32N(4))}[r.IntN(3)]
		case 2, 3, 4:
			if r.IntN(8) == 0 {
				return b.ConstantRow(0)
			}
			return b.Row(rowSlot())
		}
		return rows[r.IntN(len(rows))]
	}
	m := func() vec.M {
		return []vec.M{b.Mask(maskSlot()), b.MaskConst(lanes(r)), masks[r.IntN(len(masks))], masks[len(masks)-1]}[r.IntN(4)]
	}
	d := func() vec.D { return b.Join(v(), v()) }
	round := func() fp.Round { return fp.Round(r.IntN(4)) }
	half := func(x vec.D) vec.V {
		rows = append(rows, b.Lo(x))
		return b.Hi(x)
	}
	two := []func(x, y vec.V) vec.V{
		b.Add, b.Sub, b.Mul, b.And, b.Or, b.Xor, b.AndNot, b.Shl, b.Shr, b.Sar,
		b.MinS, b.MaxS, b.MinU, b.MaxU, b.MaxHalves, b.PickBytes,
	}
	one := []func(vec.V) vec.V{b.Abs, b.FloatToInt, b.HalfToFloat, b.Canon, b.Flush, b.FNeg, b.HighestBit}
	sum := func(c *vec.Call) error {
		for l := range vec.EachLane(c.Lanes) {
			c.Out(0)[l], c.Out(1)[l] = c.In(0)[l]+c.In(1)[l], c.Lanes+uint32(c.Warp)
		}
		return nil
	}
	// Few addresses and guards, so that loads far apart make families.
	guards := []vec.M{b.True(), m()}
	addresses := []vec.V{b.And(v(), b.Const(testBytes/2-16)), b.And(v(), b.Const(16)), b.ShlBy(b.Lane(), 4), b.Const(32)}
	access := func() vec.V {
		rows = append(rows, randomAccess(r, b, mem, guards[r.IntN(2)], addresses[r.IntN(4)], v)...)
		return rows[len(rows)-1]
	}
	signed := func() vec.V { return b.Xor(v(), b.Const(r.Uint32N(2)<<31)) }
	makers := []func() vec.V{
		access, access, access, access,
		func() vec.V { return two[r.IntN(len(two))](v(), v()) },
		func() vec.V { return two[r.IntN(len(two))](v(), v()) },
		func() vec.V { return one[r.IntN(len(one))](v()) },
		func() vec.V { return b.Select(m(), v(), v()) },
		func() vec.V { return b.Shuffle(b.WholeRow(rowSlot()), v()) },
		func() vec.V { return b.Shuffle(b.Lane(), v()) },
		func() vec.V { return b.Shuffle(b.WholeRow(rowSlot()), b.Table(&randomFrame(r, false)[1])) },
		func() vec.V { return b.Ballot(m()) },
		func() vec.V { return b.Logic(uint8(r.Uint32()), v(), v(), b.Logic(uint8(r.Uint32()), v(), v(), v())) },
		func() vec.V {
			x, n := v(), r.Uint32N(33)
			return b.Or(b.ShlBy(x, n), b.ShrBy(x, 32-n+r.Uint32N(4)/3))
		},
		func() vec.V {
			var table vec.Row
			for l, order := 0, r.Uint32(); l < vec.Lanes; l++ {
				table[l] = uint32(l&^3) + order>>(l%4*2)%4
			}
			return b.Shuffle(b.WholeRow(rowSlot()), b.Table(&table))
		},
		func() vec.V {
			when := m()
			return b.Select(when, b.CallInner(when, subtractInside, 2, v(), v())[r.IntN(2)], v())
		},
		func() vec.V { return b.FAdd(signed(), signed(), round()) },
		func() vec.V { return b.FMul(v(), v(), round()) },
		func() vec.V { return b.FFma(signed(), signed(), signed(), round()) },
		func() vec.V { return b.FWhole(v(), round()) },
		func() vec.V {
			if curve := fp.Curve(r.IntN(int(fp.Curves))); curve != fp.Log2 {
				return b.Interpolate(curve, v())
			}
			return b.Logarithm(v(), v())
		},
		func() vec.V { return b.IntToFloat(v(), round()) },
		func() vec.V { return b.FloatToHalf(v(), round()) },
		func() vec.V { return b.HalfToFloat(b.FloatToHalf(v(), round())) },
		func() vec.V { return half(b.Add64(b.MulWideU(v(), v()), b.MulWideS(v(), v()))) },
		func() vec.V { return half(b.Shr64(b.Shl64(d(), v()), v())) },
		func() vec.V { return half(b.DAdd(d(), b.DSign(d(), r.IntN(2) == 0, r.IntN(2) == 0), round())) },
		func() vec.V { return half(b.DMul(d(), d(), round())) },
		func() vec.V { return half(b.DFma(d(), d(), d(), round())) },
		func() vec.V { return half(b.DWhole(d(), round())) },
		func() vec.V { return half(b.DAdd(b.FloatToDouble(v()), b.IntToDouble(v()), fp.Nearest)) },
		func() vec.V { return b.Xor(b.DoubleToFloat(d(), round()), b.DoubleToInt(d())) },
		func() vec.V {
			call, when := b.Call, m()
			if r.IntN(2) == 0 {
				call = b.CallRarely
			}
			return b.Select(when, call(when, sum, 2, v(), v())[r.IntN(2)], v())
		},
	}
	maskMakers := []func() vec.M{
		func() vec.M { return b.Compare(vec.IntCond(r.IntN(10)), v(), v()) },
		func() vec.M { return b.FCompare(vec.FloatCond(r.IntN(16)), v(), v()) },
		func() vec.M { return b.DCompare(vec.FloatCond(r.IntN(16)), d(), d()) },
		func() vec.M { return b.MaskLogic(uint8(r.Uint32()), m(), m(), m()) },
	}
	for range 1 + r.IntN(40) {
		rows = append(rows, makers[r.IntN(len(makers))]())
		masks = append(masks, maskMakers[r.IntN(len(maskMakers))]())
		b.SetRow(rowSlot(), rows[len(rows)-1])
		switch r.IntN(4) {
		case 0:
			b.SetRow(rowSlot(), v())
		case 1:
			b.SetMask(maskSlot(), m())
		case 2:
			b.SetWord(wordSlot(), v())
		case 3:
			lanes := b.MaskAnd(m(), b.Active())
			for range 1 + r.IntN(2) {
				b.Count(counters[r.IntN(len(counters))], lanes)
			}
		}
	}
	b.Decide(m())
	return b.Finish()
}

type outcome struct {
	Frames       []vec.Row
	Memory       []byte
	Held, Failed uint32
	Counts       [2]uint64
}

func runOn(t *testing.T, m *vec.Machine, code vec.Code, frames []vec.Row, mem []byte, warps uint32) outcome {
	t.Helper()
	frames = slices.Clone(frames)
	for i := range mem {
		mem[i] = byte(i * i >> 3)
	}
	m.Windows[0].Window = vec.NewWindow(0, mem)
	m.Frames = vec.FrameAt(frames)
	m.Stride = frameRows * vec.RowBytes
	m.Held = 0
	m.Failed = 0
	m.CountAs(1)
	if err := code.Run(m, warps); err != nil {
		t.Fatal(err)
	}
	return outcome{frames, slices.Clone(mem), m.Held, m.Failed, [...]uint64{counters[0].Take(), counters[1].Take()}}
}

func (o outcome) diff(other outcome) string {
	sameOutcome := o.Held == other.Held && o.Failed == other.Failed && o.Counts == other.Counts
	if sameOutcome && slices.Equal(o.Frames, other.Frames) && slices.Equal(o.Memory, other.Memory) {
		return ""
	}
	return cmp.Diff(o, other)
}

func randomFrame(r *rand.Rand, whole bool) []vec.Row {
	frame := make([]vec.Row, frameRows)
	for i := range frame {
		for l := range frame[i] {
			frame[i][l] = word(r)
		}
	}
	frame[0][0] = lanes(r)
	if whole {
		frame[0][0] = vec.AllLanes
	}
	return frame
}

func TestMachineCodeEqualsPortable(t *testing.T) {
	eachLevel(t, func(t *testing.T, c *Compiler) {
		used := compareWithPortable(t, c, 800)
		for k := range vec.Kinds {
			if !used[k] && !slices.Contains(tailoredKinds, k) {
				t.Errorf("primitive %d was never drawn", k)
			}
		}
	})
}

// compareWithPortable runs random programs both ways, and returns the primitives that they had.
func compareWithPortable(t *testing.T, c *Compiler, programs int) (used map[vec.Kind]bool) {
	m := vec.NewMachine(nil)
	mem := make([]byte, testBytes, testBytes+vec.Slack)
	used = map[vec.Kind]bool{}
	for seed := range uint64(programs) {
		r := rand.New(rand.NewPCG(seed, 0))
		whole := seed%2 == 0
		var constants vec.Row
		for i := range constants {
			constants[i] = word(r)
		}
		m.Constants, m.Words = unsafe.Pointer(&constants), [vec.MachineWords]uint32{word(r), word(r), word(r), word(r)}
		p, warps := randomProgram(r, whole, mem), 1+r.Uint32N(1<<testWarps-1)
		frames := slices.Concat(randomFrame(r, whole), randomFrame(r, whole), randomFrame(r, whole))
		want := runOn(t, m, vec.Portable(p, whole), frames, mem, warps)
		if diff := want.diff(runOn(t, m, c.Compile(p, whole), frames, mem, warps)); diff != "" {
			t.Fatalf("seed %d (-portable +machine code):\n%s", seed, diff)
		}
		for _, op := range p.Ops {
			used[op.Kind] = true
		}
	}
	return used
}
