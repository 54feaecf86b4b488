package plan_test

import (
	"errors"
	"testing"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/plan"
)

func increment(q *plan.Queue, v plan.Buffer, by int) *plan.Launch {
	return q.Launch("affine", oneThread, v.Arg(), i32(1), i32(1), i32(by))
}

// programs each add n steps of one kind.
var programs = []struct {
	name    string
	options plan.Options
	build   func(b *plan.Builder, n int)
}{
	{name: "empty", build: func(b *plan.Builder, n int) {
		for range n {
			b.Launch("nothing", oneThread)
		}
	}},
	{name: "chained", options: plan.Options{Chain: true}, build: func(b *plan.Builder, n int) {
		v := b.HostBuffer("v", 4)
		for i := range n {
			increment(b.Queue, v, i)
		}
	}},
	{name: "repeated", build: func(b *plan.Builder, n int) {
		l := increment(b.Queue, b.HostBuffer("v", 4), 1)
		for range n - 1 {
			b.Relaunch(l)
		}
	}},
	{name: "independent", build: func(b *plan.Builder, n int) {
		v := b.HostBuffer("v", 4*uint64(n))
		for i := range n {
			increment(b.Queue, v.Slice(4*uint64(i), 4), i)
		}
	}},
	{name: "queues", build: func(b *plan.Builder, n int) {
		const queues = 16
		for range queues {
			q, v := b.NewQueue("q"), b.HostBuffer("v", 4)
			for i := range n / queues {
				increment(q, v, i)
			}
		}
	}},
	{name: "marks", build: func(b *plan.Builder, n int) {
		queues, v := []*plan.Queue{b.Queue, b.NewQueue("other")}, b.HostBuffer("v", 4)
		for i := range n / 3 {
			done := b.NewMark("done")
			increment(queues[i%2], v, i)
			queues[i%2].Signal(done)
			queues[1-i%2].Wait(done)
		}
	}},
	{name: "copies", build: func(b *plan.Builder, n int) {
		v := b.HostBuffer("v", uint64(n)+1)
		for i := range uint64(n) {
			b.Copy(v.Slice(i+1, 1), v.Slice(i, 1))
		}
	}},
	{name: "buffers", build: func(b *plan.Builder, n int) {
		const stepsEach = 10
		for range n / stepsEach {
			v := b.HostBuffer("v", 4)
			for i := range stepsEach {
				increment(b.Queue, v, i)
			}
		}
	}},
}

// BenchmarkCompileAndRun shows that the cost of a step does not grow with the plan, up to a million steps.
func BenchmarkCompileAndRun(b *testing.B) {
	for _, mode := range []doorbell.Mode{doorbell.Fast, doorbell.Checked} {
		for _, program := range programs {
			b.Run(string(mode)+"/"+program.name, func(b *testing.B) {
				plantest.Tenfold(b, 1_000_000, func(steps int) {
					device := open(b, "rtx3090", mode)
					builder := plan.New(kernels)
					program.build(builder, steps)
					p := plantest.Must(builder.Compile(b.Context(), device, program.options))
					run(b, p)
					plantest.Check(b, errors.Join(p.Close(), device.Close()))
				})
			})
		}
	}
}
