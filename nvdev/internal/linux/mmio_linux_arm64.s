#include "textflag.h"

// func fenceAndStore(word *uint32, value uint32)
TEXT ·fenceAndStore(SB), NOSPLIT, $0-12
	MOVD  word+0(FP), R0
	MOVWU value+8(FP), R1
	DSB   $0xf // the full system, devices included
	MOVW  R1, (R0)
	RET

// func load(register *uint32) uint32
TEXT ·load(SB), NOSPLIT, $0-12
	MOVD  register+0(FP), R0
	MOVWU (R0), R0
	MOVW  R0, ret+8(FP)
	RET
