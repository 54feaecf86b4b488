//go:build !purego && (linux || (darwin && !ios))

#include "textflag.h"

// The code uses this frame's three words, which neon.go names, and never moves the stack pointer.
TEXT ·enter(SB), 0, $24-16
	MOVD m+0(FP), R15
	MOVD pc+8(FP), R0
	MOVD $·published(SB), R1
	LDAR (R1), R2
	MOVD R2, 16(RSP)
	MOVD R1, 24(RSP)

	// An ISB waits for a load only if a branch depends on it.
	CBZ R2, fetch

fetch:
	ISB  $15
	CALL (R0)
	RET
