package timing

import (
	"math"
	"math/bits"
	"sync"

	"github.com/doorbell/doorbell/sim/internal/prefetch"
)

const ways = 8

// sectorSet has a bit for each sector of a line.
type sectorSet uint8

const allSectors sectorSet = 1<<sectorsPerLine - 1

func (s sectorSet) count() uint64 {
	const counts = 0x4332322132212110 // This has four bits for each set.
	return uint64(counts) >> (4 * s & 63) & 7
}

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
	tags
	// count is that of the sets, and inverse is 2^63 divided by it, rounded up.
	count, inverse uint64
	// writesBack says that lines can be dirty.
	writesBack bool
	used       bool
}

// tags are the memory of a cache.
type tags struct {
	sets []set
	// lines has the ways of each set in turn. One whose way has no mark holds anything.
	lines []line
}

// A set has a byte for each way in each word, from the most recently used up.
// So lines never move, and a search reads only the one that it finds.
type set struct {
	// marks holds the low byte of each tag, which is never zero.
	marks uint64
	// order holds the ways, xor inOrder so that a zero set is valid.
	order uint64
}

const (
	inOrder  = 0x0706050403020100
	eachByte = 0x0101010101010101
)

// zeroBytes has the top bit of each byte of x that is zero.
func zeroBytes(x uint64) uint64 {
	const low7 = 0x7f * eachByte
	return ^(x&low7 + low7 | x | low7)
}

// promote moves the byte at a bit offset to the bottom, over those below it, and makes it b.
func promote(word uint64, at int, b uint8) uint64 {
	above := ^uint64(0xff) << (at & 63)
	return word&above | word<<8&^above | uint64(b)
}

// resize empties the cache and sets its capacity. Its memory is taken at the first use.
func (c *cache) resize(bytes uint64) {
	c.invalidate()
	c.count = nearestPrime(max(bytes/(lineBytes*ways), 1))
	c.inverse = 1<<63/c.count + 1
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

// locate returns the set of a line, and its tag.
func (c *cache) locate(number uint64) (index uint64, tag uint32) {
	number %= 1 << lineNumberBits
	turn, _ := bits.Mul64(2*number, c.inverse)
	return number - turn*c.count, uint32(turn^turn>>31)<<1 | 1
}

// lineNumberBits are enough for any address, and few enough for a division by multiplication to be exact.
const lineNumberBits = 42

// warm draws the sets of some errands into the host's cache, so that the misses overlap.
func (c *cache) warm(errands []errand) {
	if !c.used {
		return
	}
	for i := range errands {
		index, _ := c.locate(errands[i].span.line())
		prefetch.Value(&c.sets[index])
		prefetch.Slice(c.lines[index*ways:][:ways])
	}
}

// touch finds a line or makes room for it, and returns the dirty sectors that this pushes out.
func (c *cache) touch(number uint64) (l *line, evicted sectorSet) {
	place, evicted := c.find(number)
	return &c.lines[place], evicted
}

// find is touch, but gives the line's place.
func (c *cache) find(number uint64) (place uint64, evicted sectorSet) {
	if !c.used {
		c.use()
	}
	index, tag := c.locate(number)
	s := &c.sets[index]
	marks, order := s.marks, s.order^inOrder
	for alike := zeroBytes(marks ^ uint64(uint8(tag))*eachByte); alike != 0; alike &= alike - 1 {
		at := bits.TrailingZeros64(alike) & 56
		way := uint8(order >> at)
		place = index*ways + uint64(way%ways)
		if c.lines[place].tag == tag {
			s.marks, s.order = promote(marks, at, uint8(tag)), promote(order, at, way)^inOrder
			return place, 0
		}
	}
	s.marks, s.order = marks<<8|uint64(uint8(tag)), bits.RotateLeft64(order, 8)^inOrder
	place = index*ways + order>>56%ways
	// The host need not wait for a line that is only written.
	l := &c.lines[place]
	if c.writesBack && marks>>56 != 0 {
		evicted = l.dirty
	}
	l.ready, l.tag = 0, tag
	l.valid, l.dirty = 0, 0
	l.flight = 0
	return place, evicted
}

// forget empties a line, if the cache has it.
func (c *cache) forget(number uint64) {
	if !c.used {
		return
	}
	index, tag := c.locate(number)
	for way := range c.lines[index*ways:][:ways] {
		if l := &c.lines[index*ways+uint64(way)]; l.tag == tag {
			l.valid = 0
		}
	}
}

func (c *cache) bytes() uint64 { return c.count * ways * lineBytes }

func (c *cache) use() {
	c.used = true
	if uint64(len(c.sets)) >= c.count {
		return
	}
	spare, _ := spareTags[bits.Len64(c.count)].Get().(*tags)
	if spare == nil || uint64(len(spare.sets)) < c.count {
		spare = &tags{make([]set, c.count), make([]line, c.count*ways)}
	}
	c.tags = *spare
}

// spareTags has the empty tags of closed machines, by the bit length of their count of sets.
var spareTags [bits.UintSize]sync.Pool

// release empties the cache, and leaves its memory to another.
func (c *cache) release() {
	c.invalidate()
	if c.sets != nil {
		spareTags[bits.Len(uint(len(c.sets)))].Put(new(c.tags))
	}
	c.tags = tags{}
}
