package jit

import (
	"encoding/binary"
	"math/bits"
)

// An assembler encodes x86-64 instructions, as the Intel SDM's volume 2 gives them.
type assembler struct{ *buffer }

// emit adds bytes one by one, since for so few a call of copy would take longer.
func (a *assembler) emit(bytes ...byte) {
	for _, b := range bytes { //nolint:staticcheck // One append would call copy.
		a.code = append(a.code, b)
	}
}

func (a *assembler) emit32(x int32) { a.code = binary.LittleEndian.AppendUint32(a.code, uint32(x)) }

// modRM encodes the operands. A short displacement counts in units, and tail bytes follow.
func (a *assembler) modRM(r reg, o operand, unit int32, tail int) {
	field := byte(r&7) << 3
	switch o.kind {
	case direct:
		a.emit(0xc0 | field | byte(o.reg&7))
		return
	case pooled:
		a.emit(field | 5)
		a.emit32(o.disp - int32(len(a.code)+4+tail))
		return
	}
	units := o.disp >> bits.TrailingZeros32(uint32(unit))
	short := o.disp&(unit-1) == 0 && units == int32(int8(units))
	mode := byte(0x80)
	if short {
		mode = 0x40
	}
	switch {
	case o.kind != based:
		a.emit(mode|field|4, o.scale<<6|byte(o.index&7)<<3|byte(o.reg&7))
	case o.reg&7 == 4:
		a.emit(mode|field|4, 0x24)
	default:
		a.emit(mode | field | byte(o.reg&7))
	}
	if short {
		a.emit(byte(units))
	} else {
		a.emit32(o.disp)
	}
}

// extension is the R, X and B bits, which carry bit 3 of each register's number.
func extension(r reg, o operand) byte {
	return byte(r>>3&1)<<2 | byte(o.index>>3&1)<<1 | byte(o.reg>>3&1)
}

// condition says when a jump is taken.
type condition byte

const (
	always  condition = 0
	carry   condition = 0x82
	noCarry condition = 0x83
	zero    condition = 0x84
	nonZero condition = 0x85
	above   condition = 0x87
	parity  condition = 0x8a
	less    condition = 0x8c
	greater condition = 0x8f
)

func (a *assembler) jump(c condition, l *label) {
	if c == always {
		a.emit(0xe9)
	} else {
		a.emit(0x0f, byte(c))
	}
	a.distance(l)
}

func (a *assembler) jumpThrough(o operand) { a.scalar(scalarOp{code: 0xff}, 4, o) }

// address puts the label's address in rdx.
func (a *assembler) address(l *label) {
	a.emit(0x48, 0x8d, 0x15)
	a.distance(l)
}

func (a *assembler) distance(l *label) {
	a.emit32(int32(l.at - len(a.code) - 4))
	if !l.bound {
		l.uses = append(l.uses, len(a.code))
	}
}

func (a *assembler) bind(l *label) {
	l.bound, l.at = true, len(a.code)
	for _, end := range l.uses {
		binary.LittleEndian.PutUint32(a.code[end-4:], uint32(l.at-end))
	}
}

// seldom runs body, out of line, if c holds. The body then goes on at back.
func (a *assembler) seldom(c condition, back *label, body func()) {
	start := a.newLabel()
	a.jump(c, start)
	a.cold = append(a.cold, func() {
		a.bind(start)
		body()
		a.jump(always, back)
	})
}

func (a *assembler) callRoutine(r routine) { a.transfer(0xe8, r) }
func (a *assembler) jumpRoutine(r routine) { a.transfer(0xe9, r) }

func (a *assembler) transfer(opcode byte, r routine) {
	a.emit(opcode, 0, 0, 0, 0)
	a.refs = append(a.refs, routineRef{len(a.code), r})
}

func (a *assembler) aim(ref routineRef, distance int) {
	binary.LittleEndian.PutUint32(a.code[ref.end-4:], uint32(distance-ref.end))
}
