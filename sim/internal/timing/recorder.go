package timing

import (
	"math/bits"

	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A recorder is a hook of every grid. It writes the traces of the block that the executor is running.
type recorder struct {
	exec.NoHook
	block *block
	// step is the instructions that are running.
	step []*op
	// traces and stepped are the block's.
	traces  [][]record
	stepped bool
	// offset is that of the latest access of global memory.
	offset int32
	// transaction is the access that is being issued, in a block that is stepped.
	transaction *transaction
	coalescer   coalescer
}

func (r *recorder) enter(b *block) {
	r.block, r.traces = b, b.traces
	r.stepped = b.stepped
}

// record adds to a block's traces all that happens in run.
func (r *recorder) record(b *block, run func() error) error {
	alive := b.Alive()
	if b.awake {
		for i := range vec.EachLane(alive) {
			b.traces[i] = append(b.traces[i][:0], b.warps[i].trace...)
		}
	}
	b.hungry = false
	r.enter(b)
	if err := run(); err != nil {
		return err
	}
	r.mark(alive&^b.Alive(), exitRecord)
	if b.awake {
		for i := range vec.EachLane(alive) {
			b.warps[i].trace = b.traces[i]
		}
	}
	b.ops = b.grid.kernel.ops
	if b.Done() {
		b.Block = nil
	}
	return nil
}

func (r *recorder) mark(warps uint32, kind recordKind) {
	for i := range vec.EachLane(warps) {
		r.traces[i] = append(r.traces[i], record(kind))
	}
}

// Follow implements [exec.Follower].
func (r *recorder) Follow(b *exec.Block, warps uint32, instructions []*exec.Instruction) {
	r.step = r.block.grid.chain(instructions)
	step := record(r.step[0].number)<<opShift | record(len(instructions)-1)<<leftShift
	for i := range vec.EachLane(warps) {
		lanes := uint64(bits.OnesCount32(b.Lanes(i)))
		r.traces[i] = append(r.traces[i], step|lanesField.holding(lanes))
	}
}

// Arrive implements [exec.Hook].
func (r *recorder) Arrive(at exec.Where, _ int, _ uint32, _ bool) {
	if !r.stepped {
		r.mark(1<<at.Warp, arrivalRecord)
	}
}

// Meet implements [exec.Hook].
func (r *recorder) Meet(b *exec.Block) {
	if !r.stepped {
		r.mark(b.Alive(), arrivalRecord)
	}
}

// Wants implements [exec.Hook].
func (*recorder) Wants() exec.Events { return exec.Accesses | exec.Indices }

// locate returns the op at a place in the step, and a record that says how many instructions follow it.
func (r *recorder) locate(at *exec.Where) (*op, record) {
	if r.stepped {
		return r.transaction.op, 0
	}
	i := int(at.PC-r.step[0].addr) / sass.WordSize
	return r.step[i], record(len(r.step)-1-i) << leftShift
}

// Access implements [exec.Hook].
func (r *recorder) Access(a *exec.Access) {
	o, access := r.locate(&a.Where)
	lanes := uint64(bits.OnesCount32(a.Lanes))
	access |= record(a.Kind)<<accessKindShift | lanesField.holding(lanes) | sizeField.holding(uint64(a.Size))
	trace := &r.traces[a.Warp]
	switch a.Space {
	case warp.Global:
		*trace = r.appendGlobal(*trace, o, a, access)
	case warp.Local, warp.Constant:
		*trace = append(*trace, access|indexedRecordOf(a))
	default:
		kind := sharedRecord
		if a.Space == warp.Cluster {
			kind = peerRecord
		}
		made, least := o.memo.shared.passes(a, a.Kind < warp.Atomic || o.counts || o.spins)
		*trace = append(*trace, access|record(kind)|passesField.holding(made)|conflictsField.holding(made-least))
	}
	r.flush(trace)
}

// appendGlobal adds the record of an access of global memory, and its spans.
func (r *recorder) appendGlobal(trace []record, o *op, a *exec.Access, access record) []record {
	at := len(trace)
	trace, passes := o.memo.global.digest(append(trace, 0), a, &r.coalescer)
	spans := uint64(len(trace) - at - 1)
	access |= record(globalRecord) | passesField.holding(passes) | spansField.holding(spans)
	if a.Kind >= warp.Atomic {
		// Lanes that meet in one bank of one line take turns, so one line at least waits that long.
		turns := uint64(1)
		if spans < access.get(lanesField) {
			turns = ceilDiv(unmergedPasses(a), spans)
		}
		access |= turnsField.holding(turns)
	}
	if a.Scope > warp.BlockScope {
		access |= farFlag
	}
	if a.Fetch {
		access |= fetchFlag
	}
	if a.Offset <= r.offset {
		access |= tapFlag
	}
	r.offset, trace[at] = a.Offset, access
	return trace
}

// flush hands the access that has just been recorded to the transaction, if the block is stepped.
func (r *recorder) flush(trace *[]record) {
	if r.stepped {
		r.transaction.replay(*trace)
		*trace = (*trace)[:0]
	}
}

// Signal implements [exec.Hook].
func (r *recorder) Signal(at exec.Where, s warp.Signal) {
	if s.Kind == warp.Invalidate {
		_, access := r.locate(&at)
		trace := &r.traces[at.Warp]
		*trace = append(*trace, access|record(invalidateRecord))
		r.flush(trace)
	}
}

// Bulk implements [exec.Hook]. Only a block that is stepped makes bulk copies.
func (r *recorder) Bulk(_ exec.Where, space warp.Space, addr uint64, size uint32, use vec.Use) {
	r.transaction.bulk(space, addr, size, use)
}
