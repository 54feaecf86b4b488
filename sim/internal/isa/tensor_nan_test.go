package isa

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// runRoutine gives a routine's first outputs, and reports whether it stands by them.
func runRoutine(t *testing.T, r *routine, in []vec.Row, outputs int) ([]vec.Row, bool) {
	rows := slices.Concat([]vec.Row{{vec.AllLanes}}, in, make([]vec.Row, outputs))
	routineMachine.Frames, routineMachine.Held = vec.FrameAt(rows), 0
	if err := r.code().Run(routineMachine, 1); err != nil {
		t.Fatal(err)
	}
	return rows[1+len(in):], routineMachine.Held == 0
}

var routineMachine = vec.NewMachine(nil)

// sprinkled is rows of numbers near 1, with a few of the special codes among them.
func sprinkled(random *rand.Rand, rows int, f fp.Format, special ...uint64) []vec.Row {
	list := make([]vec.Row, rows)
	for n := range rows * vec.Lanes {
		for starts := elementStarts(f); starts != 0; starts &= starts - 1 {
			code := f.One() | random.Uint64N(1<<f.Frac())
			if random.IntN(60) == 0 {
				code = special[random.IntN(len(special))]
			}
			code |= random.Uint64() & f.Sign()
			list[n/vec.Lanes][n%vec.Lanes] |= uint32(code) * (starts & -starts)
		}
	}
	return list
}

func TestProductsWithNaNsStayInVectorCode(t *testing.T) {
	for name, c := range map[string]struct {
		factor, acc fp.Format
		k           int
		sparse      bool
	}{
		"half": {fp.F16, fp.F32, 16, false}, "all halves": {fp.F16, fp.F16, 16, false},
		"bfloat": {fp.BF16, fp.F32, 16, false}, "tf32": {fp.TF32, fp.F32, 8, false},
		"e4m3": {fp.E4M3, fp.F32, 32, false}, "e5m2": {fp.E5M2, fp.F16, 32, false},
		"sparse half": {fp.F16, fp.F16, 16, true}, "sparse e4m3": {fp.E4M3, fp.F32, 32, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := product{m: 16, k: c.k, bits: int(elementBits(c.factor)), accBits: int(c.acc.Bits()), sparse: c.sparse}
			adder, random := fp.NewTensor(89, c.factor, c.factor, c.acc), rand.New(rand.NewPCG(1, 1))
			wordsOfA, wordsOfB, wordsOfC := p.words()
			inputs := wordsOfA + wordsOfB + wordsOfC + 1
			around := floatRoutine(p, adder, inputs, tensorCore.aroundNaNs)
			exact := floatRoutine(p, adder, inputs, tensorCore.exactly)
			for range 20 {
				var metadata vec.Row
				for lane := range metadata {
					metadata[lane] = random.Uint32()
				}
				in := slices.Concat(
					sprinkled(random, wordsOfA+wordsOfB, c.factor, 0, leastNaN(c.factor), c.factor.NaN()),
					sprinkled(random, wordsOfC, c.acc, c.acc.Inf(), leastNaN(c.acc), c.acc.NaN()),
					[]vec.Row{metadata})
				got, served := runRoutine(t, around, in, wordsOfC)
				want, _ := runRoutine(t, exact, in, wordsOfC)
				if !served || !slices.Equal(got, want) {
					t.Fatalf("served %v, with\n%x, want\n%x", served, got, want)
				}
			}
		})
	}
}
