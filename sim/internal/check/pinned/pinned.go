// Package pinned finds a host that changes pinned memory while work that reads it is unfinished,
// or that touches it while work that writes it is.
//
// The simulator cannot see the host's stores. So it copies the memory when work is submitted, notes which
// bytes the work reads, and compares those just before the program can learn that the work has ended.
// It does not matter, then, whether the host's store came before the read or after it.
//
// One goroutine at a time uses a Checker.
package pinned

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/order"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/mem"
)

// Limits on what is watched. The oldest snapshots go first.
const (
	maxSnapshotBytes = 64 << 20
	maxWatchedBytes  = 256 << 20
	maxSnapshots     = 1 << 10
	maxReads         = 1 << 16 // of one reader
	minSpareBytes    = 256 << 10
	// flagBytes is the most that a host can poll with one load.
	flagBytes = 8
)

// A Checker watches the pinned memory of one GPU context.
type Checker struct {
	space    *mem.Space
	order    *order.Tracker
	findings *report.Log

	snapshots []*snapshot // The oldest comes first.
	bytes     uint64
	spare     []byte // This is room for the next.
	writes    writes
	watches   []*watch // The oldest comes first.
}

// A snapshot is what some pinned memory held when work that may read it was submitted.
type snapshot struct {
	hw.Range
	data       []byte
	submission *order.Submission
	stamp      stamp
	readers    []*reader
}

// A reader is one launch or copy, with what it has read of one snapshot.
type reader struct {
	snapshot *snapshot
	work     order.Set // It has only this work, whose own memory is reused after its end.
	place    fmt.Stringer
	reads    []access
}

// add keeps the part of a read that lies in the snapshot.
func (r *reader) add(next access) {
	s := r.snapshot
	if !s.Contains(next.Base, 1) {
		return
	}
	next.Size = min(next.Size, uint64(s.End()-next.Base))
	n := len(r.reads)
	if n > 0 && r.reads[n-1].leadsTo(next) {
		r.reads[n-1].Size += next.Size
	} else if n < maxReads {
		r.reads = append(r.reads, next)
	}
}

// An access is a run of bytes that a copy used, or that consecutive threads used at one instruction.
type access struct {
	hw.Range
	launch *launch // It is nil for a copy.
	pc     hw.VA
	block  uint64
	thread int    // This one used the first bytes.
	each   uint64 // Each thread used so many.
}

// leadsTo reports whether next is the following thread's part of the same run.
func (rd *access) leadsTo(next access) bool {
	return rd.launch != nil && rd.End() == next.Base && rd.pc == next.pc && rd.block == next.block &&
		rd.threadAt(next.Base) == next.thread
}

func (rd *access) threadAt(addr hw.VA) int { return rd.thread + int(uint64(addr-rd.Base)/rd.each) }

// party is whoever used addr.
func (rd *access) party(action string, addr hw.VA) report.Party {
	if l := rd.launch; l != nil {
		return report.Thread(action, l.program, rd.pc, l.shape, rd.block, rd.threadAt(addr))
	}
	return report.Party{Action: action + " by a copy"}
}

// New returns a checker that watches nothing yet.
func New(space *mem.Space, tracker *order.Tracker, findings *report.Log) *Checker {
	return &Checker{space: space, order: tracker, findings: findings}
}

// Watching reports whether [Checker.Settle] has anything to look at.
func (c *Checker) Watching() bool { return len(c.snapshots) > 0 || len(c.watches) > 0 }

// Submitting takes snapshots of the memory that a submission may read, and takes over its watches.
func (c *Checker) Submitting(submission *order.Submission, watches []Watch) {
	for _, w := range watches {
		c.watches = append(c.watches, &watch{Watch: w, submission: submission})
	}
	c.watches = slices.Delete(c.watches, 0, max(len(c.watches)-maxSnapshots, 0))
	for _, use := range submission.Pinned {
		if !use.Reads {
			continue
		}
		r := use.Range
		r.Size = min(r.Size, maxSnapshotBytes)
		for len(c.snapshots) >= maxSnapshots || c.bytes+r.Size > maxWatchedBytes {
			oldest := c.snapshots[0]
			c.drop(func(s *snapshot) bool { return s == oldest })
		}
		s := &snapshot{Range: r, data: c.copyOf(r), submission: submission, stamp: c.writes.nextStamp()}
		s.Size = uint64(len(s.data))
		c.snapshots = append(c.snapshots, s)
		c.bytes += s.Size
	}
}

// copyOf shares a recent snapshot's bytes where it can, since a loop often passes the same memory again and again.
func (c *Checker) copyOf(r hw.Range) []byte {
	const tried = 8
	now := c.space.Read(r)
	for _, s := range slices.Backward(c.snapshots[max(len(c.snapshots)-tried, 0):]) {
		if s.Range == r && bytes.Equal(s.data, now) {
			return s.data
		}
	}
	// Much more room than it needs would not count towards the limit.
	if room := c.spare; len(now) <= cap(room) && cap(room) <= 2*len(now) {
		c.spare = nil
		return append(room[:0], now...)
	}
	return bytes.Clone(now)
}

// keepSpare keeps the bytes of a snapshot that has been dropped, unless another shares them.
// Fresh memory would take several times as long to fill.
func (c *Checker) keepSpare(data []byte) {
	shares := func(s *snapshot) bool { return len(s.data) > 0 && &s.data[0] == &data[0] }
	if len(data) >= minSpareBytes && !slices.ContainsFunc(c.snapshots, shares) {
		c.spare = data
	}
}

// Settle judges the readers and writers that the program learns of through learn, which changes what the host knows.
func (c *Checker) Settle(learn func()) {
	if !c.Watching() {
		learn()
		return
	}
	// It could know of these already, and has been free to change their memory since.
	c.dropKnownReaders(func(*reader) {})
	c.dropKnownWriters(func(*writer) {})
	learn()
	c.dropKnownReaders(c.judge)
	c.dropKnownWriters(c.judgeWriter)
	c.watches = slices.DeleteFunc(c.watches, func(w *watch) bool { return c.order.HostReached(w.submission.End) })
	c.drop(func(s *snapshot) bool { return c.order.HostReached(s.submission.End) })
}

func (c *Checker) dropKnownReaders(last func(*reader)) {
	for _, s := range c.snapshots {
		s.readers = slices.DeleteFunc(s.readers, func(r *reader) bool {
			known := c.order.HostKnows(r.work)
			if known {
				last(r)
			}
			return known
		})
	}
}

// Recycled stops watching memory that is about to lose its contents.
func (c *Checker) Recycled(r hw.Range) {
	c.drop(func(s *snapshot) bool { return s.Overlaps(r) })
	c.watches = slices.DeleteFunc(c.watches, func(w *watch) bool { return w.Overlaps(r) })
}

// drop stops watching some snapshots. Their readers are judged by what has happened so far.
func (c *Checker) drop(which func(*snapshot) bool) {
	var largest []byte
	c.snapshots = slices.DeleteFunc(c.snapshots, func(s *snapshot) bool {
		if !which(s) {
			return false
		}
		for _, r := range s.readers {
			if !c.order.HostKnows(r.work) {
				c.judge(r)
			}
		}
		c.bytes -= s.Size
		if len(s.data) > len(largest) {
			largest = s.data
		}
		s.data, s.readers = nil, nil
		return true
	})
	c.keepSpare(largest)
	if len(c.snapshots) == 0 {
		c.writes.forget()
	}
}

// judge reports the first byte that r read and that only the host can have changed.
func (c *Checker) judge(r *reader) {
	s := r.snapshot
	now := c.space.Read(s.Range)
	if len(now) != len(s.data) {
		return
	}
	for _, rd := range r.reads {
		from, to := rd.Base-s.Base, rd.End()-s.Base
		if bytes.Equal(now[from:to], s.data[from:to]) {
			continue
		}
		for part := range c.writes.unwrittenSince(s.stamp, rd.Range) {
			for i := part.Base - s.Base; i < part.End()-s.Base; i++ {
				if now[i] != s.data[i] {
					c.report(r, rd, s.Base+i)
					return
				}
			}
		}
	}
}

func (c *Checker) report(r *reader, rd access, addr hw.VA) {
	c.findings.Add(hw.ErrRace, rd.party("read", addr), report.Party{}, addr, func(this, _ string) string {
		const format = "the host changed %s, in pinned memory, without waiting for the %s (%v)"
		return fmt.Sprintf(format, c.space.Describe(addr), this, r.place)
	})
}

// newReaders gives w a reader for each snapshot of its submission.
// It gives none if w may have waited for the host, which is then free to prepare its data late.
func (c *Checker) newReaders(w *order.Work) (readers []*reader) {
	if w.Submission() == nil || len(w.Submission().Pinned) == 0 || c.order.MayHaveWaited(w) {
		return nil
	}
	for _, s := range c.snapshots {
		if s.submission != w.Submission() {
			continue
		}
		r := &reader{snapshot: s, place: w.Placed()}
		r.work.Include(w)
		s.readers = append(s.readers, r)
		readers = append(readers, r)
	}
	return readers
}

func (c *Checker) wrote(r hw.Range) {
	if len(c.snapshots) > 0 {
		c.writes.note(r)
	}
}

// isPinned tells the program's buffers from the runtime's staging memory.
func (c *Checker) isPinned(addr hw.VA) bool {
	if !c.space.HostVisible(addr) {
		return false
	}
	_, _, named := c.space.Buffer(addr)
	return named
}

// Reached says that a kernel which the checker does not follow is about to use the buffer at addr.
// It found the address in memory, and may write anywhere in the buffer, a flag too.
func (c *Checker) Reached(w *order.Work, addr hw.VA) {
	if w.Submission() == nil && !c.Watching() || !c.isPinned(addr) {
		return
	}
	buffer, _, _ := c.space.Buffer(addr)
	c.Recycled(buffer)
	c.Settle(func() { c.order.ShowedHost(w) })
}
