package exec

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/isa"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A Detector finds deadlocks, for the gang scheduler here and for the cycle model.
//
// Work that has shown no progress for long is probed: it is stuck if all of it comes back to an earlier state
// while memory stays the same. A probe is slow, so each false alarm doubles both the wait for the next and its length.
type Detector struct {
	quiet       uint64 // the work done since the last progress
	falseAlarms uint8
}

// Note counts some work, in any unit, and whether it made progress.
func (d *Detector) Note(work uint64, progress bool) {
	d.quiet += work
	if progress {
		d.quiet = 0
	}
}

// Suspects reports whether a probe is due, given how much work may pass before the first.
func (d *Detector) Suspects(patience uint64) bool { return d.quiet > patience<<d.falseAlarms }

// Laps is how many laps of a loop a probe should follow before it gives up.
func (d *Detector) Laps() uint32 { return 16 << d.falseAlarms }

// FalseAlarm ends a probe that found progress. Waits and probes double at most maxDoublings times.
func (d *Detector) FalseAlarm(maxDoublings uint8) {
	*d = Detector{falseAlarms: min(d.falseAlarms+1, maxDoublings)}
}

// An Orbit follows the states of a warp or a block during a probe, by Brent's method of finding cycles.
type Orbit struct {
	Laps uint32
	mark uint64
}

// Repeats counts a lap that ended in the given state, and reports whether an earlier lap did too.
func (o *Orbit) Repeats(state uint64) bool {
	o.Laps++
	repeats := state == o.mark
	if o.Laps&(o.Laps-1) == 0 {
		o.mark = state
	}
	return repeats
}

var hashSeed = maphash.MakeSeed()

// SharedState is a hash of the block's shared memory.
func (b *Block) SharedState() uint64 { return maphash.Bytes(hashSeed, b.shared) }

// WarpState is a hash of all that decides a warp's next steps, other than the memory that it shares.
func (b *Block) WarpState(w int) uint64 {
	frame := unsafe.Slice((*byte)(unsafe.Pointer(b.Frame(w).Row(0))), b.layout.frameRows*vec.RowBytes)
	state := mix(maphash.Bytes(hashSeed, frame), maphash.Bytes(hashSeed, b.localOf(w)))
	state = mix(state, b.warps[w].at)
	for _, p := range b.warps[w].parked {
		state = mix(state, gang{p.at, p.lanes})
		if p.uniforms != nil {
			state = mix(state, *p.uniforms)
		}
	}
	return state
}

// state is a hash of all that decides what a block of gangs does next, other than global memory.
func (b *Block) state() uint64 {
	state := b.SharedState()
	for w := range b.warps {
		state = mix(state, b.WarpState(w))
	}
	for _, g := range b.ready {
		state = mix(state, g)
	}
	if b.cluster != nil {
		state = mix(state, b.cluster.barrier)
	}
	for id := range vec.EachLane(b.busyBarriers) {
		state = mix(state, [2]int{id, int(b.barriers[id].arrived)})
		for _, g := range b.barriers[id].waiting {
			state = mix(state, g)
		}
	}
	return state
}

// mix adds a value to a hash.
func mix[T comparable](hash uint64, v T) uint64 {
	return maphash.Comparable(hashSeed, [2]uint64{hash, maphash.Comparable(hashSeed, v)})
}

// Unblock frees the lanes that wait at a convergence barrier for the running paths of some warps. It reports whether
// there were any. A warp that repeats a state is not stuck while it has such lanes, since they may end its wait.
func (b *Block) Unblock(warps uint32) (released bool) {
	for w := range vec.EachLane(warps & b.diverged) {
		released = b.stopWaitingFor(w) || released
	}
	return released
}

// suspected reports whether the grid's next slice is a probe. Its detector counts the slices in which no block ended.
func (g *Grid) suspected() bool { return g.detector.Suspects(2) }

// probe is a slice that only finds out whether every resident block goes round in circles.
func (g *Grid) probe(w *worker) (State, error) {
	const maxDoublings = 8 // A probe never lets the host in, so it must stay short.
	w.attach(g)
	for i, b := range g.waiting {
		stuck, err := w.circles(b)
		w.cycles = max(w.cycles, b.Cycles)
		g.collect(w, err)
		if stuck {
			continue
		}
		if b.ended() && err == nil {
			g.waiting = slices.Delete(g.waiting, i, i+1)
			g.retire(b)
		}
		g.detector.FalseAlarm(maxDoublings)
		if g.finished == g.blocks {
			return Done, nil
		}
		return Running, err
	}
	if g.room() == 0 {
		return Stuck, nil
	}
	// A block that has not started may be the one that these wait for.
	g.detector.Note(0, true)
	g.circling, g.admit = true, true
	return Running, nil
}

// circles runs short rounds of a block's team, and reports whether it repeats a state with no change to global memory.
func (w *worker) circles(first *Block) (bool, error) {
	team := first.team()
	for _, b := range team {
		if b.flavour == plain { // Only watched code notices that a store changes memory.
			b.flavour = watched
			defer func() { b.flavour = plain }()
		}
	}
	w.Changes = 0
	for orbit := (Orbit{}); orbit.Laps < first.grid.detector.Laps(); {
		var state uint64
		for _, b := range team {
			if b.Done() {
				continue
			}
			w.enter(b)
			if err := w.round(b, 0); err != nil || b.Done() || w.changed() {
				return false, err
			}
			state = mix(state, b.state())
		}
		if orbit.Repeats(state) {
			return !slices.ContainsFunc(team, func(b *Block) bool { return b.Unblock(b.alive) }), nil
		}
	}
	return false, nil
}

// NoteWait implements [warp.Copier].
func (w *worker) NoteWait(c *vec.Call, offset uint32) {
	w.block.warps[c.Warp].awaited = offset
	w.block.disturbed |= 1 << c.Warp
}

// describeWaits says what the first few mbarriers lack that the warps of a stuck team are testing.
func (b *Block) describeWaits() (text string) {
	const format = "; warp %d of block %v waits for the mbarrier at offset %d of shared memory, whose phase %s"
	room := 4
	for _, member := range b.team() {
		seen := map[uint32]bool{}
		for w := range vec.EachLane(member.alive) {
			at := member.warps[w].awaited
			if at < hw.ReservedSharedBytes || seen[at] || room == 0 {
				continue
			}
			seen[at] = true
			room--
			text += fmt.Sprintf(format, w, member.id, at-hw.ReservedSharedBytes, isa.DescribeMbarrier(member.shared[at:]))
		}
	}
	return text
}

// Stuck says where a grid whose last slice was [Stuck] is spinning.
func (g *Grid) Stuck() *hw.Fault { return g.waiting[0].unfinished().Stuck() }

// Stuck says where a block whose warps all go round in circles is spinning.
func (b *Block) Stuck() *hw.Fault {
	if f := cmp.Or(b.registerDeadlock(), b.groupDeadlock()); f != nil {
		return f
	}
	g := b.grid
	detail := "a loop repeats with nothing left to change what it reads"
	site := b.Position()
	detail += b.describeWaits() + b.describeClusterWait()
	if unstarted := g.blocks - g.started; unstarted > 0 {
		resident := (g.started - g.finished) * g.teamBlocks
		const format = ", and %d blocks cannot start until one of the %d resident ones ends"
		detail += fmt.Sprintf(format, unstarted*g.teamBlocks, resident)
	}
	return &hw.Fault{Kind: hw.ErrDeadlock, Detail: detail, Site: site}
}
