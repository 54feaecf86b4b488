package check

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A doubt is a byte of shared memory that racing writes have left uncertain.
// Shared memory dies with its block, so that matters only if it is read: CUB
// sends the items that it discards to one slot, which it never reads.
type doubt struct {
	addr        uint64
	now, before party
	interval    uint32
}

const maxDoubts = 64

// doubtBit hashes an address. No access of up to 16 bytes spans two bits.
func doubtBit(addr uint64) uint64 { return 1 << (addr / 16 % 64) }

// raced reports a race with the visit, or keeps it until it matters.
func (v *visit) raced(now, before party, addr uint64, bothWrite bool) {
	if !bothWrite || !v.shared || v.flags&atomic != 0 {
		v.c.race(now, before, hw.VA(addr), v.shared)
		return
	}
	b := v.block
	if len(b.doubts) < maxDoubts && !slices.ContainsFunc(b.doubts, func(d doubt) bool { return d.addr == addr }) {
		b.doubts, b.doubtBits = append(b.doubts, doubt{addr, now, before, b.interval}), b.doubtBits|doubtBit(addr)
	}
}

// checkDoubts reports those that the access reads, and drops those that it overwrites.
func (v *visit) checkDoubts() {
	a, b := v.access, v.block
	for rest := a.Lanes; rest != 0; rest &= rest - 1 {
		addr := v.address(lowest(rest))
		if b.doubtBits&doubtBit(addr) == 0 && v.size <= 16 {
			continue
		}
		b.doubts = slices.DeleteFunc(b.doubts, func(d doubt) bool {
			switch {
			case d.addr-addr >= uint64(v.size):
				return false
			case a.Kind == warp.Store:
				// One more write of the winning value settles nothing.
				return d.interval != b.interval || v.changed()&rest&-rest != 0
			}
			v.c.race(d.now, d.before, hw.VA(d.addr), true)
			return true
		})
	}
	if len(b.doubts) == 0 {
		b.doubtBits = 0
	}
}
