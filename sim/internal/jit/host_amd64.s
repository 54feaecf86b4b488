//go:build !purego && (unix || windows)

#include "textflag.h"

// Having a frame makes the assembler save BP, which the code uses. The code
// may push a few words, which the guard below every Go frame has room for.
TEXT ·enter(SB), 0, $8-16
	MOVQ m+0(FP), R15
	MOVQ pc+8(FP), AX
	CALL AX
	VZEROUPPER
	RET
