package draft

import (
	"sync/atomic"

	"github.com/doorbell/doorbell/sim/internal/check/memo"
)

const (
	// A unit is the bytes that one word of a bitmap stands for.
	unitBytes  = 64
	pageUnits  = 64
	pageBytes  = pageUnits * unitBytes
	chunkPages = 512
	chunkBytes = chunkPages * pageBytes
	// A slot is the bytes that get room in the sieve together.
	slotBytes    = 512
	recentChunks = 256
)

// A use is a way to access bytes. Accesses of one use do not conflict, unless they are writes.
type use uint8

const (
	reading use = iota
	writing
	reducing
	uses
)

// A bitmap has a bit for each byte of a page.
type bitmap [pageUnits]uint64

// A paddedBitmap keeps the same unit of different pages from competing for one set of the host's cache.
type paddedBitmap struct {
	bitmap
	_ [unitBytes]byte
}

// A commonBitmap is one that all workers may add to.
type commonBitmap = atomic.Pointer[bitmap]

// A page is what one worker's blocks have done to 4 KiB in the draft in hand.
type page struct {
	used [uses]*bitmap
	// slots number the parts that one block has accessed in conflicting ways. Those of earlier blocks are stale.
	slots [pageBytes / slotBytes]uint32
}

// A chunk is one worker's run of pages.
type chunk struct {
	pages  [chunkPages]page
	common *commonChunk
}

// A commonChunk is what all workers know of a run of pages.
type commonChunk struct {
	// saved has a bit for each unit whose old contents some worker has.
	saved [chunkPages]atomic.Uint64
	// used is the footprint of the launch's drafts so far.
	used [chunkPages][uses]commonBitmap
}

// commonChunks has them by number. A worker looks each up only once.
type commonChunks = memo.Map[uint64, *commonChunk]

// A table is one worker's pages.
type table struct {
	common *commonChunks
	chunks map[uint64]*chunk
	recent [recentChunks]recentChunk
}

// A recentChunk has its number plus one, so that the zero value matches none.
type recentChunk struct {
	key   uint64
	chunk *chunk
}

func (t *table) chunk(addr uint64) *chunk {
	if ch := t.recentChunk(addr); ch != nil {
		return ch
	}
	return t.open(addr)
}

// recentChunk is the part of chunk that can be inlined. It is nil if the chunk has not been used lately.
func (t *table) recentChunk(addr uint64) *chunk {
	if r := &t.recent[addr/chunkBytes%recentChunks]; r.key == addr/chunkBytes+1 {
		return r.chunk
	}
	return nil
}

func (t *table) open(addr uint64) *chunk {
	number := addr / chunkBytes
	if t.chunks[number] == nil {
		t.chunks[number] = &chunk{common: t.common.Get(number, func() *commonChunk { return new(commonChunk) })}
	}
	t.recent[number%recentChunks] = recentChunk{number + 1, t.chunks[number]}
	return t.chunks[number]
}

func pageIndex(addr uint64) uint64 { return addr / pageBytes % chunkPages }

// A store hands out runs of items, and takes them all back at once.
type store[T any] struct {
	slabs [][]T
	// slab is the one in use, of which so many items are taken.
	slab, taken int
}

// take returns n items, which may hold anything. New slabs double in size, up to a limit.
func (s *store[T]) take(n, largestSlab int) []T {
	for s.slab < len(s.slabs) && s.taken+n > len(s.slabs[s.slab]) {
		s.slab++
		s.taken = 0
	}
	if s.slab == len(s.slabs) {
		const doublings = 6
		size := largestSlab >> max(doublings-len(s.slabs), 0)
		s.slabs = append(s.slabs, make([]T, max(n, size)))
	}
	s.taken += n
	return s.slabs[s.slab][s.taken-n : s.taken : s.taken]
}

func (s *store[T]) reset() { s.slab, s.taken = 0, 0 }
