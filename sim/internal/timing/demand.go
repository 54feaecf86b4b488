package timing

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A demand is what the requests of one instruction have in common: some flags, below the turns of an atomic.
type demand uint32

const (
	reading demand = 1 << iota
	writing
	// polling marks a read that may be waiting for another block.
	polling
	// writingPart marks a store that fills at most half of its sectors, and spilling one to local memory.
	writingPart
	spilling
	turnsShift = iota
)

func (d demand) has(flag demand) bool { return d&flag != 0 }

// demandOf describes an access of global memory that touches so many sectors.
func demandOf(access record, sectors uint64) demand {
	d := demand(access.get(turnsField)) << turnsShift
	switch access.access() {
	case warp.Load:
		return reading | polling*demand(b2i(access&farFlag != 0))
	case warp.Store:
		return writing | writingPart*demand(b2i(2*access.bytes() <= sectors*hw.SectorBytes))
	case warp.Atomic:
		d |= polling
	}
	return d | reading | writing
}

// requestFor readies the machine's request for one instruction of a block, given the first of its spans.
func (s *sm) requestFor(g *Grid, block uint64, o *op, d demand, first record) *request {
	m := s.machine
	r := &m.request
	r.reads, r.writes = d.has(reading), d.has(writing)
	r.partial, r.spills = d.has(writingPart), d.has(spilling)
	r.block, r.turns = uint32(block), tick(d>>turnsShift)*o.turn
	r.volatile = o.volatile
	if o.volatile {
		r.turns = o.turn
	}
	r.host, r.history = !r.spills && m.onHost(o, first.address()), nil
	if r.reads && g.sampling != nil {
		r.history = g.sampling.history(o, s)
	}
	if d.has(polling) {
		m.talked, g.polls = true, true
	}
	return r
}

// onHost reports whether addr lies across PCIe. Most instructions keep to one page of video memory for long.
func (m *Machine) onHost(o *op, addr uint64) bool {
	page := addr / hw.DeviceMemory.PageSize()
	if page == o.memo.videoPage {
		return false
	}
	if m.Memory.HostVisible(hw.VA(addr)) {
		return true
	}
	o.memo.videoPage = page
	return false
}
