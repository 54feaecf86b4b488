package timing

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/warpgroup"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/model"
)

const (
	// productBoard counts a warp's groups of wgmma. It follows the scoreboards among a warp's counters.
	productBoard = sass.NumScoreboards
	counters     = productBoard + 1

	// columnsPerCycle gives the H100's data sheet rates: 2,048 dense multiply-adds of halves in an SM's cycle,
	// and as many more for other types and for sparsity as their K is deeper.
	columnsPerCycle = 2
	// queuedProducts is a guess at how many a sub-core takes before a warp has to wait to issue one.
	queuedProducts = 4
)

// describeProduct gives a wgmma the time of the tensor cores, or that of reading its operands if that is longer.
// The four warps share each read of B.
func (o *op) describeProduct(t *model.Timing) {
	const rowBytes, rowsOfA = 32, 64
	p := warpgroup.ProductOf(&o.in.Inst)
	bytes := p.Columns * rowBytes
	if p.Metadata != warpgroup.Absent {
		bytes *= 2
	}
	if p.A == warpgroup.Absent && p.Columns > 0 {
		bytes += rowsOfA * rowBytes
	}
	o.unit, o.resource = tensorUnit, hw.ResourceTensor
	o.effect, o.commits = multiplies, p.Commits
	o.hold = interval(bytes, lineBytes)
	o.interval = max(interval(p.Columns, columnsPerCycle), o.hold)
	o.latency = cycles(t.ProductLatency)
}

// multiply queues the wgmma that w issues at t. The warp goes on meanwhile.
func (s *sm) multiply(c *subCore, w *warpState, t Cycle) {
	o := w.next
	start := max(t, c.tensorFree)
	c.tensorFree = start + o.interval
	c.unitFree[tensorUnit] = start - min(start, (queuedProducts-1)*o.interval)
	// Each of the four warps stands for a quarter of the product's reads.
	w.block.ledger.busy[hw.ResourceShared] += o.hold
	s.banks.book(s.machine.fabric.horizon, start, o.hold*ticksPerCycle/subCores)
	s.multiplied = max(s.multiplied, c.tensorFree)
	if o.commits {
		w.raise(productBoard, c.tensorFree+o.latency, hw.StallPipe)
	}
}

// betweenProducts finds an access its time in the banks, which the reads of wgmma have booked ahead.
// It returns the latest start from which it would end as late.
func (s *sm) betweenProducts(t, cycles Cycle) Cycle {
	horizon := s.machine.fabric.horizon
	s.banks.book(horizon, t, cycles*ticksPerCycle-1)
	end := s.banks.book(horizon, t, 1) + 1
	return max(t+cycles, end) - cycles
}
