package vec

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"
)

// portable runs a program in plain Go, one primitive at a time over rows in memory.
type portable struct {
	// steps before loop run once for the gang.
	steps    []step
	loop     int
	calls    []Bound
	tables   []*Row
	counters []unsafe.Pointer
}

type step struct {
	kind Kind
	imm  uint32
	out  spot
	args [3]spot
}

// A spot is a [Place] in one word, which halves the memory of a step. Its lowest bit says that it is in the frame.
type spot uint32

func (p Place) spot() spot {
	if p.InFrame {
		return spot(p.Offset | 1)
	}
	return spot(p.Offset)
}

func (s spot) place() Place { return Place{InFrame: s&1 != 0, Offset: uint32(s &^ 1)} }

// A planner gives values their places. It leaves them in the frame where it can, which saves most copies.
type planner struct {
	*Program
	code   *portable
	whole  bool
	slots  Slots
	places []Place
	// stores has the last write of each row of the frame, or rewritten.
	stores   []ID
	expiring []ID
}

// rewritten stands for the writes of a row that has several, so that no value can stay there.
const rewritten ID = -1

// planners keeps planners for their buffers.
var planners = sync.Pool{New: func() any { return new(planner) }}

// storeOf is the write of the row at a slot, if any.
func (pl *planner) storeOf(slot uint32) ID {
	if row := int(slot / RowBytes); row < len(pl.stores) {
		return pl.stores[row]
	}
	return 0
}

func (pl *planner) findStores() {
	pl.stores = pl.stores[:0]
	for id := range pl.Ops {
		op := &pl.Ops[id]
		if op.Kind != SetRow {
			continue
		}
		row := int(op.Imm / RowBytes)
		pl.stores = append(pl.stores, make([]ID, max(row+1-len(pl.stores), 0))...)
		if pl.stores[row] == 0 {
			pl.stores[row] = ID(id)
		} else {
			pl.stores[row] = rewritten
		}
	}
}

// Portable prepares a program to run on any host. If whole, it will only run with all lanes active.
func Portable(p *Program, whole bool) Code {
	pl, _ := planners.Get().(*planner)
	defer planners.Put(pl)
	pl.Program, pl.whole = p, whole
	pl.places = zeroed(pl.places, len(p.Ops))
	pl.slots.Reset()
	pl.code = &portable{tables: p.Tables, counters: p.Counters, calls: make([]Bound, len(p.Calls))}
	pl.code.steps = make([]step, 0, len(p.Ops))
	pl.findStores()
	for id := ID(1); int(id) < len(p.Ops); id++ {
		if id == p.Loop {
			pl.code.loop = len(pl.code.steps)
		}
		op := &p.Ops[id]
		store := pl.storeOf(op.Imm)
		if op.Kind == FrameRow && store != rewritten && (store < id || store >= p.LastUse[id]) {
			pl.places[id] = Place{InFrame: true, Offset: op.Imm}
		} else if op.Kind != Result {
			pl.plan(id, op)
		}
		pl.expiring = p.expiring(id, pl.expiring[:0])
		for _, a := range pl.expiring {
			if !pl.places[a].InFrame && (a >= p.Loop || id < p.Loop) {
				pl.slots.Give(pl.places[a].Offset)
			}
		}
	}
	return pl.code
}

// expiring appends the values that an operation is the last to read.
func (p *Program) expiring(id ID, list []ID) []ID {
	p.Inputs(&p.Ops[id], func(a ID) {
		if p.LastUse[a] == id && p.Ops[a].Kind != Invoke && !slices.Contains(list, a) {
			list = append(list, a)
		}
	})
	return list
}

func (pl *planner) plan(id ID, op *Op) {
	s := step{kind: op.Kind, imm: op.Imm}
	for i, a := range op.Args {
		s.args[i] = pl.places[a].spot()
	}
	switch {
	case op.Kind == Invoke:
		pl.code.calls[op.Imm] = pl.bind(&pl.Calls[op.Imm])
	case op.Kind == SetRow && s.args[0].place() == Place{InFrame: true, Offset: op.Imm}:
		return
	case !op.Kind.isEffect():
		pl.places[id] = pl.destination(id, s.args)
		s.out = pl.places[id].spot()
	}
	pl.code.steps = append(pl.code.steps, s)
}

// destination is the row that the next operation would copy a value to, or else one in scratch.
func (pl *planner) destination(id ID, args [3]spot) Place {
	if next := &pl.Ops[id+1]; pl.whole && id >= pl.Loop && next.Kind == SetRow && next.Args[0] == id {
		row := Place{InFrame: true, Offset: next.Imm}
		if !slices.Contains(args[:], row.spot()) && pl.storeOf(next.Imm) != rewritten {
			return row
		}
	}
	return Place{Offset: pl.slots.Take()}
}

func (pl *planner) bind(site *CallSite) Bound {
	places := make([]Place, len(site.In)+len(site.Out))
	inputs := len(site.In)
	bound := Bound{Func: site.Func, Tag: site.Tag, In: places[:0:inputs], Out: places[inputs:inputs]}
	for _, in := range site.In {
		bound.In = append(bound.In, pl.places[in])
	}
	for range site.Out {
		bound.Out = append(bound.Out, Place{Offset: pl.slots.Take()})
	}
	for i, out := range site.Out {
		if out == 0 {
			pl.slots.Give(bound.Out[i].Offset)
		} else {
			pl.places[out] = bound.Out[i]
		}
	}
	return bound
}

func (*portable) Entry() uintptr { return 0 }

func (p *portable) Run(m *Machine, warps uint32) error {
	err := p.run(m, bits.TrailingZeros32(warps), p.steps[:p.loop])
	for ; warps != 0 && err == nil; warps &= warps - 1 {
		err = p.run(m, bits.TrailingZeros32(warps), p.steps[p.loop:])
	}
	return err
}

func (p *portable) run(m *Machine, warp int, steps []step) error {
	frame := m.Frame(warp)
	active := *frame.Word(ActiveSlot)
	row := func(at spot) *Row { return at.place().row(frame, m.Call.scratch) }
	for i := range steps {
		s := &steps[i]
		d, a := row(s.out), row(s.args[0])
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
		case ConstantRow:
			*d = *(*Row)(unsafe.Add(m.Constants, s.imm))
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
		case Count:
			*(*uint64)(unsafe.Add(p.counters[s.imm], m.CounterOffset)) += uint64(bits.OnesCount32(a[0]))
		case Invoke:
			if a[0] == 0 {
				continue
			}
			if err := m.Invoke(&p.calls[s.imm], warp, a[0]); err != nil {
				return err
			}
		default:
			primitives[s.kind](d, a, row(s.args[1]), row(s.args[2]), s.imm)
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
