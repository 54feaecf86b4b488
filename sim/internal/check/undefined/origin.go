package undefined

import (
	"cmp"
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/report"
)

// An origin says where an undefined value arose. In memory, the zero origin means that very place.
type origin struct {
	// source numbers a source. Its top bit says that the value was computed, and not merely copied.
	source uint32
	// offset is the place within the source: a byte of memory, or the lane that a shuffle named.
	offset uint32
}

const computed = 1 << 31

func (o origin) isComputed() bool { return o.source&computed != 0 }

type sourceKind uint8

const (
	fromUnknown sourceKind = iota
	fromBuffer
	fromShared
	fromLocal
	fromRegister
	fromLane
)

// A source is an instruction at which undefined values of one kind entered a register, or a buffer that was copied.
type source struct {
	sourceKey
	reader report.Party
	// readAt and storedAt are worded at once, since the code may be gone when a finding needs them.
	readAt, storedAt string
	// buffer is where values from a buffer were last read.
	buffer hw.VA
	// result is set where a store has put the values in global memory, and they may be the kernel's result.
	result
}

type sourceKey struct {
	kind sourceKind
	pc   hw.VA
	name string // of the buffer or the register
	base uint64 // what to add to an origin's offset
	// storePC is the store that has put the values in global memory, if any has.
	storePC hw.VA
}

// sources numbers the sources that have been met.
type sources struct {
	list    []*source
	numbers map[sourceKey]uint32
	// inherited are the numbers that a fork has from its parent.
	inherited map[sourceKey]uint32
}

// maxSources bounds the list. Later values are followed all the same, but their findings name no origin.
const (
	maxSources    = 1 << 18
	unknownSource = 1
)

func newSources() sources {
	return sources{list: []*source{{}, unknownSource: {}}, numbers: map[sourceKey]uint32{}}
}

func (s *sources) sourceOf(o origin) *source { return s.list[o.source&^computed] }

// number finds or adds a source. Only a new one calls describe.
func (c *Checker) number(key sourceKey, describe func(*source)) uint32 {
	if n, known := c.inherited[key]; known {
		return n
	}
	if n, known := c.numbers[key]; known {
		return n
	}
	if len(c.list) == maxSources {
		c.spoils()
		return unknownSource
	}
	added := &source{sourceKey: key}
	describe(added)
	c.numbers[key] = uint32(len(c.list))
	c.list = append(c.list, added)
	if f := c.fork; f != nil {
		f.added = append(f.added, addedSource{added, f.block})
	}
	return c.numbers[key]
}

// read gives the origin of a value that an instruction takes from some offset of a source.
func (c *Checker) read(kind sourceKind, name string, offset uint64, by report.Party) origin {
	key := sourceKey{kind: kind, pc: by.PC, name: name, base: offset >> 32 << 32}
	number := c.number(key, func(s *source) {
		s.reader = by
		s.readAt = c.place(by)
	})
	return origin{number, uint32(offset)}
}

// inBuffer is read for global memory.
func (c *Checker) inBuffer(addr hw.VA, by report.Party) origin {
	buffer, name, _ := c.space.Buffer(addr)
	o := c.read(fromBuffer, name, uint64(addr-buffer.Base), by)
	switch s := c.sourceOf(o); {
	case s.kind != fromBuffer:
	case c.fork != nil:
		c.fork.lastReads[s.sourceKey] = lastRead{addr, c.fork.block}
	default:
		s.buffer = addr
	}
	return o
}

// place words a party's instruction, without the thread.
func (c *Checker) place(p report.Party) string {
	if p.Kernel == 0 {
		return ""
	}
	site := c.log.Site(p)
	if site.Source == "" {
		return fmt.Sprintf("%s+%#x", cmp.Or(site.Function, site.Kernel), site.PC)
	}
	return fmt.Sprintf("kernel %s (%s)", site.Kernel, site.Source)
}

// describe words an origin.
func (c *Checker) describe(o origin) string {
	s := c.sourceOf(o)
	offset := s.base + uint64(o.offset)
	var text string
	switch s.kind {
	case fromUnknown:
		return "a value that nothing wrote"
	case fromBuffer:
		text = fmt.Sprintf("offset %d of buffer %q, which nothing had written", offset, s.name)
	case fromShared:
		text = fmt.Sprintf("offset %d of shared memory, which nothing had written", offset)
	case fromLocal:
		text = "a local variable that nothing had written"
	case fromRegister:
		text = fmt.Sprintf("a variable in register %s that nothing had written", s.name)
	case fromLane:
		text = fmt.Sprintf("a shuffle from lane %d, which was absent", offset)
	}
	if s.readAt == "" {
		text += " when it was copied"
	} else {
		text += " when it was read by " + s.readAt
	}
	if s.storedAt != "" {
		text += ", and then stored by " + s.storedAt
	}
	return text
}

// report adds the finding that a party has used a value. The party's action names the use.
func (c *Checker) report(user report.Party, from origin, addr hw.VA) {
	s := c.sourceOf(from)
	c.log.AddAbout(s.buffer, hw.ErrUnwrittenRead, user, s.reader, addr, func(_, _ string) string {
		c.shown[user.Kernel] = true
		return fmt.Sprintf("%s depends on %s", user.Action, c.describe(from))
	})
}
