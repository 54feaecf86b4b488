package backend

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/doorbell/doorbell/hw"
)

// Both backends have these limits, so that a program which fits one fits the other.
const (
	// MaxChannels may be open at once. A stream or a plan's queue takes two: one for launches and one for copies.
	MaxChannels = 1024
	// RingEntries is the size of a channel's ring.
	RingEntries = 4096
	// GroupChannels is the most that a channel group holds (NV_RAMRL_ENTRY_TSG_LENGTH_MAX).
	GroupChannels = 128
)

// spareRings is how many closed channels gather before the oldest is used again.
const spareRings = 4

// Memory is the part of a Device that [Channels] uses.
type Memory interface {
	GPU() hw.GPU
	Reserve(size uint64, zone hw.Zone) (hw.Range, error)
	Release(r hw.Range) error
	Map(r hw.Range, kind hw.MemoryKind) ([]byte, error)
	Unmap(r hw.Range) error
	Wait(ctx context.Context, addr hw.VA, value uint64) error
}

// A Ring is a hardware channel, which lasts as long as its device.
type Ring interface {
	Submit(ctx context.Context, entries []hw.RingEntry) error
}

// Channels implements a Device's OpenChannel and EnsureLocalMemory over its
// rings. It calls the Device's own methods, so call it with no lock held. Its
// memory goes when the Device closes.
type Channels struct {
	dev     Memory
	newRing func(hw.ChannelKind) (Ring, error)

	growing Lock
	local   atomic.Pointer[localMemory]
	// localGate is shared by submissions that may use local memory, and taken whole to replace it.
	localGate *semaphore.Weighted

	mu    sync.Mutex
	setUp [2]hw.RingEntry // by kind
	idle  [2][]*ring      // by kind
	rings []*ring         // It only grows.
}

// NewChannels returns the channels of dev. newRing is called when no closed
// channel of that kind is left to hand out again.
func NewChannels(dev Memory, newRing func(hw.ChannelKind) (Ring, error)) *Channels {
	return &Channels{dev: dev, newRing: newRing, growing: NewLock(), localGate: semaphore.NewWeighted(wholeGate)}
}

// Open returns a channel with its objects and windows set.
func (c *Channels) Open(kind hw.ChannelKind) (hw.Channel, error) {
	if kind > hw.CopyChannel {
		return nil, fmt.Errorf("channel kind %d does not exist", kind)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A closed channel may still be blocked, so a new ring is better where there is one.
	if len(c.idle[kind]) < spareRings {
		r, err := c.addRing(kind)
		if err == nil {
			return &channel{owner: c, ring: r}, nil
		}
		if len(c.idle[kind]) == 0 || errors.Is(err, ErrClosed) {
			return nil, err
		}
	}
	r := c.idle[kind][0]
	c.idle[kind] = c.idle[kind][1:]
	return &channel{owner: c, ring: r}, nil
}

func (c *Channels) addRing(kind hw.ChannelKind) (*ring, error) {
	if len(c.rings) == MaxChannels {
		return nil, fmt.Errorf("all %d channels are open", MaxChannels)
	}
	if c.setUp[kind] == 0 {
		if err := c.writeSetUp(); err != nil {
			return nil, err
		}
	}
	hardware, err := c.newRing(kind)
	if err != nil {
		return nil, err
	}
	r := &ring{Ring: hardware, kind: kind, index: len(c.rings), turn: NewLock()}
	c.rings = append(c.rings, r)
	// The ring is empty, so this cannot block.
	return r, r.Submit(context.Background(), []hw.RingEntry{c.setUp[kind]})
}

func (c *Channels) allocate(size uint64, zone hw.Zone, kind hw.MemoryKind) (hw.Range, []byte, error) {
	r, err := c.dev.Reserve(hw.RoundUp(size, kind.PageSize()), zone)
	if err != nil {
		return hw.Range{}, nil, err
	}
	view, err := c.dev.Map(r, kind)
	if err != nil {
		return hw.Range{}, nil, errors.Join(err, c.dev.Release(r))
	}
	return r, view, nil
}

func (c *Channels) free(r hw.Range) error {
	if err := c.dev.Unmap(r); err != nil {
		return err
	}
	return c.dev.Release(r)
}

// writeSegment puts the commands that build adds in view, which lies at base.
func writeSegment(base hw.VA, view []byte, build func(*hw.Push)) (hw.RingEntry, error) {
	var p hw.Push
	p.Reset(view)
	build(&p)
	if err := p.Err(); err != nil {
		return 0, err
	}
	return hw.NewRingEntry(hw.Range{Base: base, Size: uint64(p.Len())})
}

func (c *Channels) writeSetUp() error {
	const segmentBytes = 256
	r, view, err := c.allocate(1, hw.CommandZone, hw.HostMemory)
	if err != nil {
		return err
	}
	gpu := c.dev.GPU()
	var entries [2]hw.RingEntry
	for kind := range entries {
		at := kind * segmentBytes
		setUp := func(p *hw.Push) { p.SetUp(&gpu, hw.ChannelKind(kind)) }
		entries[kind], err = writeSegment(r.Base+hw.VA(at), view[at:], setUp)
		if err != nil {
			return errors.Join(err, c.free(r))
		}
	}
	c.setUp = entries
	return nil
}

// A ring is a hardware channel, and what is known of its use of local memory.
type ring struct {
	Ring
	kind  hw.ChannelKind
	index int

	turn Lock // It keeps localUse in step with what is submitted.
	localUse
}

// A channel is one loan of a ring.
type channel struct {
	owner  *Channels
	ring   *ring
	closed atomic.Bool
}

func (ch *channel) Submit(ctx context.Context, entries []hw.RingEntry) error {
	if ch.closed.Load() {
		return ErrClosed
	}
	if ch.ring.kind == hw.CopyChannel || ch.owner.local.Load() == nil {
		return ch.ring.Submit(ctx, entries)
	}
	return ch.owner.submitWithLocal(ctx, ch.ring, entries)
}

func (ch *channel) Close() error {
	if ch.closed.Swap(true) {
		return nil
	}
	c := ch.owner
	c.dropPromise(ch.ring)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle[ch.ring.kind] = append(c.idle[ch.ring.kind], ch.ring)
	return nil
}
