package undefined

import (
	"bytes"

	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Many kernels fill all their shared memory before their first barrier. Later loads need not look at its shadow.

// filling is what a block knows of that.
type filling struct {
	filled bool
	// looks is at how many more barriers the block looks.
	looks int
	// vain counts the blocks of the kernel, one after another, that have not been seen to fill it.
	vain int
}

// start is for a new block. Where blocks keep leaving gaps, only a few still look.
func (f *filling) start(sameKernel, possible bool) {
	const looksPerBlock, patience, blocksPerRetry = 2, 4, 64
	f.vain++
	if f.filled || !sameKernel {
		f.vain = 0
	}
	f.filled, f.looks = false, 0
	if possible && (f.vain < patience || f.vain%blocksPerRetry == 0) {
		f.looks = looksPerBlock
	}
}

// canStayFilled reports whether only a trace of a block's own can make its shared memory undefined again.
func (l *Launch) canStayFilled() bool {
	return l.SharedBytes > l.ReservedShared && l.Shape.ClusterBlocks() == 1 && !l.Kernel.copiesInBulk
}

func copiesInBulk(op hazard.Op) bool { return op.Effect == trait.Bulk }

// WantsBarrier reports whether the block should be told of its next barrier.
func (b *Block) WantsBarrier() bool { return b.filling.looks > 0 }

// Barrier says that the whole block, which the machine has entered, has come to a barrier.
func (b *Block) Barrier(m *vec.Machine) {
	f, bits := &b.filling, b.shared.bits
	f.looks--
	if bits[0] == 0 && bytes.Equal(bits[1:], bits[:len(bits)-1]) {
		f.filled, f.looks = true, 0
		b.Enter(m)
	}
}

// mayBeUnfilled holds in those of some lanes that must look at the shadow of shared memory.
func (l *Lowering) mayBeUnfilled(when vec.M) vec.M {
	return l.MaskAndNot(when, l.NonZero(l.MachineWord(warp.FilledWord)))
}
