package timing

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/model"
)

const (
	// tapsPerPass texels of each lane make one bilinear sample. Volumes and blends of levels take more passes.
	tapsPerPass = 4
	// widestAtFullRate is in bytes of a texel. In sebbbi's perftest a wider one takes twice as long
	// to read, and twice as long again to filter.
	widestAtFullRate = 8
)

// describeTexture gives an instruction of the texture unit the time of one pass. Only a sampler's work is slower.
func (o *op) describeTexture(t *model.Timing) {
	lanes := t.TexelLanes
	if op := o.in.Op; op == sass.TEX || op == sass.TLD4 || op == sass.TXD {
		lanes = t.SampleLanes
	}
	o.pass = interval(hw.WarpSize, lanes.Value)
	o.latency = cycles(t.L1Latency) + cycles(t.TextureCycles)
}

// texels are what the texture instruction in hand has read for each lane.
type texels struct{ taps, bytes uint64 }

// add counts a channel. A tap's channels come in order, so one that is no later than the last starts a tap.
func (t *texels) add(access record) {
	if t.taps == 0 || access&tapFlag != 0 {
		t.taps++
	}
	t.bytes += access.get(sizeField)
}

// filter books the SM's texture unit, which holds up the transaction's result and not the memory pipe.
// It returns when the unit takes the instruction.
func (s *sm) filter(x *transaction) (taken Cycle) {
	taps := max(x.texels.taps, 1)
	passes := ceilDiv(taps, tapsPerPass)
	if x.texels.bytes > taps*widestAtFullRate {
		passes *= min(2*taps, 4)
	}
	// The taps of a pass lie side by side, and come out of L1 together.
	x.l1 = ceilDiv(x.l1, min(taps, tapsPerPass))
	x.texels = texels{}

	takes := passes * x.op.pass
	taken = max(x.start, s.textureFree)
	s.textureFree = taken + takes
	x.warp.block.ledger.busy[hw.ResourceTexture] += takes * subCores
	// The latency was measured with one pass.
	x.answered = max(x.answered, s.textureFree-x.op.pass)
	return taken
}
