package jit

import (
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// maxPieces is the most host vectors that a row takes. Each is called a piece.
const maxPieces = 4

// value is where one operation's result is. A uniform value has only piece 0.
type value struct {
	regs [maxPieces]reg // It is zero for a piece that is in no register.
	home operand
	// stored has a bit for each piece that home holds.
	stored uint8
	// owned says that home is a scratch row, to be given back.
	owned bool
	// uses are the operations still to read it, in order.
	uses    []vec.ID
	readers int
}

// holder is the piece that a register holds.
type holder struct {
	id    vec.ID
	piece int
}

// allocator keeps values in vector registers, and spills the one that is needed last.
type allocator struct {
	buffer
	host    machine
	ops     []vec.Op
	values  []value
	holders []holder
	pinned  uint32
	slots   vec.Slots
	// inFrame lists the values whose home is a slot of the frame, which a write must move.
	inFrame []vec.ID
	allUses []vec.ID
}

// zeroed is n zero values, in the memory of s if it has room.
func zeroed[T value | holder | vec.ID](s []T, n int) []T { return append(s[:0], make([]T, n)...) }

func (a *allocator) reset(p *vec.Program) {
	a.buffer.reset()
	a.ops, a.values = p.Ops, zeroed(a.values, len(p.Ops))
	a.holders = zeroed(a.holders, levels[a.level].registers)
	a.slots.Reset()
	a.inFrame = a.inFrame[:0]
	total := 0
	for i := range p.Ops {
		p.Inputs(&p.Ops[i], func(in vec.ID) {
			a.values[in].readers++
			total++
		})
	}
	a.allUses = zeroed(a.allUses, total)
	rest := a.allUses
	for i := range a.values {
		v := &a.values[i]
		v.uses, rest = rest[:0:v.readers], rest[v.readers:]
	}
	for i := range p.Ops {
		p.Inputs(&p.Ops[i], func(in vec.ID) { a.values[in].uses = append(a.values[in].uses, vec.ID(i)) })
	}
}

// piecesOf is how many pieces a value has.
func (a *allocator) piecesOf(id vec.ID) int {
	if a.ops[id].Uniform {
		return 1
	}
	return a.pieces()
}

func (a *allocator) takeRow() operand { return scratchRow(a.slots.Take()) }

func (a *allocator) giveRows(rows ...operand) {
	for _, row := range rows {
		a.slots.Give(scratchOffset(row))
	}
}

// settle gives a value a home that holds all of it.
func (a *allocator) settle(id vec.ID, home operand) {
	v := &a.values[id]
	a.disown(v)
	v.home, v.stored = home, 1<<maxPieces-1
	if home.kind == based && home.reg == frameReg {
		a.inFrame = append(a.inFrame, id)
	}
}

// own gives a value a scratch row, and returns it.
func (a *allocator) own(id vec.ID) operand {
	v := &a.values[id]
	if !v.owned {
		v.home = a.takeRow()
		v.owned = true
		v.stored = 0
	}
	return v.home
}

// result is a scratch row that the caller fills with the whole value.
func (a *allocator) result(id vec.ID) operand {
	home := a.own(id)
	a.values[id].stored = 1<<maxPieces - 1
	return home
}

func (a *allocator) disown(v *value) {
	if v.owned {
		a.giveRows(v.home)
		v.owned = false
	}
}

// claim finds a register for a piece, and pins it until the next unpin.
func (a *allocator) claim(id vec.ID, piece int) reg {
	r := a.vacant()
	a.holders[r], a.values[id].regs[piece] = holder{id, piece}, r
	a.pinned |= 1 << r
	return r
}

// vacant gives a register that holds nothing, by evicting a piece if it must.
func (a *allocator) vacant() (best reg) {
	first := levels[a.level].firstValue
	for i, h := range a.holders[first:] {
		if h.id == 0 {
			return first + reg(i)
		}
	}
	furthest := vec.ID(-1)
	for r := first; int(r) < len(a.holders); r++ {
		h := a.holders[r]
		if a.pinned>>r&1 != 0 {
			continue
		}
		v := &a.values[h.id]
		// A piece that memory also holds costs nothing to drop.
		const freeToDrop = 16
		if next := v.uses[0] + vec.ID(v.stored>>h.piece&1)*freeToDrop; next > furthest {
			best, furthest = r, next
		}
	}
	a.evict(best)
	return best
}

func (a *allocator) unpin() { a.pinned = 0 }

func (a *allocator) evict(r reg) {
	if h := a.holders[r]; h.id != 0 {
		a.spill(h.id, h.piece)
		a.drop(h.id, h.piece)
	}
}

func (a *allocator) evictAll() {
	for r := range a.holders {
		a.evict(reg(r))
	}
}

// keepAll puts the values so far in memory for good, so that every turn of a loop finds them there.
func (a *allocator) keepAll() {
	a.evictAll()
	for i := range a.values {
		a.values[i].owned = false
	}
}

func (a *allocator) spill(id vec.ID, piece int) {
	if v := &a.values[id]; v.stored>>piece&1 == 0 {
		a.host.store(a.piece(a.own(id), piece), v.regs[piece])
		v.stored |= 1 << piece
	}
}

func (a *allocator) drop(id vec.ID, piece int) {
	v := &a.values[id]
	a.holders[v.regs[piece]], v.regs[piece] = holder{}, 0
}

// peek is where a piece is now. It may be a word to broadcast.
func (a *allocator) peek(id vec.ID, piece int) operand {
	v := &a.values[id]
	piece &= a.piecesOf(id) - 1
	if r := v.regs[piece]; r != 0 {
		a.pinned |= 1 << r
		return r.op()
	}
	return a.piece(v.home, piece)
}

// register brings a piece into a vector register.
func (a *allocator) register(id vec.ID, piece int) reg {
	o := a.peek(id, piece)
	if o.kind == direct {
		return o.reg
	}
	r := a.claim(id, piece&(a.piecesOf(id)-1))
	a.host.move(r, o)
	return r
}

// row puts all of a value in the frame or in scratch. The caller must give back a borrowed row.
func (a *allocator) row(id vec.ID) (row operand, borrowed bool) {
	v := &a.values[id]
	if !a.ops[id].Uniform && v.home.kind != pooled && a.ops[id].Kind != vec.ConstantRow {
		for piece := range a.pieces() {
			a.spill(id, piece)
		}
		return v.home, false
	}
	row = a.takeRow()
	for piece := range a.pieces() {
		a.host.store(a.piece(row, piece), a.register(id, piece))
		a.unpin()
	}
	return row, true
}

// vacate moves the values that live in a slot of the frame, before it is written.
func (a *allocator) vacate(slot int32) {
	kept := a.inFrame[:0]
	for _, id := range a.inFrame {
		v := &a.values[id]
		home := v.home
		if len(v.uses) == 0 || home.reg != frameReg {
			continue
		}
		if home.disp != slot {
			kept = append(kept, id)
			continue
		}
		if a.ops[id].Kind.IsMask() {
			a.host.copyWord(a.result(id), home)
			continue
		}
		for piece := range a.piecesOf(id) {
			a.register(id, piece)
		}
		v.home, v.stored = operand{}, 0
		a.unpin()
	}
	a.inFrame = kept
}

// retire notes that the operation has read a value, and frees it after its last reader.
func (a *allocator) retire(id vec.ID) {
	v := &a.values[id]
	v.uses = v.uses[1:]
	if len(v.uses) == 0 {
		a.free(id)
	}
}

func (a *allocator) free(id vec.ID) {
	for piece := range maxPieces {
		a.drop(id, piece)
	}
	a.disown(&a.values[id])
}
