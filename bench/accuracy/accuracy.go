// Package accuracy compares the cycle model with kernel times that we and other people measured on cards.
// The kernels are our own, and do the same work in the same way as those that were timed.
package accuracy

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/profile"
	"github.com/doorbell/doorbell/sim"
)

// A Kind says what sort of work a kernel does.
type Kind string

// The kinds.
const (
	Short     Kind = "short"     // Launching it takes much of its time.
	Bandwidth Kind = "bandwidth" // It streams through memory with a full card.
	Scattered Kind = "scattered" // Its accesses to memory are out of order.
	Latency   Kind = "latency"   // It has too few warps or too little work in a block to hide its waits.
	Atomics   Kind = "atomics"
	OnChip    Kind = "shared/L1"
	Mixed     Kind = "mixed"
	FP32      Kind = "fp32"
	Tensor    Kind = "tensor"
	// Instructions is a loop of one family of instructions, on a few warps.
	Instructions Kind = "instructions"
)

// A Source is one author's measurements.
type Source struct {
	// Repository is on GitHub, and Files are its results at Commit. They are empty for our own measurements.
	Repository, Commit, Files string
	// Method says how the times were taken, and what is in doubt.
	Method string
	// HeldOut says that no parameter or mechanism may be chosen by looking at these errors.
	HeldOut bool
}

// A Point is one measured time, and the launch that it is the time of.
type Point struct {
	Name string
	Kind Kind
	// Model is a built-in one. ClockMHz is set where the author logged the clock.
	Model    string
	ClockMHz uint32
	// PublishedNS is worked out from the rate where the author gives only that.
	PublishedNS float64
	// Warm says that the timed launch followed another whose data was still in L2.
	Warm bool
	// Launch declares the buffers, and adds the launch.
	Launch func(b *plan.Builder) *plan.Launch
	// Job takes the place of Launch for a kernel that needs its input. It is timed by itself, just after the upload.
	Job    func() *kernels.Job
	Source *Source
}

// Points lists the whole suite, source by source.
func Points() []Point {
	published := slices.Concat(textbookPoints(), gpuBenchesPoints(), studyPoints(), ladderPoints(), heldOutPoints())
	return slices.Concat(published, checkupPoints(), cardPoints())
}

// points gives some points their source.
func (s Source) points(all ...Point) []Point {
	for i := range all {
		all[i].Source = &s
	}
	return all
}

//go:embed kernels/*.fatbin
var fatbins embed.FS

var modules = sync.OnceValues(func() (all []*plan.Module, err error) {
	files, err := fatbins.ReadDir("kernels")
	for _, file := range files {
		data, readErr := fatbins.ReadFile("kernels/" + file.Name())
		module, parseErr := plan.ParseModule(file.Name(), data)
		all, err = append(all, module), errors.Join(err, readErr, parseErr)
	}
	return all, err
})

// A Result is the model's prediction for a point.
type Result struct {
	Name        string  `json:"name"`
	Kind        Kind    `json:"kind"`
	Model       string  `json:"model"`
	Repository  string  `json:"repository"`
	HeldOut     bool    `json:"held_out"`
	PublishedNS float64 `json:"published_ns"`
	PredictedNS float64 `json:"predicted_ns"`
	// Bound is what limits the launch in the model.
	Bound string `json:"bound"`
}

// Off is the error as a share of the published time. It is positive if the model is too slow.
func (r Result) Off() float64 { return r.PredictedNS/r.PublishedNS - 1 }

// Predict estimates a point's time.
func Predict(ctx context.Context, p Point) (Result, error) {
	model, err := sim.LoadModel(p.Model)
	if err != nil {
		return Result{}, err
	}
	if p.ClockMHz != 0 {
		model = model.AtClock(p.ClockMHz)
	}
	launch, err := estimate(ctx, p, model)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", p.Name, err)
	}
	predicted := float64(launch.Time.Nanoseconds())
	if p.Job == nil {
		// The launches that were timed follow each other, so each includes the wait for the one before.
		predicted += model.Timing.WaitIdleNS.Value
	}
	return Result{
		Name: p.Name, Kind: p.Kind, Model: p.Model, Repository: p.Source.Repository, HeldOut: p.Source.HeldOut,
		PublishedNS: p.PublishedNS, PredictedNS: predicted, Bound: profile.Summarise(launch.Profile, launch.Cycles).Bound,
	}, nil
}

func estimate(ctx context.Context, p Point, model sim.Model) (last plan.LaunchResult, err error) {
	code, err := modules()
	if err != nil {
		return last, err
	}
	device, err := sim.Open(sim.Options{Model: model, Mode: sim.Timed, Estimate: true})
	if err != nil {
		return last, err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	if p.Job != nil {
		return timeJob(ctx, p.Job(), device)
	}
	b := plan.New(code...)
	launch := p.Launch(b)
	if p.Warm {
		b.Relaunch(launch)
	}
	compiled, err := b.Compile(ctx, device, plan.Options{Exclusive: true, Output: io.Discard})
	if err != nil {
		return last, err
	}
	defer func() { err = errors.Join(err, compiled.Close()) }()
	result, err := compiled.Run(ctx)
	if err != nil {
		return last, err
	}
	last = result.Launches[len(result.Launches)-1]
	if doubt := last.Profile.Doubt; doubt != "" {
		return last, errors.New(doubt)
	}
	return last, nil
}

func timeJob(ctx context.Context, job *kernels.Job, device *sim.Device) (_ plan.LaunchResult, err error) {
	loaded, err := job.Load(ctx, device, plan.Options{Exclusive: true})
	if err != nil {
		return plan.LaunchResult{}, err
	}
	defer func() { err = errors.Join(err, loaded.Close()) }()
	result, err := loaded.Run(ctx)
	if err != nil {
		return plan.LaunchResult{}, err
	}
	return result.Launches[0], nil
}
