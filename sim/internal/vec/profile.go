package vec

import "math/bits"

// A Profile watches some warps run a program, and guesses which of its masks and addresses are alike for nearly all.
type Profile struct {
	stepper *Stepper
	guesses []guess
	numbers map[question]uint32
	samples int
}

// A question is something about a value that may have the same answer for every warp.
type question struct {
	of     ID
	aspect aspect
}

type aspect uint8

const (
	// itself is the row or the mask.
	itself aspect = iota
	// steps is how much each lane exceeds the first of its half, and gap how much the second half's exceeds that.
	steps
	gap
	// room is asked of an access. It says whether the window covers even the idle lanes, and whether it is large.
	room
	// apart is asked of an access too. No sample refutes it, since any layout gives the right result.
	apart
)

// The answers about room.
const (
	noRoom = iota
	smallRoom
	largeRoom
)

// SmallWindow is the size up to which the host's caches hold a buffer anyway.
const SmallWindow = 256 << 10

// A guess finds the commonest answer to a question, by Boyer and Moore's vote.
type guess struct {
	question
	answer      Row
	lead, votes int
	refuted     bool
}

func (g *guess) vote(answer *Row) {
	if g.lead == 0 {
		g.answer = *answer
	}
	g.votes++
	if g.answer == *answer {
		g.lead++
	} else {
		g.lead--
	}
}

// holds reports whether at most one sample in eight disagreed.
func (g *guess) holds() bool { return !g.refuted && g.votes > 0 && 4*g.lead >= 3*g.votes }

// NewProfile keeps the program, whose builder must therefore not be released.
func NewProfile(p *Program) *Profile {
	f := &Profile{stepper: NewStepper(p), numbers: map[question]uint32{}}
	// Knowing the outcome saves little, which is worth the misses only in a short program.
	const short = 48
	seen := make([]bool, len(p.Ops))
	for id := range p.Ops {
		switch op := &p.Ops[id]; {
		case op.Kind == Select:
			f.askOfMask(op.Args[2], seen)
		case op.Kind == Decide && len(p.Ops) < short:
			f.askOfMask(op.Args[0], seen)
		case op.Kind == Invoke:
			f.askOfMask(op.Args[0], seen)
			f.askOfAccess(ID(id), &p.Calls[op.Imm])
		}
	}
	return f
}

func (f *Profile) ask(of ID, a aspect) {
	q := question{of, a}
	if _, asked := f.numbers[q]; !asked {
		f.numbers[q] = uint32(len(f.guesses))
		f.guesses = append(f.guesses, guess{question: q})
	}
}

// askOfMask asks about the comparisons and predicates that a mask is made of.
func (f *Profile) askOfMask(id ID, seen []bool) {
	if seen[id] {
		return
	}
	seen[id] = true
	switch op := &f.stepper.Ops[id]; op.Kind {
	case Compare, FrameMask:
		f.ask(id, itself)
	case MaskAnd, MaskOr, MaskXor, MaskAndNot:
		f.askOfMask(op.Args[0], seen)
		f.askOfMask(op.Args[1], seen)
	}
}

func (f *Profile) askOfAccess(call ID, site *CallSite) {
	if !site.plain() {
		return
	}
	f.ask(call, room)
	f.ask(call, apart)
	p := f.stepper.Program
	for _, a := range p.addresses(site) {
		for _, row := range [...]ID{a.index, a.high} {
			if root, _ := p.root(row); root != 0 {
				f.ask(root, steps)
				f.ask(root, gap)
			}
		}
		if a.scale != 0 {
			f.ask(a.scale, itself)
		}
	}
}

// answer is the usual answer to a question, or nil if there is none. The number names the guess.
func (f *Profile) answer(of ID, a aspect) (_ *Row, number uint32) {
	number, asked := f.numbers[question{of, a}]
	if !asked || !f.guesses[number].holds() {
		return nil, 0
	}
	return &f.guesses[number].answer, number
}

// Samples counts the warps that the profile has watched.
func (f *Profile) Samples() int { return f.samples }

// Sample runs the program for one warp, in plain Go, and notes what its values were.
func (f *Profile) Sample(m *Machine, warp int) error {
	f.samples++
	return f.watch(m, warp, (*guess).vote)
}

// Correct runs the program for a warp that has missed, and gives up each guess that is wrong for it.
// If it finds none, it gives up the one that the miss named.
func (f *Profile) Correct(m *Machine, warp int, named uint32) error {
	found := false
	err := f.watch(m, warp, func(g *guess, answer *Row) {
		if g.aspect != apart && g.holds() && g.answer != *answer {
			g.refuted, found = true, true
		}
	})
	if !found {
		f.guesses[named].refuted = true
	}
	return err
}

func (f *Profile) watch(m *Machine, warp int, note func(*guess, *Row)) error {
	s := f.stepper
	for id := ID(1); int(id) < len(s.Ops); id++ {
		if s.Ops[id].Kind == Result {
			continue
		}
		if err := s.Step(m, id, warp); err != nil {
			return err
		}
	}
	answer := new(Row)
	for i := range f.guesses {
		g := &f.guesses[i]
		*answer = Row{}
		switch value := s.Value(m, g.of); {
		case g.aspect == steps:
			for l := range answer {
				answer[l] = value[l] - value[l&HalfLanes]
			}
		case g.aspect == gap:
			answer[0] = value[HalfLanes] - value[0]
		case g.aspect == room:
			answer[0] = f.roomOf(m, warp, &s.Calls[s.Ops[g.of].Imm])
		case g.aspect == apart:
			op := &s.Ops[g.of]
			site := &s.Calls[op.Imm]
			if site.Access.liesApart(s.Value(m, site.In[0]), s.Value(m, op.Args[0])[0]) {
				answer[0] = 1
			}
		case s.Ops[g.of].Kind.IsMask():
			answer[0] = value[0]
		default:
			*answer = *value
		}
		note(g, answer)
	}
	return nil
}

// liesApart reports whether, among some eight neighbouring lanes, a load reads more than a row from
// the first, or a store does not follow on from it.
func (a *Access) liesApart(addresses *Row, lanes uint32) bool {
	const eight = 0xff
	for first := 0; first < Lanes; first += 8 {
		group := lanes & (eight << first)
		for l := range EachLane(group) {
			leader := bits.TrailingZeros32(group)
			distance := addresses[l] - addresses[leader]
			if distance >= RowBytes || a.Store && distance != uint32(l-leader)*uint32(a.Size) {
				return true
			}
		}
	}
	return false
}

// usuallyApart reports whether the lanes of an access lay apart in most samples. The number names the guess.
func (f *Profile) usuallyApart(call ID) (number uint32, usual bool) {
	number, asked := f.numbers[question{call, apart}]
	return number, asked && f.guesses[number].answer[0] != 0
}

func (f *Profile) roomOf(m *Machine, warp int, site *CallSite) uint32 {
	a := site.Access
	window := m.Frame(warp).Window(Slot(a.Window.Index))
	if !a.Window.InFrame {
		window = &m.Windows[a.Window.Index].Window
	}
	for l, lo := range f.stepper.Value(m, site.In[0]) {
		addr := uint64(lo + uint32(a.Offset))
		if a.Wide {
			addr = uint64(f.stepper.Value(m, site.In[1])[l])<<32 + uint64(lo) + uint64(a.Offset)
		}
		if addr-window.Base >= window.Size {
			return noRoom
		}
	}
	if a.Wide && window.Size > SmallWindow {
		return largeRoom
	}
	return smallRoom
}
