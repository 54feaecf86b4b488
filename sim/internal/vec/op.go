// Package vec is the vocabulary in which instructions get their meaning: a
// small set of primitives over 32 lanes, a [Builder] that strings them into a
// straight-line [Program], and the portable way to run one. Package jit turns
// the same programs into machine code.
package vec

import (
	"iter"
	"math/bits"

	"github.com/doorbell/doorbell/sim/internal/fp"
)

// Lanes is the width of a warp.
const Lanes = 32

// AllLanes is the mask of a whole warp.
const AllLanes = 1<<Lanes - 1

// Row is one 32-bit value for each lane.
type Row [Lanes]uint32

// RowBytes is the size of a Row.
const RowBytes = 4 * Lanes

// EachLane yields the numbers of the set bits of a mask, lowest first.
func EachLane(mask uint32) iter.Seq[int] {
	return func(yield func(int) bool) {
		for ; mask != 0; mask &= mask - 1 {
			if !yield(bits.TrailingZeros32(mask) & (Lanes - 1)) {
				return
			}
		}
	}
}

// ID numbers the operations of a program. Zero means none.
type ID int32

// V is a 32-bit value in each lane.
type V struct{ id ID }

// M is a truth value in each lane.
type M struct{ id ID }

// D is a 64-bit value in each lane: two rows of sixteen, in the order that
// the host's interleaving instructions leave them.
type D struct{ a, b V }

// Valid tells a value from the zero V.
func (v V) Valid() bool { return v.id != 0 }

// Kind names a primitive.
type Kind uint8

// The primitives. A, B and C are an operation's arguments, Imm its number.
const (
	_ Kind = iota

	// Sources. Imm is a byte offset unless said otherwise.
	Const       // Imm in every lane
	Table       // Program.Tables[Imm]
	FrameRow    // a row of the warp's frame
	FrameWord   // a word of the frame, in every lane
	MachineWord // a word of Machine.Words, in every lane
	Constant    // a word of Machine.Constants, in every lane
	ConstantRow // a row of Machine.Constants
	Result      // output Imm of the call A
	MaskConst   // the mask Imm
	FrameMask   // a word of the frame, as a mask

	// Only a tailored program has these, and the last four effects.
	Anchor // what Locate needs of Program.Reaches[Imm], whose base has the words A and B if any
	Read   // Program.Spreads[Imm], at the pointers A and B of the two halves

	// Effects.
	SetRow  // A to the active lanes of a frame row
	SetWord // lane 0 of A to a frame word
	SetMask // the mask A to a frame word
	Decide  // the mask A is the program's outcome
	Count   // the lanes of the mask A are added to Program.Counters[Imm]
	Invoke  // Program.Calls[Imm], for the lanes A
	Expect  // misses the guess Imm, unless the mask A is the constant B
	Locate  // the pointer of the half Imm%2 from the anchor A, the index B and any high word C, or else a miss
	Gather  // the elements of Program.Reaches[Imm] at the indices B from the anchor A, or else a miss
	Write   // the inputs of Program.Calls[Imm] to its spread at the pointers A and B, for the lanes C

	// 32-bit integers. Shift counts of 32 and more shift everything out.
	Add
	Sub
	Mul
	And
	Or
	Xor
	AndNot // A &^ B
	Shl
	Shr
	Sar
	MinS
	MaxS
	MinU
	MaxU
	MaxHalves // unsigned, in each 16 bits
	Abs
	PickBytes // each byte of B picks byte 0 to 3 of A, or zero if its top bit is set
	Select    // A where the mask C holds, else B
	Shuffle   // A of lane B%32
	Ballot    // the mask A as a word, in every lane

	// 32-bit floats. Imm is the rounding. Which NaN comes out is left open,
	// so the Builder lets no result escape but through Canon.
	FAdd
	FMul
	FFma
	FWhole
	// Interpolate is the fp.Curve Imm at the position A, with the exponent B.
	Interpolate
	Canon // 0x7fffffff for a NaN, else A
	Flush // a zero of the same sign for a denormal, else A
	IntToFloat
	FloatToInt
	HalfToFloat
	FloatToHalf
	RoundToHalf // to the precision and range of a half, as a float

	// Rows of sixteen 64-bit elements.
	ZipLow
	ZipHigh
	UnzipEven
	UnzipOdd
	MulWideU
	MulWideS
	Add64
	Shl64
	Shr64
	DAdd
	DMul
	DFma
	DWhole
	DSign    // (A &^ B) ^ C, but A itself for a NaN
	DCompare // all ones where the FloatCond Imm holds
	FloatToDouble
	DoubleToFloat
	IntToDouble
	DoubleToInt

	// Masks.
	Compare  // the IntCond Imm
	FCompare // the FloatCond Imm
	MaskAnd
	MaskOr
	MaskXor
	MaskAndNot

	// Kinds bounds the primitives.
	Kinds
)

// IsMask reports whether the primitive gives a mask rather than a row.
func (k Kind) IsMask() bool { return k >= Compare || k == MaskConst || k == FrameMask }

// isEffect reports whether the primitive is run for what it does, even if nothing reads it.
func (k Kind) isEffect() bool { return k >= SetRow && k <= Write }

// IntCond is a comparison of integers.
type IntCond uint8

// The comparisons of integers, signed and unsigned.
const (
	Eq IntCond = iota
	Ne
	LtS
	LeS
	LtU
	LeU
	GtS
	GeS
	GtU
	GeU
)

// FloatCond is the set of orderings for which a comparison of floats holds.
type FloatCond uint8

// The orderings. Their sums number the conditions just as SASS does.
const (
	Less FloatCond = 1 << iota
	Equal
	Greater
	Unordered
)

// Op is one use of a primitive.
type Op struct {
	Kind Kind
	// Uniform values repeat every four lanes or fewer, so one host vector holds them.
	Uniform bool
	// ForRestart marks a write that only a restart from a checkpoint would read.
	ForRestart bool
	Args       [3]ID
	Imm        uint32
}

// Round is the rounding of a floating-point primitive.
func (o *Op) Round() fp.Round { return fp.Round(o.Imm) }
