package vec

import "sync/atomic"

// Code is a program made ready to run.
type Code interface {
	// Run runs it for each warp in the mask, lowest first, and adds to m.Held and m.Failed.
	Run(m *Machine, warps uint32) error
	// Entry is where other machine code can jump to it, or zero.
	Entry() uintptr
}

// A Stage is code with links to what may follow it. Code is free to ignore
// them. After a link, m.Held and m.Failed are those of the last stage alone.
type Stage struct {
	Code  Code
	Entry uintptr
	Cost  uint32
	Links [2]Link
}

// A Link leads to another stage.
type Link struct {
	To   atomic.Pointer[Stage]
	Rank uint64
}

// A stage has a link for when its outcome held in no active lane of the gang, and one for every lane.
const (
	NoLane = iota
	EveryLane
)

// Link sets a link, or leads it to another stage of the same rank. Other threads may be running the stage.
func (s *Stage) Link(outcome int, to *Stage, rank uint64) {
	l := &s.Links[outcome]
	if to.Entry == 0 || l.To.Load() == to {
		return
	}
	if l.To.Load() == nil {
		l.Rank = rank
	}
	links.Add(1)
	l.To.Store(to)
}

// Unlink removes the stage's links.
func (s *Stage) Unlink() {
	for outcome := range s.Links {
		s.Links[outcome].To.Store(nil)
	}
}

// links orders the setting of a link before its use, for Go's memory model, which cannot see what machine code reads.
var links atomic.Uint32

// Running returns the stage that a run has reached.
func (m *Machine) Running() *Stage {
	links.Load()
	return m.Stage
}
