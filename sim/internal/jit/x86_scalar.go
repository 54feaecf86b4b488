package jit

// scalarOp is a general-register instruction.
type scalarOp struct {
	prefix  byte
	escaped bool // the opcode follows 0x0f
	wide    bool
	code    byte
}

var (
	load32       = scalarOp{code: 0x8b}
	load64       = scalarOp{code: 0x8b, wide: true}
	store8       = scalarOp{code: 0x88}
	store16      = scalarOp{code: 0x89, prefix: 0x66}
	store32      = scalarOp{code: 0x89}
	store64      = scalarOp{code: 0x89, wide: true}
	lea64        = scalarOp{code: 0x8d, wide: true}
	add64        = scalarOp{code: 0x03, wide: true}
	sub32        = scalarOp{code: 0x2b}
	sub64        = scalarOp{code: 0x2b, wide: true}
	and32        = scalarOp{code: 0x23}
	or32         = scalarOp{code: 0x0b}
	or64         = scalarOp{code: 0x0b, wide: true}
	add32        = scalarOp{code: 0x03}
	cmp64        = scalarOp{code: 0x3b, wide: true}
	addTo32      = scalarOp{code: 0x01}
	signExtend64 = scalarOp{code: 0x63, wide: true}
	xor64        = scalarOp{code: 0x33, wide: true}
	lea32        = scalarOp{code: 0x8d}
	xor32        = scalarOp{code: 0x33}
	cmp32        = scalarOp{code: 0x3b}
	test32       = scalarOp{code: 0x85}
	imul64       = scalarOp{code: 0xaf, escaped: true, wide: true}
	test64       = scalarOp{code: 0x85, wide: true}
	cmovz32      = scalarOp{code: 0x44, escaped: true}
	cmovz64      = scalarOp{code: 0x44, escaped: true, wide: true}
	cmovnz64     = scalarOp{code: 0x45, escaped: true, wide: true}
	addTo64      = scalarOp{code: 0x01, wide: true}
	popcnt32     = scalarOp{code: 0xb8, escaped: true, prefix: 0xf3}
	tzcnt32      = scalarOp{code: 0xbc, escaped: true, prefix: 0xf3}

	lockedCmpxchg = scalarOp{code: 0xb1, escaped: true, prefix: 0xf0}
)

// moveIf is the 32-bit CMOV.
func moveIf(c condition) scalarOp { return scalarOp{code: byte(c) - 0x40, escaped: true} }

func (a *assembler) scalar(op scalarOp, r reg, o operand, tail ...byte) {
	if op.prefix != 0 {
		a.emit(op.prefix)
	}
	rex := extension(r, o)
	if op.wide {
		rex |= 8
	}
	if rex != 0 {
		a.emit(0x40 | rex)
	}
	if op.escaped {
		a.emit(0x0f)
	}
	a.emit(op.code)
	a.modRM(r, o, 1, len(tail))
	a.emit(tail...)
}

// immediateOp is an operation with an immediate, by the number that stands in its register field.
type immediateOp reg

const (
	andImm immediateOp = 4
	subImm immediateOp = 5
	xorImm immediateOp = 6
	cmpImm immediateOp = 7
)

func le32(x uint32) []byte { return []byte{byte(x), byte(x >> 8), byte(x >> 16), byte(x >> 24)} }

func (a *assembler) immediate(op immediateOp, r reg, x uint32) {
	a.scalar(scalarOp{code: 0x81}, reg(op), r.op(), le32(x)...)
}

func (a *assembler) testBits(r reg, x uint32) { a.scalar(scalarOp{code: 0xf7}, 0, r.op(), le32(x)...) }

// set puts x in r, sign-extended.
func (a *assembler) set(r reg, x int32) {
	a.scalar(scalarOp{code: 0xc7, wide: true}, 0, r.op(), le32(uint32(x))...)
}

func (a *assembler) shiftLeft32(r reg, n int) {
	if n != 0 {
		a.scalar(scalarOp{code: 0xc1}, 4, r.op(), byte(n))
	}
}

func (a *assembler) shiftLeft64(r reg, n int) {
	a.scalar(scalarOp{code: 0xc1, wide: true}, 4, r.op(), byte(n))
}

func (a *assembler) shiftRight64(r reg, n int) {
	if n != 0 {
		a.scalar(scalarOp{code: 0xc1, wide: true}, 5, r.op(), byte(n))
	}
}

func (a *assembler) multiply32(r reg, o operand, x uint32) {
	a.scalar(scalarOp{code: 0x69}, r, o, le32(x)...)
}

// lowestBit is BLSI, and clearLowest BLSR, which sets the zero flag.
func (a *assembler) lowestBit(r reg, o operand)   { a.vex(bitOp, 0, 3, r, o) }
func (a *assembler) clearLowest(r reg, o operand) { a.vex(bitOp, 0, 1, r, o) }

func (a *assembler) prefetch(o operand) { a.scalar(scalarOp{code: 0x18, escaped: true}, 1, o) }

func (a *assembler) push(r reg) { a.scalar(scalarOp{code: 0xff}, 6, r.op()) }
func (a *assembler) pop(r reg)  { a.scalar(scalarOp{code: 0x8f}, 0, r.op()) }
func (a *assembler) ret()       { a.emit(0xc3) }
