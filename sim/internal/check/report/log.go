// Package report gathers the findings of every check. It gives them their source lines,
// hides those that the user suppressed, and counts repeats.
//
// A finding's kind says whether it is an error or a warning: see [hw.FaultKind.Warning].
package report

import (
	"fmt"
	"strings"
	"sync"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/suppress"
	"github.com/doorbell/doorbell/sim/internal/mem"
)

// maxFindings is how many may gather between two calls of Take. One more says how many were dropped.
const maxFindings = 1000

// A Log holds the findings of one GPU context. Several goroutines may add to it at once.
type Log struct {
	// Running, if set, returns the entry point and the bank 0 of the launch whose instructions are being run.
	Running func() (kernel hw.VA, bank0 []byte)

	arch     hw.Arch
	space    *mem.Space
	suppress Suppressions

	mu       sync.Mutex
	entries  []*entry
	byKey    map[key]*entry // The entry of a suppressed finding is nil.
	overflow *entry         // counts the findings past maxFindings
	hold     hold
}

// An entry is a finding and the number of times that it happened.
type entry struct {
	fault  *hw.Fault
	count  uint64
	held   uint64 // These repeats count once their draft is kept.
	suffix string // leads the reader from the other party back to the fault's own site
}

// A key is equal for the findings that are repeats of each other.
type key struct {
	kind  hw.FaultKind
	spots [2]spot
}

// A spot is a party less its thread: an instruction, a source line, or a kind of transfer.
type spot struct {
	addr hw.VA
	text string
}

func newKey(kind hw.FaultKind, a, b spot) key {
	if a.addr > b.addr || a.addr == b.addr && a.text > b.text {
		a, b = b, a
	}
	return key{kind, [2]spot{a, b}}
}

// Suppressions hide findings.
type Suppressions struct {
	Entries []suppress.Entry
	// Used, if set, is given the text of each entry that hides one.
	Used func(entry string)
}

func (s Suppressions) hide(kind hw.FaultKind, this, other hw.Site) (hidden bool) {
	for _, entry := range s.Entries {
		matches := entry.Matches(kind, this) || entry.Matches(kind, other)
		if matches && s.Used != nil {
			s.Used(entry.Text)
		}
		hidden = hidden || matches
	}
	return hidden
}

// NewLog returns a log for the code and buffers in space, which hides the findings that suppress names.
func NewLog(arch hw.Arch, space *mem.Space, suppress Suppressions) *Log {
	return &Log{arch: arch, space: space, suppress: suppress, byKey: map[key]*entry{}}
}

// Detail words a finding, given descriptions of its two parties.
type Detail func(this, other string) string

// Add records a finding at this party's site, or counts it as a repeat of one with the same
// kind and sites. The other party may be zero. Only a new finding calls detail.
func (l *Log) Add(kind hw.FaultKind, this, other Party, addr hw.VA, detail Detail) {
	l.AddAbout(addr, kind, this, other, addr, detail)
}

// AddAbout is [Log.Add] for a finding that is about another buffer than the one at addr.
func (l *Log) AddAbout(buffer hw.VA, kind hw.FaultKind, this, other Party, addr hw.VA, detail Detail) {
	l.mu.Lock()
	defer l.mu.Unlock()
	exact := newKey(kind, l.spot(this, addr), l.spot(other, addr))
	e, known := l.byKey[exact]
	if !l.hold.admits(kind, known) {
		return
	}
	if !known {
		e = l.entryFor(kind, this, other, addr, buffer, detail)
		l.remember(exact, e)
	}
	if e != nil {
		l.count(e)
	}
}

// spot tells transfers apart by their buffer, and threads by their instruction.
func (l *Log) spot(p Party, addr hw.VA) spot {
	switch {
	case p.IsThread:
		return spot{addr: p.PC}
	case p.Kernel == 0 && p.Action != "":
		buffer, _, _ := l.space.Buffer(addr)
		return spot{buffer.Base, p.Action}
	}
	return spot{p.Kernel, p.Action}
}

// lineSpot is like spot, but makes one of the copies that unrolling makes of a source line.
// It keeps the copies of a header's line apart, since atomicAdd's line stands for all its callers.
func (l *Log) lineSpot(p Party, source string, addr hw.VA) spot {
	if source == "" || strings.Contains(source, ".h:") || strings.Contains(source, ".hpp:") {
		return l.spot(p, addr)
	}
	_, buffer, _ := l.space.Buffer(addr)
	return spot{p.Kernel, p.Action + source + buffer}
}

// entryFor returns the entry that counts a pair of instructions not seen before, or nil if it is suppressed.
func (l *Log) entryFor(kind hw.FaultKind, this, other Party, addr, buffer hw.VA, detail Detail) *entry {
	// A fault's own site should be a kernel's, if either is.
	if this.Kernel == 0 && other.IsThread {
		this, other = other, this
	}
	thisSite, otherSite := l.Site(this), l.Site(other)
	if l.suppress.hide(kind, thisSite, otherSite) {
		return nil
	}
	lines := newKey(kind, l.lineSpot(this, thisSite.Source, addr), l.lineSpot(other, otherSite.Source, addr))
	if e := l.byKey[lines]; e != nil {
		return e
	}
	if len(l.entries) >= maxFindings {
		return l.overflowFor(kind)
	}
	e := &entry{fault: &hw.Fault{Kind: kind, Site: thisSite, Other: otherSite, Addr: addr}}
	e.fault.Detail = detail(describe(this, other, otherSite))
	if l.Running != nil {
		if kernel, bank0 := l.Running(); kernel == this.Kernel {
			e.fault.Parameter = l.space.Parameter(kernel, bank0, buffer)
		}
	}
	if thisSite.Kernel != "" && otherSite.Kernel != "" {
		e.suffix = "; this " + this.Action
	}
	l.remember(lines, e)
	l.entries = append(l.entries, e)
	return e
}

// describe words two parties. The first one's site is left out, since the fault prints it.
func describe(this, other Party, otherSite hw.Site) (thisText, otherText string) {
	thisText, otherText = this.Action, other.Action
	if otherSite.Kernel != "" {
		otherText += " by " + otherSite.String()
	}
	if this.Origin == nil || other.Origin == nil || this.Origin == other.Origin {
		return thisText, otherText
	}
	return fmt.Sprintf("%s (%v)", thisText, this.Origin), fmt.Sprintf("%s (%v)", otherText, other.Origin)
}

// overflowFor returns the entry for findings past the limit. It is an error if any of them is.
func (l *Log) overflowFor(kind hw.FaultKind) *entry {
	if l.overflow == nil || l.overflow.fault.Kind.Warning() && !kind.Warning() {
		detail := fmt.Sprintf("more than %d findings; the rest are left out", maxFindings)
		l.overflow = &entry{fault: &hw.Fault{Kind: kind, Detail: detail}}
	}
	return l.overflow
}

// Take returns and clears what has been found.
func (l *Log) Take() []*hw.Fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.overflow != nil {
		l.entries = append(l.entries, l.overflow)
	}
	var faults []*hw.Fault
	for _, e := range l.entries {
		if e.count > 1 {
			e.fault.Detail += fmt.Sprintf(" (%d times)", e.count)
		}
		e.fault.Detail += e.suffix
		faults = append(faults, e.fault)
	}
	l.entries, l.overflow = nil, nil
	clear(l.byKey)
	return faults
}
