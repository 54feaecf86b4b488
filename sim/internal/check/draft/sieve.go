package draft

import (
	"math/bits"

	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A sieve shows that the accesses of one block are in order. It knows only of program order, of barriers of the
// whole block, and of meetings of a whole warp. Whatever it catches is left for the full checker to judge.
type sieve struct {
	cells []cell
	shift uint8 // A cell stands for 1<<shift bytes.
	// The block's tick origin is stamped as epoch. Older marks are of accesses that no longer matter.
	origin, epoch, latest uint32
}

// A cell has the latest write of some bytes, and stands for all the reads that may still matter.
type cell struct{ write, read mark }

// A mark says who made an access, in its low bits, and when.
type mark uint32

const (
	manyLanes mark = vec.Lanes
	warpShift      = 6
	manyWarps mark = 1 << 11
	// updating marks an atomic. It is kept among the reads, since atomics do not race with each other either.
	updating  mark = 1 << 12
	tickShift      = 13

	whoBits  mark = 1<<tickShift - 1
	warpBits      = manyWarps | (vec.Lanes-1)<<warpShift
	// maxTicks may pass between two starts. An epoch is no larger, so their sum fits a mark.
	maxTicks = 1 << (31 - tickShift)
)

// start forgets all accesses. The next lie in so many bytes, and none is smaller than size or older than tick.
func (s *sieve) start(bytes int, size, tick uint32) {
	s.shift = uint8(bits.TrailingZeros32(size))
	if need := bytes>>s.shift + 1; need > len(s.cells) {
		s.cells = make([]cell, need+need/2)
	}
	if s.latest >= maxTicks-1 {
		clear(s.cells)
		s.latest = 0
	}
	s.latest++
	s.origin, s.epoch = tick, s.latest
}

// A viewpoint is one warp at one time. It follows all marks below floor, and its own below synced.
type viewpoint struct{ now, floor, synced mark }

func (s *sieve) markAt(tick uint32) mark {
	return mark(max(tick, s.origin)-s.origin+s.epoch) << tickShift
}

func (v viewpoint) follows(earlier, me mark) bool {
	differs := earlier ^ me
	sameThread := differs&whoBits == 0 && me&manyLanes == 0
	return earlier < v.floor || sameThread || differs&warpBits == 0 && earlier < v.synced
}

func (v viewpoint) write(c *cell, me mark) bool {
	ordered := v.follows(c.write, me) && v.follows(c.read, me)
	c.write = me
	return ordered
}

func (v viewpoint) read(c *cell, me mark) bool {
	switch differs := c.read ^ me; {
	case c.read < v.floor:
		c.read = me
	case differs&updating != 0:
		return false
	case v.follows(c.read, me):
		c.read = me
	case differs&warpBits == 0:
		c.read = me | manyLanes
	default:
		c.read = me | manyLanes | manyWarps
	}
	return v.follows(c.write, me&^updating)
}

// pass reports whether some lanes of a warp follow all that they conflict with. Each lies at its place plus offset.
func (s *sieve) pass(e *Head, warp uint8, lanes uint32, places *vec.Row, offset uint32) bool {
	if e.Tick-s.origin >= maxTicks || e.Size>>s.shift == 0 {
		return false
	}
	now := s.markAt(e.Tick)
	s.latest = max(s.latest, uint32(now>>tickShift))
	v := viewpoint{now | mark(warp)<<warpShift, s.markAt(e.Horizon.Block), s.markAt(e.Horizon.Warp)}
	if e.Class == shadow.StrongWrite {
		v.now |= updating
	}
	writes := e.Class == shadow.Write
	switch {
	case e.crowded():
		v.now |= manyLanes
		lanes &= -lanes
	case e.Size>>s.shift == 1 && writes:
		lanes = s.writeOwn(v, lanes, places, offset)
	case e.Size>>s.shift == 1:
		lanes = s.readOwn(v, lanes, places, offset)
	}
	for ; lanes != 0; lanes &= lanes - 1 {
		lane := lowest(lanes)
		me := v.now | mark(lane)
		cells := s.cells[(places[lane]+offset)>>s.shift:][:e.Size>>s.shift]
		for i := range cells {
			if writes && !v.write(&cells[i], me) || !writes && !v.read(&cells[i], me) {
				return false
			}
		}
	}
	return true
}

// foreign is not 0 if a mark is another thread's, and not below floor. A branch would often be mispredicted.
func (m mark) foreign(me, floor mark) mark {
	below := mark((int64(m) - int64(floor)) >> 63)
	return (m ^ me) & whoBits &^ below
}

// writeOwn is the usual case of a write: one cell for each lane, which no other thread has used since the last
// barrier. It returns the lanes from the first that is not so.
func (s *sieve) writeOwn(v viewpoint, lanes uint32, places *vec.Row, offset uint32) (rest uint32) {
	cells, shift := s.cells, s.shift%32
	for lane, place := range places {
		if lanes>>lane&1 == 0 {
			continue
		}
		c, me := &cells[(place+offset)>>shift], v.now|mark(lane)
		if c.write.foreign(me, v.floor)|c.read.foreign(me, v.floor) != 0 {
			return lanes >> lane << lane
		}
		c.write = me
	}
	return 0
}

// readOwn is the same for a read.
func (s *sieve) readOwn(v viewpoint, lanes uint32, places *vec.Row, offset uint32) (rest uint32) {
	cells, shift := s.cells, s.shift%32
	for lane, place := range places {
		if lanes>>lane&1 == 0 {
			continue
		}
		c, me := &cells[(place+offset)>>shift], v.now|mark(lane)
		if c.write.foreign(me, v.floor)|c.read.foreign(me, v.floor) != 0 {
			return lanes >> lane << lane
		}
		c.read = me
	}
	return 0
}
