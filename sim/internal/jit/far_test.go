package jit

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A farCase has rows, offsets and windows further off than most instructions can say.
type farCase struct {
	*rand.Rand
	memory []byte
	offset int32
}

const (
	farRows = 700
	farBase = 5 << 32
)

func (k farCase) row() vec.Slot { return vec.Slot(2+k.IntN(farRows-2)) * vec.RowBytes }

func (k farCase) program(whole bool) *vec.Program {
	b := vec.NewBuilder(whole)
	base := b.Const64(uint64(farBase - int64(k.offset)))
	address := b.Add64(b.MulWideU(b.Row(vec.RowBytes), b.Const(4)), base)
	access := func(a vec.Access, data ...vec.V) []vec.V {
		a.Wide, a.Size = true, 4
		a.Offset = k.offset + 4*k.Int32N(1<<14)
		a.Window.Index = vec.WindowCount - 1
		f := plainAccess(a, farBase, k.memory, new(int))
		if a.Probe {
			f = func(*vec.Call) error { return nil }
		}
		return b.Access(b.True(), a, f, append([]vec.V{b.Lo(address), b.Hi(address)}, data...)...)
	}
	for range 8 {
		loaded := access(vec.Access{})[0]
		b.SetRow(k.row(), b.Add(loaded, b.Row(k.row())))
		access(vec.Access{Store: true, Probe: k.IntN(4) == 0}, b.Row(k.row()))
	}
	return b.Finish()
}

func (k farCase) frame(whole bool) []vec.Row {
	frame := randomFrame(k.Rand, whole)
	frame = slices.Concat(frame[:2], slices.Repeat(frame[2:], farRows/len(frame[2:])+1))
	stride := pick(k.Rand, 1, 1, 3, 200)
	for l := range vec.Lanes {
		frame[1][l] = uint32(l/4*4*stride + l%4)
	}
	return frame
}

func TestFarPlaces(t *testing.T) {
	eachLevel(t, func(t *testing.T, c *Compiler) {
		m, memory := vec.NewMachine(nil), make([]byte, vec.SmallWindow+4096, vec.SmallWindow+4096+vec.Slack)
		m.Windows[vec.WindowCount-1].Window = vec.NewWindow(farBase, memory)
		for seed := range uint64(12) {
			k := farCase{rand.New(rand.NewPCG(seed, 4)), memory, []int32{0, 1 << 26, -1 << 26}[seed%3]}
			whole := seed%4 != 0
			p, frame := k.program(whole), k.frame(whole)
			profile := vec.NewProfile(p)
			runOn(t, m, sampling{profile}, frame, memory, 1)
			tailored := &fallingBack{general: vec.Portable(p, whole)}
			if !tailored.tailorTo(profile, c, whole) {
				t.Fatalf("seed %d: nothing was tailored", seed)
			}
			want := runOn(t, m, tailored.general, frame, memory, 1)
			for _, code := range []vec.Code{c.Compile(p, whole), tailored} {
				if diff := want.diff(runOn(t, m, code, frame, memory, 1)); diff != "" {
					t.Fatalf("seed %d (-portable +%T):\n%s", seed, code, diff)
				}
			}
			if tailored.hits == 0 {
				t.Errorf("seed %d: the tailored code missed", seed)
			}
		}
	})
}
