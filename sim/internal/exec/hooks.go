package exec

import (
	"math"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/joins"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A Hook is told what one grid does. A launch may have any number of hooks, and they do not affect each other.
// They are called from one goroutine, in the order of execution, and must not keep what their arguments point to.
type Hook interface {
	// Wants is asked once, before the grid starts.
	Wants() Events
	GridStart(g *Grid)
	BlockStart(b *Block)
	BlockEnd(b *Block)

	// Issue says that a warp is about to run count consecutive instructions.
	Issue(at Where, count int)

	// Access reports a valid access to global or shared memory, or to that of another block of the cluster.
	// It comes before a store takes effect, and after a load or an atomic has.
	Access(a *Access)
	// Bulk reports the bytes that one lane's bulk copy or barrier object is about to use.
	Bulk(at Where, space warp.Space, addr uint64, size uint32, use vec.Use)
	// TensorMap says that a copy is about to read the map at addr, or with [vec.Synchronising] that a fence acquires it.
	// A fence for address 0 acquires every map.
	TensorMap(at Where, addr uint64, use vec.Use)
	// Multiply reports the shared memory that a warp's wgmma is about to read.
	Multiply(at Where, o warp.Operands)
	// Signal reports an instruction that orders accesses, such as a fence.
	Signal(at Where, s warp.Signal)

	// Converge says that lanes that were on different paths have waited for each other.
	Converge(at Where)
	// Arrive says that a warp has reached a barrier that waits for some threads, or for all if threads is zero.
	Arrive(at Where, barrier int, threads uint32, waits bool)
	// ArriveApart comes before the Arrive of a warp whose lanes are at different barrier instructions.
	ArriveApart(some, others Where)
	// BarrierDone says that a barrier has let its warps go.
	BarrierDone(b *Block, barrier int)
	// Meet replaces Arrive and BarrierDone when all of a block's threads reach a plain barrier together.
	// Barriers with nothing but Issue between them may share one call, which comes after those of Issue.
	Meet(b *Block)

	// LackLanes says that fewer than 32 lanes run an instruction that needs a whole warp.
	LackLanes(at Where)
	// NameLanes gives the masks of the lanes that have reached a WARPSYNC, unless each names exactly those.
	NameLanes(at Where, masks *vec.Row)
	// Release says that lanes that had to wait at a WARPSYNC may go on.
	Release(at Where)
	// Enter says that lanes are making a call that may lead to a barrier or a WARPSYNC.
	Enter(at Where, call *joins.Site)
	// Pass says that lanes have come to a join. A whole warp reports only the joins of block barriers.
	Pass(at Where, join *joins.Join)
}

// Events is a set of the calls that slow generated code down, so that a hook gets them only if it asks.
type Events uint8

// The events that a hook can ask for.
const (
	Accesses Events = 1 << iota // Access, Bulk, TensorMap, Multiply and Signal
	Issues                      // Issue
	Teamwork                    // LackLanes, NameLanes, Release, Enter and Pass
	Indices                     // With Accesses, Access for the instructions of which [IsIndexed] holds
)

// NoHook does nothing. A hook embeds it, and writes only the methods that it needs.
type NoHook struct{}

func (NoHook) Wants() Events                                   { return 0 }
func (NoHook) GridStart(*Grid)                                 {}
func (NoHook) BlockStart(*Block)                               {}
func (NoHook) BlockEnd(*Block)                                 {}
func (NoHook) Issue(Where, int)                                {}
func (NoHook) Access(*Access)                                  {}
func (NoHook) Bulk(Where, warp.Space, uint64, uint32, vec.Use) {}
func (NoHook) TensorMap(Where, uint64, vec.Use)                {}
func (NoHook) Multiply(Where, warp.Operands)                   {}
func (NoHook) Signal(Where, warp.Signal)                       {}
func (NoHook) Converge(Where)                                  {}
func (NoHook) Arrive(Where, int, uint32, bool)                 {}
func (NoHook) ArriveApart(_, _ Where)                          {}
func (NoHook) BarrierDone(*Block, int)                         {}
func (NoHook) Meet(*Block)                                     {}
func (NoHook) LackLanes(Where)                                 {}
func (NoHook) NameLanes(Where, *vec.Row)                       {}
func (NoHook) Release(Where)                                   {}
func (NoHook) Enter(Where, *joins.Site)                        {}
func (NoHook) Pass(Where, *joins.Join)                         {}

// wanting appends the hooks that ask for some events to a list.
func wanting(list, hooks []Hook, events Events) []Hook {
	for _, h := range hooks {
		if h.Wants()&events != 0 {
			list = append(list, h)
		}
	}
	return list
}

// asOne joins the hooks that want [Accesses]. Those calls are so frequent
// that a loop over a list of one hook would slow some kernels by a tenth.
func asOne(hooks []Hook) Hook {
	switch len(hooks) {
	case 0:
		return NoHook{}
	case 1:
		return hooks[0]
	}
	return &accessHooks{list: hooks}
}

// accessHooks passes the calls that [Accesses] stands for to each hook of a list.
type accessHooks struct {
	NoHook
	list []Hook
}

func (all *accessHooks) Access(a *Access) {
	for _, h := range all.list {
		h.Access(a)
	}
}

func (all *accessHooks) Bulk(at Where, space warp.Space, addr uint64, size uint32, use vec.Use) {
	for _, h := range all.list {
		h.Bulk(at, space, addr, size, use)
	}
}

func (all *accessHooks) TensorMap(at Where, addr uint64, use vec.Use) {
	for _, h := range all.list {
		h.TensorMap(at, addr, use)
	}
}

func (all *accessHooks) Multiply(at Where, o warp.Operands) {
	for _, h := range all.list {
		h.Multiply(at, o)
	}
}

func (all *accessHooks) Signal(at Where, s warp.Signal) {
	for _, h := range all.list {
		h.Signal(at, s)
	}
}

// Where names some lanes of a warp at an instruction.
type Where struct {
	Block *Block
	Warp  int
	PC    hw.VA
	Lanes uint32
	// Path is all the lanes that run together, also those that a guard keeps out.
	Path uint32
}

// where names one whole path of a warp.
func (b *Block) where(w int, pc hw.VA, lanes uint32) Where { return Where{b, w, pc, lanes, lanes} }

// Access is a warp's load, store or atomic.
type Access struct {
	Where
	*warp.Access
	Pattern warp.Pattern
	call    *vec.Call
}

// Addr is a lane's address. In shared memory that is an offset.
func (a *Access) Addr(lane int) uint64 { return a.Address(a.call, lane) }

// Rows are the low and high words of the addresses, before a.Offset is added. Shared memory has no high words.
func (a *Access) Rows() (lo, hi *vec.Row) {
	if a.Wide {
		hi = a.call.In(1)
	}
	return a.call.In(0), hi
}

// Stored is one word of what a store writes. Bytes past its size hold anything.
func (a *Access) Stored(word int) *vec.Row { return a.call.In(a.AddressWords() + word) }

// Changes gives the lanes in which a store writes something other than what is there.
func (a *Access) Changes() (lanes uint32) {
	significant := ^uint32(0) >> max(0, 32-8*int(a.Size))
	for word := range a.Words() {
		stored, old := a.Stored(word), a.Stored(a.Words()+word)
		if *stored == *old {
			continue
		}
		for l := range stored {
			// The sum carries if they differ. A branch would often be mispredicted.
			lanes |= uint32((uint64((stored[l]^old[l])&significant)+math.MaxUint32)>>32) << l
		}
	}
	return lanes & a.Lanes
}
