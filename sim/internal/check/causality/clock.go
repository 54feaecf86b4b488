package causality

import "github.com/doorbell/doorbell/internal/warpgroup"

// A Stamp says who made an access, and when.
type Stamp struct {
	Block uint32 // Blocks have numbers that no other remembered launch uses.
	Tick  uint32
	Agent Agent
}

// An Agent is something in a block whose accesses happen in sequence:
// a warp, the asynchronous copies of one warp, the wgmma of one warpgroup, or the bulk copies that end at one mbarrier.
type Agent uint8

const (
	maxWarps        = 32
	firstCopier     = maxWarps
	firstMultiplier = 2 * maxWarps
	firstMbarrier   = firstMultiplier + maxGroups
	maxGroups       = maxWarps / warpgroup.Warps
	maxAgents       = 1 << 8
)

// IsWarp reports whether the agent is a warp, and not a copy that runs by itself.
func (a Agent) IsWarp() bool { return a < firstCopier }

// A clock gives, for each agent of each block, the tick before which its accesses are known.
//
// It is a trie on the digits of block numbers, lowest first. Clocks never change, so they share
// their nodes, and a join costs only as much as its operands differ. The nil clock knows nothing.
type clock struct {
	children *[fanOut]*clock // It is nil in a leaf.
	block    uint32
	ticks    []uint32 // by agent
}

const (
	digitBits = 3
	fanOut    = 1 << digitBits
)

// newLeaf returns a leaf that knows nothing yet of so many agents. The usual size takes one allocation.
func newLeaf(block uint32, agents int) *clock {
	const usualWarps = 8
	if agents > usualWarps {
		return &clock{block: block, ticks: make([]uint32, agents)}
	}
	leaf := new(struct {
		clock
		room [usualWarps]uint32
	})
	leaf.block, leaf.ticks = block, leaf.room[:agents]
	return &leaf.clock
}

// only returns the clock that knows what one agent stamped before a tick.
func only(block uint32, agent Agent, tick uint32) *clock {
	leaf := newLeaf(block, int(agent)+1)
	leaf.ticks[agent] = tick
	return leaf
}

func (c *clock) covers(s Stamp) bool {
	c = c.leaf(s.Block)
	return c != nil && int(s.Agent) < len(c.ticks) && c.ticks[s.Agent] > s.Tick
}

// leaf is what the clock knows of one block, or nil.
func (c *clock) leaf(block uint32) *clock {
	for digits := block; c != nil && c.children != nil; digits >>= digitBits {
		c = c.children[digits%fanOut]
	}
	if c == nil || c.block != block {
		return nil
	}
	return c
}

// join returns what either clock knows. That is a or b itself whenever it can be.
func join(a, b *clock) *clock { return joinBelow(a, b, 0) }

// joinBelow joins two nodes whose blocks agree in their lowest bits.
func joinBelow(a, b *clock, bits uint) *clock {
	switch {
	case a == nil || a == b:
		return b
	case b == nil:
		return a
	case a.children == nil && b.children == nil && a.block == b.block:
		return joinLeaves(a, b)
	}
	left, right := a.branches(bits), b.branches(bits)
	var joined [fanOut]*clock
	for i := range joined {
		joined[i] = left[i]
		if right[i] != left[i] {
			joined[i] = joinBelow(left[i], right[i], bits+digitBits)
		}
	}
	switch joined {
	case right:
		return b
	case left:
		return a
	}
	return &clock{children: new(joined)}
}

// branches gives a node's children. A leaf is its own only child.
func (c *clock) branches(bits uint) (children [fanOut]*clock) {
	if c.children != nil {
		return *c.children
	}
	children[c.block>>bits%fanOut] = c
	return children
}

func joinLeaves(a, b *clock) *clock {
	switch {
	case b.includes(a):
		return b
	case a.includes(b):
		return a
	}
	joined := newLeaf(a.block, max(len(a.ticks), len(b.ticks)))
	copy(joined.ticks, a.ticks)
	for agent, tick := range b.ticks {
		joined.ticks[agent] = max(joined.ticks[agent], tick)
	}
	return joined
}

// includes reports whether a leaf knows all that another leaf of the same block does.
func (c *clock) includes(other *clock) bool {
	if len(c.ticks) < len(other.ticks) {
		return false
	}
	for agent, tick := range other.ticks {
		if c.ticks[agent] < tick {
			return false
		}
	}
	return true
}
