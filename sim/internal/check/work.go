package check

import (
	"cmp"
	"math"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/idiom"
	"github.com/doorbell/doorbell/sim/internal/check/order"
	"github.com/doorbell/doorbell/sim/internal/exec"
)

// Limits of the history that is kept.
const (
	maxWorks   = 1 << 16
	maxKernels = 1 << 12
	// maxLaunchBlocks is how many numbers a launch gets for its blocks. A larger grid uses them again.
	maxLaunchBlocks = 1 << 28
)

// firstBlock is the lowest number of a block. Shadow memory takes 0 for none.
const firstBlock = 1

// A Work is a launch, a copy or an inline write. A launch is also the hook of its grid.
type Work struct {
	exec.NoHook
	order.Work
	c    *Checker
	what string // names a transfer

	// The other fields are for a launch.
	program hw.VA
	shape   hw.Shape
	kernel  *kernel
	// Its blocks have the numbers from firstBlock on.
	firstBlock, blockNumbers uint32
	blocks                   []*block // by slot
	// inTurn says that its blocks have run one after another, and that none is ordered after another.
	inTurn bool
	// rivals are the transfers that it is not ordered with, and rivalFree some regions that none of them reaches.
	rivals    []transfer
	rivalFree [16]uint64
	sparing   sparing
	overlap   overlap
	drafting  drafting
	// fork is nil unless this is a worker's copy of the launch.
	fork *fork
}

// A kernel is what is known of one kernel's code.
type kernel struct {
	*idiom.Kernel
	// guesses are the loads that have met an atomic, and proved to be an [idiom.Guess].
	guesses []hw.VA
	cost    surveyCost
	history draftHistory
}

// BeginTransfer starts a copy, fill or inline write; what names it.
func (c *Checker) BeginTransfer(q *order.Queue, origin order.Origin, what string) *Work {
	w := c.begin(q, origin, nil, nil)
	w.what = what
	c.copies = append(c.copies, w)
	return w
}

// BeginLaunch starts a grid, as the next of a chain if previous is not nil.
func (c *Checker) BeginLaunch(q *order.Queue, origin order.Origin, previous *Work, qmd *hw.QMD) *Work {
	var primaries []uint32
	if qmd.Overlap.Wait != 0 {
		primaries = c.primariesOn(q)
	}
	w := c.begin(q, origin, previous, primaries)
	w.program, w.shape = qmd.Program, qmd.Shape
	w.overlap.triggers = qmd.Overlap.Triggers
	w.inTurn = qmd.ClusterBlocks() == 1
	w.sparing.watchesShared = qmd.ClusterBlocks() > 1
	w.blockNumbers = uint32(min(qmd.Grid.Count(), maxLaunchBlocks))
	independent := w.inTurn && !qmd.Overlap.Triggers && len(w.overlap.primaries) == 0
	w.drafting.allowed = independent && (len(c.launches) == 0 || w.FollowsAll(c.launched))
	for _, other := range c.running[:len(c.running)-1] {
		other.drafting.allowed = false
	}
	c.launched.Include(&w.Work)
	c.numberBlocks(w)
	if !w.FollowsAll(c.transferred) {
		for _, t := range c.transfers {
			w.addRival(t)
		}
	}
	return w
}

func (c *Checker) begin(q *order.Queue, origin order.Origin, previous *Work, primaries []uint32) *Work {
	w := reuse(&c.spareWork)
	*w = Work{c: c, Work: w.Work, blocks: w.blocks[:0], rivals: w.rivals[:0]}
	afterAll := c.Order.Begin(&w.Work, q, origin, previous.Ordered())
	if afterAll && len(primaries) == 0 || len(c.launches)+len(c.copies) >= maxWorks {
		c.forget()
	} else {
		w.overlap.primaries = primaries
	}
	// Only a launch that is alone spares global accesses.
	if len(c.running) == 1 {
		c.running[0].watchGlobal()
	}
	c.running = append(c.running, w)
	return w
}

// numberBlocks gives w numbers that no remembered launch has.
func (c *Checker) numberBlocks(w *Work) {
	for {
		if c.nextBlock > math.MaxUint32-w.blockNumbers {
			c.forget()
		}
		w.firstBlock = c.nextBlock
		c.nextBlock += w.blockNumbers
		i := c.launchFrom(w.firstBlock)
		if i == len(c.launches) || c.launches[i].firstBlock >= c.nextBlock {
			c.launches = slices.Insert(c.launches, i, w)
			return
		}
		c.nextBlock = c.launches[i].firstBlock + c.launches[i].blockNumbers
	}
}

// launchFrom is the index of the first launch that has a block with this number or a higher one.
func (c *Checker) launchFrom(block uint32) int {
	i, _ := slices.BinarySearchFunc(c.launches, block, func(w *Work, block uint32) int {
		return cmp.Compare(w.firstBlock+w.blockNumbers-1, block)
	})
	return i
}

func (c *Checker) launchOf(block uint32) *Work { return c.launches[c.launchFrom(block)] }

func (w *Work) hasBlock(block uint32) bool { return block-w.firstBlock < w.blockNumbers }

// Wants implements [exec.Hook].
func (*Work) Wants() exec.Events { return exec.Accesses }

// GridStart implements [exec.Hook].
func (w *Work) GridStart(g *exec.Grid) {
	c := w.c
	w.kernel = c.kernels[g.CodeID()]
	if w.kernel != nil {
		return
	}
	if len(c.kernels) == maxKernels {
		clear(c.kernels)
	}
	w.kernel = &kernel{Kernel: idiom.NewKernel(c.arch, c.space, w.program)}
	c.kernels[g.CodeID()] = w.kernel
}

// Ordered is the work's place in the order, or nil for no work.
func (w *Work) Ordered() *order.Work {
	if w == nil {
		return nil
	}
	return &w.Work
}

// End says that w is complete. It stays valid until the next work has begun.
func (c *Checker) End(w *Work) {
	c.Order.End(&w.Work)
	c.running = slices.DeleteFunc(c.running, func(other *Work) bool { return other == w })
}

// Publisher is the kernel that has raised a flag at addr, or nil.
func (c *Checker) Publisher(addr hw.VA) *order.Work {
	block, raised := c.flags.RaisedBy(uint64(addr))
	if !raised {
		return nil
	}
	return c.launchOf(block).Ordered()
}
