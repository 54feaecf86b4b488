package plan_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"weak"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/recording"
	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/stream"
	"github.com/doorbell/doorbell/sim"
)

func everyBareDevice(t *testing.T, test func(*testing.T, hw.Device)) {
	for _, name := range []string{"sim", "nvsim", "recorded"} {
		t.Run(name, func(t *testing.T) {
			var device hw.Device
			if name == "recorded" {
				device = recording.Record(open(t, "rtx3090", ""), io.Discard, recording.Origin{})
			} else {
				device = plantest.Must(doorbell.OpenBackend(name, doorbell.Config{})).Device
			}
			defer device.Close()
			test(t, device)
		})
	}
}

func TestAPlanShowsNoMemoryOfAClosedBareDevice(t *testing.T) {
	everyBareDevice(t, func(t *testing.T, device hw.Device) {
		b := plan.New()
		host := b.HostBuffer("host", 4)
		b.Fill(host, i32(1))
		p := compile(t, b, device, plan.Options{})
		plantest.Check(t, device.Close())
		if p.Host(host) != nil || slices.Collect(p.Submissions()) != nil || p.Progress() != 0 {
			t.Error("the plan still shows its memory")
		}
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestClosingABareDeviceUnmapsNothingUnderACall(t *testing.T) {
	everyBareDevice(t, func(t *testing.T, device hw.Device) {
		b := plan.New()
		v := b.Buffer("v", 4096)
		p, closed := compile(t, b, device, plan.Options{}), make(chan error)
		err := p.WriteFrom(t.Context(), v, readerFunc(func(staging []byte) (int, error) {
			go func() { closed <- device.Close() }()
			for _, err := device.Now(); err == nil; _, err = device.Now() {
				runtime.Gosched()
			}
			clear(staging)
			return len(staging), nil
		}))
		plantest.Check(t, <-closed)
		if !errors.Is(err, plan.ErrClosed) {
			t.Errorf("got %v", err)
		}
	})
}

// unmapping tells of each Unmap.
type unmapping struct {
	hw.Device
	unmapped chan hw.Range
}

func (d unmapping) Unmap(r hw.Range) error {
	d.unmapped <- r
	return d.Device.Unmap(r)
}

func TestAPlanClosedWhileRunningIsFreedWhenItEnds(t *testing.T) {
	for _, cancelled := range []bool{true, false} {
		b := plan.New(kernels)
		v := b.HostBuffer("v", 4)
		pointer := b.Buffer("pointer", 8)
		flag := b.HostBuffer("flag", 4)
		started := b.HostBuffer("started", 4)
		b.Fill(started, i32(1))
		b.Launch("follow", oneThread, pointer.Arg(), flag.Arg())
		device := unmapping{open(t, "rtx3090", doorbell.Fast), make(chan hw.Range, 100)}
		p := compile(t, b, device, plan.Options{})
		plantest.Check(t, p.Fill(t.Context(), pointer, plan.Value(p.Address(v))))
		unblock := plantest.Word(p.Host(flag))
		running := plantest.UntilSet(t, plantest.Word(p.Host(started)))
		ran := make(chan error, 1)
		if !cancelled {
			go func() { _, err := p.Run(t.Context()); ran <- err }()
			<-running.Done()
		} else if _, err := p.Run(running); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		plantest.Check(t, p.Close())
		if _, err := p.Run(t.Context()); !errors.Is(err, plan.ErrClosed) || len(device.unmapped) > 0 {
			t.Fatalf("got %v, with %d mappings gone", err, len(device.unmapped))
		}
		atomic.StoreInt32(unblock, 1)
		plantest.Check(t, p.Wait(t.Context()))
		if !cancelled {
			plantest.Check(t, <-ran)
		}
		for r := (hw.Range{}); !r.Contains(p.Address(v), 4); {
			r = <-device.unmapped
		}
	}
}

func TestAClosedDeviceThatRanAPlanIsCollected(t *testing.T) {
	for _, bare := range []bool{true, false} {
		device := plantest.Must(sim.Open(sim.Options{Mode: sim.Checked}))
		var owner io.Closer = device
		if !bare {
			owner = plantest.Must(stream.New(device, stream.Options{}))
		}
		b := plan.New(kernels)
		increment(b.Queue, b.HostBuffer("v", 4), 1)
		p := plantest.Must(b.Compile(t.Context(), device, plan.Options{}))
		run(t, p)
		plantest.Check(t, errors.Join(p.Close(), owner.Close()))
		left := weak.Make(device)
		for tries := 0; left.Value() != nil; tries++ {
			if tries == 100 {
				t.Fatalf("the device is still kept; bare is %v", bare)
			}
			runtime.GC()
		}
	}
}
