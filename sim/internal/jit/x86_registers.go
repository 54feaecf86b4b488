package jit

// The general registers. All but those that hold the machine's state are free within one operation.
const (
	rax reg = iota
	rcx
	rdx
	rbx
	_
	rbp
	rsi
	rdi
	r8
	_
	_
	_
	r12
	r13
	r14
	r15
)

// Vector registers that are free within one operation; the rest hold values.
const (
	t0 reg = iota
	t1
	t2
	t3
	t4
	t5
	firstValueReg
)

// Mask registers that are free within one operation; the rest hold masks.
const (
	k0 reg = iota // as a mask, it means none
	k1
	firstMaskReg
)
