package a64

// Vector is an operation on vector registers. Its lanes have 32 bits, unless its name ends in another arrangement.
type Vector Inst

// The operations on two registers. A V in front tells one from the scalar operation of the same name.
const (
	VADD   Vector = 0x4ea08400
	VSUB   Vector = 0x6ea08400
	VMUL   Vector = 0x4ea09c00
	MLA    Vector = 0x4ea09400
	VAND   Vector = 0x4e201c00
	VBIC   Vector = 0x4e601c00
	VORR   Vector = 0x4ea01c00
	VORN   Vector = 0x4ee01c00
	VEOR   Vector = 0x6e201c00
	BSL    Vector = 0x6e601c00 // n where d, else m
	BIT    Vector = 0x6ea01c00 // n where m, else d
	BIF    Vector = 0x6ee01c00 // d where m, else n
	SMAX   Vector = 0x4ea06400
	SMIN   Vector = 0x4ea06c00
	UMAX   Vector = 0x6ea06400
	UMIN   Vector = 0x6ea06c00
	UMAX8H Vector = 0x6e606400
	USHL   Vector = 0x6ea04400
	SSHL   Vector = 0x4ea04400
	CMEQ   Vector = 0x6ea08c00
	CMTST  Vector = 0x4ea08c00
	CMGT   Vector = 0x4ea03400
	CMGE   Vector = 0x4ea03c00
	CMHI   Vector = 0x6ea03400
	CMHS   Vector = 0x6ea03c00
	UMULL  Vector = 0x2ea0c000
	SMULL  Vector = 0x0ea0c000

	FADD   Vector = 0x4e20d400
	FSUB   Vector = 0x4ea0d400
	FMUL   Vector = 0x6e20dc00
	FMLA   Vector = 0x4e20cc00
	FMLS   Vector = 0x4ea0cc00
	FMAX   Vector = 0x4e20f400
	FMAXNM Vector = 0x4e20c400
	FCMEQ  Vector = 0x4e20e400
	FCMGE  Vector = 0x6e20e400
	FCMGT  Vector = 0x6ea0e400
	FACGT  Vector = 0x6ea0ec00
	// FCMP compares the first floats and sets the flags, given 0 for d.
	FCMP Vector = 0x1e202000

	ZIP1   Vector = 0x4e803800
	ZIP2   Vector = 0x4e807800
	UZP1   Vector = 0x4e801800
	UZP2   Vector = 0x4e805800
	UZP18H Vector = 0x4e401800
	// TBL looks the bytes of m up in n. The others look in so many registers from n on.
	TBL  Vector = 0x4e000000
	TBL2 Vector = 0x4e002000
	TBL4 Vector = 0x4e006000
	TBX2 Vector = 0x4e003000
)

// The operations on one register, which take 0 for m.
const (
	ABS    Vector = 0x4ea0b800
	NEG    Vector = 0x6ea0b800
	MVN    Vector = 0x6e205800
	CNT8B  Vector = 0x0e205800
	ADDV   Vector = 0x4eb1b800
	ADDV8B Vector = 0x0e31b800
	UMAXV  Vector = 0x6eb0a800
	UMINV  Vector = 0x6eb1a800
	XTN8B  Vector = 0x0e212800
	XTN4H  Vector = 0x0e612800
	XTN2S  Vector = 0x0ea12800
	UXTL8H Vector = 0x2f08a400
	UXTL4S Vector = 0x2f10a400
	UXTL2D Vector = 0x2f20a400
	SXTL2D Vector = 0x0f20a400

	FNEG   Vector = 0x6ea0f800
	FMAXP  Vector = 0x7e30f800
	SCVTF  Vector = 0x4e21d800
	FCVTZS Vector = 0x4ea1b800
	FCVTL  Vector = 0x0e217800
	FCVTN  Vector = 0x0e216800
	FRINTN Vector = 0x4e218800
	FRINTM Vector = 0x4e219800
	FRINTP Vector = 0x4ea18800
	FRINTZ Vector = 0x4ea19800
)

// Double is the operation on lanes of 64 bits, which may be integers or floats.
func (op Vector) Double() Vector { return op | 1<<22 }

// Upper is the form of a widening operation that takes the upper half of its arguments.
func (op Vector) Upper() Vector { return op | 1<<30 }

// On is d = n op m.
func (op Vector) On(d, n, m Reg) Inst { return Inst(op) | registers(d, n, m) }

// Shift is an operation that holds a count of bits.
type Shift Inst

// The shifts to the left, and then those to the right.
const (
	SHL   Shift = 0x4f005400
	SLI   Shift = 0x6f005400 // keeps the bits of d below the count
	UQSHL Shift = 0x6f007400

	USHR Shift = 0x6f000400
	SSHR Shift = 0x4f000400
	SSRA Shift = 0x4f001400
	// SCVTFBy converts to floats, and divides by a power of two.
	SCVTFBy Shift = 0x4f00e400
)

// By shifts lanes of the given width. To the left the count is below that, and to the right it is at least 1.
func (op Shift) By(width int, d, n Reg, count int) Inst {
	field := 2*width - count
	if op == SHL || op == SLI || op == UQSHL {
		field = width + count
	}
	return Inst(op) | Inst(field)<<16 | registers(d, n, 0)
}

// element names one element of so many bytes.
func element(bytes, index int) Inst { return Inst((2*index+1)*bytes) << 16 }

// DUP copies one element of n to all of d.
func DUP(bytes int, d, n Reg, index int) Inst {
	return 0x4e000400 | element(bytes, index) | registers(d, n, 0)
}

// Spread is the DUP of a general register.
func Spread(bytes int, d, general Reg) Inst {
	return 0x4e000c00 | element(bytes, 0) | registers(d, general, 0)
}

// UMOV copies one element of n to a general register.
func UMOV(bytes int, general, n Reg, index int) Inst {
	return 0x0e003c00 | Inst(bytes/8)<<30 | element(bytes, index) | registers(general, n, 0)
}

// MOVI puts x in every lane. It can if x or its complement has only one byte that is not zero.
func MOVI(d Reg, x uint32) (inst Inst, ok bool) {
	for inverted, y := range [...]uint32{x, ^x} {
		for at := range 4 {
			if y&^(0xff<<(8*at)) == 0 {
				b := Inst(y >> (8 * at))
				return 0x4f000400 | Inst(inverted)<<29 | Inst(at)<<13 | b>>5<<16 | b&31<<5 | Inst(d), true
			}
		}
	}
	return 0, false
}
