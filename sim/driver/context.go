package driver

import (
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/gpu"
)

// A Context is an address space that UVM has registered, and the simulator that runs its channels.
type Context struct {
	d        *Driver
	card     *card
	space    *vaSpace
	object   *gpuSpace
	gpu      *gpu.GPU
	watcher  Watcher
	channels []*channel
	fault    error
	waited   string // at the last review
	told     bool
	numbered bool // its client does not show handles to its own users
	started  int  // channels
}

// A Watcher stands between a client and one context. The GPU works on copies of
// the memory that the client can see, and the Watcher carries changes across.
// Its methods are called under the driver's lock.
type Watcher interface {
	// Map says that memory now lies at r.
	Map(r hw.Range)
	// Share gives the two copies of a mapping that the client can see.
	Share(r hw.Range, host, gpu []byte)
	Unmap(r hw.Range)
	// Submit is called before a channel's new entries run.
	Submit(channel uint32, kind hw.ChannelKind, entries []hw.RingEntry)
	// Close comes before the simulator stops, with the fault that stopped it first, if one did.
	Close(fault error)
}

func (d *Driver) newContext(s *vaSpace, object *gpuSpace) (*Context, error) {
	c, o := &Context{d: d, card: object.card, space: s, object: object}, d.config.Sim
	var err error
	c.gpu, err = gpu.New(gpu.Config{
		Model: c.card.Model, Mode: o.Mode, Workers: o.Workers, Seed: o.Seed, Suppress: o.Suppress,
		Rivals: o.Rivals, Estimate: o.Estimate, Polled: true, OnInterrupt: c.card.interrupt, OnTimestamp: c.card.clock.refresh,
		OnFault: func(error) {
			// Whoever holds the lock may be waiting for the simulator to stop.
			go func() {
				d.mu.Lock()
				defer d.mu.Unlock()
				c.noteFault()
			}()
		},
	})
	if err != nil {
		return nil, err
	}
	if d.config.Watch != nil {
		c.watcher = d.config.Watch(c)
	}
	d.contexts = append(d.contexts, c)
	return c, nil
}

func (c *Context) destroy() {
	if c.noteFault(); c.watcher != nil {
		c.watcher.Close(c.fault)
		c.watcher = nil
	}
	c.report()
	for len(c.channels) > 0 {
		c.detach(c.channels[0])
	}
	c.gpu.Close()
	for _, r := range c.space.ranges {
		r.unmap(func(m *gpuMapping) bool { return m.context == c })
	}
	c.object.context = nil
	delete(c.space.contexts, c.card)
	c.d.contexts = slices.DeleteFunc(c.d.contexts, func(other *Context) bool { return other == c })
}

// report passes on the findings that did not stop the context.
func (c *Context) report() {
	if c.d.config.OnFault != nil {
		for _, finding := range c.gpu.Report().Findings {
			c.d.config.OnFault(finding)
		}
	}
}

// A gpuMapping is part of a memory object at an address of one context.
type gpuMapping struct {
	hw.Range
	context *Context
	memory  *memory
	offset  uint64
}

func (m *gpuMapping) within(p Pages) []byte { return p.Bytes()[m.offset:][:m.Size] }

// gpuView is the memory as the GPU sees it.
func (m *gpuMapping) gpuView() []byte {
	if m.memory.behind != nil {
		return m.within(m.memory.behind)
	}
	return m.within(m.memory.pages)
}

// mapInto maps memory at part of r, in place of what was there.
func (c *Context) mapInto(r *vaRange, at hw.Range, memory *memory, offset uint64) error {
	var remains []gpuMapping
	for _, old := range r.mappings {
		if old.context != c || !old.Overlaps(at) {
			continue
		}
		if old.Base < at.Base {
			remains = append(remains, gpuMapping{hw.Range{Base: old.Base, Size: uint64(at.Base - old.Base)}, c, old.memory, old.offset})
		}
		if cut := uint64(at.End() - old.Base); cut < old.Size {
			remains = append(remains, gpuMapping{hw.Range{Base: at.End(), Size: old.Size - cut}, c, old.memory, old.offset + cut})
		}
	}
	remains = append(remains, gpuMapping{at, c, memory, offset})
	for _, m := range remains {
		m.memory.refs++
		defer m.memory.release()
	}
	r.unmap(func(m *gpuMapping) bool { return m.context == c && m.Overlaps(at) })
	var errs []error
	for _, m := range remains {
		errs = append(errs, r.add(&m))
	}
	return errors.Join(errs...)
}

func (r *vaRange) add(m *gpuMapping) (err error) {
	c := m.context
	if c.watcher != nil && m.memory.behind == nil {
		if m.memory.behind, err = allocatePrivate(m.memory.size); err != nil {
			m.memory.behind = nil
			return err
		}
	}
	if err := c.gpu.Map(m.Range, m.gpuView(), m.memory.visible); err != nil {
		return err
	}
	m.memory.refs++
	m.memory.mapped[m] = true
	m.compareAddresses()
	r.mappings = append(r.mappings, m)
	if c.watcher != nil {
		c.watcher.Map(m.Range)
		if m.memory.visible {
			c.watcher.Share(m.Range, m.within(m.memory.pages), m.gpuView())
		}
	}
	return nil
}

// compareAddresses warns of what the module allows, but has been seen to hang an H100 now and then.
func (m *gpuMapping) compareAddresses() {
	if host := m.memory.hostAddr; host != 0 && host+hw.VA(m.offset) != m.Base {
		m.context.d.notice("memory is at %v for the CPU and at %v for the GPU; keep the two equal", host+hw.VA(m.offset), m.Base)
	}
}

// reveal says that the host has mapped memory which the GPU had to itself.
func (m *gpuMapping) reveal() {
	m.context.gpu.Reveal(m.Range)
	if w := m.context.watcher; w != nil {
		w.Share(m.Range, m.within(m.memory.pages), m.gpuView())
	}
}

func (r *vaRange) unmap(match func(*gpuMapping) bool) {
	r.mappings = slices.DeleteFunc(r.mappings, func(m *gpuMapping) bool {
		if !match(m) {
			return false
		}
		if w := m.context.watcher; w != nil {
			w.Unmap(m.Range)
		}
		m.context.gpu.Unmap(m.Range)
		delete(m.memory.mapped, m)
		m.memory.release()
		return true
	})
}

// hostBytes returns the client's view of size bytes at addr, or nil unless one mapping holds them.
func (c *Context) hostBytes(addr hw.VA, size uint64) []byte {
	if r := c.space.rangeAt(addr); r != nil {
		for _, m := range r.mappings {
			if m.context == c && m.Contains(addr, size) {
				return m.within(m.memory.pages)[addr-m.Base:][:size]
			}
		}
	}
	return nil
}

// nameOf is what findings call a channel that is about to start.
func (c *Context) nameOf(ch *channel) string {
	if c.started++; c.numbered {
		return fmt.Sprintf("channel %d", c.started-1)
	}
	return ch.String()
}

func (c *Context) attach(ch *channel) {
	ch.context = c
	ch.group.registered++
	c.channels = append(c.channels, ch)
}

// detach stops a channel, as UVM does when it lets go of one.
func (c *Context) detach(ch *channel) {
	if ch.running != nil {
		ch.running.Close()
	}
	ch.context, ch.running = nil, nil
	c.channels = slices.DeleteFunc(c.channels, func(other *channel) bool { return other == ch })
	g := ch.group
	if g.registered--; g.registered == 0 && g.buffers != nil {
		c.space.remove(g.buffers)
		g.buffers = nil
	}
}
