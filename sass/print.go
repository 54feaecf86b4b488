package sass

import (
	"math"
	"strconv"
)

// Text is the instruction at pc as cuobjdump prints it, without the semicolon.
// It omits some bits; [Inst.AppendSource] does not.
func (in *Inst) Text(pc int64) string { return string(in.AppendText(make([]byte, 0, 64), pc)) }

// String is the [Inst.Text] at address 0.
func (in Inst) String() string { return in.Text(0) }

// AppendText appends the [Inst.Text] to b.
func (in *Inst) AppendText(b []byte, pc int64) []byte {
	p := printer{in: in, pc: pc}
	return p.append(b)
}

// Labeller names the code address in a Target or Imm operand, or returns "" to leave it a number.
type Labeller func(o *Operand) string

// AppendSource appends the instruction at pc in the syntax that [Parse] turns back
// into the same word: NVIDIA's text with the operands that it hides, and then
// the control word in braces. Labels are written `(name); label may be nil.
func (in *Inst) AppendSource(b []byte, pc int64, label Labeller) []byte {
	p := printer{in: in, pc: pc, exact: true, label: label}
	b = p.append(b)
	c := in.Control
	c.Reuse &^= p.reused
	return c.append(append(b, ' '))
}

type printer struct {
	in     *Inst
	pc     int64
	exact  bool // print what NVIDIA's text hides
	label  Labeller
	reused uint8 // the reuse flags that operands have shown
}

func (p *printer) append(b []byte) []byte {
	in, f := p.in, p.in.form
	if f == nil {
		return append(b, '?')
	}
	if !in.Guard.IsTrue() {
		b = append(p.operand(append(b, '@'), &f.guard, &in.Guard), ' ')
	}
	b = append(b, in.Op.String()...)
	for _, s := range f.spellings {
		if s.applies(in) {
			b = append(b, s.text...)
			break
		}
	}
	for i := range f.mods {
		if v := &f.mods[i].values[in.mods[i]]; !v.silent {
			b = append(b, v.text...)
		}
	}
	first := true
	for i := range f.slots {
		if !p.visible(i) {
			continue
		}
		if !first && !f.slots[i].joined {
			b = append(b, ',')
		}
		first = false
		b = p.operand(append(b, ' '), &f.slots[i], &in.operands[i])
	}
	return b
}

func (p *printer) visible(i int) bool {
	slots := p.in.form.slots
	s := &slots[i]
	switch {
	case s.show == shown:
		return true
	case s.show == hidden && !p.exact:
		return false
	case !s.isBlank(&p.in.operands[i]):
		return true
	}
	// Omitting it would let the next optional operand be read in its place.
	next := i + 1
	return next < len(slots) && slots[next].show != shown && slots[next].blank.Kind == s.blank.Kind && p.visible(next)
}

func (s *slot) isBlank(o *Operand) bool {
	blank := s.blank
	blank.Count = o.Count
	return blank == *o
}

func (p *printer) operand(b []byte, s *slot, o *Operand) []byte {
	if p.label != nil && (o.Kind == Target || o.Kind == Imm && s.format <= signedHex) {
		if name := p.label(o); name != "" {
			return append(append(append(b, "`("...), name...), ')')
		}
	}
	switch {
	case o.Not && (o.Kind == Pred || o.Kind == UPred):
		b = append(b, '!')
	case o.Not:
		b = append(b, '~')
	case o.Neg:
		b = append(b, '-')
	}
	if o.Abs {
		b = append(b, '|')
	}
	switch o.Kind {
	case Imm:
		b = p.immediate(b, s, o.Imm)
	case Target:
		b = appendHex(b, o.Address(p.pc))
	case Const:
		b = append(appendHex(append(b, "c["...), int64(o.Bank)), "]["...)
		b = append(appendHex(b, o.Imm), ']')
	case Special:
		b = append(b, SpecialReg(o.Reg).String()...)
	default:
		b = appendReg(b, o.Kind, o.Reg)
	}
	if o.Abs {
		b = append(b, '|')
	}
	if c := p.in.Control; o.Kind == GPR && c.Reuse&o.Port.Mask() != 0 && (p.exact || !c.Yield) {
		p.reused |= o.Port.Mask()
		b = append(b, ".reuse"...)
	}
	return append(b, swizzleNames[o.Swizzle]...)
}

func (p *printer) immediate(b []byte, s *slot, v int64) []byte {
	if s.format == float32Imm {
		return strconv.AppendFloat(b, float64(math.Float32frombits(uint32(v))), 'g', 20, 64)
	}
	return appendHex(b, v)
}

var regPrefixes = [...]string{GPR: "R", UR: "UR", Pred: "P", UPred: "UP", Barrier: "B", Counter: "SB", AllPreds: "PR", AllUPreds: "UPR", Keyword: ""}

func appendReg(b []byte, kind Kind, n uint8) []byte {
	b = append(b, regPrefixes[kind]...)
	switch {
	case kind == AllPreds || kind == AllUPreds:
		return b
	case n == Zero && (kind == GPR || kind == UR):
		return append(b, 'Z')
	case n == True && (kind == Pred || kind == UPred):
		return append(b, 'T')
	}
	return strconv.AppendUint(b, uint64(n), 10)
}

func appendHex(b []byte, v int64) []byte {
	if v < 0 {
		return strconv.AppendUint(append(b, "-0x"...), -uint64(v), 16)
	}
	return strconv.AppendUint(append(b, "0x"...), uint64(v), 16)
}
