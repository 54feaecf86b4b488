package exec

import (
	"errors"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// This file runs the grids that have a checker of undefined values. Package undefined describes the method.

// startValues describes the grid to its checker, which needs some rows of each frame.
func (g *Grid) startValues() {
	k := g.program.values
	g.layout.frameRows += k.Rows()
	g.values = undefined.Launch{
		Checker: g.Values, Kernel: k, Shape: g.Shape,
		SharedBytes: int(g.layout.sharedBytes), LocalBytes: int(g.layout.localBytes) * vec.Lanes,
	}
	if g.executor.GPU.Arch.Has(feature.ReservedSharedFirst) {
		g.values.ReservedShared = hw.ReservedSharedBytes
	}
}

// Values, Window, SetWindow and CloseWindows implement [undefined.Host].
func (w *worker) Values() *undefined.Block       { return &w.block.values }
func (w *worker) Window(index uint16) vec.Window { return w.Windows[index].Window }
func (w *worker) CloseWindows()                  { w.closeWindows() }

func (w *worker) SetWindow(index uint16, window vec.Window) {
	if w.Windows[index].Size == 0 && window.Size != 0 {
		w.opened = append(w.opened, index)
	}
	w.Windows[index].Window = window
}

// runNoticing runs a stage for the warps that hold no undefined value, and traces for those that do or come to.
func (w *worker) runNoticing(st *stage, warps uint32) error {
	values := &w.block.values
	tainted := warps & values.Tainted
	for i := range vec.EachLane(tainted) {
		if err := w.carry(st.segment, i); err != nil {
			return err
		}
	}
	for warps &^= tainted; warps != 0; {
		err := w.Running().Code.Run(w.Machine, warps)
		if err != nil && errors.Is(err, vec.ErrMiss) {
			err = w.recoverMiss()
		}
		if err == nil || !errors.Is(err, undefined.ErrNoticed) {
			return err
		}
		// The lower warps have finished the stage, which may be one that a link has led to.
		i := w.Call.Warp
		warps &= vec.AllLanes << i << 1
		if err := w.restart(w.segment(), i); err != nil {
			return err
		}
	}
	return nil
}

// deadAfter tells the slots that nothing reads after the instruction at addr.
// The results of a collective may be read after another copy of it, which liveness does not see.
func (p *program) deadAfter(addr hw.VA, collective bool) func(vec.Slot) bool {
	if p.live == nil || collective {
		return func(vec.Slot) bool { return false }
	}
	dead := p.exceptLimited(p.live.deadAfter(addr))
	if p.values == nil {
		return p.withInstrumentRows(dead)
	}
	return p.withInstrumentRows(func(s vec.Slot) bool { return !p.values.Owns(s) && dead(s) })
}

// checkpoint settles what comes before the instruction in hand, which is not a
// segment's first. It tells the slots that nothing reads from that instruction on.
func (l *lowering) checkpoint() func(vec.Slot) bool {
	l.settle()
	return l.program.deadAfter(l.addr-sass.WordSize, false)
}

// noteBulk tells the checker of a run of memory that a call is about to use.
func (w *worker) noteBulk(at Where, space warp.Space, addr uint64, data []byte, use vec.Use) {
	if w.block.values.Bulk(bulkAccess(at, space, addr, data, use)) {
		w.closeWindows()
	}
	w.block.values.Enter(w.Machine)
}
