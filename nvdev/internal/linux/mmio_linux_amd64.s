#include "textflag.h"

// func fenceAndStore(word *uint32, value uint32)
TEXT ·fenceAndStore(SB), NOSPLIT, $0-12
	MOVQ word+0(FP), AX
	MOVL value+8(FP), BX
	SFENCE // drains the write-combining buffers
	MOVL BX, (AX)
	RET

// func load(register *uint32) uint32
TEXT ·load(SB), NOSPLIT, $0-12
	MOVQ register+0(FP), AX
	MOVL (AX), AX
	MOVL AX, ret+8(FP)
	RET
