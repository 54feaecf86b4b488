package main

import (
	"cmp"
	"maps"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/precedent"
	"github.com/doorbell/doorbell/sass"
)

// looksPerSketch is how many words that look alike are decoded. A library has hundreds of millions of words.
const looksPerSketch = 6

// A miner collects the instructions of one target.
type miner struct {
	stripped sass.Stripped
	looks    map[sketch]uint8
	found    map[sass.Inst]bool
}

// A sketch is a stripped word, and a bit for each usual place of a register that holds RZ or PT.
type sketch struct {
	word    sass.Word
	neutral uint64
}

func newMiner(arch hw.Arch) *miner {
	m := &miner{stripped: sass.Stripped{Arch: arch}, looks: map[sketch]uint8{}, found: map[sass.Inst]bool{}}
	for _, in := range precedent.For(arch).Examples() {
		m.found[in] = true
	}
	return m
}

func (m *miner) sketchOf(w sass.Word) sketch {
	s := sketch{word: m.stripped.Of(w)}
	const register, predicate = 0xff, 7
	missing := [...]uint64{
		^w.Lo >> 12 & predicate, ^w.Lo >> 16 & register, ^w.Lo >> 24 & register, ^w.Lo >> 32 & register,
		^w.Hi & register, ^w.Hi >> 13 & predicate, ^w.Hi >> 17 & predicate, ^w.Hi >> 20 & predicate,
		^w.Hi >> 23 & predicate,
	}
	for i, bits := range missing {
		if bits == 0 {
			s.neutral |= 1 << i
		}
	}
	return s
}

func (m *miner) scan(code []byte) {
	for word := range slices.Chunk(code, sass.WordSize) {
		w := sass.ReadWord(word)
		s := m.sketchOf(w)
		if m.looks[s] == looksPerSketch {
			continue
		}
		m.looks[s]++
		if in, err := sass.Decode(m.stripped.Arch, w); err == nil {
			m.found[tidy(in)] = true
		}
	}
}

// tidy numbers the registers from zero and clears offsets and data, so that the table is small.
// Registers keep their places in groups of four, since a card may need two of them to be neighbours.
func tidy(in sass.Inst) sass.Inst {
	in.Control = sass.DefaultControl
	original := in
	met := map[sass.Kind][]uint8{}
	renumber := func(file sass.Kind, reg *uint8, group, neutral uint8) {
		if *reg == neutral {
			return
		}
		if !slices.Contains(met[file], *reg/group) {
			met[file] = append(met[file], *reg/group)
		}
		*reg = uint8(slices.Index(met[file], *reg/group))*group + *reg%group
	}
	for place, o := range append(precedent.Operands(&in), &in.Guard) {
		switch o.Kind {
		case sass.GPR, sass.UR:
			renumber(o.Kind, &o.Reg, 4, sass.Zero)
		case sass.Pred, sass.UPred:
			renumber(o.Kind, &o.Reg, 1, sass.True)
		case sass.Mem, sass.Const:
			renumber(sass.GPR, &o.Reg, 4, sass.Zero)
			renumber(sass.UR, &o.UReg, 4, sass.Zero)
			renumber(sass.UR, &o.Desc, 4, sass.Zero)
			o.Imm, o.Bank = 0, 0
		case sass.Target:
			o.Imm = 0
		case sass.Imm:
			if precedent.IsData(&in, place) {
				o.Imm = 0
			}
		}
	}
	if _, err := in.Encode(); err != nil {
		return original
	}
	return in
}

// variety counts the different operands that are not neutral. An example with more of them is a better test.
func variety(in sass.Inst) int {
	type register struct {
		kind sass.Kind
		reg  uint8
	}
	different := map[register]bool{}
	for _, o := range append(precedent.Operands(&in), &in.Guard) {
		if !o.IsZero() && !o.IsTrue() && !o.IsFalse() {
			different[register{o.Kind, o.Reg}] = true
		}
	}
	return len(different)
}

// lines gives the table's lines: enough examples to show every fact, the most varied first.
func (m *miner) lines() []string {
	type candidate struct {
		in      sass.Inst
		variety int
		line    string
	}
	var candidates []candidate
	for in := range maps.Keys(m.found) {
		candidates = append(candidates, candidate{in, variety(in), precedent.Line(in)})
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.in.Op, b.in.Op), cmp.Compare(b.variety, a.variety), cmp.Compare(a.line, b.line))
	})
	var set precedent.Set
	var lines []string
	for _, c := range candidates {
		if !set.Has(&c.in) {
			set.Add(c.in)
			lines = append(lines, c.line)
		}
	}
	return lines
}
