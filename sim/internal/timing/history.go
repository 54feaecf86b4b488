package timing

import (
	"math"
	"slices"
)

// A history is what one SM's runs of one load found in L2, where that SM had not
// brought the data there itself. A sample replays it in place of the SMs that it lacks.
type history struct {
	// waits are the cycles until data that another SM had asked for was there, or missed.
	waits []uint32
	// next is the place of a replay.
	next   int
	replay bool
}

const (
	historyLength = 4096
	missed        = math.MaxUint32
)

func (s *sampling) history(o *op, on *sm) *history {
	for len(s.histories) <= o.in.Number {
		s.histories = append(s.histories, nil)
	}
	bySM := &s.histories[o.in.Number]
	if *bySM == nil {
		*bySM = make([]history, len(on.machine.sms))
	}
	return &(*bySM)[on.id]
}

func (h *history) record(wait Cycle) {
	if h == nil || h.replay {
		return
	}
	if len(h.waits) == historyLength {
		h.waits = slices.Delete(h.waits, 0, historyLength/2)
	}
	h.waits = append(h.waits, uint32(wait))
}

// replays strings the SMs' histories together, less their cold starts. Keeping each
// in order matters: misses come in bursts, and spread evenly they would hold up every barrier.
func replays(recorded [][]history, sms uint64) [][]history {
	all := make([][]history, len(recorded))
	for number, bySM := range recorded {
		var waits []uint32
		for i := range bySM {
			// Neighbours have like histories, so a short replay must not keep to them.
			const stride = 1009
			h := &bySM[i*stride%len(bySM)]
			waits = append(waits, h.waits[len(h.waits)/4:]...)
		}
		for i := range sms {
			all[number] = append(all[number], history{waits, int(i * uint64(len(waits)) / sms), true})
		}
	}
	return all
}

// draw says whether an SM outside the sample would have asked for some data first.
func (h *history) draw() (wait Cycle, found bool) {
	if h == nil || !h.replay || len(h.waits) == 0 {
		return 0, false
	}
	h.next = (h.next + 1) % len(h.waits)
	return Cycle(h.waits[h.next]), h.waits[h.next] != missed
}
