package stream_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/docs/examples"
	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/stream"
)

// eachMode runs a benchmark on the simulator, with and without its checks.
func eachMode(b *testing.B, run func(*testing.B, *doorbell.Device)) {
	for _, mode := range []doorbell.Mode{doorbell.Fast, doorbell.Checked} {
		b.Run(string(mode), func(b *testing.B) {
			dev := plantest.Must(doorbell.Config{Mode: mode}.Open("sim"))
			defer dev.Close()
			run(b, dev)
		})
	}
}

func BenchmarkEmptyLaunch(b *testing.B) {
	eachMode(b, func(b *testing.B, dev *doorbell.Device) {
		ctx := b.Context()
		k := plantest.Must(kernels.Kernel(ctx, dev, "nothing"))
		b.ReportAllocs()
		b.ResetTimer()
		for range b.N {
			if err := dev.Launch(ctx, k, oneThread); err != nil {
				b.Fatal(err)
			}
		}
		plantest.Check(b, dev.Synchronize(ctx))
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "launches/s")
	})
}

// BenchmarkTransfer reports each direction's speed as a fraction of copy's, each at its best.
func BenchmarkTransfer(b *testing.B) {
	eachMode(b, func(b *testing.B, dev *doorbell.Device) {
		ctx := b.Context()
		from, to := bytes.Repeat([]byte{1}, 128<<20), bytes.Repeat([]byte{2}, 128<<20)
		buffer := plantest.Must(stream.Upload(ctx, dev, from))
		plantest.Check(b, dev.Synchronize(ctx))
		copying := time.Hour
		uploading := time.Hour
		downloading := time.Hour
		timed := func(best *time.Duration, f func() error) {
			start := time.Now()
			plantest.Check(b, f())
			*best = min(*best, time.Since(start))
		}
		for b.Loop() {
			timed(&copying, func() error { copy(to, from); return nil })
			timed(&uploading, func() error { return errors.Join(buffer.Write(ctx, dev, from), dev.Synchronize(ctx)) })
			timed(&downloading, func() error { return buffer.Read(ctx, dev, to) })
		}
		b.ReportMetric(float64(copying)/float64(uploading), "upload/copy")
		b.ReportMetric(float64(copying)/float64(downloading), "download/copy")
	})
}

func BenchmarkOpenLoadLaunchCheck(b *testing.B) {
	ctx := b.Context()
	for b.Loop() {
		dev := plantest.Must(doorbell.Open("sim"))
		k := plantest.Must(plantest.Must(dev.Load(ctx, examples.Saxpy)).Kernel("saxpy"))
		y := plantest.Must(stream.Upload(ctx, dev, []float32{1, 2}))
		plantest.Check(b, dev.Launch(ctx, k, plan.Cover(2, 32), i32(2), plan.Value(float32(2)), y.Arg(), y.Arg()))
		if got := plantest.Must(y.Download(ctx, dev)); got[1] != 6 {
			b.Fatal(got)
		}
		plantest.Check(b, dev.Close())
	}
}

// BenchmarkAllocateLaunchFree shows flat memory: its last two figures do not grow with -benchtime.
func BenchmarkAllocateLaunchFree(b *testing.B) {
	eachMode(b, func(b *testing.B, dev *doorbell.Device) {
		ctx := b.Context()
		k := plantest.Must(kernels.Kernel(ctx, dev, "mangled"))
		for i := 0; b.Loop(); i++ {
			v := plantest.Must(stream.Alloc[int32](ctx, dev, 1+i%1000))
			if err := errors.Join(dev.Launch(ctx, k, oneThread, v.Arg()), v.Free()); err != nil {
				b.Fatal(err)
			}
		}
		plantest.Check(b, dev.Synchronize(ctx))
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		b.ReportMetric(float64(dev.HeapBytes())/(1<<20), "GPU-MiB")
		b.ReportMetric(float64(stats.HeapAlloc)/(1<<20), "Go-MiB")
	})
}

// BenchmarkPipeline fills a buffer and runs a kernel on it, on two streams in turn that never wait for each other.
func BenchmarkPipeline(b *testing.B) {
	eachMode(b, func(b *testing.B, dev *doorbell.Device) {
		ctx := b.Context()
		var streams [2]*stream.Stream
		var buffers [2]stream.Buffer[int32]
		for i := range streams {
			streams[i] = plantest.Must(dev.NewStream())
			buffers[i] = upload(b, streams[i], make([]int32, 1<<16)...)
		}
		b.ResetTimer()
		for i := range b.N {
			s, v := streams[i%2], buffers[i%2]
			plantest.Check(b, errors.Join(v.Fill(ctx, s, 1), affine(ctx, s, v, 1, 0)))
		}
		plantest.Check(b, errors.Join(streams[0].Synchronize(ctx), streams[1].Synchronize(ctx)))
	})
}

// BenchmarkGrowth shows that the cost of an item does not grow with their number.
func BenchmarkGrowth(b *testing.B) {
	for _, job := range []struct {
		name  string
		large int
		run   func(b *testing.B, dev *doorbell.Device, n int)
	}{
		{"events", 200_000, eventsBetweenStreams},
		{"buffers", 100_000, liveBuffers},
		{"allocations", 1_000_000, func(b *testing.B, dev *doorbell.Device, n int) {
			buffers := make([]stream.Buffer[int32], n)
			for i := range buffers {
				buffers[i] = plantest.Must(stream.Alloc[int32](b.Context(), dev, 1+i%200))
			}
			for _, v := range buffers {
				plantest.Check(b, v.Free())
			}
		}},
		{"waits", 100_000, func(b *testing.B, dev *doorbell.Device, n int) {
			v := upload(b, dev, 0)
			for range n {
				plantest.Check(b, affine(b.Context(), dev, v, 1, 1))
				plantest.Must(v.Download(b.Context(), dev))
			}
		}},
		{"graph", 200_000, func(b *testing.B, dev *doorbell.Device, n int) {
			v := upload(b, dev, 0)
			graph := plantest.Must(dev.Record(b.Context(), func(s *stream.Stream) (err error) {
				for i := 0; i < n && err == nil; i++ {
					err = affine(b.Context(), s, v, 1, i)
				}
				return err
			}))
			plantest.Must(graph.Replay(b.Context(), dev))
		}},
		{"modules", 2000, func(b *testing.B, dev *doorbell.Device, n int) {
			for range n {
				k := plantest.Must(plantest.Must(dev.LoadModule(b.Context(),
					plantest.Must(kernels.Parsed()))).Kernel("nothing"))
				plantest.Check(b, dev.Launch(b.Context(), k, oneThread))
			}
		}},
	} {
		for _, mode := range []doorbell.Mode{doorbell.Fast, doorbell.Checked} {
			for _, n := range []int{job.large / 10, job.large} {
				b.Run(fmt.Sprint(job.name, "/", mode, "/", n), func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						dev := plantest.Must(doorbell.Config{Mode: mode}.Open("sim"))
						job.run(b, dev, n)
						plantest.Check(b, errors.Join(dev.Synchronize(b.Context()), dev.Close()))
					}
					b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/item")
				})
			}
		}
	}
}

// eventsBetweenStreams hands a buffer round eight streams, and reads every event's time at the end.
func eventsBetweenStreams(b *testing.B, dev *doorbell.Device, n int) {
	ctx, v := b.Context(), upload(b, dev, 0)
	streams, events := make([]*stream.Stream, 8), []*stream.Event{plantest.Must(dev.Event(ctx))}
	for i := range streams {
		streams[i] = plantest.Must(dev.NewStream())
	}
	for i := range n {
		s := streams[i%len(streams)]
		plantest.Check(b, errors.Join(s.After(ctx, events[i].Fence), affine(ctx, s, v, 1, 1)))
		events = append(events, plantest.Must(s.Event(ctx)))
	}
	for _, e := range events {
		plantest.Must(e.Time(ctx))
	}
}

// liveBuffers holds n small buffers at once, and replaces them in random order.
func liveBuffers(b *testing.B, dev *doorbell.Device, n int) {
	ctx, random := b.Context(), rand.New(rand.NewPCG(1, 0))
	buffers := make([]stream.Buffer[int32], n)
	for range 2 {
		for _, i := range random.Perm(n) {
			plantest.Check(b, buffers[i].Free())
			buffers[i] = plantest.Must(stream.Upload(ctx, dev, make([]int32, 1+random.IntN(200))))
		}
	}
}

// BenchmarkManyBuffers shows that the cost of a buffer does not grow with how many there are.
// Each is uploaded, given to a kernel, read and freed.
func BenchmarkManyBuffers(b *testing.B) {
	for _, mode := range []doorbell.Mode{doorbell.Fast, doorbell.Checked} {
		b.Run(string(mode), func(b *testing.B) {
			plantest.Tenfold(b, 100_000, func(count int) {
				ctx, dev := b.Context(), plantest.Must(doorbell.Config{Mode: mode}.Open("sim"))
				defer dev.Close()
				affine := plantest.Must(kernels.Kernel(ctx, dev, "affine"))
				data, one := make([]int32, 32), plan.Value[int32](1)
				buffers := make([]stream.Buffer[int32], count)
				for i := range buffers {
					buffers[i] = plantest.Must(stream.Upload(ctx, dev, data))
				}
				for _, v := range buffers {
					plantest.Check(b, dev.Launch(ctx, affine, plan.Cover(32, 32), v.Arg(), plan.Value[int32](32), one, one))
				}
				for _, v := range buffers {
					plantest.Check(b, errors.Join(v.Read(ctx, dev, data), v.Free()))
				}
			})
		})
	}
}
