package programs

import (
	"hash/fnv"
	"math/rand/v2"
	"slices"

	"github.com/doorbell/doorbell/internal/precedent"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/sass"
)

// Examples lists the precedents that the simulator executes, with those of one form together.
func (s Sampler) Examples() (byForm [][]sass.Inst) {
	places := map[*sass.Form]int{}
	for _, in := range precedent.For(s.Arch).Examples() {
		if !s.Executes(&in) {
			continue
		}
		if _, known := places[in.Form()]; !known {
			places[in.Form()] = len(byForm)
			byForm = append(byForm, nil)
		}
		byForm[places[in.Form()]] = append(byForm[places[in.Form()]], in)
	}
	return byForm
}

// ExampleCase runs an instruction like the example on many values. The draw decides its numbers and uniform values.
// The case has no Subject if the instruction has no one right result in the frame.
func (s Sampler) ExampleCase(example sass.Inst, draw int) *testcase.Case {
	hash := fnv.New64a()
	hash.Write([]byte(example.String()))
	r := rand.New(rand.NewPCG(hash.Sum64(), uint64(draw)))
	f := &frame{arch: s.Arch, blocks: exampleBlocks, threads: maxThreads, start: exampleThreads()}
	copy(f.uniforms[:], f.start[r.IntN(len(f.start))].r[:])
	if draw == 0 {
		always(&example.Guard)
	}
	const attempts = 4 // A scaffold leaves little to chance.
	return s.caseOf(f, r, attempts, func() sass.Inst { return withNewData(example, r) })
}

// precedentsOf lists the examples of one form.
func precedentsOf(set *precedent.Set, form *sass.Form) []sass.Inst {
	return slices.DeleteFunc(slices.Clone(set.Examples()), func(in sass.Inst) bool { return in.Form() != form })
}

// withNewData draws each number that may have any value.
func withNewData(in sass.Inst, r *rand.Rand) sass.Inst {
	random := in.Form().Random(r)
	for place, o := range precedent.Operands(&in) {
		if !precedent.IsData(&in, place) {
			continue
		}
		var words [2]uint32
		fillAlike(words[:], r, r.IntN(2) == 0, r.IntN(valueKinds+2))
		// The first that fits is taken: a word, the high word of a double, or a narrow number.
		for _, o.Imm = range []int64{int64(words[1]), int64(words[1]) << 32, precedent.Operands(&random)[place].Imm} {
			if _, err := in.Encode(); err == nil {
				break
			}
		}
	}
	return in
}
