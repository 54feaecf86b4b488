//go:build !purego && !ios

#include "textflag.h"

TEXT writeProtect<>(SB), NOSPLIT, $0-0
	JMP libc_pthread_jit_write_protect_np(SB)

GLOBL ·writeProtect(SB), RODATA, $8
DATA ·writeProtect(SB)/8, $writeProtect<>(SB)

TEXT invalidateCache<>(SB), NOSPLIT, $0-0
	JMP libc_sys_icache_invalidate(SB)

GLOBL ·invalidateCache(SB), RODATA, $8
DATA ·invalidateCache(SB)/8, $invalidateCache<>(SB)
