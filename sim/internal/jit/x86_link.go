package jit

import "sync"

// followLink jumps to the next stage if it may, and otherwise falls through.
func (a *assembler) followLink() { a.code = append(a.code, linkCode()...) }

// linkCode is the same for every stage, so it is assembled once.
var linkCode = sync.OnceValue(func() []byte {
	a := assembler{new(buffer)}
	a.assembleLink()
	return a.code
})

func (a *assembler) assembleLink() {
	const link, target, budget = rdx, rsi, rax
	var chosen, stay label
	a.scalar(load32, budget, budgetField)
	a.scalar(test32, budget, budget.op())
	a.jump(zero, &stay)
	a.scalar(load64, link, stageField)
	a.scalar(test32, decidedReg, decidedReg.op())
	a.jump(zero, &chosen)
	a.scalar(lea64, link, at(link, linkBytes))
	a.scalar(load64, rcx, decidedReg.op())
	a.shiftRight64(rcx, 32)
	a.jump(nonZero, &stay)
	a.bind(&chosen)
	a.scalar(load64, target, at(link, linkTo))
	a.scalar(test64, target, target.op())
	a.jump(zero, &stay)
	a.scalar(load64, rcx, at(link, linkRank))
	a.scalar(cmp64, rcx, boundField)
	a.jump(noCarry, &stay)
	a.scalar(sub32, budget, at(target, stageCost))
	a.jump(carry, &stay)
	a.scalar(store32, budget, budgetField)
	a.scalar(or64, rcx, ranksField)
	a.scalar(store64, rcx, ranksField)
	a.scalar(store64, target, stageField) // The scheduler keeps every stage alive, so no write barrier is needed.
	a.scalar(load32, pendingReg, gangField)
	a.scalar(xor32, decidedReg, decidedReg.op())
	a.jumpThrough(at(target, stageEntry))
	a.bind(&stay)
}
