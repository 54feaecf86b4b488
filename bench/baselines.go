package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/doorbell/doorbell/bench/internal/native"
	"github.com/doorbell/doorbell/conformance/kernels"
)

// cLoop names the baseline that ratios are taken against.
const cLoop = "C"

// A baseline is a native program that does some of the benchmarks' work.
type baseline struct {
	name    string
	program native.Program
	covers  func(benchmark) bool
	task    func(benchmark, *native.Task) error // adds its code and arguments
}

func isKernel(b benchmark) bool { return strings.HasPrefix(b.name, "kernel/") }

func hasOpenCL(b benchmark) bool {
	return isKernel(b) && bytes.Contains(native.OpenCLSource, []byte("kernel void "+b.workload.Name+"("))
}

func openCL(platform string) func(benchmark, *native.Task) error {
	return func(_ benchmark, t *native.Task) error {
		t.Code, t.Args = native.OpenCLSource, []string{platform}
		return nil
	}
}

// baselines builds those that this machine can run, and notes in r why it cannot run the others.
func baselines(ctx context.Context, backends []*backend, r *Report) (found []baseline, cleanUp func(), err error) {
	shop, err := native.NewWorkshop()
	if err != nil {
		return nil, nil, err
	}
	offer := func(b baseline, err error) {
		if err != nil {
			r.Notes = append(r.Notes, fmt.Sprintf("no %s baseline: %v", b.name, err))
			return
		}
		found = append(found, b)
	}
	loops, err := shop.Build(ctx, "loops", "-lm")
	offer(baseline{cLoop, loops, isKernel, func(benchmark, *native.Task) error { return nil }}, err)

	host, hostErr := shop.Build(ctx, "opencl", "-lOpenCL")
	pocl := baseline{"PoCL", host, hasOpenCL, openCL("Portable")}
	pocl.program.Env = []string{"POCL_MAX_PTHREAD_COUNT=1", "POCL_CPU_MAX_CU_COUNT=1"}
	if err = hostErr; err == nil {
		err = pocl.probe(ctx)
	}
	offer(pocl, err)

	// Oclgrind would need minutes for a large size.
	small := func(b benchmark) bool { return hasOpenCL(b) && b.size == b.workload.Small }
	oclgrind := baseline{"Oclgrind", host, small, openCL("Oclgrind")}
	oclgrind.program.Wrapper = []string{"oclgrind", "--data-races", "--num-threads", "1"}
	_, err = exec.LookPath("oclgrind")
	offer(oclgrind, cmp.Or(hostErr, err))

	for _, b := range backends {
		if b.Hardware() {
			offer(libcuda(ctx, shop, b))
		}
	}
	return found, func() { _ = shop.Close() }, nil
}

func libcuda(ctx context.Context, shop *native.Workshop, card *backend) (baseline, error) {
	_, ordinal, _ := strings.Cut(card.Name, ":")
	ordinal = cmp.Or(ordinal, "0")
	program, err := shop.Build(ctx, "cuda", "-l:libcuda.so.1")
	program.Env = []string{"CUDA_DEVICE_ORDER=PCI_BUS_ID"}
	return baseline{"libcuda:" + ordinal, program,
		func(b benchmark) bool { return b.cuda != "" },
		func(b benchmark, t *native.Task) (err error) {
			t.Args = []string{ordinal, b.cuda}
			t.Code, err = kernels.Fatbin(t.Job.Module)
			return err
		}}, err
}

// probe runs the smallest job there is, to learn whether the baseline is installed.
func (p baseline) probe(ctx context.Context) error {
	w := kernels.All()[0]
	_, err := p.measure(ctx, kernel("probe", w, w.Test), Options{Samples: 1})
	return err
}

func (p baseline) measure(ctx context.Context, b benchmark, opts Options) (Result, error) {
	task := native.Task{Name: b.workload.Name, Size: b.size, Job: b.job()}
	if err := p.task(b, &task); err != nil {
		return Result{}, err
	}
	processes, samples := 1, opts.Samples
	if b.cuda == "open" { // which a process does only once
		processes, samples = 1+opts.Samples, 0
	}
	var times []float64
	for range processes {
		more, err := p.program.Time(ctx, task, samples, opts.SampleTime)
		if err != nil {
			return Result{}, err
		}
		times = append(times, more...)
	}
	return b.result(times), nil
}
