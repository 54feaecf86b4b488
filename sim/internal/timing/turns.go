package timing

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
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
	s.direct = true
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

// takeTurns goes round the SMs that are due, until all have reached a time.
func (m *Machine) takeTurns(until Cycle) (err error) {
	m.crew.muster(m)
	// begin readies an SM for its next turn, and reports whether it has one.
	begin := func(s *sm) bool {
		if err == nil && s.at < until {
			err = s.feed()
		}
		if err != nil || s.at >= until {
			return false
		}
		s.direct, s.limit = false, until
		m.crew.post(s)
		return true
	}
	running := slices.DeleteFunc(m.due, func(s *sm) bool { return !begin(s) })
	for len(running) > 0 {
		running = slices.DeleteFunc(running, func(s *sm) bool {
			m.crew.await(s)
			s.serve()
			if err == nil {
				err = s.retireEnded()
			}
			return !begin(s)
		})
	}
	return err
}

// takeTurn runs the SM up to its limit, which it may bring forward.
func (s *sm) takeTurn(worker int) error {
	for _, b := range s.blocks {
		b.ledger = b.grid.ledgerFor(worker, len(b.ops))
	}
	s.settle()
	for _, b := range s.unwoken {
		if err := s.wake(b, b.steppable, b.warps[0].since, hw.StallFixed); err != nil {
			return err
		}
	}
	s.unwoken = s.unwoken[:0]
	s.warm()
	return s.run()
}

// end notes that a block has ended at t. The turn must end before the next block can start.
func (s *sm) end(b *block, t Cycle) {
	b.endedAt = t
	s.ended = append(s.ended, b)
	s.limit = min(s.limit, t+s.blockGap)
}

// retireEnded replaces the blocks that have ended in the SM's turn.
func (s *sm) retireEnded() error {
	ended := s.ended
	s.ended = s.ended[:0]
	for _, b := range ended {
		s.debts.forgive(b)
		if err := s.retire(b, b.endedAt); err != nil {
			return err
		}
	}
	return nil
}
