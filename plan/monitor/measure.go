package monitor

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"time"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/stream"
)

//go:embed probe.fatbin
var probeCode string

var probeModule = stream.Embed("probe.fatbin", probeCode)

const (
	// stint is the length of one launch of a probe. It is far shorter than a time slice, which it may stretch.
	stint = 100 * time.Microsecond
	// longestChain is how much of a probe is queued at once, so that one which loses its host ends soon.
	longestChain = 100 * time.Millisecond
)

// watch mirrors Watch in the probe.
type watch [2]uint64

// Probe fills a slot with nodes that only idle, for d of the GPU's time, and
// waits for them. [Monitor.Sample] may be called meanwhile. One probe runs at a time.
func (m *Monitor) Probe(ctx context.Context, on stream.Queue, slot int, d time.Duration) error {
	if _, err := m.index(slot, 0); err != nil {
		return err
	}
	if d <= 0 {
		return fmt.Errorf("a probe runs for a positive time, not %v", d)
	}
	if m.probing.Swap(true) {
		return errors.New("the monitor's probe is running already")
	}
	defer m.probing.Store(false)
	setStop := func(v uint32) error { return m.with(func(c *control, _ []record) { c.stop.Store(v) }) }
	watches, err := stream.Alloc[watch](ctx, on, m.config.NodesPerSlot)
	if err != nil {
		return err
	}
	err = setStop(0)
	for ; d > 0 && err == nil; d -= longestChain {
		err = m.runChain(ctx, on, slot, watches, min(d, longestChain))
	}
	if err != nil {
		_ = setStop(1) // the probe ends by itself anyway
	}
	return errors.Join(err, watches.Free())
}

// runChain uses a graph, in which one launch starts the next and the channel never offers its turn to others.
func (m *Monitor) runChain(
	ctx context.Context, on stream.Queue, slot int, watches stream.Buffer[watch], length time.Duration,
) error {
	stop := m.block.Slice(int(unsafe.Offsetof(control{}.stop)), int(unsafe.Sizeof(control{})))
	shape := plan.Cover(m.config.NodesPerSlot*hw.WarpSize, hw.WarpSize)
	chain, err := on.Stream().Device().Record(ctx, func(s *stream.Stream) (err error) {
		isFirst := uint32(1)
		for left := length; left > 0 && err == nil; left -= stint {
			err = probeModule.Launch(ctx, s, "probe", shape, m.Arg(), plan.Value(uint32(slot)), watches.Arg(),
				plan.Value(isFirst), plan.Value(stint), plan.Value(length), stop.Arg())
			isFirst = 0
		}
		return err
	})
	if err != nil {
		return err
	}
	err = chain.Launch(ctx, on)
	if err == nil {
		err = on.Stream().Synchronize(ctx)
	}
	return errors.Join(err, chain.Close())
}

// longestStart is how long a GPU that nobody else is using may take to start some work. A time slice is far longer.
const longestStart = 200 * time.Microsecond

// Time fills a node's record with no resident kernel. It waits for the stream, calls submit, which queues work on it,
// and waits for that work. Observed is from submission to completion, and each call is one gap.
// The time until the work starts is lost if it is too long for a GPU that was free.
//
// That shows whether the GPU is shared, and what the waits cost. It does not show how it is shared,
// since a rival's turns inside the work look like work, so [Load.Share] then has no answer.
func (m *Monitor) Time(ctx context.Context, on stream.Queue, slot, node int, submit func() error) error {
	i, err := m.index(slot, node)
	if err != nil {
		return err
	}
	observed, queued, err := timeSubmission(ctx, on.Stream(), submit)
	if err != nil {
		return err
	}
	var lost time.Duration
	if queued > longestStart {
		lost = queued
	}
	return m.with(func(c *control, records []record) {
		r := &records[i]
		r.observed.Add(uint64(observed))
		r.lost.Add(uint64(lost))
		r.gaps.Add(1)
		r.queueMicros.Add(uint32(queued.Microseconds()))
		gap := uint32(min(lost, math.MaxUint32))
		window := c.window.Load()
		firstInWindow := r.window.Swap(window) != window
		if firstInWindow || gap > r.longestGap.Load() {
			r.longestGap.Store(gap)
		}
	})
}

// timeSubmission gives the times from submission to completion and, in whole microseconds, to the start.
func timeSubmission(
	ctx context.Context, s *stream.Stream, submit func() error,
) (observed, queued time.Duration, err error) {
	if err := s.Synchronize(ctx); err != nil { // Our own earlier work is no rival.
		return 0, 0, err
	}
	submitted, err := s.Device().Raw().Now()
	if err != nil {
		return 0, 0, err
	}
	start, err := s.Event(ctx)
	if err == nil {
		err = submit()
	}
	if err != nil {
		return 0, 0, err
	}
	end, err := s.Event(ctx)
	if err != nil {
		return 0, 0, err
	}
	completed, endErr := end.Time(ctx)
	started, err := start.Time(ctx)
	queued = max(started-submitted, 0).Round(time.Microsecond)
	return max(completed-submitted, queued), queued, cmp.Or(endErr, err)
}
