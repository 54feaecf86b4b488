package exec

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// This file hands out the windows of a limited program, where a window also stands for what an access may reach.

// The last windows of a machine are for the arrays of shared memory.
const (
	arrayWindows     = 96
	firstArrayWindow = vec.WindowCount - arrayWindows
)

// A windowSet is a run of windows on global memory.
type windowSet struct {
	first, count uint16
	bySite       map[hw.VA]uint16
	byClass      map[string]uint16
	// plain and atomic are the windows that have been handed out. Atomics share only with each other.
	plain, atomic turns
}

// index gives the instruction at pc a window. The first ones get their own, and later ones share
// with their class. If even that leaves too few, classes share, and may miss each other's strays.
func (s *windowSet) index(pc hw.VA, atomic bool, plan LimiterPlan) uint16 {
	if index, known := s.bySite[pc]; known {
		return index
	}
	if s.bySite == nil {
		s.bySite, s.byClass = map[hw.VA]uint16{}, map[string]uint16{}
	}
	if s.taken() < int(s.count)/3 {
		s.bySite[pc] = s.take(atomic)
		return s.bySite[pc]
	}
	const unheldClasses = 31 // Accesses that nothing holds still do better with several.
	class := plan.Class(pc)
	if class == "" {
		class = fmt.Sprint(uint64(pc) % unheldClasses)
	}
	if atomic {
		class += " atomic"
	}
	if s.byClass[class] == 0 {
		s.byClass[class] = s.take(atomic)
	}
	s.bySite[pc] = s.byClass[class]
	return s.bySite[pc]
}

// turns are some windows, which are handed out again in turn once there are no others.
type turns struct {
	windows []uint16
	repeats int
}

func (s *windowSet) taken() int { return len(s.plain.windows) + len(s.atomic.windows) }

func (s *windowSet) take(atomic bool) uint16 {
	own := &s.plain
	if atomic {
		own = &s.atomic
	}
	// The last window is kept for a kind that has none yet.
	if s.taken() < int(s.count)-1 || len(own.windows) == 0 {
		own.windows = append(own.windows, s.first+uint16(s.taken()))
		return own.windows[len(own.windows)-1]
	}
	own.repeats++
	return own.windows[(own.repeats-1)%len(own.windows)]
}

// windowGroup is equal for the accesses whose windows mean the same. That of a load covers only defined bytes.
func (p *program) windowGroup(pc hw.VA, kind warp.AccessKind) uint32 {
	if p.limiter == nil {
		return 0
	}
	key := groupKey{p.limiter.Class(pc), kind}
	if p.windowGroups == nil {
		p.windowGroups = map[groupKey]uint32{}
	}
	if p.windowGroups[key] == 0 {
		p.windowGroups[key] = uint32(len(p.windowGroups) + 1)
	}
	return p.windowGroups[key]
}

type groupKey struct {
	class string
	kind  warp.AccessKind
}

func (l *lowering) sharedWindow(a *warp.Access) uint16 {
	n := l.program.limiter.SharedWindow(l.addr, a.Size)
	if n >= arrayWindows {
		return warp.SharedWindow
	}
	return uint16(firstArrayWindow + n)
}

// closeArrayWindows forgets the shared memory of the last block.
func (w *worker) closeArrayWindows() {
	kept := w.opened[:0]
	for _, index := range w.opened {
		if index >= firstArrayWindow {
			w.Windows[index].Window = vec.Window{}
		} else {
			kept = append(kept, index)
		}
	}
	w.opened = kept
}
