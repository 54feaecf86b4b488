package a64

import "math/bits"

// Transfer is a load or a store of one register.
type Transfer Inst

// The transfers of general registers, and then those of vector registers.
const (
	LDRB  Transfer = 0x38400000
	LDRH  Transfer = 0x78400000
	LDRSB Transfer = 0x38c00000
	LDRSH Transfer = 0x78c00000
	LDRW  Transfer = 0xb8400000
	LDRX  Transfer = 0xf8400000
	STRB  Transfer = 0x38000000
	STRH  Transfer = 0x78000000
	STRW  Transfer = 0xb8000000
	STRX  Transfer = 0xf8000000
	// PRFM prefetches for a load, given register 0.
	PRFM Transfer = 0xf8800000

	LDRS Transfer = 0xbc400000
	LDRD Transfer = 0xfc400000
	LDRQ Transfer = 0x3cc00000
	STRS Transfer = 0xbc000000
	STRD Transfer = 0xfc000000
	STRQ Transfer = 0x3c800000
)

func (t Transfer) bytes() int {
	if t == LDRQ || t == STRQ {
		return 16
	}
	return 1 << (t >> 30)
}

func (t Transfer) scales(offset int) bool {
	return offset >= 0 && offset%t.bytes() == 0 && offset/t.bytes() <= MaxImmediate
}

// Reaches reports whether [Transfer.At] can hold an offset.
func (t Transfer) Reaches(offset int) bool { return t.scales(offset) || offset >= -256 && offset < 256 }

// At transfers r at an offset from base.
func (t Transfer) At(r, base Reg, offset int) Inst {
	inst := Inst(t) | registers(r, base, 0)
	if t.scales(offset) {
		return inst | 1<<24 | Inst(offset/t.bytes())<<10
	}
	return inst | Inst(offset)&0x1ff<<12
}

// Plus transfers r at the sum of two registers.
func (t Transfer) Plus(r, base, index Reg) Inst {
	return Inst(t) | 0x00206800 | registers(r, base, index)
}

// Element transfers r in an array of its own size.
func (t Transfer) Element(r, base, index Reg) Inst { return t.Plus(r, base, index) | 1<<12 }

// Literal loads r from where it is aimed. It exists for LDRW, LDRX, LDRS and LDRQ.
func (t Transfer) Literal(r Reg) Inst {
	const vector = 1 << 26
	size := Inst(bits.TrailingZeros(uint(t.bytes() / 4)))
	return 0x18000000 | size<<30 | Inst(t)&vector | Inst(r)
}

// Pair is a load or a store of two registers.
type Pair Inst

// The transfers of pairs.
const (
	LDPW Pair = 0x29400000
	STPW Pair = 0x29000000
	LDPQ Pair = 0xad400000
	STPQ Pair = 0xad000000
)

func (p Pair) bytes() int { return 4 << (p >> 30) }

// Reaches reports whether [Pair.At] can hold an offset.
func (p Pair) Reaches(offset int) bool {
	return offset%p.bytes() == 0 && offset >= -64*p.bytes() && offset < 64*p.bytes()
}

// At transfers the registers at an offset from base.
func (p Pair) At(first, second, base Reg, offset int) Inst {
	return Inst(p) | Inst(offset/p.bytes())&0x7f<<15 | Inst(second)<<10 | registers(first, base, 0)
}

// Structure is a transfer of elements of 1, 2 or 4 words. Word i of an element is in the register first+i.
type Structure Inst

// The two directions.
const (
	LDn Structure = 1 << 22
	STn Structure = 0
)

// Next transfers four elements, and moves base past them.
func (s Structure) Next(words int, first, base Reg) Inst {
	opcode := [...]Inst{1: 7, 2: 8, 4: 0}[words]
	return 0x4c9f0800 | Inst(s) | opcode<<12 | registers(first, base, 0)
}

func structureSize(words int) Inst { return [...]Inst{1: 0, 2: 1 << 21, 4: 1<<21 | 1<<13}[words] }

func laneField(lane int) Inst { return Inst(lane>>1)<<30 | Inst(lane&1)<<12 }

// Lane transfers the element of one lane.
func (s Structure) Lane(words int, first Reg, lane int, base Reg) Inst {
	return 0x0d008000 | Inst(s) | structureSize(words) | laneField(lane) | registers(first, base, 0)
}

// LoadWords fills two registers with consecutive words.
func LoadWords(first, base Reg) Inst { return 0x4c40a800 | registers(first, base, 0) }

// LoadHalf loads the low 16 bits of one lane.
func LoadHalf(d Reg, lane int, base Reg) Inst {
	return 0x0d404000 | laneField(lane) | registers(d, base, 0)
}

// LoadToAll gives one element to every lane.
func LoadToAll(words int, first, base Reg) Inst {
	return 0x4d40c800 | structureSize(words) | registers(first, base, 0)
}

func ordered(opcode Inst, bytes int, r, base, other Reg) Inst {
	return opcode | Inst(bits.TrailingZeros(uint(bytes)))<<30 | registers(r, base, other)
}

// LDAR loads before any later access.
func LDAR(bytes int, d, base Reg) Inst { return ordered(0x08dffc00, bytes, d, base, 0) }

// LDAXR is LDAR that prepares for STLXR.
func LDAXR(bytes int, d, base Reg) Inst { return ordered(0x085ffc00, bytes, d, base, 0) }

// STLXR stores after every earlier access, unless another store may have come since LDAXR. Then it sets failed.
func STLXR(bytes int, failed, r, base Reg) Inst { return ordered(0x0800fc00, bytes, r, base, failed) }

// CompareSwap is CASAL, which needs the Large System Extensions. It leaves what it found in expected.
func CompareSwap(bytes int, expected, r, base Reg) Inst {
	return ordered(0x08e0fc00, bytes, r, base, expected)
}
