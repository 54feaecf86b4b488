package vec

import (
	"math/bits"
	"unsafe"
)

// portable runs a program in plain Go, with every value in a scratch row.
type portable struct {
	steps  []step
	calls  []Bound
	tables []*Row
}

type step struct {
	kind Kind
	imm  uint32
	out  uint32
	args [3]uint32
}

// Portable prepares a program to run on any host.
func Portable(p *Program) Code {
	code := &portable{tables: p.Tables, calls: make([]Bound, len(p.Calls))}
	var slots Slots
	rows := make([]uint32, len(p.Ops))
	for i := range p.Ops {
		id, op := ID(i), &p.Ops[i]
		if op.Kind == 0 || op.Kind == Result {
			continue
		}
		s := step{kind: op.Kind, imm: op.Imm}
		for j, a := range op.Args {
			s.args[j] = rows[a]
		}
		var unread []ID
		if op.Kind == Invoke {
			site, bound := &p.Calls[op.Imm], &code.calls[op.Imm]
			bound.Func, bound.Tag = site.Func, site.Tag
			for _, in := range site.In {
				bound.In = append(bound.In, Place{Offset: rows[in]})
			}
			for _, out := range site.Out {
				rows[out] = slots.Take()
				bound.Out = append(bound.Out, Place{Offset: rows[out]})
				if p.LastUse[out] == 0 {
					unread = append(unread, out)
				}
			}
		} else if !op.Kind.IsEffect() {
			rows[id] = slots.Take()
			s.out = rows[id]
		}
		code.steps = append(code.steps, s)
		for _, a := range p.Expiring(id, unread) {
			slots.Give(rows[a])
		}
	}
	return code
}

func (*portable) Entry() uintptr { return 0 }

func (p *portable) Run(m *Machine, warps uint32) error {
	for ; warps != 0; warps &= warps - 1 {
		if err := p.runWarp(m, bits.TrailingZeros32(warps)); err != nil {
			return err
		}
	}
	return nil
}

func (p *portable) runWarp(m *Machine, warp int) error {
	frame, scratch := m.Frame(warp), Frame{m.Call.scratch}
	active := *frame.Word(ActiveSlot)
	for i := range p.steps {
		s := &p.steps[i]
		d, a := scratch.Row(Slot(s.out)), scratch.Row(Slot(s.args[0]))
		switch slot := Slot(s.imm); s.kind {
		case Const:
			d.fill(s.imm)
		case Table:
			*d = *p.tables[s.imm]
		case FrameRow:
			*d = *frame.Row(slot)
		case FrameWord:
			d.fill(*frame.Word(slot))
		case MachineWord:
			d.fill(m.Words[s.imm/4])
		case Constant:
			d.fill(*(*uint32)(unsafe.Add(m.Constants, s.imm)))
		case MaskConst:
			d[0] = s.imm
		case FrameMask:
			d[0] = *frame.Word(slot)
		case SetRow:
			frame.Row(slot).merge(a, active)
		case SetWord, SetMask:
			*frame.Word(slot) = a[0]
		case Decide:
			*frame.Word(OutcomeSlot) = a[0]
			if a[0] != 0 {
				m.Held |= 1 << warp
			}
			if a[0] != active {
				m.Failed |= 1 << warp
			}
		case Invoke:
			if a[0] == 0 {
				continue
			}
			if err := m.Invoke(&p.calls[s.imm], warp, a[0]); err != nil {
				return err
			}
		default:
			primitives[s.kind](d, a, scratch.Row(Slot(s.args[1])), scratch.Row(Slot(s.args[2])), s.imm)
		}
	}
	return nil
}

// merge copies the given lanes of from.
func (r *Row) merge(from *Row, lanes uint32) {
	if lanes == AllLanes {
		*r = *from
		return
	}
	for l := range EachLane(lanes) {
		r[l] = from[l]
	}
}
