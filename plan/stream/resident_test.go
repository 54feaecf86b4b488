package stream_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/recording"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/stream"
)

// eachBackend runs a test on the simulator and on the simulated driver. Any finding fails it.
func eachBackend(t *testing.T, test func(*testing.T, *stream.Device)) {
	t.Parallel()
	for _, name := range []string{"sim", "nvsim"} {
		t.Run(name, func(t *testing.T) {
			dev := plantest.Must(doorbell.Config{Output: io.Discard}.Open(name))
			t.Cleanup(func() {
				for _, finding := range dev.Findings() {
					t.Error(finding)
				}
				plantest.Check(t, dev.Close())
			})
			test(t, dev)
		})
	}
}

func withStack(bytes uint32) plan.Shape {
	shape := oneThread
	shape.Stack = bytes
	return shape
}

// startResident launches a kernel with a stack of the given size on a stream of its own.
func startResident(t *testing.T, dev *stream.Device, stack uint32) (dismiss func()) {
	ctx, s := t.Context(), plantest.Must(dev.NewStream())
	flag := kept(t, plantest.Must(stream.AllocHost[int32](ctx, s, 1)))
	pointer := kept(t, plantest.Must(stream.Upload(ctx, s, []hw.VA{upload(t, s, 0).Address()})))
	plantest.Check(t, kernels.Launch(ctx, s, "follow", withStack(stack), pointer.Arg(), flag.Arg()))
	return func() {
		atomic.StoreInt32(&flag.Host()[0], 1)
		plantest.Check(t, s.Synchronize(ctx))
	}
}

// doEverything gives a new stream each kind of work, and waits for it.
func doEverything(t *testing.T, dev *stream.Device) {
	t.Helper()
	ctx, s := t.Context(), plantest.Must(dev.NewStream())
	defer s.Close()
	module := plantest.Must(dev.Load(ctx, plantest.Kernels))
	v := upload(t, s, 3, 0)
	graph := record(t, dev, func(s *stream.Stream) error { return affine(ctx, s, v, 1, 1) })
	plantest.Check(t, errors.Join(
		s.Launch(ctx, plantest.Must(module.Kernel("large_stack")), oneThread, v.Arg()),
		v.Slice(1, 2).CopyFrom(ctx, s, v.Slice(0, 1)), kernels.Launch(ctx, s, "shout", oneThread)))
	plantest.Must(graph.Replay(ctx, s))
	plantest.Must(plantest.Must(s.Event(ctx)).Time(ctx))
	expect(t, s, v, 10, 10)
}

func TestAResidentKernelHoldsUpNoOtherStream(t *testing.T) {
	eachBackend(t, func(t *testing.T, dev *stream.Device) {
		defer startResident(t, dev, 0)()
		doEverything(t, dev)
	})
}

func TestARecorderHoldsUpNoOtherStream(t *testing.T) {
	if testing.Short() {
		t.Skip("the recorder gives the resident kernel time to end at each wait")
	}
	t.Parallel()
	raw := plantest.Must(doorbell.OpenBackend("sim", doorbell.Config{Mode: doorbell.Fast})).Device
	dev := plantest.Must(stream.New(recording.Record(raw, io.Discard, recording.Origin{}), stream.Options{}))
	defer dev.Close()
	v := upload(t, dev, 1)
	defer startResident(t, dev, 0)()
	for _, want := range []int32{2, 4} {
		plantest.Check(t, affine(t.Context(), dev, v, 2, 0))
		expect(t, dev, v, want)
	}
}

func TestLocalMemoryGrowsBesideAKernelThatUsesNone(t *testing.T) {
	eachBackend(t, func(t *testing.T, dev *stream.Device) {
		doEverything(t, dev)
		defer startResident(t, dev, 0)()
		for _, stack := range []uint32{3000, 6000} {
			plantest.Check(t, kernels.Launch(t.Context(), dev, "nothing", withStack(stack)))
			doEverything(t, dev)
		}
	})
}

func TestALaunchThatGivesUpOnLocalMemoryBlocksNothing(t *testing.T) {
	eachBackend(t, func(t *testing.T, dev *stream.Device) {
		dismiss := startResident(t, dev, 64)
		ctx, giveUp := context.WithCancel(t.Context())
		launched := make(chan error)
		go func() { launched <- kernels.Launch(ctx, dev, "nothing", withStack(8000)) }()
		for range 3 {
			time.Sleep(10 * time.Millisecond)
			doEverything(t, dev)
		}
		giveUp()
		if err := <-launched; !errors.Is(err, context.Canceled) {
			t.Errorf("local memory was replaced under a kernel that uses it: got %v", err)
		}
		doEverything(t, dev)
		expect(t, dev, upload(t, dev, 5), 5)
		dismiss()
		plantest.Check(t, kernels.Launch(t.Context(), dev, "nothing", withStack(8000)))
		doEverything(t, dev)
	})
}

func TestLocalMemoryGrowsBesideABusyStream(t *testing.T) {
	eachBackend(t, func(t *testing.T, dev *stream.Device) {
		busy, stop := context.WithCancel(t.Context())
		other, ended := plantest.Must(dev.NewStream()), make(chan error)
		go func() {
			var err error
			for err == nil && busy.Err() == nil {
				err = kernels.Launch(t.Context(), other, "nothing", withStack(64))
			}
			ended <- err
		}()
		for stack := uint32(1000); stack < 10_000; stack *= 2 {
			plantest.Check(t, errors.Join(kernels.Launch(busy, dev, "nothing", withStack(stack)),
				dev.Stream().Synchronize(busy)))
		}
		stop()
		plantest.Check(t, <-ended)
	})
}

// growthCounter counts the calls of EnsureLocalMemory.
type growthCounter struct {
	hw.Device
	growths int
}

func (d *growthCounter) EnsureLocalMemory(ctx context.Context, bytesPerThread uint32) error {
	d.growths++
	return d.Device.EnsureLocalMemory(ctx, bytesPerThread)
}

func TestLocalMemoryGrowsRarely(t *testing.T) {
	t.Parallel()
	raw := &growthCounter{Device: plantest.Must(doorbell.OpenBackend("sim", doorbell.Config{})).Device}
	dev := plantest.Must(stream.New(raw, stream.Options{}))
	defer dev.Close()
	for stack := uint32(16); stack < 7000; stack += 16 {
		plantest.Check(t, kernels.Launch(t.Context(), dev, "nothing", withStack(stack)))
	}
	if raw.growths != 3 {
		t.Errorf("it grew %d times, and not to 2, 4 and 8 KiB", raw.growths)
	}
}

func TestBothBackendsHaveTheSameChannels(t *testing.T) {
	if testing.Short() {
		t.Skip("opens every channel")
	}
	eachBackend(t, func(t *testing.T, dev *stream.Device) {
		v := kept(t, plantest.Must(stream.Alloc[int32](t.Context(), dev, 1000)))
		opened := 0
		for s, err := dev.Stream(), error(nil); err == nil; s, err = dev.NewStream() {
			plantest.Check(t, v.Slice(opened, opened+1).Fill(t.Context(), s, 1))
			opened++
		}
		if _, err := dev.NewStream(); opened != 512 || !strings.Contains(fmt.Sprint(err), "all 1024 channels are open") {
			t.Errorf("after %d streams: %v", opened, err)
		}
		plantest.Check(t, dev.Synchronize(t.Context()))
	})
}

func TestAFaultIsNotBlamedOnALaterCall(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"sim", "nvsim"} {
		dev, ctx := plantest.Must(doorbell.Open(name)), t.Context()
		defer dev.Close()
		v := upload(t, dev, 1)
		plantest.Check(t, kernels.Launch(ctx, dev, "large_stack", oneThread, v.Arg()))
		plantest.Check(t, kernels.Launch(ctx, dev, "affine", plan.Cover(2, 2), v.Arg(), i32(2), i32(1), i32(1)))
		second := func(_ any, err error) error { return err }
		for i, err := range []error{
			dev.Synchronize(ctx),
			kernels.Launch(ctx, dev, "nothing", withStack(9000)),
			second(dev.Load(ctx, plantest.Kernels)),
			second(plan.New().Compile(ctx, dev.Raw(), plan.Options{})),
		} {
			if !strings.HasPrefix(fmt.Sprint(err), "out-of-bounds: ") || !strings.Contains(err.Error(), "kernel affine") {
				t.Errorf("%s: call %d gave %v", name, i, err)
			}
		}
	}
}

// card hides that a device is a simulator.
type card struct{ hw.Device }

func TestOnACardAFaultNamesTheNearestBuffer(t *testing.T) {
	t.Parallel()
	raw := card{plantest.Must(doorbell.OpenBackend("nvsim", doorbell.Config{})).Device}
	dev, ctx := plantest.Must(stream.New(raw, stream.Options{})), t.Context()
	defer dev.Close()
	plantest.Check(t, kernels.Launch(ctx, dev, "nothing", oneThread))
	v := plantest.Must(stream.Alloc[byte](ctx, dev, 4<<20))
	plantest.Check(t, kernels.Launch(ctx, dev, "mangled", oneThread, plan.Value(v.Address()+4<<20+4096)))
	err := dev.Synchronize(ctx)
	if !strings.Contains(fmt.Sprint(err), "4096 bytes past the end of []uint8 from resident_test") {
		t.Errorf("got %v", err)
	}
}

// The local memory takes about two thirds of the card's, so one for each of the two groups would not fit.
func TestGroupsShareTheirLocalMemory(t *testing.T) {
	eachBackend(t, func(t *testing.T, dev *stream.Device) {
		b := plan.New(plantest.Must(kernels.Parsed()))
		for range backend.GroupChannels + 1 {
			b.NewQueue("q").Launch("nothing", withStack(140<<10))
		}
		p := plantest.Must(b.Compile(t.Context(), dev.Raw(), plan.Options{}))
		defer p.Close()
		plantest.Must(p.Run(t.Context()))
	})
}
