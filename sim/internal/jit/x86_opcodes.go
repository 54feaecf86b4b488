package jit

// vectorOp is an instruction with a VEX or an EVEX encoding; most have both.
type vectorOp struct {
	prefix, table, w, code byte
	// unit is the size of the memory operand where it is not the whole vector.
	unit int32
}

// The implied prefixes and the opcode tables.
const (
	pNone, p66, pF3, pF2 = 0, 1, 2, 3
	t0F, t38, t3A        = 1, 2, 3
)

func encoding(prefix, table, code byte) vectorOp {
	return vectorOp{prefix: prefix, table: table, code: code}
}

func (op vectorOp) w1() vectorOp {
	op.w = 1
	return op
}

func (op vectorOp) reads(unit int32) vectorOp {
	op.unit = unit
	return op
}

// double is the form for doubles of an instruction on floats.
func (op vectorOp) double() vectorOp {
	op.prefix = p66
	return op.w1()
}

var (
	vload        = encoding(pNone, t0F, 0x10)
	vstore       = encoding(pNone, t0F, 0x11)
	vmovdIn      = encoding(p66, t0F, 0x6e).reads(4)
	vmovdOut     = encoding(p66, t0F, 0x7e).reads(4)
	vpbroadcastd = encoding(p66, t38, 0x58).reads(4)
	vpbroadcastr = encoding(p66, t38, 0x7c)
	vpgatherdd   = encoding(p66, t38, 0x90).reads(4)

	vpaddd     = encoding(p66, t0F, 0xfe)
	vpsubd     = encoding(p66, t0F, 0xfa)
	vpmulld    = encoding(p66, t38, 0x40)
	vpand      = encoding(p66, t0F, 0xdb)
	vpandn     = encoding(p66, t0F, 0xdf)
	vpor       = encoding(p66, t0F, 0xeb)
	vpxor      = encoding(p66, t0F, 0xef)
	vpternlogd = encoding(p66, t3A, 0x25)
	vpsllvd    = encoding(p66, t38, 0x47)
	vpsrlvd    = encoding(p66, t38, 0x45)
	vpsravd    = encoding(p66, t38, 0x46)
	vpshiftd   = encoding(p66, t0F, 0x72)
	vpminsd    = encoding(p66, t38, 0x39)
	vpmaxsd    = encoding(p66, t38, 0x3d)
	vpminud    = encoding(p66, t38, 0x3b)
	vpmaxud    = encoding(p66, t38, 0x3f)
	vpmaxuw    = encoding(p66, t38, 0x3e).w1() // it ignores W, which here keeps a broadcast operand away
	vpabsd     = encoding(p66, t38, 0x1e)
	vpmuludq   = encoding(p66, t0F, 0xf4).w1()
	vpmuldq    = encoding(p66, t38, 0x28).w1()
	vpaddq     = encoding(p66, t0F, 0xd4).w1()

	vpaddw     = encoding(p66, t0F, 0xfd)
	vpsubw     = encoding(p66, t0F, 0xf9)
	vpmulhuw   = encoding(p66, t0F, 0xe4)
	vpmaddwd   = encoding(p66, t0F, 0xf5)
	vpshiftw   = encoding(p66, t0F, 0x71)
	vpunpcklwd = encoding(p66, t0F, 0x61)
	vpunpckhwd = encoding(p66, t0F, 0x69)
	vpermi2w   = encoding(p66, t38, 0x75).w1()
	vpermt2w   = encoding(p66, t38, 0x7d).w1()
	vptestmw   = encoding(p66, t38, 0x26).w1()
	vpblendmw  = encoding(p66, t38, 0x66).w1()

	vpinsrd    = encoding(p66, t3A, 0x22)
	vpextrd    = encoding(p66, t3A, 0x16)
	vshufi32x4 = encoding(p66, t3A, 0x43)
	vpshufd    = encoding(p66, t0F, 0x70)
	vpshufb    = encoding(p66, t38, 0x00)
	vshufps    = encoding(pNone, t0F, 0xc6)
	vpunpckldq = encoding(p66, t0F, 0x62)
	vpunpckhdq = encoding(p66, t0F, 0x6a)
	vpackusdw  = encoding(p66, t38, 0x2b)
	vpermd     = encoding(p66, t38, 0x36)
	vpermq     = encoding(p66, t3A, 0x00).w1()
	vpermi2d   = encoding(p66, t38, 0x76)
	vpermt2d   = encoding(p66, t38, 0x7e)
	vpmovdb    = encoding(pF3, t38, 0x31).reads(16)
	vpmovdw    = encoding(pF3, t38, 0x33).reads(32)
	vinsert128 = encoding(p66, t3A, 0x18).reads(16)
	vpmaskmovd = encoding(p66, t38, 0x8e)
	vpmovsxbd  = encoding(p66, t38, 0x21).reads(16)
	vpmovsxwd  = encoding(p66, t38, 0x23).reads(32)
	vpmovzxbd  = encoding(p66, t38, 0x31).reads(16)
	vpmovzxwd  = encoding(p66, t38, 0x33).reads(32)
	vpmovzxdq  = encoding(p66, t38, 0x35)

	vaddps       = encoding(pNone, t0F, 0x58)
	vsubps       = encoding(pNone, t0F, 0x5c)
	vmulps       = encoding(pNone, t0F, 0x59)
	vfmadd132ps  = encoding(p66, t38, 0x98)
	vfmadd213ps  = encoding(p66, t38, 0xa8)
	vfmadd231ps  = encoding(p66, t38, 0xb8)
	vfnmsub231ps = encoding(p66, t38, 0xbe)
	vroundps     = encoding(p66, t3A, 0x08)
	vroundpd     = encoding(p66, t3A, 0x09).w1()
	vcvtdq2ps    = encoding(pNone, t0F, 0x5b)
	vcvttps2dq   = encoding(pF3, t0F, 0x5b)
	vcvtph2ps    = encoding(p66, t38, 0x13)
	vcvtps2ph    = encoding(p66, t3A, 0x1d)
	vcvtps2pd    = encoding(pNone, t0F, 0x5a)
	vcvtdq2pd    = encoding(pF3, t0F, 0xe6)
	vcvttpd2dq   = encoding(p66, t0F, 0xe6).w1()
	vldmxcsr     = encoding(pNone, t0F, 0xae)

	vcmpps    = encoding(pNone, t0F, 0xc2)
	vucomiss  = encoding(pNone, t0F, 0x2e)
	vpcmpeqd  = encoding(p66, t0F, 0x76)
	vpcmpgtd  = encoding(p66, t0F, 0x66)
	vpcmpd    = encoding(p66, t3A, 0x1f)
	vpcmpud   = encoding(p66, t3A, 0x1e)
	vptest    = encoding(p66, t38, 0x17)
	vptestmd  = encoding(p66, t38, 0x27)
	vmovmskps = encoding(pNone, t0F, 0x50)
	vblendvps = encoding(p66, t3A, 0x4a)
	vpblendd  = encoding(p66, t3A, 0x02)
	vpblendmd = encoding(p66, t38, 0x64)
	vpmovm2q  = encoding(pF3, t38, 0x38).w1()

	kmovwLoad  = encoding(pNone, t0F, 0x90)
	kmovwOut   = encoding(pNone, t0F, 0x93)
	kmovdOut   = encoding(pF2, t0F, 0x93)
	kmovdIn    = encoding(pF2, t0F, 0x92)
	ktestd     = encoding(p66, t0F, 0x99).w1()
	ktestw     = encoding(pNone, t0F, 0x99)
	knotw      = encoding(pNone, t0F, 0x44)
	kmovwStore = encoding(pNone, t0F, 0x91)
	kunpckwd   = encoding(pNone, t0F, 0x4b)
	kandw      = encoding(pNone, t0F, 0x41)
	kortestw   = encoding(pNone, t0F, 0x98)

	andn  = encoding(pNone, t38, 0xf2)
	bitOp = encoding(pNone, t38, 0xf3)
)

// The register fields that choose among the shifts by an immediate.
const (
	rotatedLeft     reg = 1
	logicalRight    reg = 2
	arithmeticRight reg = 4
	left            reg = 6
)
