package plan

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan/internal/certify"
	"github.com/doorbell/doorbell/plan/internal/lower"
)

// released is the payload of every release. A run starts by zeroing the slots.
const released = 1

func (c *compiler) encodeBanks() error {
	for i, l := range c.b.launches {
		placed := &c.launches[i]
		at := lower.Site{Bank: placed.bank.Base, Workspace: c.workspaces[l.queue.index], GridID: uint64(i) + 1}
		if err := placed.EncodeBank(placed.bank.View, &c.gpu, at, l.args, (*resolver)(c.Plan)); err != nil {
			return located(l.origin, err)
		}
	}
	return nil
}

// encodeCommands expands the schedule into QMDs and the pushbuffer.
func (c *compiler) encodeCommands() error {
	c.qmds = make([]byte, uint64(len(c.issued))*c.qmdStride())
	plain := make([][]byte, len(c.launches))
	var push hw.Push
	ends := make([]int, len(c.schedule.submissions))
	for i, s := range c.schedule.submissions {
		for _, other := range s.acquires {
			push.Acquire(c.submissionSlot(other).Base, released)
		}
		for at, st := range s.steps {
			var err error
			switch st.kind {
			case launchStep:
				err = c.encodeLaunch(&push, s.steps, at, plain)
			case transferStep:
				t := &c.b.transfers[st.index]
				err = located(t.origin, c.encodeTransfer(&push, t))
			case waitStep:
				push.Acquire(c.submissionSlot(c.schedule.markedBy[st.index]).Base, released)
			}
			if err != nil {
				return err
			}
		}
		push.ReleaseTimed(c.submissionSlot(i).Base, released)
		if i == c.schedule.final() {
			push.Interrupt()
		}
		ends[i] = push.Len()
	}
	if err := push.Err(); err != nil {
		return err
	}
	return c.placePushbuffer(push.Bytes(), ends)
}

// encodeLaunch encodes steps[at]. plain keeps each launch's unchained QMD, for its repeats.
func (c *compiler) encodeLaunch(push *hw.Push, steps []step, at int, plain [][]byte) error {
	ordinal := steps[at].index
	follows := at > 0 && steps[at-1].kind == launchStep
	leads := at+1 < len(steps) && steps[at+1].kind == launchStep
	chained := c.options.Chain && (follows || leads)
	slot := c.launchSlot(ordinal).Base

	if follows && !chained {
		push.WaitIdle() // launches on one channel may overlap
	}
	if !follows || !chained {
		lower.Start(push, c.qmdAddress(ordinal))
	}
	if chained && !leads {
		// No header says that waiting for idle covers launches that no method started.
		push.Acquire(slot, released)
	}
	if c.options.Profile && !chained {
		push.ReleaseTimed(slot, released)
	}

	index := c.issued[ordinal].index
	l := &c.launches[index]
	c.blocks += float64(l.Blocks())
	record := c.qmds[uint64(ordinal)*c.qmdStride():][:c.qmdStride()]
	if !chained && plain[index] != nil {
		copy(record, plain[index])
		return nil
	}
	qmd := l.QMD(&c.gpu, l.bank.Base)
	if !chained {
		plain[index] = record
	} else if qmd.Releases[0] = (hw.Semaphore{Op: hw.Release, Addr: slot, Value: released, Timestamp: true}); leads {
		qmd.Next = c.qmdAddress(steps[at+1].index)
	}
	return qmd.Encode(record, &c.gpu)
}

func (c *compiler) encodeTransfer(push *hw.Push, t *transfer) error {
	dst, err := c.locate(t.dst)
	if err != nil {
		return err
	}
	if t.width != 0 {
		push.Fill(dst.Range, t.pattern, t.width)
		return push.Err()
	}
	src, err := c.locate(t.src)
	if err != nil {
		return err
	}
	if dst.Overlaps(src.Range) {
		return fmt.Errorf("cannot copy %q to %q: the two overlap", t.src.memory.Name(), t.dst.memory.Name())
	}
	push.Copy(dst.Base, src.Base, dst.Size)
	return push.Err()
}

// certify hands the finished plan to the independent checker.
func (c *compiler) certify() error {
	contents := map[certify.Role][]byte{
		certify.GPFIFO: AsBytes(c.entries), certify.QMDs: c.qmds, certify.Pushbuffer: c.pushbuffer.View,
	}
	var regions []certify.Region
	for _, r := range c.regions {
		role := certify.Role(r.Role)
		regions = append(regions, certify.Region{Name: r.Name, Role: role, Range: r.Range, Host: uint64(r.Host), Content: contents[role]})
	}
	lent := map[hw.Range]bool{}
	borrow := func(name string, r hw.Range) {
		if !lent[r] {
			lent[r] = true
			regions = append(regions, certify.Region{Name: name, Role: certify.Borrowed, Range: r})
		}
	}
	for _, l := range c.b.launches {
		if l.loaded != nil {
			borrow(l.name, l.loaded.Window())
		}
	}
	for _, t := range c.b.transfers {
		for _, buffer := range [...]Buffer{t.dst, t.src} {
			if m, ok := buffer.memory.(lower.Placed); ok {
				borrow(m.Name(), m.Range())
			}
		}
	}
	counts, err := certify.Check(&c.gpu, regions)
	if err != nil {
		return fmt.Errorf("the plan fails its certificate, which is a bug in doorbell: %w", err)
	}
	c.certificate = Certificate(counts)
	return nil
}
