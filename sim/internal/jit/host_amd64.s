//go:build !purego && (unix || windows)

#include "textflag.h"

// The registers are those that registers.go names. The code may push a few
// words, which the guard below every Go frame has room for.
TEXT ·call(SB), 0, $8-32
	MOVQ m+0(FP), R15
	MOVQ scratch+8(FP), R13
	MOVQ constants+16(FP), R12
	MOVQ pc+24(FP), AX
	CALL AX
	VZEROUPPER
	RET
