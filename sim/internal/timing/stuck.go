package timing

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// watch decides when to look for a deadlock. Looking is slow, so after each
// false alarm the machine is left alone for twice as long, and then watched twice as long.
type watch struct {
	// quiet counts the instructions since memory changed or a block ended, which stirred says.
	quiet   uint64
	stirred bool
	doubts  uint8
	probing bool
}

const maxDoubts = 16

func (w *watch) see(issued uint64, changed bool) {
	if w.quiet += issued; changed || w.stirred {
		w.quiet, w.stirred = 0, false
	}
}

func (w *watch) suspects(warps int) bool { return w.quiet > uint64(1<<14+512*warps)<<w.doubts }

// A circuit follows one warp during a probe, by Brent's method.
type circuit struct {
	mark uint64
	// laps counts all its loops, and tries those since the search began.
	laps, tries uint32
	// repeats is 1 once its running path has come back to a state, and circling once all its paths do.
	repeats uint8
	// since is what the warp's own field was when the probe began.
	since Cycle
}

const circling = 2

// loops is told of each warp that goes backwards.
func (m *Machine) loops(w *warpState) {
	if w.run > pathQuantum {
		w.run = 0
	}
	if !m.watch.probing || m.watch.stirred {
		return
	}
	c := &w.circuit
	if c.repeats < circling {
		c.tries++
		switch state := w.block.WarpState(w.index); {
		case state != c.mark && c.tries > 16<<m.watch.doubts:
			m.watch.stirred = true
		case state != c.mark && c.tries&(c.tries-1) == 0:
			c.mark = state
		case state != c.mark:
		case w.block.Unblock(w.index):
			m.watch.stirred = true
		default:
			c.mark, c.tries, c.repeats = 0, 0, c.repeats+1
		}
	}
	if c.repeats > 0 {
		w.run = pathQuantum // its other paths get a turn on every lap
	}
	// Others may be slower by far, but not without end.
	if c.laps++; c.laps > 256<<m.watch.doubts {
		m.watch.stirred = true
	}
}

// probe goes on simulating until every warp is seen to circle or to stay at a barrier, with memory unchanged.
func (m *Machine) probe() (progress bool, err error) {
	shared := map[*block]uint64{}
	for _, s := range m.active {
		for _, b := range s.blocks {
			shared[b] = b.SharedState()
			for i := range b.warps {
				b.warps[i].circuit = circuit{since: b.warps[i].since}
			}
		}
	}
	m.watch.probing = true
	defer func() { m.watch.probing = false }()
	for m.nextEvent() == Never && !m.vacancy && m.Yield() {
		m.executor.ForgetMemory()
		if _, err := m.step(Never); err != nil {
			return false, err
		}
		if m.watch.stirred || m.executor.Changed() {
			break
		}
		if !m.allCircling() {
			continue
		}
		for b, state := range shared {
			m.watch.stirred = m.watch.stirred || b.SharedState() != state
		}
		if !m.watch.stirred {
			return false, nil
		}
		break
	}
	m.watch = watch{doubts: min(m.watch.doubts+1, maxDoubts)}
	m.finish()
	return true, nil
}

func (m *Machine) allCircling() bool {
	for _, s := range m.active {
		for _, b := range s.blocks {
			for i := range vec.EachLane(b.Alive()) {
				w := &b.warps[i]
				if w.circuit.repeats < circling && (b.steppable>>i&1 != 0 || w.since != w.circuit.since) {
					return false
				}
			}
		}
	}
	return true
}

// Stuck says where a grid is spinning, after a [Machine.Run] that made no progress.
func (m *Machine) Stuck(g *Grid) *hw.Fault {
	for _, s := range m.active {
		for _, b := range s.blocks {
			if b.grid == g {
				return b.Stuck()
			}
		}
	}
	code, _ := m.Memory.Code(g.run.Program)
	return &hw.Fault{Kind: hw.ErrDeadlock, Site: hw.Site{Kernel: code.Name},
		Detail: fmt.Sprintf("%d blocks cannot start until a block of another launch ends", g.blocks-g.started)}
}
