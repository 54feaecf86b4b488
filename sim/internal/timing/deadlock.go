package timing

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A probe is the machine's search for a deadlock. Its detector counts the instructions since the last progress.
type probe struct {
	exec.Detector
	running bool
	// stirred says that there has been progress: a block has ended, or a warp does not seem to circle.
	stirred bool
}

// A circuit follows one warp during a probe.
type circuit struct {
	orbit exec.Orbit
	// laps counts all the warp's loops in this probe.
	laps uint32
	// repeats is 1 once its running path has come back to a state, and circling once all its paths have.
	repeats uint8
	// since is what the warp's field of that name was when the probe began.
	since Cycle
}

const circling = 2

// suspectsDeadlock reports whether a probe is due. A fuller machine gets more time.
func (m *Machine) suspectsDeadlock() bool { return m.probe.Suspects(uint64(1<<14 + 512*m.warps)) }

// loops is told of each warp that branches backwards.
func (m *Machine) loops(w *warpState) {
	if w.run > pathQuantum {
		w.run = 0
	}
	p := &m.probe
	if !p.running || p.stirred {
		return
	}
	c := &w.block.circuits[w.index]
	switch {
	case c.repeats == circling:
	case !c.orbit.Repeats(w.block.WarpState(int(w.index))):
		p.stirred = c.orbit.Laps > p.Laps()
	case w.block.Unblock(1 << w.index):
		p.stirred = true
	default:
		c.orbit = exec.Orbit{}
		c.repeats++
	}
	if c.repeats > 0 {
		w.run = pathQuantum // Its other paths now get a turn on every lap.
	}
	// Other warps may be far slower than this one, but the probe must end.
	c.laps++
	p.stirred = p.stirred || c.laps > 16*p.Laps()
}

// runProbe goes on simulating until every warp is seen to circle or to stay at a barrier, with memory unchanged.
func (m *Machine) runProbe() (progress bool, err error) {
	const maxDoublings = 16
	shared := map[*block]uint64{}
	for _, s := range m.active {
		for _, b := range s.blocks {
			if !b.stepped {
				continue
			}
			shared[b], b.circuits = b.SharedState(), make([]circuit, len(b.warps))
			for i := range b.warps {
				b.circuits[i].since = b.warps[i].since
			}
		}
	}
	m.probe.running = true
	defer func() { m.probe.running = false }()
	for m.nextEvent() == Never && !m.vacancy && m.Yield() {
		m.executor.ForgetMemory()
		if _, err := m.step(Never); err != nil {
			return false, err
		}
		if m.probe.stirred || m.executor.Changed() {
			break
		}
		if !m.allCircling() {
			continue
		}
		for b, state := range shared {
			m.probe.stirred = m.probe.stirred || b.SharedState() != state
		}
		if m.probe.stirred {
			break
		}
		if stuck, err := m.circlingAhead(); stuck || err != nil {
			return false, err
		}
		break
	}
	m.probe.FalseAlarm(maxDoublings)
	m.probe.stirred = false
	m.finish()
	return true, nil
}

// allCircling reports whether every warp of the blocks that are stepped circles, or stays at a barrier.
func (m *Machine) allCircling() bool {
	for _, s := range m.active {
		for _, b := range s.blocks {
			if !b.stepped {
				continue
			}
			for i := range vec.EachLane(b.Alive()) {
				c := &b.circuits[i]
				if c.repeats < circling && (b.steppable>>i&1 != 0 || b.warps[i].since != c.since) {
					return false
				}
			}
		}
	}
	return true
}

// circlingAhead reports whether every block that runs ahead goes round in circles.
func (m *Machine) circlingAhead() (stuck bool, err error) {
	for _, s := range m.active {
		for _, b := range s.blocks {
			if b.stepped {
				continue
			}
			if b.Block == nil {
				return false, nil
			}
			err = m.recorder.record(b, func() (err error) {
				stuck, err = b.Circles()
				return err
			})
			if !stuck || err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

// Stuck says where a grid is spinning, after a [Machine.Run] that made no progress.
func (m *Machine) Stuck(g *Grid) *hw.Fault {
	if b := m.residentBlock(g); b != nil {
		return b.Stuck()
	}
	detail := fmt.Sprintf("%d blocks cannot start until a block of another launch ends", g.blocks-g.started)
	return &hw.Fault{Kind: hw.ErrDeadlock, Site: m.Position(g), Detail: detail}
}

// Position says where one thread of an unfinished grid is. It gives only the kernel if no block is resident.
func (m *Machine) Position(g *Grid) hw.Site {
	if b := m.residentBlock(g); b != nil {
		return b.Position()
	}
	code, _ := m.Memory.Code(g.run.Program)
	return hw.Site{Kernel: code.Name}
}

func (m *Machine) residentBlock(g *Grid) *block {
	for _, s := range m.active {
		for _, b := range s.blocks {
			if b.grid == g && b.Block != nil && !b.Done() {
				return b
			}
		}
	}
	return nil
}
