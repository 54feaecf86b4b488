// Package stale finds a kernel that reads cached constants, or runs cached code, which memory no longer holds.
// Words that the kernel never reads may differ freely: a program often declares a bank that reaches into other data.
package stale

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/mem"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A Checker makes hooks for the launches of one GPU context.
type Checker struct {
	Arch     hw.Arch
	Space    *mem.Space
	Findings *report.Log
}

// Banks has the bytes of each constant bank.
type Banks = [hw.ConstantBanks][]byte

// A launch follows a kernel that may read something stale.
type launch struct {
	exec.NoHook
	*Checker
	qmd   *hw.QMD
	place fmt.Stringer
	grid  *exec.Grid

	// cached and current are set for the banks that differ. Memory may change later, so both are copies.
	cached, current Banks
	staleBanks      bool
	staleCode       bool
	examined        int // So many of the runs of code that the kernel has reached have been looked at.
}

// Start readies h to follow one launch, and returns it as a hook. A launch with nothing stale costs it one comparison.
func (h *Hook) Start(c *Checker, qmd *hw.QMD, place fmt.Stringer, cached, current *Banks) exec.Hook {
	l := &h.launch
	*l = launch{Checker: c, qmd: qmd, place: place}
	for i := range cached {
		if !bytes.Equal(cached[i], current[i]) {
			l.staleBanks = true
			l.cached[i], l.current[i] = bytes.Clone(cached[i]), bytes.Clone(current[i])
		}
	}
	return l
}

// A Hook is room for following one launch at a time.
type Hook struct{ launch launch }

// Idle reports whether a launch that has started has nothing stale.
func (h *Hook) Idle() bool { return !h.launch.staleBanks && !h.launch.staleCode }

func (l *launch) GridStart(g *exec.Grid) {
	l.grid = g
	l.staleCode = g.StaleCode()
	if l.staleBanks {
		g.OnConstantLoad = l.load
	}
	l.examineReached(0) // A stale word may well keep every block from ending.
}

func (l *launch) BlockEnd(b *exec.Block) { l.examineReached(b.Index) }

// examineReached looks at the code that the kernel's threads have reached since it was cached.
// Which thread reached it is not known, so a finding names the first of a block.
func (l *launch) examineReached(block uint64) {
	runs := map[hw.VA][]byte{}
	for ; l.staleCode || l.staleBanks; l.examined++ {
		pc, code := l.grid.Reached(l.examined)
		if code == nil {
			break
		}
		runs[pc] = code
	}
	if len(runs) == 0 {
		return
	}
	// Workers reach code in any order, and the finding must not depend on that.
	for _, pc := range slices.Sorted(maps.Keys(runs)) {
		for word := range slices.Chunk(runs[pc], sass.WordSize) {
			l.examine(report.Thread("read", l.qmd.Program, pc, l.qmd.Shape, block, 0), word)
			pc += sass.WordSize
		}
	}
}

// examine looks at an instruction itself, and at the constants that it names with no index.
func (l *launch) examine(at report.Party, word []byte) {
	if l.staleCode && !bytes.HasPrefix(l.Space.Fetch(at.PC), word) {
		l.staleCode = false // One finding stands for all the code.
		l.report(at, at.PC, "the code", "instructions")
	}
	in, err := sass.Decode(l.Arch, sass.ReadWord(word))
	if err != nil {
		return
	}
	for _, o := range in.Src() {
		if o.Kind == sass.Const && o.Reg == sass.Zero && o.UReg == sass.Zero {
			l.read(at, int(o.Bank), int(uint16(o.Imm)), constantBytes(&in, &o))
		}
	}
}

// load hears of the loads that have an index.
func (l *launch) load(a *exec.Access) {
	for lane := range vec.EachLane(a.Lanes) {
		addr := int(a.Addr(lane))
		at := report.Thread("read", l.qmd.Program, a.PC, l.qmd.Shape, a.Block.Index, a.Warp*hw.WarpSize+lane)
		l.read(at, addr/warp.BankBytes, addr%warp.BankBytes, int(a.Size))
	}
}

func (l *launch) read(at report.Party, bank, offset, size int) {
	if bank >= hw.ConstantBanks {
		return
	}
	cached, current := l.cached[bank], l.current[bank]
	for i := offset; i < min(offset+size, len(cached)); i++ {
		if cached[i] != current[i] {
			l.report(at, l.qmd.Banks[bank].Base+hw.VA(i), fmt.Sprintf("c[%#x][%#x]", bank, i), "constants")
			l.cached[bank] = nil // One finding stands for the whole bank.
			return
		}
	}
}

func (l *launch) report(at report.Party, addr hw.VA, what, cache string) {
	l.Findings.Add(hw.ErrStale, at, report.Party{}, addr, func(_, _ string) string {
		const format = "%s has been written since it was cached, and the launch (%v) does not invalidate %s"
		return fmt.Sprintf(format, what, l.place, cache)
	})
}

// constantBytes is the size of an operand in a constant bank.
func constantBytes(in *sass.Inst, o *sass.Operand) int {
	if in.Traits().Accesses(trait.Constant) {
		return in.AccessSize()
	}
	return 4 * int(max(o.Count, 1))
}
