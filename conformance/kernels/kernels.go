// Package kernels is a catalogue of CUDA workloads with known answers. Each
// comes as nvcc's code for every supported architecture, with its inputs, its
// launches and a plain Go reference, so it tests and times any [hw.Device].
package kernels

import (
	"context"
	"embed"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
)

//go:embed cuda/*.fatbin
var compiled embed.FS

// Fatbin returns the compiled code of the source file cuda/NAME.cu.
func Fatbin(name string) ([]byte, error) { return compiled.ReadFile("cuda/" + name + ".fatbin") }

// Group says what a workload is for.
type Group string

// The groups of workloads.
const (
	// Peer holds the four on which simulators are usually compared.
	Peer Group = "peer"
	// Application holds whole algorithms, as people write them.
	Application Group = "application"
	// HeldOut holds applications that the simulator is never tuned on.
	HeldOut Group = "held-out"
	// Family holds loops over one family of instructions.
	Family Group = "family"
	// Feature holds tests of one feature of the language or the hardware.
	Feature Group = "feature"
)

// A Workload makes jobs of any size that its kernels accept.
type Workload struct {
	Name  string
	Group Group
	// Test is a quick size with ragged edges. Small and Large are for timing,
	// and zero in the Feature group.
	Test, Small, Large int

	module string
	build  func(j *Job, n int)
}

// All returns the catalogue, but for the [HeldOut] group.
func All() []Workload {
	overheads := []Workload{Empty, Increment}
	return slices.Concat(peers, dense, irregular, tensor, families, language, cooperation, divergence, overheads)
}

// Untuned returns the [HeldOut] group. It is apart from [All], so that no profile of a test takes it in.
func Untuned() []Workload { return slices.Clone(heldOut) }

// Job makes the inputs for size n and works out the results. Equal sizes give equal jobs.
func (w Workload) Job(n int) *Job {
	j := &Job{Module: w.module, rand: rand.New(rand.NewPCG(uint64(n), 0))}
	w.build(j, n)
	return j
}

// Run runs the workload once at size n, and returns an error unless the results are right.
func (w Workload) Run(ctx context.Context, dev hw.Device, n int, opts plan.Options) (plan.Result, error) {
	return w.Job(n).Run(ctx, dev, opts)
}

// Run runs the job once, and returns an error unless the results are right.
func (j *Job) Run(ctx context.Context, dev hw.Device, opts plan.Options) (res plan.Result, err error) {
	l, err := j.Load(ctx, dev, opts)
	if err != nil {
		return res, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	res, err = l.Run(ctx)
	if err != nil {
		return res, err
	}
	return res, l.Check(ctx)
}
