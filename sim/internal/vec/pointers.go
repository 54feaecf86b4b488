package vec

import "slices"

// This file is the part of a tailor that turns loads and stores into direct ones.

// A pointer serves the accesses whose addresses differ only in their offsets.
type pointer struct {
	reach int
	// halves are the Locate of each half of the warp, which may be the same.
	halves [2]ID
	// first is the offset of the access that it was made for.
	first int32
}

type directAccess struct {
	halves [2]ID
	spread Spread
}

// A layout is a guess of how the indices of an access lie.
type layout struct {
	address
	scale int64
	// steps count from the warp's first lane, or if split from the first lane of each half.
	steps [Lanes]int64
	split bool
}

const (
	// farthest keeps offsets small, and those of one pointer likely to lie in one buffer.
	farthest = 1 << 20
	// NearBytes is the most that half a warp may span and still be read with a few whole vectors.
	NearBytes = 256
	lineBytes = 64
	maxLines  = 12
)

// direct returns an access in the form that needs no call, or nil if its addresses follow no rule.
func (t *tailor) direct(call ID, site *CallSite) *directAccess {
	space, guess := t.profile.answer(call, room)
	if space == nil || space[0] == noRoom {
		return nil
	}
	for _, addr := range t.general.addresses(site) {
		l, regular := t.layOut(addr)
		if !regular {
			continue
		}
		d := &directAccess{spread: Spread{Size: site.Access.Size, Signed: site.Access.Signed}}
		if !d.spread.fill(&l, site.Access) || !t.pays(call, site, &d.spread) {
			return nil
		}
		t.checkLayout(&l)
		p := t.pointerFor(&l, site.Access, guess)
		d.halves = p.halves
		t.prog.Reaches[p.reach].include(&d.spread, space[0] == largeRoom)
		return d
	}
	return nil
}

// layOut gives the usual layout of an address, if it has one that can be checked early.
func (t *tailor) layOut(addr address) (l layout, regular bool) {
	scale, constant := t.usualScale(addr)
	if !constant || !t.allEarly(addr.baseLo, addr.baseHi, addr.index, addr.high) {
		return l, false
	}
	l = layout{address: addr, scale: scale}
	if high, _ := t.general.root(addr.high); high != 0 && !t.usuallyUniform(high) {
		return l, false
	}
	root, factor := t.general.root(addr.index)
	row, split, _ := t.usualSteps(root)
	if row == nil {
		return l, false
	}
	l.split = split
	for lane, step := range row {
		l.steps[lane] = int64(int32(step * factor))
	}
	return l, true
}

func (t *tailor) allEarly(values ...ID) bool {
	return !slices.ContainsFunc(values, func(id ID) bool { return id != 0 && !t.facts[id].early })
}

// usualScale gives what an index is multiplied by, if that is a constant that can be checked early.
func (t *tailor) usualScale(addr address) (scale int64, constant bool) {
	if addr.scale == 0 {
		return 1 << addr.shift, true
	}
	usual, _ := t.profile.answer(addr.scale, itself)
	if usual == nil || slices.Min(usual[:]) != slices.Max(usual[:]) || usual[0] > farthest {
		return 0, false
	}
	return int64(usual[0]), t.allEarly(addr.scale)
}

func (t *tailor) checkScale(addr address) {
	if usual, guess := t.profile.answer(addr.scale, itself); usual != nil && !t.checked[guess] {
		scale := t.Const(usual[0])
		t.expect(t.Compare(Ne, V{t.copy(addr.scale)}, scale), 0, guess)
		t.facts[addr.scale].copied = scale.id
	}
}

// usualSteps gives how much each lane exceeds the first, or else the first of its half, or nil.
func (t *tailor) usualSteps(root ID) (row *Row, split bool, guess uint32) {
	usual, guess := t.profile.answer(root, steps)
	if usual == nil {
		return nil, false, 0
	}
	row = new(*usual)
	between, _ := t.profile.answer(root, gap)
	for l := HalfLanes; l < Lanes && between != nil; l++ {
		row[l] += between[0]
	}
	return row, between == nil, guess
}

func (t *tailor) usuallyUniform(root ID) bool {
	row, split, _ := t.usualSteps(root)
	return row != nil && !split && *row == Row{}
}

// fill sets the offsets, and reports whether they are small and aligned alike.
func (s *Spread) fill(l *layout, a *Access) bool {
	const largest = 1 << 28
	for lane, step := range l.steps {
		offset := step*l.scale + int64(a.Offset)
		if max(offset, -offset, step, -step) > largest || step*l.scale%int64(a.Size) != 0 {
			return false
		}
		s.Offsets[lane] = int32(offset)
	}
	return true
}

// pays reports whether a direct access is possible, and better than the general one.
func (t *tailor) pays(call ID, site *CallSite, s *Spread) bool {
	a := site.Access
	if a.Store {
		contiguous := s.Contiguous(0, HalfLanes) && s.Contiguous(HalfLanes, Lanes)
		return t.facts[t.general.Ops[call].Args[0]].must == AllLanes || contiguous && a.Size == 4
	}
	half := s.Offsets[:HalfLanes]
	if slices.Max(half)-slices.Min(half) < NearBytes {
		return true
	}
	// The general code reads up to 16 neighbouring bytes of a lane at once.
	const together = 16
	return a.Size <= 4 && !slices.ContainsFunc(t.general.Calls, func(other CallSite) bool {
		if !other.plain() || other.Access.Store || other.In[0] != site.In[0] {
			return false
		}
		apart := other.Access.Offset - a.Offset
		return apart != 0 && max(apart, -apart) < together
	})
}

// halfFirsts has, for each lane, the first lane of its half.
var halfFirsts = Row(slices.Concat(make([]uint32, HalfLanes), slices.Repeat([]uint32{HalfLanes}, HalfLanes)))

// checkLayout adds the checks that a layout needs, unless the program has them.
func (t *tailor) checkLayout(l *layout) {
	t.checkScale(l.address)
	for _, part := range [...]ID{l.high, l.index} {
		root, _ := t.general.root(part)
		row, split, guess := t.usualSteps(root)
		if row == nil || t.checked[guess] {
			continue
		}
		value, firsts := V{t.copy(root)}, t.Const(0)
		if split {
			firsts = t.Table(&halfFirsts)
		}
		wanted := t.Shuffle(value, firsts)
		if *row != (Row{}) {
			wanted = t.Add(wanted, t.Table(row))
		} else if !split {
			t.facts[root].copied = wanted.id // What follows from it is uniform too.
		}
		t.expect(t.Compare(Ne, value, wanted), 0, guess)
	}
}

// pointerFor finds or adds the pointer for an access.
func (t *tailor) pointerFor(l *layout, a *Access, guess uint32) *pointer {
	for _, p := range t.pointers[l.address] {
		r, apart := &t.prog.Reaches[p.reach], int64(a.Offset)-int64(p.first)
		// The first access's window serves for all of its group.
		sameMemory := r.Wide == a.Wide && (a.Wide && r.Window.Group == a.Window.Group || r.Window == a.Window)
		if sameMemory && r.Size == a.Size && apart%int64(a.Size) == 0 && max(apart, -apart) < farthest {
			return p
		}
	}
	p := &pointer{reach: len(t.prog.Reaches), first: a.Offset}
	t.pointers[l.address] = append(t.pointers[l.address], p)
	t.prog.Reaches = append(t.prog.Reaches, Reach{
		Window: a.Window, Size: a.Size, Scale: int32(l.scale), Signed: l.signed, Wide: a.Wide,
		LeastStep: int32(slices.Min(l.steps[:])), MostStep: int32(slices.Max(l.steps[:])),
		Start: a.Offset, End: a.Offset, Guess: guess,
	})
	anchor := t.push(Op{Kind: Anchor, Args: [3]ID{t.copy(l.baseLo), t.copy(l.baseHi)}, Imm: uint32(p.reach)})
	locate := Op{Kind: Locate, Args: [3]ID{anchor, t.copy(l.index), t.copy(l.high)}, Imm: uint32(2 * p.reach)}
	p.halves[0] = t.push(locate)
	p.halves[1] = p.halves[0]
	if l.split {
		locate.Imm++
		p.halves[1] = t.push(locate)
	}
	return p
}

// include widens the reach to hold an access.
func (r *Reach) include(s *Spread, prefetch bool) {
	for _, offset := range s.Offsets {
		r.Start, r.End = min(r.Start, offset), max(r.End, offset+int32(s.Size))
		near := func(line int32) bool { return max(offset-line, line-offset) < lineBytes }
		if prefetch && len(r.Lines) < maxLines && !slices.ContainsFunc(r.Lines, near) {
			r.Lines = append(r.Lines, offset)
		}
	}
}

func (t *tailor) readDirectly(d *directAccess, word int) ID {
	spread := d.spread
	spread.Word = word
	t.prog.Spreads = append(t.prog.Spreads, spread)
	stride, constant := spread.Stride(0, Lanes)
	uniform := constant && stride == 0 && d.halves[0] == d.halves[1]
	args := [3]ID{d.halves[0], d.halves[1]}
	return t.push(Op{Kind: Read, Uniform: uniform, Args: args, Imm: uint32(len(t.prog.Spreads) - 1)})
}

func (t *tailor) writeDirectly(d *directAccess, when M, words []V) {
	site := CallSite{Spread: &d.spread}
	for _, v := range words {
		site.In = append(site.In, v.id)
	}
	t.push(Op{Kind: Write, Args: [3]ID{d.halves[0], d.halves[1], when.id}, Imm: uint32(len(t.prog.Calls))})
	t.prog.Calls = append(t.prog.Calls, site)
}
