package gpu

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/hw"
)

// A Subcontext is the compute state that several channels share, which NVIDIA's
// manuals call a VEID. Its channels share their wait for idle (dev_pbdma.ref.txt),
// and the setting of local memory. The zero value is ready to use.
type Subcontext struct {
	// Group is the channel group that it lies in, or nil where the device has no groups.
	Group *Group

	// These are guarded by the machine's lock.
	grids     int    // It has this many grids running.
	idleTimes uint64 // Its last running grid has ended this many times.
	local     map[hw.Method]uint32
}

// A Group is channels that take their turn on the GPU together. A turn never ends in the middle
// of a block, so a block that waits for another group's kernel waits for ever.
type Group struct {
	grids int // It has this many grids running. The machine's lock guards it.
}

// An engineKind is an engine that a channel can send methods to.
type engineKind uint8

const (
	noEngine engineKind = iota
	computeEngine
	copyEngine
)

func engineOf(call hw.Call) engineKind {
	if call.Subchannel == hw.CopySubchannel {
		return copyEngine
	}
	return computeEngine
}

func (s *Subcontext) gridStarted() {
	s.grids++
	if s.Group != nil {
		s.Group.grids++
	}
}

func (s *Subcontext) gridEnded() {
	if s.Group != nil {
		s.Group.grids--
	}
	s.grids--
	if s.grids == 0 {
		s.idleTimes++
	}
}

// sharedIdle reports whether the engine that the channel last used has been idle
// since the channel began to wait. A moment's idleness is enough, as it is on a
// card, so that a busy neighbour cannot hold the channel up for ever.
func (c *Channel) sharedIdle() bool {
	s := c.subcontext
	if c.engine != computeEngine {
		return true
	}
	if c.awaitedIdle == 0 {
		c.awaitedIdle = s.idleTimes
		if s.grids > 0 {
			c.awaitedIdle++
		}
	}
	return s.idleTimes >= c.awaitedIdle
}

// idleBlocker returns another channel whose grid keeps c from counting as idle, or nil.
func (c *Channel) idleBlocker() *Channel {
	if !c.held || c.grids > 0 || c.subcontext.idleTimes >= c.awaitedIdle {
		return nil
	}
	for _, grid := range c.gpu.grids {
		if grid.channel.subcontext == c.subcontext {
			return grid.channel
		}
	}
	return nil
}

// awaitsOwnGrid reports whether one of the channel's running grids will release s.
func (c *Channel) awaitsOwnGrid(s hw.Semaphore) bool {
	releases := func(release hw.Semaphore) bool { return release.Addr == s.Addr }
	return slices.ContainsFunc(c.gpu.grids, func(grid *Grid) bool {
		return grid.channel == c && slices.ContainsFunc(grid.QMD.Releases[:], releases)
	})
}

// turnHolder returns a channel of another group whose grid keeps c from launching, or nil.
func (c *Channel) turnHolder() *Channel {
	group := c.subcontext.Group
	if group == nil || group.grids > 0 || len(c.gpu.grids) == 0 {
		return nil
	}
	return c.gpu.grids[0].channel
}

// setLocalMemory obeys one of the methods that place local memory. A card would
// move the stacks of the subcontext's running threads from under them.
func (c *Channel) setLocalMemory(call hw.Call) error {
	s := c.subcontext
	if s.local[call.Method] == call.Data {
		return nil
	}
	for _, grid := range c.gpu.grids {
		if grid.channel.subcontext == s && grid.QMD.LocalBytes > 0 {
			return fmt.Errorf("%s moves local memory while a kernel on %s is using it", call.Name(), grid.channel.name)
		}
	}
	if s.local == nil {
		s.local = map[hw.Method]uint32{}
	}
	s.local[call.Method] = call.Data
	return nil
}
