package jit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

var tailoredKinds = []vec.Kind{vec.Anchor, vec.Read, vec.Expect, vec.Locate, vec.Gather, vec.Write}

// fallingBack runs a tailored program, and the general one for the warps from the first that misses.
type fallingBack struct {
	vec.Code
	general    vec.Code
	runs, hits int
}

func (f *fallingBack) Run(m *vec.Machine, warps uint32) error {
	f.runs++
	err := f.Code.Run(m, warps)
	if errors.Is(err, vec.ErrMiss) {
		return f.general.Run(m, m.Pending)
	}
	f.hits++
	return err
}

// tailorTo compiles the program that a profile gives, and reports whether there was one.
func (f *fallingBack) tailorTo(profile *vec.Profile, c *Compiler, whole bool) bool {
	b := profile.Tailor(true)
	if b != nil {
		f.Code = c.CompileTailored(b.Finish(), whole)
	}
	return b != nil
}

// sampling is the code that profiles the first warp.
type sampling struct{ *vec.Profile }

func (s sampling) Run(m *vec.Machine, _ uint32) error { return s.Sample(m, 0) }
func (sampling) Entry() uintptr                       { return 0 }

func eachTailor(t *testing.T, test func(t *testing.T, c *Compiler, code *fallingBack)) {
	eachLevel(t, func(t *testing.T, c *Compiler) {
		if !c.Tailors() {
			t.Skip("the machine runs only general programs")
		}
		code := new(fallingBack)
		test(t, c, code)
		if code.hits < code.runs/8 || code.hits > code.runs*7/8 {
			t.Errorf("%d of %d runs did not miss, which leaves one way hardly tested", code.hits, code.runs)
		}
	})
}

// A single sample makes every guess hold, so every kind of layout gets direct code.
func TestTailoredCodeEqualsPortable(t *testing.T) {
	eachTailor(t, func(t *testing.T, c *Compiler, code *fallingBack) {
		m, mem := vec.NewMachine(nil), make([]byte, testBytes, testBytes+vec.Slack)
		m.Constants = unsafe.Pointer(&vec.Row{1, 2, 3, 4})
		for seed := range uint64(300) {
			r, whole := rand.New(rand.NewPCG(seed, 2)), seed%2 == 0
			p, sampled := randomProgram(r, whole, mem), randomFrame(r, whole)
			frames := slices.Concat(sampled, sampled, randomFrame(r, whole))
			profile := vec.NewProfile(p)
			runOn(t, m, sampling{profile}, frames, mem, 1)
			code.general = vec.Portable(p, whole)
			if !code.tailorTo(profile, c, whole) {
				continue
			}
			warps := 1 + r.Uint32N(1<<testWarps-1)
			want := runOn(t, m, code.general, frames, mem, warps)
			if diff := want.diff(runOn(t, m, code, frames, mem, warps)); diff != "" {
				t.Fatalf("seed %d (-portable +tailored):\n%s", seed, diff)
			}
		}
	})
}

// An indexedCase is a few accesses to base + index*scale, for indices in a pattern that moves about.
type indexedCase struct {
	*rand.Rand
	accesses []vec.Access
	// origin is the index of the window's first byte.
	origin, scale uint32
	signed, split bool
	window        uint64
	stride, width int
	pitch         int
	whole         bool
	// jumbled indices follow no pattern.
	jumbled bool
}

const (
	indexedBytes = 1 << 13
	// The frame has the index and the scale, or else the two words of the address.
	indexSlot, scaleSlot = vec.RowBytes, 2 * vec.RowBytes
)

func drawIndexed(r *rand.Rand) *indexedCase {
	coin := func() bool { return r.IntN(2) == 0 }
	a := vec.Access{Wide: r.IntN(4) > 0, Signed: coin(), Size: 1 << r.IntN(5)}
	k := &indexedCase{
		Rand: r, signed: coin(), split: coin(), whole: coin(), scale: uint32(pick(r, 1, 1, 1, 3)) * uint32(a.Size),
		// Indices wrap in the middle of the window, if they can.
		origin: uint32(pick[uint64](r, 0, 0, 1<<31-100, 1<<32-100)),
		stride: pick(r, 1, 1, 1, 0, 2, 5, -1), width: pick(r, 8, 16, 16, 32), pitch: pick(r, 0, 16, 16, 1, 40),
	}
	if r.IntN(4) == 0 {
		k.stride *= int(k.scale)
		k.pitch *= int(k.scale)
		k.scale = 1
	}
	k.jumbled = r.IntN(4) == 0
	if a.Wide {
		k.window = pick[uint64](r, 7<<32, 8<<32-256)
	}
	for range 1 + r.IntN(3) {
		a.Store, a.Offset = r.IntN(3) == 0, int32(pick(r, 0, 0, 1, -1, 20))*int32(a.Size)
		k.accesses = append(k.accesses, a)
	}
	return k
}

// base is what the program adds to the scaled index.
func (k *indexedCase) base() uint64 {
	if k.signed {
		return k.window - uint64(int32(k.origin))*uint64(k.scale)
	}
	return k.window - uint64(k.origin)*uint64(k.scale)
}

func (k *indexedCase) program(mem []byte) *vec.Program {
	b := vec.NewBuilder(k.whole)
	index, scale := b.Row(indexSlot), b.Row(scaleSlot)
	multiply := b.MulWideU
	if k.signed {
		multiply = b.MulWideS
	}
	sum := b.Add64(multiply(index, scale), b.Join(b.Constant(0), b.Constant(4)))
	address := []vec.V{b.Lo(sum), b.Hi(sum)}
	if !k.accesses[0].Wide {
		address = []vec.V{b.Mul(b.Sub(index, b.Const(k.origin)), b.Const(k.scale))}
	} else if k.window%(1<<32) != 0 && k.origin == 0 {
		address[0] = b.Xor(address[0], b.MachineWord(0)) // It is zero, but hides the product.
	}
	for i, a := range k.accesses {
		in := slices.Clone(address)
		for w := 0; w < a.Words() && a.Store; w++ {
			in = append(in, b.Row(vec.Slot(firstDataRow+w)*vec.RowBytes))
		}
		for w, v := range b.Access(b.True(), a, plainAccess(a, k.window, mem, new(int)), in...) {
			b.SetRow(vec.Slot(firstResultRow+4*i+w)*vec.RowBytes, v)
		}
	}
	return b.Finish()
}

// frame has the pattern, from an element on.
func (k *indexedCase) frame(start int) []vec.Row {
	frame, shift := randomFrame(k.Rand, k.whole), 0
	if k.split {
		shift = k.IntN(3) * int(k.accesses[0].Size)
	}
	for l := range vec.Lanes {
		frame[1][l] = k.origin + uint32(start+l%k.width*k.stride+l/k.width*k.pitch+l/vec.HalfLanes*shift)
		if k.jumbled {
			frame[1][l] += uint32(k.IntN(16) * max(int(k.accesses[0].Size)/int(k.scale), 1) * 8)
		}
		frame[2][l] = k.scale
	}
	return frame
}

// trial is a frame near an end of the window or near where indices wrap, now and then with one lane astray.
func (k *indexedCase) trial() []vec.Row {
	size := int(k.accesses[0].Size)
	grain := max(size/int(k.scale), 1)
	start := pick(k.Rand, 0, 40, 100/grain, indexedBytes/int(k.scale)/grain-32) + k.IntN(48) - 24
	frame := k.frame(start*grain + pick(k.Rand, 0, 0, 0, 1))
	if k.IntN(8) == 0 {
		frame[1+k.IntN(2)][k.IntN(vec.Lanes)] += uint32(size)
	}
	return frame
}

func (k *indexedCase) compare(m *vec.Machine, c *Compiler, code *fallingBack) error {
	mem, before := make([]byte, indexedBytes, indexedBytes+vec.Slack), make([]byte, indexedBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(before)
	m.Windows[0].Window = vec.NewWindow(k.window, mem)
	m.Constants = unsafe.Pointer(new(k.base()))
	run := func(code vec.Code, frame []vec.Row) (outcome, error) {
		copy(mem, before)
		frame = slices.Clone(frame)
		m.Frames = vec.FrameAt(frame)
		err := code.Run(m, 1)
		return outcome{Frames: frame, Memory: slices.Clone(mem)}, err
	}
	p := k.program(mem)
	profile := vec.NewProfile(p)
	for range 4 {
		start := 32 * max(int(k.accesses[0].Size)/int(k.scale), 1)
		_, _ = run(sampling{profile}, k.frame(start)) // A sample that faults has no vote.
	}
	code.general = vec.Portable(p, k.whole)
	if !code.tailorTo(profile, c, k.whole) {
		return nil
	}
	for range 8 {
		frame := k.trial()
		want, wantErr := run(code.general, frame)
		got, err := run(code, frame)
		if diff := want.diff(got); !errors.Is(err, wantErr) || err == nil && diff != "" {
			return fmt.Errorf("%+v: error %q, want %q\n%s", k, fmt.Sprint(err), fmt.Sprint(wantErr), diff)
		}
	}
	return nil
}

func TestDirectAccessesEqualPlainOnes(t *testing.T) {
	eachTailor(t, func(t *testing.T, c *Compiler, code *fallingBack) {
		m := vec.NewMachine(nil)
		for seed := range uint64(1000) {
			if seed%8 != 0 && testing.Short() {
				continue
			}
			if err := drawIndexed(rand.New(rand.NewPCG(seed, 3))).compare(m, c, code); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	})
}
