// Package witness gets the bits that a card computes, through NVIDIA's libcuda or through any
// device of ours, and holds them against the simulator's. With both, a difference has an owner.
package witness

import (
	"fmt"
	"iter"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/programs"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
)

// An exercise is one kernel, the same in every process for an architecture.
type exercise struct {
	name string // It can be a file's name.
	// build returns a case with no Subject if there is nothing to run.
	build func() (*testcase.Case, error)
	sweep *programs.Sweep // It is nil for an instruction form.
}

// A Suite is a list of exercises.
type Suite string

// The suites.
const (
	// Forms has the cases for named rules, and then each precedent that the simulator executes.
	Forms Suite = "forms"
	// Sweeps has many inputs for each function of MUFU.
	Sweeps Suite = "mufu"
)

func (s Suite) exercises(arch hw.Arch, simulator hw.Inspector) iter.Seq[exercise] {
	if s == Sweeps {
		return sweeps(arch)
	}
	sampler := programs.NewSampler(arch, simulator)
	sampler.ForCard = true
	return forms(sampler)
}

// uniformDraws is how often an instruction of the uniform datapath is run, since each case gives it only one value.
const uniformDraws = 4

func forms(sampler programs.Sampler) iter.Seq[exercise] {
	return func(yield func(exercise) bool) {
		for _, q := range slices.Concat(programs.NarrowQuestions(sampler.Arch), programs.WarpgroupQuestions(sampler.Arch)) {
			if !yield(exercise{name: q.Name, build: func() (*testcase.Case, error) { return q.Case(), nil }}) {
				return
			}
		}
		examples := inTurns(sampler.Examples())
		for draw := range uniformDraws {
			for i, in := range examples {
				if draw > 0 && in.Traits().Lanes != trait.OncePerWarp {
					continue
				}
				build := func() (*testcase.Case, error) { return sampler.ExampleCase(in, draw), nil }
				if !yield(exercise{name: fmt.Sprintf("%04d-%v-%d", i, in.Op, draw), build: build}) {
					return
				}
			}
		}
	}
}

// inTurns takes one example of each form after another, so that a run that is cut short still meets every form.
func inTurns(byForm [][]sass.Inst) (all []sass.Inst) {
	for len(byForm) > 0 {
		for i, examples := range byForm {
			all = append(all, examples[0])
			byForm[i] = examples[1:]
		}
		byForm = slices.DeleteFunc(byForm, func(examples []sass.Inst) bool { return len(examples) == 0 })
	}
	return all
}

// Bit patterns at which sweeps start.
const (
	one       = 0x3f800000
	oneDouble = 0x3ff00000 // It is the high word of a double.
	tanhCurve = 0x3b800000 // Below 2^-8, tanh(x) rounds to x.
)

// closeSweeps cover the range over which each function's table is read. The strides are odd, so
// that the low bits take every value. RSQ and SQRT need two binades, and TANH eleven.
var closeSweeps = []programs.Sweep{
	{Function: "RCP", First: one, Stride: 33},
	{Function: "RSQ", First: one, Stride: 65},
	{Function: "SQRT", First: one, Stride: 65},
	{Function: "EX2", First: one, Stride: 33},
	{Function: "LG2", First: one, Stride: 33},
	{Function: "SIN", First: one, Stride: 33},
	{Function: "COS", First: one, Stride: 33},
	{Function: "TANH", First: tanhCurve, Stride: 353},
	{Function: "RCP64H", First: oneDouble, Stride: 5},
	{Function: "RSQ64H", First: oneDouble, Stride: 9},
}

func sweeps(arch hw.Arch) iter.Seq[exercise] {
	var all []programs.Sweep
	for _, s := range closeSweeps {
		s.Count = 1 << 18
		everyExponent := programs.Sweep{Function: s.Function, Stride: 1<<17 + 1, Count: 1 << 15}
		all = append(all, s, everyExponent)
	}
	for _, function := range []string{"EX2.F16", "TANH.F16"} {
		all = append(all, programs.Sweep{Function: function, Stride: 1, Count: 1 << 16})
	}
	return func(yield func(exercise) bool) {
		for _, s := range all {
			name := fmt.Sprintf("%s-%08x-%d", s.Function, s.First, s.Stride)
			if !yield(exercise{name, func() (*testcase.Case, error) { return s.Case(arch) }, &s}) {
				return
			}
		}
	}
}
