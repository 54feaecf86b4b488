// Package precedent knows which instructions a card is sure to accept.
//
// NVIDIA's disassembler prints many combinations of modifiers and operands that a card refuses with a fault, and no
// public source lists them. So generated code goes to a card only if each instruction has a precedent: one like it
// that ptxas has emitted, or that a card has run.
package precedent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
)

// A Set is the precedents of one target. Its zero value is empty.
type Set struct {
	examples []sass.Inst
	facts    map[fact]bool
}

// A fact says that a form, with exactly these modifiers, takes such an operand in this place.
type fact struct {
	form    *sass.Form
	mods    string
	place   int
	operand sass.Operand
}

// Places of facts that concern no single operand.
const (
	noOperand = -1 - iota
	guard
	sameDestinations
)

// Examples returns instructions that together show all that the set knows. The caller must not change them.
func (s *Set) Examples() []sass.Inst { return s.examples }

// Has reports whether there is a precedent for in's form with its modifiers, and with each of its operands.
func (s *Set) Has(in *sass.Inst) bool {
	return !slices.ContainsFunc(factsOf(in), func(f fact) bool { return !s.facts[f] })
}

// Add makes in a precedent, unless it has one.
func (s *Set) Add(in sass.Inst) {
	if s.Has(&in) {
		return
	}
	if s.facts == nil {
		s.facts = map[fact]bool{}
	}
	for _, f := range factsOf(&in) {
		s.facts[f] = true
	}
	s.examples = append(s.examples, in)
}

func factsOf(in *sass.Inst) []fact {
	var names strings.Builder
	for m := range in.Mods() {
		names.WriteString("." + string(m))
	}
	form, mods := in.Form(), names.String()
	facts := []fact{{form: form, mods: mods, place: noOperand}}
	if !in.Guard.IsTrue() && in.Traits().Effect != trait.Compute { // Any arithmetic may have a guard.
		facts = append(facts, fact{form: form, place: guard})
	}
	if writesTwice(in) {
		facts = append(facts, fact{form: form, place: sameDestinations})
	}
	for place, o := range Operands(in) {
		facts = append(facts, fact{form, mods, place, likeness(in, place, *o)})
	}
	return facts
}

// writesTwice reports whether two destinations are the same register.
func writesTwice(in *sass.Inst) bool {
	dst := in.Dst()
	for i, o := range dst {
		if isNumbered(&o) && slices.Contains(dst[:i], o) {
			return true
		}
	}
	return false
}

// Operands points at in's destinations and then its sources.
func Operands(in *sass.Inst) (all []*sass.Operand) {
	for _, operands := range [][]sass.Operand{in.Dst(), in.Src()} {
		for i := range operands {
			all = append(all, &operands[i])
		}
	}
	return all
}

const convergenceBarriers = 16

// isNumbered reports whether o.Reg is one of many registers that are all alike.
func isNumbered(o *sass.Operand) bool {
	switch o.Kind {
	case sass.GPR, sass.UR, sass.Mem, sass.Const:
		return o.Reg != sass.Zero
	case sass.Pred, sass.UPred:
		return o.Reg != sass.True
	case sass.Barrier:
		return o.Reg < convergenceBarriers
	}
	return o.Kind == sass.Counter
}

// likeness clears what cannot make an operand illegal: which register it is, its offset, and a number that is data.
func likeness(in *sass.Inst, place int, o sass.Operand) sass.Operand {
	if isNumbered(&o) || o.Kind == sass.Const {
		o.Reg = 0
	}
	if o.UReg != sass.Zero {
		o.UReg = 0
	}
	if o.Desc != sass.Zero {
		o.Desc = 0
	}
	if o.Kind == sass.Mem || o.Kind == sass.Const || o.Kind == sass.Target || IsData(in, place) {
		o.Imm, o.Bank = 0, 0
	}
	return o
}

// IsData reports whether the operand at a place of [Operands] is a number that may have any value.
// Most narrow ones are not, since they choose what the instruction does.
func IsData(in *sass.Inst, place int) bool {
	trial := *in
	o := Operands(&trial)[place]
	if o.Kind != sass.Imm {
		return false
	}
	switch in.VectorOp() {
	case sass.LOP3, sass.PLOP3, sass.LEA, sass.SHFL: // These take any truth table, shift or lane.
		return true
	}
	const wideInteger, wideDouble = 1 << 14, 1 << 46
	return slices.ContainsFunc([]int64{wideInteger, wideDouble}, func(wide int64) bool {
		o.Imm = wide
		_, err := trial.Encode()
		return err == nil
	})
}

// Check returns an error that names the first instruction of some code that has no precedent.
func Check(arch hw.Arch, code []byte) error {
	set := For(arch)
	for word := range slices.Chunk(code, sass.WordSize) {
		in, err := sass.Decode(arch, sass.ReadWord(word))
		if err != nil {
			return err
		}
		if !set.Has(&in) {
			return fmt.Errorf("no card is known to accept %v", &in)
		}
	}
	return nil
}
