// Package a64 encodes the arm64 instructions that package jit needs, as section C4 of Arm's Architecture
// Reference Manual gives them. All but [CompareSwap] are in Armv8.0. The names are the manual's.
package a64

// Inst is an instruction.
type Inst uint32

// Reg is a general or a vector register; the instruction says which.
type Reg uint8

// Register 31 is the stack pointer as the base of an address, and otherwise zero.
const (
	LR Reg = 30
	SP Reg = 31
	ZR Reg = 31
)

func registers(d, n, m Reg) Inst { return Inst(m)<<16 | Inst(n)<<5 | Inst(d) }

// Scalar is an operation on general registers. It takes 32 bits, unless it is made wide.
type Scalar Inst

// The operations on two registers, and then those on one.
const (
	ADD  Scalar = 0x0b000000
	ADDS Scalar = 0x2b000000
	SUB  Scalar = 0x4b000000
	SUBS Scalar = 0x6b000000
	AND  Scalar = 0x0a000000
	BIC  Scalar = 0x0a200000
	ORR  Scalar = 0x2a000000
	EOR  Scalar = 0x4a000000
	MUL  Scalar = 0x1b007c00

	RBIT Scalar = 0x5ac00000
	CLZ  Scalar = 0x5ac01000
)

// The operations that [Scalar.If] encodes.
const (
	CSEL  Scalar = 0x1a800000
	CSINC Scalar = 0x1a800400
)

// Wide is the operation on 64 bits.
func (op Scalar) Wide() Scalar { return op | 1<<31 }

// On is d = n op m. An operation on one register takes 0 for m.
func (op Scalar) On(d, n, m Reg) Inst { return Inst(op) | registers(d, n, m) }

// Shifted is d = n op m<<shift, for additions and logic.
func (op Scalar) Shifted(d, n, m Reg, shift int) Inst { return op.On(d, n, m) | Inst(shift)<<10 }

// MaxImmediate is the largest number that an addition holds. It may also hold 4096 times such a number.
const MaxImmediate = 1<<12 - 1

// Immediate is d = n op x, for additions and subtractions.
func (op Scalar) Immediate(d, n Reg, x int) Inst {
	const kind, immediateForm, shifted = 0b111 << 29, 0x11000000, 1 << 22
	inst := Inst(op)&kind | immediateForm | registers(d, n, 0)
	if x > MaxImmediate {
		return inst | shifted | Inst(x>>12)<<10
	}
	return inst | Inst(x)<<10
}

// If gives d the value of n where c holds, and otherwise one made of m.
func (op Scalar) If(c Cond, d, n, m Reg) Inst { return op.On(d, n, m) | Inst(c)<<12 }

// UBFX extracts some of the 64 bits of n.
func UBFX(d, n Reg, first, count int) Inst {
	return 0xd3400000 | Inst(first)<<16 | Inst(first+count-1)<<10 | registers(d, n, 0)
}

// SignExtend fills all 64 bits of d from so many low bits of n.
func SignExtend(d, n Reg, count int) Inst { return 0x93400000 | Inst(count-1)<<10 | registers(d, n, 0) }

// MOVZ sets d to x<<shift.
func MOVZ(d Reg, x uint16, shift int) Inst {
	return 0xd2800000 | Inst(shift/16)<<21 | Inst(x)<<5 | Inst(d)
}

// MOVN sets d to ^x.
func MOVN(d Reg, x uint16) Inst { return 0x92800000 | Inst(x)<<5 | Inst(d) }

// MOVK replaces 16 bits of d.
func MOVK(d Reg, x uint16, shift int) Inst { return MOVZ(d, x, shift) | 1<<29 }

// SetFPCR writes the register that controls floating point.
func SetFPCR(from Reg) Inst { return 0xd51b4400 | Inst(from) }

// Cond is a condition on the flags.
type Cond uint8

// The conditions. HS, LO and HI compare without a sign, and VS follows a comparison of a NaN.
const (
	EQ Cond = 0
	NE Cond = 1
	HS Cond = 2
	LO Cond = 3
	VS Cond = 6
	HI Cond = 8
	LT Cond = 11
	GT Cond = 12
)

// Instructions with no operand. B and BL need [Inst.Aimed].
const (
	B   Inst = 0x14000000
	BL  Inst = 0x94000000
	RET Inst = 0xd65f03c0
	ISB Inst = 0xd5033fdf
	// AfterLoads is DMB ISHLD, which puts later accesses after the loads so far. AfterAccesses is DMB ISH.
	AfterLoads    Inst = 0xd50339bf
	AfterAccesses Inst = 0xd5033bbf
)

// BranchIf branches on the flags.
func BranchIf(c Cond) Inst { return 0x54000000 | Inst(c) }

// CBZ branches if all 64 bits of r are zero.
func CBZ(r Reg) Inst { return 0xb4000000 | Inst(r) }

// CBNZ branches unless they are.
func CBNZ(r Reg) Inst { return 0xb5000000 | Inst(r) }

// SkipUnlessBit is a TBZ over some instructions, on one of the low 32 bits of r.
func SkipUnlessBit(r Reg, bit, instructions int) Inst {
	return 0x36000000 | Inst(bit)<<19 | Inst(instructions+1)<<5 | Inst(r)
}

// ADR gives the address that it is aimed at.
func ADR(d Reg) Inst { return 0x10000000 | Inst(d) }

// BR jumps to the address in a register.
func BR(to Reg) Inst { return 0xd61f0000 | Inst(to)<<5 }

// Reach is how far any instruction can be aimed. B and BL go 128 times as far.
const Reach = 1 << 20

// Aimed gives a branch, an ADR or a load of a literal the distance from itself to its target.
func (i Inst) Aimed(distance int) Inst {
	words := Inst(distance >> 2)
	if i == B || i == BL {
		return i | words&(1<<26-1)
	}
	return i | words&(1<<19-1)<<5
}
