package sass

import "fmt"

var kindNames = [...]string{
	None: "no operand", GPR: "a register", UR: "a uniform register", Pred: "a predicate", UPred: "a uniform predicate",
	Imm: "a number", Const: "a constant", Mem: "an address", Special: "a special register",
	Barrier: "a convergence barrier", Target: "a branch target", AllPreds: "PR", AllUPreds: "UPR",
	Counter: "a scoreboard", Keyword: "a keyword",
}

// describe says, for an error message, what the slot takes.
func (s *slot) describe() string { return kindNames[s.blank.Kind] }

// describeRange says which values the slot's immediate can hold.
func (s *slot) describeRange(o *Operand) string {
	lo, hi := int64(0), int64(s.imm.max())
	if s.format == signedHex {
		absolute := (o.Kind == Const || o.Kind == Mem) && s.isAbsolute(o)
		lo, hi = -(hi+1)/2, pick(absolute, hi, hi/2)
	}
	what := pick(s.blank.Kind == Imm, "a number", "an offset")
	if s.shift > 0 {
		what = fmt.Sprintf("a multiple of %d", 1<<s.shift)
	}
	return fmt.Sprintf("%s from %#x to %#x", what, lo<<s.shift, hi<<s.shift)
}
