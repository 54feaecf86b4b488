package sim_test

import (
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim"
)

// BenchmarkOpen opens an 80 GB model, maps all of it and closes it.
func BenchmarkOpen(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		d := must(sim.Open(sim.Options{Model: must(sim.LoadModel("h100"))}))
		must(d.OpenChannel(hw.ComputeChannel))
		must(d.Map(must(d.Reserve(80<<30, hw.DataZone)), hw.DeviceMemory))
		if err := d.Close(); err != nil {
			b.Fatal(err)
		}
	}
}

// repeat submits one pushbuffer and waits for it, over and over.
func (r *rig) repeat(b *testing.B, build func(p *hw.Push)) {
	count := r.carve(16)
	entries := r.entry(func(p *hw.Push) {
		build(p)
		p.Semaphore(hw.Semaphore{Op: hw.Reduce, Reduction: hw.ReduceAdd, Addr: count.Base, Value: 1, WaitIdle: true})
	})
	b.ReportAllocs()
	for n := uint64(1); b.Loop(); n++ {
		if err := r.channel.Submit(r.ctx, entries); err != nil {
			b.Fatal(err)
		}
		if err := r.Wait(r.ctx, count.Base, n); err != nil {
			b.Fatal(err)
		}
	}
}

func eachMode(b *testing.B, run func(b *testing.B, r *rig)) {
	for _, mode := range []sim.Mode{sim.Fast, sim.Checked} {
		b.Run(mode.String(), func(b *testing.B) { run(b, newRig(b, sim.Options{Mode: mode})) })
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	eachMode(b, func(b *testing.B, r *rig) { r.repeat(b, func(*hw.Push) {}) })
}

// BenchmarkLaunch times empty launches, each after the last.
func BenchmarkLaunch(b *testing.B) {
	eachMode(b, func(b *testing.B, r *rig) {
		const launches = 1000
		qmd := r.encode(r.launch("nothing"))
		r.repeat(b, func(p *hw.Push) {
			for range launches {
				p.WaitIdle()
				p.Invalidate(hw.AllCaches)
				p.Launch(qmd)
			}
		})
		b.ReportMetric(launches*float64(b.N)/b.Elapsed().Seconds(), "launches/s")
	})
}

func BenchmarkCopy(b *testing.B) {
	const size = 64 << 20
	buffers := func(b *testing.B, r *rig) (dst, src block) {
		b.SetBytes(size)
		dst, src = r.alloc(size, hw.HostMemory), r.alloc(size, hw.HostMemory)
		r.ok(r.run(func(p *hw.Push) { p.Fill(src.Range, 1, 4); p.Fill(dst.Range, 2, 4) }))
		return dst, src
	}
	eachMode(b, func(b *testing.B, r *rig) {
		dst, src := buffers(b, r)
		r.repeat(b, func(p *hw.Push) { p.Copy(dst.Base, src.Base, size) })
	})
	b.Run("memmove", func(b *testing.B) {
		dst, src := buffers(b, newRig(b, sim.Options{}))
		for b.Loop() {
			copy(dst.view, src.view)
		}
	})
}
