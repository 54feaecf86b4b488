package report

import "github.com/doorbell/doorbell/hw"

// While a draft runs the log is on hold, so that what the draft has found can be taken back.

// A Draft is told of the findings that it cannot add.
type Draft interface {
	// Spoil says that it must be discarded.
	Spoil()
	// InOrder reports whether its blocks run one after another. If they do not, it must run again so that they do.
	InOrder() bool
}

// A hold is what a log needs to take a draft's findings back.
type hold struct {
	draft Draft
	// counted are the entries that the draft has found, and keys those that it has added.
	counted []*entry
	keys    []key
	// The log had so many entries before, and this overflow.
	entries  int
	overflow *entry
}

// Hold puts the log on hold, until Release.
func (l *Log) Hold(draft Draft) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hold = hold{draft: draft, entries: len(l.entries), overflow: l.overflow}
}

// admits reports whether a finding may be added or counted now. A new one names the first thread to come upon it.
func (h *hold) admits(kind hw.FaultKind, known bool) bool {
	switch {
	case h.draft == nil:
		return true
	// Sparing relies on pointers keeping to their buffers. And a draft cannot say all about an undefined value's origin.
	case kind == hw.ErrOutOfBounds, kind == hw.ErrUnwrittenRead && !known:
		h.draft.Spoil()
		return false
	}
	return known || h.draft.InOrder()
}

func (l *Log) remember(k key, e *entry) {
	l.byKey[k] = e
	if l.hold.draft != nil {
		l.hold.keys = append(l.hold.keys, k)
	}
}

func (l *Log) count(e *entry) {
	if l.hold.draft == nil {
		e.count++
		return
	}
	if e.held == 0 {
		l.hold.counted = append(l.hold.counted, e)
	}
	e.held++
}

// Release ends a hold, and takes the draft's findings back unless it is kept.
func (l *Log) Release(kept bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.hold
	l.hold = hold{}
	for _, e := range h.counted {
		if kept {
			e.count += e.held
		}
		e.held = 0
	}
	if kept {
		return
	}
	for _, k := range h.keys {
		delete(l.byKey, k)
	}
	l.entries, l.overflow = l.entries[:h.entries], h.overflow
}
