package timeline_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core/gate"
	"github.com/doorbell/doorbell/internal/core/mapping"
	"github.com/doorbell/doorbell/internal/core/timeline"
	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/sim"
)

type rig struct {
	*timeline.Timeline
	gate   *gate.Gate
	device *sim.Device
	memory mapping.Set
}

func newRig(t *testing.T) *rig {
	device := plantest.Must(sim.Open(sim.Options{}))
	t.Cleanup(func() {
		for _, finding := range device.Report().Findings {
			t.Error(finding)
		}
		plantest.Check(t, device.Close())
	})
	r := &rig{gate: gate.New(device), device: device, memory: mapping.Set{Device: device}}
	r.Timeline = plantest.Must(timeline.New(device, r.gate, r.host(timeline.SemaphoreBytes), r.host(18<<10)))
	return r
}

func (r *rig) host(size uint64) mapping.Window {
	return plantest.Must(r.memory.New(size, hw.HostMemory, hw.CommandZone)).Slice(0, size)
}

// hold blocks the timeline until the returned function is called.
func (r *rig) hold(t *testing.T) (release func()) {
	flag := r.host(8)
	plantest.Check(t, r.Semaphore(t.Context(), hw.Semaphore{Op: hw.AcquireCircular, Addr: flag.Base, Value: 1}))
	other := plantest.Must(timeline.New(r.device, r.gate, r.host(timeline.SemaphoreBytes), r.host(16<<10)))
	return func() {
		plantest.Check(t, other.Semaphore(t.Context(), hw.Semaphore{Op: hw.Release, Addr: flag.Base, Value: 1}))
	}
}

func TestTheTwoChannelsTakeTurnsAroundTheRing(t *testing.T) {
	const turns = 200
	r, ctx := newRig(t), t.Context()
	cell, seen := r.host(4), r.host(turns*4)
	for i := range uint64(turns) {
		write := func(p *hw.Push) { p.Inline(cell.Base, []byte{byte(i), 0, 0, 0}) }
		plantest.Check(t, r.Do(ctx, hw.ComputeChannel, write))
		plantest.Check(t, r.Copy(ctx, seen.Base+hw.VA(4*i), cell.Base, 4))
	}
	plantest.Check(t, r.Drain(ctx))
	for i := range turns {
		if got := seen.View[4*i]; got != byte(i) {
			t.Fatalf("copy %d saw %d", i, got)
		}
	}
}

func TestAFullRingWaitsAndLosesNothing(t *testing.T) {
	r := newRig(t)
	release := r.hold(t)
	soon, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	var err error
	for err == nil {
		err = r.Do(soon, hw.ComputeChannel, func(*hw.Push) {})
	}
	if submitted := r.Submitted(); !errors.Is(err, context.DeadlineExceeded) || submitted != 64 || r.Done(1) {
		t.Errorf("got %v after %d submissions", err, submitted)
	}
	release()
	plantest.Check(t, r.Do(t.Context(), hw.ComputeChannel, func(*hw.Push) {}))
	plantest.Check(t, r.Drain(t.Context()))
	if !r.Done(65) || r.Done(66) {
		t.Error("the timeline did not end at tick 65")
	}
}

func TestAFailedSubmissionTakesNoTick(t *testing.T) {
	r := newRig(t)
	misaligned := hw.Semaphore{Op: hw.Release, Addr: r.host(16).Base + 1}
	_, _, tooLarge := r.Begin(t.Context(), hw.ComputeChannel, 4096)
	if err := r.Semaphore(t.Context(), misaligned); err == nil || tooLarge == nil || r.Submitted() != 0 {
		t.Errorf("got %v and %v, at tick %d", err, tooLarge, r.Submitted())
	}
}

func TestShuttingTheGateEndsAWait(t *testing.T) {
	r := newRig(t)
	r.hold(t)
	go r.gate.Shut(func() error { return nil }) //nolint:errcheck // It returns that nil.
	if err := r.Drain(t.Context()); !errors.Is(err, hw.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestAStagerMovesAnySize(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	stager := timeline.NewStager(r.Timeline, r.host(4096))
	at := plantest.Must(r.memory.New(1, hw.DeviceMemory, hw.DataZone)).Base
	for _, size := range []int{0, 1, 1024, 4097, 50_001} {
		sent, got := make([]byte, size), make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(sent)
		plantest.Check(t, errors.Join(stager.Write(ctx, at, sent), stager.Read(ctx, got, at)))
		if !bytes.Equal(got, sent) {
			t.Errorf("%d bytes came back changed", size)
		}
	}
}
