//go:build !purego

#include "textflag.h"

#define INNER_SHAREABLE $11

TEXT ·readCacheType(SB), NOSPLIT, $0-8
	MRS  CTR_EL0, R0
	MOVD R0, ret+0(FP)
	RET

TEXT ·clean(SB), NOSPLIT, $0-24
	MOVD from+0(FP), R0
	MOVD to+8(FP), R1
	MOVD line+16(FP), R2

	// The code was written through another address, whose stores the cleaning must not overtake.
	DSB INNER_SHAREABLE

next:
	CMP R1, R0
	BHS done
	DC  CVAU, R0
	ADD R2, R0
	B   next

done:
	DSB INNER_SHAREABLE
	RET

TEXT ·discard(SB), NOSPLIT, $0-24
	MOVD from+0(FP), R0
	MOVD to+8(FP), R1
	MOVD line+16(FP), R2

next:
	CMP  R1, R0
	BHS  done
	WORD $0xd50b7520 // IC IVAU, R0, which Go's assembler lacks
	ADD  R2, R0
	B    next

done:
	DSB INNER_SHAREABLE
	RET
