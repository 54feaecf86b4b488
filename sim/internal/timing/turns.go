package timing

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/prefetch"
)

// An SM gets through a quantum in turns. A turn replays its warps' traces and touches nothing outside the SM,
// so any worker may run it. Between two turns comes all that SMs share: the fabric, the starting of blocks,
// and the executor. The goroutine that drives the machine does that for one SM after another, in an order that
// depends only on simulated time. So no result depends on the workers.

// runQuantum brings every SM up to a time.
func (m *Machine) runQuantum(until Cycle) error {
	// Whoever goes first gets the shared resources first, so each has that turn.
	first := int(m.turn * 0x9e3779b1 % uint64(len(m.active)))
	due := append(append(m.due[:0], m.active[first:]...), m.active[:first]...)
	m.due = slices.DeleteFunc(due, func(s *sm) bool { return s.at >= until })
	if len(m.due) > 1 && !slices.ContainsFunc(m.grids, (*Grid).isStepped) {
		return m.takeTurns(until)
	}
	for _, s := range m.due {
		if err := s.runAlone(until); err != nil {
			return err
		}
	}
	return nil
}

// runAlone brings an SM up to a time while no other runs.
func (s *sm) runAlone(until Cycle) error {
	s.direct, s.cold = true, len(s.machine.active) > 1
	for s.at < until {
		if err := s.feed(); err != nil {
			return err
		}
		s.limit = until
		if err := s.takeTurn(0); err != nil {
			return err
		}
		if err := s.retireEnded(); err != nil {
			return err
		}
	}
	return nil
}

// abreast is how many SMs are in the middle of a quantum at once. So many fit in the host's cache.
// It decides the order in which the fabric is reached, and so must not depend on the number of workers.
const abreast = 16

// takeTurns brings the SMs that are due up to a time. Those that are abreast take turns,
// and each that gets there gives its place to the next.
func (m *Machine) takeTurns(until Cycle) (err error) {
	m.crew.muster(m)
	m.seatedDue = 0
	var seated [abreast]*sm
	for busy := true; busy; {
		busy = false
		for i := range seated {
			if s := seated[i]; s != nil {
				m.crew.await(i)
				s.warmDebts()
				m.warmAfter(&seated, i)
				s.serve()
				err = cmp.Or(err, s.retireEnded())
			}
			s := m.seat(i, seated[i], until)
			if s != nil && err == nil {
				err = s.feed()
			}
			// After a fault the turns that are running must still end.
			if s == nil || err != nil {
				seated[i] = nil
				continue
			}
			s.direct, s.limit = false, until
			seated[i], busy = s, true
			m.crew.post(i, s)
		}
	}
	return err
}

// seat returns the SM that has the next turn in a place, given the one that had the last. Either may be nil.
func (m *Machine) seat(place int, last *sm, until Cycle) *sm {
	if last != nil {
		// An SM that has debts needs one more turn, to settle them.
		if last.at < until || len(last.debts.instructions) > 0 {
			return last
		}
		last.debts, m.spareDebts[place] = debts{}, last.debts
	}
	if m.seatedDue == len(m.due) {
		return nil
	}
	s := m.due[m.seatedDue]
	m.seatedDue++
	s.debts, s.cold = m.spareDebts[place], true
	return s
}

// warmAfter prefetches, in three stages, what serving the next places will need, if their turns are over.
func (m *Machine) warmAfter(seated *[abreast]*sm, i int) {
	over := func(after int) *sm {
		if place := (i + after) % abreast; m.crew.isOver(place) {
			return seated[place]
		}
		return nil
	}
	if s := over(3); s != nil {
		prefetch.Value(&s.handover)
	}
	if s := over(2); s != nil {
		s.warmDebts()
	}
	if s := over(1); s != nil {
		m.fabric.whole.warm(s.debts.errands)
		for _, b := range s.ended {
			prefetch.Slice(b.traces)
		}
	}
}

// takeTurn runs the SM up to its limit, which it may bring forward.
func (s *sm) takeTurn(worker int) error {
	if s.cold {
		s.warm()
	}
	prefetch.Slice(s.debts.errands)
	prefetch.Slice(s.debts.instructions)
	s.openLedgers(worker)
	s.settle()
	for _, b := range s.blocks {
		if b.awake {
			continue
		}
		if err := s.awaken(b); err != nil {
			return err
		}
	}
	return s.run()
}

// openLedgers has the SM's blocks count in a worker's ledgers.
func (s *sm) openLedgers(worker int) {
	s.followed = false
	for _, b := range s.blocks {
		b.ledger = b.grid.ledgerFor(worker, len(b.ops))
		s.followed = s.followed || b.influence != nil
	}
}

// end notes that a block has ended at t. The turn must end before the next block can start.
func (s *sm) end(b *block, t Cycle) {
	b.endedAt = t
	s.debts.forgive(b)
	s.ended = append(s.ended, b)
	s.limit = min(s.limit, t+s.blockGap)
}

// retireEnded replaces the blocks that have ended in the SM's turn.
func (s *sm) retireEnded() error {
	ended := s.ended
	s.ended = s.ended[:0]
	for _, b := range ended {
		if err := s.retire(b, b.endedAt); err != nil {
			return err
		}
	}
	return nil
}
