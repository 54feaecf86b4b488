package draft

import (
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
)

// Most accesses that meet another of their block are repeats: the same threads go to the same bytes again,
// as in y[i] += x. A repeat follows its original, which can therefore stand for it against the block's other accesses.

// A kinship is what is known of one entry of a log.
type kinship struct {
	// original is the entry that this one repeats, or else itself.
	original int32
	// firstWrite and lastWrite are those among an original and its repeats that store in all its threads, or -1.
	firstWrite, lastWrite int32
	// written says that any of them stores.
	written bool
	// settled says that earlier blocks have made just such accesses to all its bytes.
	settled bool
}

// repeats finds the originals of a log.
type repeats struct {
	kin       []kinship
	originals []int32
	// byAddress has the originals by a hash of their first address. They count from 1.
	byAddress []int32
}

// lookBack is how many of the latest originals are tried for a repeat that starts elsewhere.
const lookBack = 6

// probes is how many places of byAddress an original may have.
const probes = 6

func (r *repeats) find(l *Log) {
	r.kin, r.originals = r.kin[:0], r.originals[:0]
	r.byAddress = r.byAddress[:0]
	if len(l.entries) > lookBack {
		r.byAddress = append(r.byAddress, make([]int32, 4*len(l.entries))...)
	}
	for i := range int32(len(l.entries)) {
		e, k := &l.entries[i], grow(&r.kin)
		k.original = r.originalOf(l, i)
		if k.original == i {
			r.originals = append(r.originals, i)
			k.written, k.settled = false, false
			k.firstWrite, k.lastWrite = -1, -1
		}
		if e.Class != shadow.Write {
			continue
		}
		original, first := &l.entries[k.original], &r.kin[k.original]
		first.written = true
		if e.Lanes == original.Lanes && e.warps == original.warps {
			first.lastWrite = i
			if first.firstWrite < 0 {
				first.firstWrite = i
			}
		}
	}
}

func (r *repeats) originalOf(l *Log, i int32) int32 {
	e := &l.entries[i]
	if e.Manner != Plain || e.crowded() {
		return i
	}
	var hashed *int32
	if len(r.byAddress) > 0 {
		const golden = 0x9e3779b97f4a7c15
		hash := (e.start + uint64(e.Warp)<<48) * golden >> 32
		near := r.byAddress[hash*uint64(len(r.byAddress)-probes)>>32:][:probes]
		for n := range near {
			hashed = &near[n]
			if *hashed == 0 {
				break
			}
			if l.covers(&l.entries[*hashed-1], e) {
				return *hashed - 1
			}
		}
	}
	for _, earlier := range r.originals[max(len(r.originals)-lookBack, 0):] {
		if l.covers(&l.entries[earlier], e) {
			return earlier
		}
	}
	if hashed != nil {
		*hashed = i + 1
	}
	return i
}

// covers reports whether each thread of a plain entry has been to the same bytes in an earlier one.
func (l *Log) covers(earlier, e *entry) bool {
	skipped := e.Warp - earlier.Warp
	if skipped >= earlier.warps || e.warps > earlier.warps-skipped || e.Lanes&^earlier.Lanes != 0 {
		return false
	}
	theirs := l.places(earlier)
	if earlier.base+earlier.offset(skipped)+uint64(theirs[lowest(e.Lanes)]) != e.start {
		return false
	}
	alike := earlier.Size == e.Size && earlier.Manner == Plain && (e.warps == 1 || e.pitch == earlier.pitch)
	mine := l.places(e)
	return alike && !earlier.crowded() && (mine == theirs || parallel(mine, theirs, e.Lanes))
}

// overwritten reports whether an entry lies between two stores of the same threads, and so leaves no record.
func (r *repeats) overwritten(i int) bool {
	first := &r.kin[r.kin[i].original]
	return int(first.firstWrite) < i && i < int(first.lastWrite)
}
