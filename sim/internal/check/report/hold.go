package report

import "github.com/doorbell/doorbell/hw"

// While a draft runs, the log is on hold. A draft's blocks run in no order, so it can only count repeats.

// A Spoiler is told that a draft has come upon a finding which it cannot add.
type Spoiler interface{ Spoil() }

// Hold puts the log on hold, until Release.
func (l *Log) Hold(draft Spoiler) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draft = draft
}

// addHeld counts a repeat. The checker relies on pointers keeping to their buffers, so a stray access is never one.
func (l *Log) addHeld(kind hw.FaultKind, e *entry, known bool) {
	switch {
	case !known || kind == hw.ErrOutOfBounds:
		l.draft.Spoil()
	case e != nil:
		if e.held == 0 {
			l.held = append(l.held, e)
		}
		e.held++
	}
}

// Release ends a hold. Its repeats count only if the draft is kept.
func (l *Log) Release(kept bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.held {
		if kept {
			e.count += e.held
		}
		e.held = 0
	}
	l.draft, l.held = nil, nil
}
