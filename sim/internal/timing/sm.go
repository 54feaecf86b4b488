package timing

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/prefetch"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// An sm is a streaming multiprocessor: four sub-cores, and the memory pipe and L1 that they share.
type sm struct {
	handover
	_ [hostLineBytes]byte
	*costs
	// followed says that an estimate follows each instruction of one of its blocks.
	followed bool
	// lookUps counts its uses of L1 since it was last cold.
	lookUps uint64

	// These are when the memory pipe, the FP64 unit and the cache of constants are next free.
	pipeFree, fp64Free, constantsFree Cycle
	// links are when the ways to and from L2 are free.
	links       [2]tick
	misses      ring
	l1          cache
	transaction transaction
	cores       [subCores]subCore

	// The engine of bulk copies, the texture unit and the way to the cluster's other SMs are free at these times.
	engineFree, textureFree Cycle
	peerLink                tick
	// banks shares out shared memory's time until multiplied, when the last wgmma ends.
	banks      calendar
	multiplied Cycle

	_ [hostLineBytes]byte
}

// handover is the part of an SM that is also used between its turns.
type handover struct {
	machine *Machine
	// worker is the one that had its last turn.
	id, worker int
	// at is the time of the next issue, and limit that at which its turn ends.
	at, limit Cycle
	// direct says that the SM runs alone, and so has each request answered at once.
	direct bool
	// hungry says that some block has to be fed, and cold that the worker's cache is unlikely to hold the SM.
	hungry, cold bool
	// reserved counts the warps of its blocks on each sub-core.
	reserved [subCores]uint8
	// ended are the blocks that have ended in this turn.
	blocks, ended, spareBlocks []*block
	debts                      debts

	held      footprint
	nextStart Cycle
	// toppedUp is the last quantum in which it took a block of a last wave.
	toppedUp uint64
}

// pathQuantum is how many instructions one path of a diverged warp may loop for while others wait.
const pathQuantum = 1 << 11

// run issues all that falls before the SM's limit. Only a block that is stepped can fail.
func (s *sm) run() error {
	for {
		core := s.soonest() % subCores
		c := &s.cores[core]
		t := c.at
		if t >= s.limit {
			s.at = t
			return nil
		}
		w, _ := c.next()
		if w.left == 0 && len(w.trace) == 0 && !w.block.stepped {
			w.block.hungry, s.hungry = true, true
			s.at = t
			return nil
		}
		if err := s.issue(c, w, t); err != nil {
			return err
		}
		// Another sub-core can give this one a warp only by way of a barrier or of a new block.
		notice := s.blockGap
		if c.count < int(s.reserved[core]) {
			notice = min(notice, s.barrier)
		}
		if !s.followed {
			s.hurry(c, min(s.limit, t+notice))
		}
	}
}

// hurry issues the plain instructions within steps, which concern no other sub-core, up to a time.
func (s *sm) hurry(c *subCore, until Cycle) {
	for t := c.at; t < until; t = c.at {
		w, e := c.next()
		o, l := w.next, w.block.ledger
		if !o.plain || w.left == 0 {
			return
		}
		counts := &l.sites[o.number]
		counts.hurried++
		l.issued++
		c.account(counts, e, t)
		var lost Cycle
		if c.reuse|o.operands.kept == 0 {
			lost = c.readOperands(&o.operands, t, s.registerReads)
		} else {
			lost = c.reuseOperands(&o.operands, t, s.registerReads)
		}
		counts.lost += lost
		c.free = t + 1 + lost
		c.unitFree[o.unit%unitRoom] = t + o.interval
		w.next = o.next
		w.left--
		e.ready, e.unit = t+o.gap, o.next.unit
		if o.next.waits {
			w.fixed, w.reason = e.ready, hw.StallFixed
			e.ready = w.await(e.ready)
		}
		s.rotate(w, e, t)
		if c.stays(e) {
			c.at = c.free
		} else {
			c.pick()
		}
	}
}

// rotate sends a warp that has issued at t to the back, unless the youngest goes first.
func (s *sm) rotate(w *warpState, e *entry, t Cycle) {
	if !s.youngestFirst {
		e.order = orderOf(uint32(t-w.block.origin), w.slot)
	}
}

// soonest has the sub-core that issues next in its low bits. Like [subCore.pick], it must not be inlined.
//
//go:noinline
func (s *sm) soonest() uint64 {
	c := &s.cores
	return min(c[0].at<<2, c[1].at<<2|1, c[2].at<<2|2, c[3].at<<2|3)
}

// warm prefetches the SM's state, which the other SMs have pushed out of the host's cache.
func (s *sm) warm() {
	s.cold = false
	prefetch.Value(s)
	for _, b := range s.blocks {
		prefetch.Value(b)
	}
	for _, b := range s.blocks {
		prefetch.Slice(b.warps)
	}
	if s.l1.used && s.lookUps > s.l1.count/2 {
		prefetch.Slice(s.misses.times)
		prefetch.Slice(s.l1.sets[:s.l1.count])
		prefetch.Slice(s.l1.lines[:s.l1.count*ways])
	}
	s.lookUps = 0
	for _, b := range s.blocks {
		for i := range vec.EachLane(b.alive & -uint32(b2i(b.awake))) {
			b.warps[i].warmTrace(2 * recordsPerHostLine)
		}
	}
}

// issue does all that any instruction does to time.
func (s *sm) issue(c *subCore, w *warpState, t Cycle) error {
	o, b := w.next, w.block
	_, e := c.next()
	counts := &b.ledger.sites[o.number]
	counts.issued++
	b.ledger.issued++
	c.account(counts, e, t)
	c.free = t + 1
	if o.operands.reads != [2]uint8{} {
		lost := c.reuseOperands(&o.operands, t, s.registerReads)
		counts.lost += lost
		c.free += lost
	}
	w.since, w.fixed = t+1, t+o.gap
	w.reason = hw.StallFixed
	if o.unit == memoryUnit || o.indexed {
		s.beginAccess(w, o, t)
	}
	steppable := b.steppable
	if b.stepped && w.left == 0 {
		if err := s.step(w, t); err != nil {
			return err
		}
		steppable = b.Steppable()
	}
	for len(w.trace) > 0 && w.trace[0].kind() >= sharedRecord && w.trace[0].left() == w.left {
		w.trace = s.transaction.replay(w.trace)
	}
	if b.influence != nil && !b.influence.follow(w, o, &s.transaction) {
		b.influence = nil
	}
	resume := s.occupy(c, w, t)
	if w.left > 0 {
		w.next = o.next
		w.left--
		s.requeue(c, w, t, resume)
		return nil
	}
	if !b.stepped && w.trace[0].kind() != stepRecord {
		steppable = b.leave(w)
	}
	if steppable != b.steppable {
		if steppable>>w.index&1 == 0 {
			c.remove(w)
		}
		if err := s.wake(b, steppable&^b.steppable, t+max(s.barrier, 1), hw.StallBarrier); err != nil {
			return err
		}
		b.steppable = steppable
		if steppable>>w.index&1 == 0 {
			c.pick()
			if steppable == 0 {
				s.end(b, t+1)
			}
			return nil
		}
	}
	return s.advance(c, w, t, resume)
}

// step has the executor run the step whose last instruction w issues at t.
func (s *sm) step(w *warpState, t Cycle) error {
	m, b := s.machine, w.block
	if w.next.effect >= readsClock {
		b.Cycles = m.clock.wall(t)
	}
	m.recorder.enter(b)
	m.recorder.transaction = &s.transaction
	w.run = min(w.run+w.length, pathQuantum+1)
	return b.Step(int(w.index), w.run > pathQuantum)
}

// leave follows a warp's trace to the barrier or to its exit, and returns the warps that can then issue.
func (b *block) leave(w *warpState) (steppable uint32) {
	self := uint32(1) << w.index
	if w.trace[0].kind() == exitRecord {
		b.alive &^= self
	}
	w.trace = w.trace[1:]
	if b.steppable == self {
		return b.alive // All the others wait at the barrier.
	}
	return b.steppable &^ self
}

// occupy books the unit and the scoreboards of the instruction that w issues at t, and returns when w may go on.
func (s *sm) occupy(c *subCore, w *warpState, t Cycle) (resume Cycle) {
	o, b := w.next, w.block
	read, done := t+o.readLatency, t+o.latency
	resume = w.fixed
	switch {
	case o.unit == memoryUnit:
		read, done = s.endAccess(c, t)
	case o.effect == queues, o.effect == sharesFP64:
		free, takes := &c.xuFree, o.interval
		if o.effect == sharesFP64 {
			free, takes = &s.fp64Free, o.interval/subCores
		}
		start := max(t, *free)
		*free, c.unitFree[o.unit%unitRoom] = start+takes, start-min(start, (s.queue-1)*takes)
		read, done = start+o.readLatency, start+o.latency
	case o.effect == loadsConstant:
		start := s.loadConstants(o, t)
		read, done = start+o.readLatency, start+o.latency
	case o.effect == multiplies:
		s.multiply(c, w, t)
	case o.effect == gathers:
		b.tellCluster(t + s.peer)
	case o.effect == sleeps:
		resume = w.sleep(resume, b.Cycles-s.machine.clock.wall(t))
	case o.effect == synchronises:
		resume, w.reason = max(resume, t+s.barrier), hw.StallBarrier
	default:
		c.unitFree[o.unit%unitRoom] = t + o.interval
	}
	if o.read < sass.NumScoreboards {
		w.raise(o.read, read, o.reason)
	}
	if o.write < sass.NumScoreboards {
		w.raise(o.write, done, o.reason)
	}
	return resume
}

// advance moves a warp that has issued the last instruction of a step at t to its next step.
func (s *sm) advance(c *subCore, w *warpState, t, resume Cycle) error {
	o, lanes := w.next, w.lanes
	if err := w.fetch(); err != nil {
		return err
	}
	branches := o.branches || w.next.addr != o.addr+sass.WordSize
	if branches && w.reason == hw.StallFixed {
		resume += s.branch + s.divergence*Cycle(b2i(w.lanes != lanes))
		w.reason = hw.StallBranch
	}
	if w.block.stepped && w.next.addr <= o.addr {
		s.machine.loops(w)
	}
	s.requeue(c, w, t, resume)
	return nil
}

// requeue has a warp that has issued at t wait for its next instruction, and chooses what the sub-core issues next.
func (s *sm) requeue(c *subCore, w *warpState, t, resume Cycle) {
	e := &c.entries[w.slot%warpsPerCore]
	e.ready, e.unit = w.wait(resume), w.next.unit
	s.rotate(w, e, t)
	if c.stays(e) {
		c.at = c.free
	} else {
		c.pick()
	}
}

// wake lets warps issue from t on.
func (s *sm) wake(b *block, warps uint32, t Cycle, reason hw.Stall) error {
	var stirred uint32
	for i := range vec.EachLane(warps) {
		w := &b.warps[i]
		if err := w.fetch(); err != nil {
			return err
		}
		c, rank := &s.cores[w.core%subCores], ^w.age
		if !s.youngestFirst {
			rank = uint32(w.since - b.origin)
		}
		w.reason = reason
		c.add(w, w.wait(max(t, w.fixed)), rank)
		stirred |= uint32(b2i(t <= c.at)) << w.core
	}
	for i := range vec.EachLane(stirred) {
		s.cores[i].pick()
	}
	return nil
}
