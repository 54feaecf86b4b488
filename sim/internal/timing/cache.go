package timing

import (
	"math"
	"math/bits"
)

const ways = 8

// sectorSet has a bit for each sector of a line.
type sectorSet uint8

func (s sectorSet) count() uint64 { return uint64(bits.OnesCount8(uint8(s))) }

// A line is the tags of 128 bytes. The data itself is the executor's.
type line struct {
	// ready is when the sectors last asked for arrive, and flight how long that is after they were asked for.
	ready Cycle
	// tag is odd, so that no line matches an empty way.
	tag          uint32
	valid, dirty sectorSet
	flight       uint16
}

// expect notes that what is asked for at t arrives at ready.
func (l *line) expect(t, ready Cycle) {
	l.ready = max(l.at(t), ready)
	l.flight = uint16(min(l.ready-t, math.MaxUint16))
}

// at is when a request at t has the line. An SM that was simulated earlier may
// have asked for it after t, and then this request would have been the one to fetch it.
func (l *line) at(t Cycle) Cycle {
	if l.flight == math.MaxUint16 {
		return max(l.ready, t)
	}
	return max(min(l.ready, t+Cycle(l.flight)), t)
}

// A cache is set-associative, and replaces the least recently used line.
type cache struct {
	sets  [][ways]line
	count uint64
	used  bool
}

// resize empties the cache and sets its capacity. Its memory is taken at the first use.
func (c *cache) resize(bytes uint64) {
	c.invalidate()
	c.count = nearestPrime(max(bytes/(lineBytes*ways), 1))
}

func (c *cache) invalidate() {
	if c.used {
		clear(c.sets[:c.count])
		c.used = false
	}
}

// nearestPrime is the count of sets. It spreads every stride over them, as the
// cards' address hashes do, and still lets an array as large as the cache fit.
func nearestPrime(n uint64) uint64 {
	prime := func(n uint64) bool {
		for d := uint64(2); d*d <= n; d++ {
			if n%d == 0 {
				return false
			}
		}
		return true
	}
	for d := uint64(0); ; d++ {
		if prime(n - d) {
			return n - d
		} else if prime(n + d) {
			return n + d
		}
	}
}

func (c *cache) locate(number uint64) (set *[ways]line, tag uint32) {
	if uint64(len(c.sets)) < c.count {
		c.sets = make([][ways]line, c.count)
	}
	turn := number / c.count
	return &c.sets[number-turn*c.count], uint32(turn^turn>>31)<<1 | 1
}

// touch finds a line or makes room for it, and returns the dirty sectors that this pushes out.
func (c *cache) touch(number uint64) (l *line, evicted sectorSet) {
	set, tag := c.locate(number)
	if set[0].tag == tag {
		return &set[0], 0
	}
	c.used = true
	moving := set[0]
	for i := 1; i < ways; i++ {
		if set[i], moving = moving, set[i]; moving.tag == tag {
			set[0] = moving
			return &set[0], 0
		}
	}
	set[0] = line{tag: tag}
	return &set[0], moving.dirty
}
