package check

import "github.com/doorbell/doorbell/sim/internal/check/shadow"

// history is the shadow of global memory, with all that drafts have done.
func (c *Checker) history() *shadow.Memory {
	if c.ledger.InUse() {
		c.replay()
	}
	return &c.global
}

// replay brings shadow memory up to date. Each access is known to follow all those that it conflicts with.
func (c *Checker) replay() {
	b := new(block)
	v := &b.visit
	v.block, v.owner = b, b
	v.Judge, v.inOrder = v.judge, true
	c.ledger.Replay(&c.global, &v.Access, func(number uint32) {
		w := c.launchOf(number)
		b.launch, v.launch = w, w
		v.Launch, v.Block = &w.Work, number
		v.EndedBlocks = number - w.firstBlock
	})
}
