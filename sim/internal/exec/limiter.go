package exec

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	arrays "github.com/doorbell/doorbell/internal/layout"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/isa"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A Limiter holds a grid's accesses to the arrays that they were meant for. It works by narrowing
// windows: generated code checks those anyway, so the limiter hears only of the accesses that miss them.
type Limiter interface {
	Key() LimiterKey
	// Plan is called once for each kernel and key. The plan may use the frame's rows from firstRow on.
	Plan(code *flow.Memory, firstRow vec.Slot) LimiterPlan
	// Check looks at a valid access to global or shared memory, which then takes place whatever it finds.
	// It returns the addresses that the same window may serve with no further check.
	Check(u *Use) hw.Range
	// Overhang hears of data that a tensor store changes past the end of a row.
	Overhang(at Where, changed hw.Range)
}

// A LimiterKey is equal for the limiters that would make the same plan of a kernel.
type LimiterKey struct {
	// Code is the kernel's description, or nil.
	Code *arrays.Function
	// Pools says that some buffer is divided into blocks.
	Pools bool

	limited bool
}

// A LimiterPlan is what a limiter adds to a kernel's code.
type LimiterPlan interface {
	// Rows counts the rows that it needs in each frame. They are zero when a block starts.
	Rows() int
	// Before comes before each instruction, and After follows each that the scheduler has no part in.
	Before(b *warp.Builder, in *sass.Inst)
	After(b *warp.Builder, in *sass.Inst)
	// Confine adds the checks of an access to local or constant memory, which has no window of its own.
	Confine(b *warp.Builder, in *sass.Inst, when vec.M, r warp.Ref, kind warp.AccessKind)
	// Notes gives the values that the current instruction's global access is to be checked with, if it needs any.
	// Its window must then cover base too, in the given lanes, since that may lead elsewhere the next time.
	Notes(b *warp.Builder) (notes []vec.V, lanes vec.M, base [2]vec.V)
	// IsAllocator reports whether an instruction belongs to malloc or free. Hooks do not hear of their accesses and
	// fences, which would seem to order every thread that calls them after every earlier one.
	IsAllocator(pc hw.VA) bool
	// Class is equal for the global accesses that are held to the same bytes, or empty for those that are not held.
	Class(pc hw.VA) string
	// SharedWindow numbers the window of a shared access from 0. Accesses of one size to the same arrays share one.
	SharedWindow(pc hw.VA, size uint8) int
}

// A Use is some lanes of one access, which all lie in one buffer or in shared memory.
type Use struct {
	Where
	Plan  LimiterPlan
	Space warp.Space
	Kind  warp.AccessKind
	// Extent is the buffer, and Offsets are the lanes' places in it.
	Extent  hw.Range
	Offsets *[vec.Lanes]uint64
	Size    uint64
	// Tensor is the address of the tensor that the bytes are meant to belong to, in a tensor copy.
	Tensor hw.VA
	// Rehearsal marks the read that comes before a watched store. The store itself follows.
	Rehearsal bool

	probe *vec.Call
}

// HasNotes reports whether the use comes with those of [LimiterPlan.Notes].
// It comes again without them, for the access itself.
func (u *Use) HasNotes() bool { return u.probe != nil }

// Note is one of those.
func (u *Use) Note(i int) *vec.Row { return u.probe.In(2 + i) }

func (g *Grid) limiterKey() LimiterKey {
	if g.Limiter == nil {
		return LimiterKey{}
	}
	key := g.Limiter.Key()
	key.limited = true
	return key
}

// LimiterOf returns the limiter of the grid that made a call, and the lanes that made it.
func LimiterOf(c *vec.Call) (Limiter, Where) {
	w := workerOf(c)
	return w.grid.Limiter, w.where(c)
}

// CloseWindows makes later accesses look their memory up again. It is for a call that has changed what they may reach.
func CloseWindows(c *vec.Call) { workerOf(c).closeWindows() }

// Fault gives a fault the site of one of the lanes.
func (at Where) Fault(lane int, f *hw.Fault) error { return at.Block.located(f, at.Warp, lane, at.PC) }

func (p *program) planLimiter(g *Grid) {
	if g.Limiter == nil {
		return
	}
	code := &flow.Memory{Arch: p.arch, Fetch: g.executor.Memory.Fetch, Banks: g.Banks}
	p.limiter = g.Limiter.Plan(code, p.firstLimiterRow())
	p.limiterRows = p.limiter.Rows()
	p.limitedWindows = windowSet{first: warp.FirstGlobalWindow, count: undefined.GroupWindows}
	p.probeWindows = windowSet{first: undefined.FreeWindows, count: firstArrayWindow - undefined.FreeWindows}
}

func (p *program) firstLimiterRow() vec.Slot {
	return p.firstInstrumentRow() + vec.Slot(p.instrumentRows*vec.RowBytes)
}

// exceptLimited keeps the slots alive that only a limiter reads: its own rows, and the stack pointer.
func (p *program) exceptLimited(dead func(vec.Slot) bool) func(vec.Slot) bool {
	if p.limiter == nil {
		return dead
	}
	return func(s vec.Slot) bool {
		return s < p.firstLimiterRow() && s != warp.GPRSlot(arrays.StackPointer) && dead(s)
	}
}

func (b *Block) clearLimiterRows() {
	for w := range b.warps {
		end := (w + 1) * b.layout.frameRows
		clear(b.frames[end-b.grid.program.limiterRows : end])
	}
}

func (l *lowering) inAllocator() bool {
	return l.program.limiter != nil && l.program.limiter.IsAllocator(l.addr)
}

func (l *lowering) lowerLimited() error {
	limiter := l.Guard
	l.program.limiter.Before(l.Builder, &l.inst)
	err := isa.Lower(l.Builder, &l.inst)
	l.Guard = limiter
	l.program.limiter.After(l.Builder, &l.inst)
	return err
}

// confine comes before each access of a limited program.
func (l *lowering) confine(when vec.M, r warp.Ref, kind warp.AccessKind) {
	switch plan := l.program.limiter; r.Space {
	case warp.Local, warp.Constant:
		plan.Confine(l.Builder, &l.inst, when, r, kind)
	case warp.Global:
		l.probe(when, r, kind)
	}
}

// probe checks a global access whose verdict depends on values of the moment. The
// access's own call cannot take those, so a probe with a window of its own goes first.
func (l *lowering) probe(when vec.M, r warp.Ref, kind warp.AccessKind) {
	p := l.program
	notes, lanes, base := p.limiter.Notes(l.Builder)
	if len(notes) == 0 {
		return
	}
	index := p.probeWindows.index(l.addr, false, p.limiter)
	probe := vec.Access{Store: true, Probe: true, Wide: true, Size: 1, Window: vec.WindowRef{Index: index}}
	l.Access(l.MaskAnd(when, lanes), probe, func(c *vec.Call) error {
		workerOf(c).Windows[index].Window = vec.Window{}
		return nil
	}, base[:]...)
	probe.Size, probe.Offset = r.Size, r.Offset
	a := &warp.Access{Access: probe, Space: warp.Global, Kind: kind}
	l.Access(when, probe, func(c *vec.Call) error {
		for todo := c.Lanes; todo != 0; {
			v, fault := workerOf(c).resolve(c, a, todo)
			if fault != nil {
				break // The access itself reports that.
			}
			todo &^= v.lanes
		}
		return nil
	}, append([]vec.V{r.Lo, r.Hi}, notes...)...)
}

// limit has the grid's limiter check an access, and opens the access's window as far as that allows.
func (w *worker) limit(c *vec.Call, a *warp.Access, e extent, v *cover) {
	if a.Space == warp.Local || a.Space == warp.Constant {
		return
	}
	u := w.newUse(c, a.Space, e, v)
	u.Kind = a.Kind
	u.Rehearsal = a.Kind == warp.Store && !a.Store
	if a.Probe {
		u.probe = c
	}
	allowed := w.grid.Limiter.Check(u)
	start := max(uint64(allowed.Base), e.base)
	end := min(uint64(allowed.End()), e.base+uint64(len(e.data)))
	// A draft puts its atomics off, so generated code must not make them.
	putOff := w.grid.draft != nil && a.Kind >= warp.Atomic && a.Space == warp.Global && !a.Probe
	if start >= end || putOff || a.Window.Index == warp.SharedWindow {
		return
	}
	align := uint64(vec.WindowAlign)
	if a.Space == warp.Shared {
		align = max(v.size, 4)
	}
	addr := min(max(e.base+v.offsets[firstOf(v.lanes)], start), end)
	w.openWindow(a.Window.Index, extent{start, e.data[start-e.base : end-e.base]}, addr, align)
}

// bulkUse describes one lane's request to the limiter.
func (w *worker) bulkUse(c *vec.Call, lane int, r request, e extent, use vec.Use) *Use {
	v := &w.cover
	v.lanes, v.size = 1<<lane, uint64(r.size)
	v.offsets[lane] = r.addr - e.base
	u := w.newUse(c, r.space, e, v)
	if use != vec.Reading {
		u.Kind = warp.Store
	}
	return u
}

func (w *worker) newUse(c *vec.Call, space warp.Space, e extent, v *cover) *Use {
	if space == warp.Cluster { // Every block has the same arrays.
		space, e.base = warp.Shared, 0
	}
	w.use = Use{
		Where: w.where(c), Plan: w.grid.program.limiter, Space: space,
		Extent: hw.Range{Base: hw.VA(e.base), Size: uint64(len(e.data))}, Offsets: &v.offsets, Size: v.size,
	}
	w.use.Lanes = v.lanes
	return &w.use
}
