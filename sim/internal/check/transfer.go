package check

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/intent"
	"github.com/doorbell/doorbell/sim/internal/check/order"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

const maxTransfers = 1 << 9

// A transfer is rows that a copy, fill or inline write has read or written.
// It leaves no trace in shadow memory, so its size costs nothing.
type transfer struct {
	hw.Range // It spans the rows.
	rows     hw.Rows
	work     *Work
	write    bool
	claim    bool // It is an allocation or a free, which counts as a write of anything at all.
}

func newTransfer(r hw.Range, w *Work, write bool) transfer {
	return transfer{Range: r, rows: hw.OneRow(r), work: w, write: write}
}

// meet is the first run of r's bytes that the transfer reaches.
func (t *transfer) meet(r hw.Range) hw.Range {
	if !t.Overlaps(r) {
		return hw.Range{}
	}
	return t.rows.Intersect(r)
}

// extend adds the next bytes of the same copy, and reports whether they fit its rows.
func (t *transfer) extend(next hw.Range) bool {
	rows := &t.rows
	switch {
	case rows.Count == 1 && next.Base == t.End():
		rows.Width += next.Size
	case rows.Count == 1 && next.Base > t.End() && next.Size == rows.Width:
		rows.Count, rows.Pitch = 2, uint64(next.Base-t.Base)
	case rows.Count > 1 && next == rows.Row(rows.Count):
		rows.Count++
	default:
		return false
	}
	t.Range = rows.Span()
	return true
}

func (t transfer) party() report.Party {
	if t.claim {
		return t.work.party(t.work.what)
	}
	if t.write {
		return t.work.party("write by " + t.work.what)
	}
	return t.work.party("read by " + t.work.what)
}

// Read says that w is about to read r.
func (c *Checker) Read(w *Work, r hw.Range) { c.transfer(newTransfer(r, w, false), nil) }

// Write says that w is about to write r. The new bytes are asked for only on a conflict.
func (c *Checker) Write(w *Work, r hw.Range, data func() []byte) {
	c.transfer(newTransfer(r, w, true), data)
}

// Claim says that a channel has come to the start or the end of a buffer's life.
func (c *Checker) Claim(q *order.Queue, claim intent.Claim) {
	w := c.BeginTransfer(q, order.Origin{}, string(claim.Kind))
	t := newTransfer(claim.Range, w, true)
	t.claim = true
	c.transfer(t, nil)
	if claim.Kind == intent.Free {
		c.space.FreeBuffer(claim.Range, w.Placed())
	} else {
		c.space.ReviveBuffer(claim.Range)
	}
	c.End(w)
	q.Follow(&w.Work)
}

// WaitedForHost says that the host has let a channel go on. That counts as a kernel that has polled a flag:
// what follows comes after all that the host knew, and the host was free to prepare its data until now.
func (c *Checker) WaitedForHost(q *order.Queue, semaphore hw.VA) {
	w := c.BeginTransfer(q, order.Origin{}, "a wait for the host")
	c.Order.PolledHost(&w.Work, semaphore)
	c.End(w)
	q.Follow(&w.Work)
}

func (c *Checker) transfer(t transfer, data func() []byte) {
	if t.Size == 0 {
		return
	}
	var written []byte
	// races reports whether t races with an unordered access to part of it. Two writes of the same bytes do not.
	races := func(part hw.Range, otherWrites bool) bool {
		if part.Size == 0 || !t.write || !otherWrites || t.claim {
			return part.Size > 0 && (t.write || otherWrites)
		}
		if written == nil {
			written = data()
		}
		return !bytes.Equal(c.space.Read(part), written[part.Base-t.Base:][:part.Size])
	}
	for i := range c.transfers {
		earlier := &c.transfers[i]
		both := earlier.meet(t.Range)
		if both.Size == 0 || earlier.work == t.work || t.work.Follows(&earlier.work.Work) {
			continue
		}
		if earlier.claim || races(both, earlier.write) {
			c.report(race, t.party(), earlier.party(), both.Base, false)
		}
	}
	if len(c.launches) > 0 && !t.work.FollowsAll(c.launched) {
		c.history().Each(t.Range, t.work.FollowsAll, func(r *shadow.Record, line shadow.Place) {
			launch := c.launchOf(r.Block)
			for rest := r.Mask; rest != 0 && !t.work.Follows(&launch.Work); rest &= rest - 1 {
				if both := t.meet(line.First(rest)); races(both, r.Class.Writes()) {
					c.report(race, t.party(), launch.threadParty(r, lowest(r.LanesAt(rest))), both.Base, false)
					return
				}
			}
		})
	}
	for _, w := range c.running {
		if w.program != 0 {
			w.addRival(t)
		}
	}
	c.transferred.Include(&t.work.Work)
	c.transfers = remember(c.transfers, t)
}

// remember adds t to a list, in place of a transfer that it continues or repeats.
func remember(list []transfer, t transfer) []transfer {
	for i := range list {
		switch e := &list[i]; {
		case e.write != t.write:
		case e.work == t.work && t.rows.Count == 1 && e.extend(t.Range):
			return list
		case e.rows == t.rows && t.work.Follows(&e.work.Work):
			*e = t
			return list
		}
	}
	if len(list) == maxTransfers {
		list = slices.Delete(list, 0, maxTransfers/2)
	}
	return append(list, t)
}

// addRival notes a transfer that the launch's accesses must be held against, unless the two are ordered.
func (w *Work) addRival(t transfer) {
	if !w.Follows(&t.work.Work) && !t.work.Follows(&w.Work) {
		w.rivals = remember(w.rivals, t)
		clear(w.rivalFree[:])
	}
}

// regionBytes is the size of the regions that a launch remembers to be free of rivals.
const regionBytes = 64 << 10

// checkRivals holds the visit against the transfers that its launch is not ordered with.
func (v *visit) checkRivals() {
	w := v.launch
	if v.Pattern == warp.Contiguous || v.Pattern == warp.Broadcast {
		// The other lanes lie between these two.
		first, last := v.Addr(lowest(v.Active))/regionBytes, v.Addr(bits.Len32(v.Active)-1)/regionBytes
		if first == last && w.rivalFree[first%uint64(len(w.rivalFree))] == first {
			return
		}
	}
	for lane := range vec.EachLane(v.Active) {
		addr := v.Addr(lane)
		region := addr / regionBytes
		free := &w.rivalFree[region%uint64(len(w.rivalFree))]
		if *free == region {
			continue
		}
		around := hw.Range{Base: hw.VA(region * regionBytes), Size: regionBytes}
		if !slices.ContainsFunc(w.rivals, func(t transfer) bool { return t.Overlaps(around) }) {
			*free = region
		} else if v.checkRivalsAt(hw.Range{Base: hw.VA(addr), Size: uint64(v.Size)}, lane) {
			return
		}
	}
}

// checkRivalsAt does so for one lane's bytes, and reports whether it found a race.
func (v *visit) checkRivalsAt(bytes hw.Range, lane int) (found bool) {
	w, writes := v.launch, v.Class.Writes()
	for _, t := range w.rivals {
		switch {
		case t.meet(bytes).Size == 0, !t.write && !writes, w.Follows(&t.work.Work):
		case t.write && writes && !t.claim && v.changed()>>lane&1 == 0:
		default:
			w.c.report(race, w.threadParty(&v.Record, lane), t.party(), max(t.Base, bytes.Base), false)
			found = true
		}
	}
	return found
}
