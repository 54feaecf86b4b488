package draft

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A Ledger has the global accesses of the drafts that were kept. They go into shadow memory only if something needs
// that, and most never do: the next launch follows them all, and so they are forgotten.
//
// One goroutine at a time uses a Ledger, but while a draft runs each worker may use its own desk.
type Ledger struct {
	fetch  func(hw.VA) []byte
	desks  []*Desk
	common *commonChunks
	// recycled is the memory whose history has been dropped, oldest first.
	recycled []recycling
	// logged is the bytes that the kept drafts have logged. Unlike those that remain, it is the same for any workers.
	logged int
	// end is past the number of the latest block that was kept.
	end uint32
	// inUse says that a draft has been kept since the last Reset.
	inUse bool
}

// A recycling comes before the block of some number.
type recycling struct {
	hw.Range
	before uint32
}

// A Desk is one worker's part of a draft.
type Desk struct {
	// global has the running block's accesses of global memory, and Shared those of its shared memory.
	global Writer
	Shared Phase

	fetch    func(hw.VA) []byte
	table    table
	backups  []backup
	oldBytes store[byte]
	// latestPage is the latest copy there of a whole page.
	latestPage []byte
	// savedBySite has some memory that is known to be saved, near where each instruction has stored.
	savedBySite [savedSites]stretch

	// These are room for the end of a block. Its slots have the numbers from firstSlot to before nextSlot.
	repeats repeats
	spans   []span
	changes []change
	// fetched only keeps the compiler from dropping a prefetch.
	fetched uint64
	// rereads counts its entries that have added nothing to the footprint.
	rereads             int
	sieve               sieve
	firstSlot, nextSlot uint32

	open []openPage
	// shown are the places in the launch's footprint that have one of this desk's bitmaps.
	shown        []*commonBitmap
	bitmaps      store[paddedBitmap]
	spareBitmaps []*bitmap

	// blocks are those that have ended. The first few belong to drafts that were kept.
	blocks  []blockLog
	kept    int
	entries store[entry]
	rows    store[vec.Row]
	logged  int

	_ [2 * unitBytes]byte // The next desk must not share a cache line with this one.
}

type blockLog struct {
	Log
	number uint32
}

// Limits of what a ledger keeps.
const (
	maxLogged     = 512 << 20
	maxRecyclings = 1 << 10
	// maxChunks are kept from one launch to the next.
	maxChunks = 1 << 10
	entrySlab = 1 << 14
)

// NewLedger returns an empty ledger. fetch gives the memory from an address to the end of its mapping.
func NewLedger(fetch func(hw.VA) []byte) *Ledger {
	return &Ledger{fetch: fetch, common: new(commonChunks)}
}

// Desk returns a worker's desk.
func (l *Ledger) Desk(worker int) *Desk {
	for len(l.desks) <= worker {
		pages := table{common: l.common, chunks: map[uint64]*chunk{}}
		l.desks = append(l.desks, &Desk{fetch: l.fetch, table: pages, nextSlot: 1})
	}
	return l.desks[worker]
}

// StartLaunch empties the footprint. A launch must follow all earlier ones, or it cannot have drafts.
func (l *Ledger) StartLaunch() {
	crowded := false
	for _, d := range l.desks {
		d.withdraw()
		d.Shared.makeRoom()
		crowded = crowded || len(d.table.chunks) > maxChunks
	}
	if !crowded {
		return
	}
	l.common = new(commonChunks)
	for _, d := range l.desks {
		d.table = table{common: l.common, chunks: map[uint64]*chunk{}}
	}
}

// Logged is the bytes that the desk's blocks have logged in this draft. The running one counts too.
func (d *Desk) Logged() int { return d.logged + d.global.bytes() }

// write copies the block's log into the ledger, but for the entries that would leave no trace in shadow memory.
func (d *Desk) write(number uint32, omits func(int) bool) {
	from := &d.global
	entries, rows := 0, 0
	for i := range from.entries {
		if !omits(i) {
			entries++
			if from.entries[i].Pattern == scattered {
				rows++
			}
		}
	}
	if entries == 0 {
		return
	}
	to := Log{d.entries.take(entries, entrySlab)[:0], d.rows.take(rows, entrySlab)[:0]}
	for i := range from.entries {
		if entries < len(from.entries) && omits(i) {
			continue
		}
		e := grow(&to.entries)
		*e = from.entries[i]
		if e.Pattern == scattered {
			to.rows = append(to.rows, from.rows[e.row])
			e.row = int32(len(to.rows) - 1)
		}
	}
	d.blocks = append(d.blocks, blockLog{to, number})
}

// Keep ends a draft whose desks have all merged, and whose blocks have numbers below end.
func (l *Ledger) Keep(end uint32) {
	for _, d := range l.desks {
		d.dropBackups()
		l.logged += d.logged
		d.kept, d.logged = len(d.blocks), 0
	}
	l.end, l.inUse = end, true
}

// Discard ends a draft, and undoes its stores. If any desk has merged, the launch can have no further draft.
func (l *Ledger) Discard() {
	for _, d := range l.desks {
		d.restore()
		d.dropBackups()
		d.dropFootprint()
		d.global.reset()
		d.Shared.reset()
		d.blocks, d.logged = d.blocks[:d.kept], 0
		if !l.inUse {
			d.reset()
		}
	}
}

// InUse reports whether there may be accesses to replay.
func (l *Ledger) InUse() bool { return l.inUse }

// Full reports whether the ledger should be replayed, so that it takes no more memory.
func (l *Ledger) Full() bool { return l.logged > maxLogged || len(l.recycled) > maxRecyclings }

// Recycled says that the history of r has been dropped.
func (l *Ledger) Recycled(r hw.Range) {
	if l.inUse {
		l.recycled = append(l.recycled, recycling{r, l.end})
	}
}

// Replay adds the accesses to shadow memory, in the order of their blocks, and empties the ledger.
// The access that it is given is its room. Before each block it calls enter, which must fill in the rest.
func (l *Ledger) Replay(m *shadow.Memory, a *shadow.Access, enter func(block uint32)) {
	var blocks []blockLog
	for _, d := range l.desks {
		blocks = append(blocks, d.blocks...)
	}
	slices.SortFunc(blocks, func(a, b blockLog) int { return cmp.Compare(a.number, b.number) })
	a.Lo, a.Hi = new(vec.Row), new(vec.Row)
	recycled := l.recycled
	for _, b := range blocks {
		for ; len(recycled) > 0 && recycled[0].before <= b.number; recycled = recycled[1:] {
			m.Forget(recycled[0].Range)
		}
		enter(b.number)
		b.replay(m, a)
	}
	for _, r := range recycled {
		m.Forget(r.Range)
	}
	l.Reset()
}

func (l *Log) replay(m *shadow.Memory, a *shadow.Access) {
	for i := range l.entries {
		e := &l.entries[i]
		for n := range e.warps {
			l.restore(e, n, a)
			if e.Manner == Bulk {
				m.AddRange(a, hw.Range{Base: hw.VA(e.base), Size: uint64(e.Size)})
			} else {
				m.Add(a)
			}
		}
	}
}

// Reset forgets every access.
func (l *Ledger) Reset() {
	if !l.inUse {
		return
	}
	for _, d := range l.desks {
		d.reset()
	}
	l.recycled, l.logged = l.recycled[:0], 0
	l.inUse = false
}

func (d *Desk) reset() {
	d.blocks, d.kept = d.blocks[:0], 0
	d.entries.reset()
	d.rows.reset()
}
