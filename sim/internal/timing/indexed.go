package timing

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Constant and local memory are quick only while all lanes use the same index. Each other index takes a pass.

// indexedRecordOf counts the indices of an access, and the sectors that they touch in local memory.
func indexedRecordOf(a *exec.Access) record {
	const lanesPerSector = hw.SectorBytes / 4
	indices, sectors := 1, sectorsPerLine
	addrs, _ := a.Rows()
	switch {
	case a.Pattern == warp.Broadcast, a.Space == warp.Local && a.Pattern == warp.Contiguous:
	case a.Space == warp.Constant:
		indices = countDistinct(addrs, a.Lanes, 4)
	default:
		// A line of local memory holds one word of each lane.
		indices, sectors = countDistinct(addrs, a.Lanes, lineBytes), 0
		for group := uint32(1<<lanesPerSector - 1); group != 0; group <<= lanesPerSector {
			sectors += countDistinct(addrs, a.Lanes&group, lineBytes)
		}
	}
	return record(indexedRecord) | passesField.holding(uint64(indices)) | spansField.holding(uint64(sectors))
}

// countDistinct counts the units of some bytes in which the lanes' addresses lie.
func countDistinct(addrs *vec.Row, lanes, unit uint32) int {
	var room [vec.Lanes]uint32
	seen, shift := room[:0], bits.TrailingZeros32(unit)
	for l := range vec.EachLane(lanes) {
		if index := addrs[l] >> shift; !slices.Contains(seen, index) {
			seen = append(seen, index)
		}
	}
	return len(seen)
}

// index adds one word of an indexed access to the transaction.
func (x *transaction) index(access record) {
	passes := access.get(passesField)
	x.indices += passes
	if !x.op.local {
		return
	}
	if access.access() == warp.Store {
		x.spilt += access.get(spansField)
		// A line that is written only in part is read first.
		passes += passes * uint64(b2i(passes > 1))
	}
	x.l1 += passes
}

// loadConstants books the cache that an SM's sub-cores share for LDC, and returns when the last index has its turn.
func (s *sm) loadConstants(o *op, t Cycle) Cycle {
	passes := uint64(1)
	if o.indexed {
		passes = max(s.transaction.indices, 1)
	}
	s.constantsFree = max(t, s.constantsFree) + passes*s.constantPass
	return s.constantsFree - s.constantPass
}
