package bench

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/internal/native"
)

// The baselines that run on the host, by their names in a report.
const (
	cLoop    = "C"
	pocl     = "PoCL"
	oclgrind = "Oclgrind"
)

// A baseline is a native program that does some of the benchmarks' work.
type baseline struct {
	name   string
	build  func(context.Context, *native.Workshop) (native.Program, error)
	covers func(benchmark) bool
	code   func(benchmark) ([]byte, error)
	// served is set for a program whose CUDA calls doorbell answers.
	served *Target

	program native.Program // It is set once the program is built.
}

func isWholeWorkload(b benchmark) bool { return b.sizeName != "" }

func hasOpenCL(b benchmark) bool {
	if !isWholeWorkload(b) {
		return false
	}
	first := b.workload.Job(b.workload.Test).Launches[0]
	return bytes.Contains(native.OpenCLSource, []byte("kernel void "+first.Kernel+"("))
}

func compiled(r native.Recipe) func(context.Context, *native.Workshop) (native.Program, error) {
	return func(ctx context.Context, shop *native.Workshop) (native.Program, error) { return shop.Build(ctx, r) }
}

func hostBaselines() []baseline {
	openCLSource := func(benchmark) ([]byte, error) { return native.OpenCLSource, nil }
	return []baseline{{
		name:   cLoop,
		build:  compiled(native.Recipe{Source: "loops", Libraries: []string{"-lm"}}),
		covers: isWholeWorkload,
		code:   func(benchmark) ([]byte, error) { return nil, nil },
	}, {
		name: pocl,
		build: compiled(native.Recipe{
			Source: "opencl", Libraries: []string{"-lOpenCL"}, Args: []string{"Portable"},
			Env: []string{"POCL_MAX_PTHREAD_COUNT=1", "POCL_CPU_MAX_CU_COUNT=1"},
		}),
		covers: hasOpenCL,
		code:   openCLSource,
	}, {
		name: oclgrind,
		build: compiled(native.Recipe{
			Source: "opencl", Libraries: []string{"-lOpenCL"}, Args: []string{"Oclgrind"},
			Wrapper: []string{"oclgrind", "--data-races", "--num-threads", "1"},
		}),
		// A large size would take minutes.
		covers: func(b benchmark) bool { return hasOpenCL(b) && b.sizeName == small },
		code:   openCLSource,
	}}
}

// libcuda is NVIDIA's library on a card, which is named "nv:N".
func libcuda(card string) baseline {
	return baseline{
		name:   "libcuda" + strings.TrimPrefix(card, "nv"),
		build:  func(context.Context, *native.Workshop) (native.Program, error) { return native.LibCUDA(card) },
		covers: func(b benchmark) bool { return b.action != "" },
		code:   func(b benchmark) ([]byte, error) { return kernels.Fatbin(b.job().Module) },
	}
}

// buildBaselines returns those that cover any of todo and that this machine can run,
// and a note on each that it cannot.
func buildBaselines(
	ctx context.Context, shop *native.Workshop, backends []*backend, todo []benchmark,
) (found []baseline, notes []string) {
	all := hostBaselines()
	for _, b := range backends {
		all = append(all, throughCUDA(b))
		if b.Hardware() {
			all = append(all, libcuda(b.Name))
		}
	}
	for _, base := range all {
		if !slices.ContainsFunc(todo, base.covers) {
			continue
		}
		var err error
		base.program, err = base.build(ctx, shop)
		if err == nil {
			err = base.try(ctx)
		}
		if err == nil {
			found = append(found, base)
		} else if ctx.Err() == nil {
			notes = append(notes, fmt.Sprintf("no %s baseline: %v", base.name, err))
		}
	}
	return found, notes
}

// try runs a tiny job, to learn whether all that the baseline needs is installed.
func (base baseline) try(ctx context.Context) error {
	w := kernels.All()[0]
	_, err := base.measure(ctx, kernel("try", w, w.Test), Options{Samples: 1})
	return err
}

func (base baseline) measure(ctx context.Context, b benchmark, opts Options) (Result, error) {
	code, err := base.code(b)
	if err != nil {
		return Result{}, err
	}
	task := native.Task{
		Name: b.workload.Name, Size: b.size, Job: b.job(), Code: code, Action: b.action,
		Samples: opts.Samples, SampleTime: opts.SampleTime,
	}
	var times []float64
	if base.served != nil {
		times, err = timeServed(ctx, *base.served, base.program, task)
	} else {
		times, err = base.program.Time(ctx, task)
	}
	if err != nil {
		return Result{}, err
	}
	return b.result(times), nil
}
