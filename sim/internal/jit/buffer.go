package jit

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A buffer holds the code of one program or routine as it is made.
type buffer struct {
	level Level
	code  []byte
	// pool lies before the code, last byte first, so an entry's distance is known when it is added.
	pool    []byte
	entries map[string]int32
	refs    []routineRef
	cold    []func()
	// labels are kept from one program for the next, which has taken so many.
	labels      []*label
	takenLabels int
	// singles does for single words what entries does for longer constants.
	singles map[uint32]int32
}

func (a *buffer) reset() {
	clear(a.entries)
	clear(a.singles)
	a.takenLabels = 0
	a.code, a.pool = a.code[:0], a.pool[:0]
	a.refs = a.refs[:0]
}

// routineRef is a call of a routine or a jump to it, which ends at code[end].
type routineRef struct {
	end int
	to  routine
}

// operand is a register or a place in memory.
type operand struct {
	kind  operandKind
	reg   reg // the register, or the base
	index reg
	scale uint8 // log2
	// broadcast reads one word for all lanes.
	broadcast bool
	disp      int32
}

type operandKind uint8

const (
	noOperand operandKind = iota
	direct
	based
	indexed
	gathered // the index is a vector register
	pooled   // disp counts from the start of the code
)

func (r reg) op() operand             { return operand{kind: direct, reg: r} }
func at(base reg, disp int32) operand { return operand{kind: based, reg: base, disp: disp} }

func atIndex(base, index reg, scale uint8, disp int32) operand {
	return operand{kind: indexed, reg: base, index: index, scale: scale, disp: disp}
}

func (o operand) plus(bytes int) operand {
	o.disp += int32(bytes)
	return o
}

// constant places words in the pool.
func (a *buffer) constant(words ...uint32) operand {
	if len(words) == 1 {
		return a.word(words[0])
	}
	data := make([]byte, 0, vec.RowBytes)
	for _, w := range words {
		data = binary.LittleEndian.AppendUint32(data, w)
	}
	disp, ok := a.entries[string(data)]
	if !ok {
		for len(a.pool)%min(len(data), 64) != 0 {
			a.pool = append(a.pool, 0)
		}
		for i := range data {
			a.pool = append(a.pool, data[len(data)-1-i])
		}
		if a.entries == nil {
			a.entries = map[string]int32{}
		}
		disp = -int32(len(a.pool))
		a.entries[string(data)] = disp
	}
	return operand{kind: pooled, disp: disp}
}

func (a *buffer) word(x uint32) operand {
	disp, ok := a.singles[x]
	if !ok {
		a.pool = binary.BigEndian.AppendUint32(a.pool, x)
		disp = -int32(len(a.pool))
		if a.singles == nil {
			a.singles = map[uint32]int32{}
		}
		a.singles[x] = disp
	}
	return operand{kind: pooled, disp: disp}
}

// pattern is a constant piece.
func (a *buffer) pattern(lane func(i int) uint32) operand {
	words := make([]uint32, vec.Lanes)[:a.pieceLanes()]
	for i := range words {
		words[i] = lane(i)
	}
	return a.constant(words...)
}

// A row is handled in pieces, each of one host vector.
func (a *buffer) pieceLanes() int { return vec.Lanes >> levels[a.level].splits }
func (a *buffer) pieceBytes() int { return 4 * a.pieceLanes() }
func (a *buffer) pieces() int     { return 1 << levels[a.level].splits }

// pieceMask has the bits of a piece's lanes.
func (a *buffer) pieceMask(piece int) uint32 {
	return (1<<a.pieceLanes() - 1) << (piece * a.pieceLanes())
}

func (a *buffer) piece(row operand, piece int) operand { return row.plus(piece * a.pieceBytes()) }

// A label is a place in the code.
type label struct {
	bound bool
	at    int
	uses  []int
}

func (a *buffer) newLabel() *label {
	if a.takenLabels == len(a.labels) {
		a.labels = append(a.labels, new(label))
	}
	l := a.labels[a.takenLabels]
	a.takenLabels++
	*l = label{uses: l.uses[:0]}
	return l
}

// finish emits the code that was put out of line.
func (a *buffer) finish() {
	for done := 0; done < len(a.cold); { // A body may add more.
		a.cold[done]()
		done++
	}
	clear(a.cold)
	a.cold = a.cold[:0]
}
