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
	step []*exec.Instruction
	// offset is that of the latest access of global memory.
	offset int32
	// transaction is the access that is being issued, in a block that is stepped.
	transaction *transaction
}

const (
	// feedLength is how many instructions a block runs ahead before its loops stop.
	feedLength = 512
	// A warp with wellFed records unread does not run further ahead, so traces stay short however warps drift apart.
	wellFed = 256
)

// feed runs those of the SM's blocks ahead that have yet to start, or that have a warp at the end of its trace.
func (s *sm) feed() error {
	if !s.hungry {
		return nil
	}
	s.hungry = false
	for _, b := range s.blocks {
		if b.hunger == sated {
			continue
		}
		fresh := b.hunger == unstarted
		if fresh {
			b.Block = b.grid.run.StartBlock(b.index, s.id)
		}
		var warps uint32
		for i := range b.warps {
			warps |= uint32(b2i(len(b.warps[i].trace) < wellFed)) << i
		}
		if err := s.machine.recorder.record(b, func() error { return b.Advance(warps, feedLength) }); err != nil {
			return err
		}
		if fresh {
			s.unwoken = append(s.unwoken, b)
		}
	}
	return nil
}

// record adds to a block's traces all that happens in run.
func (r *recorder) record(b *block, run func() error) error {
	alive := b.Alive()
	for i := range vec.EachLane(alive) {
		b.traces[i] = append(b.traces[i][:0], b.warps[i].trace...)
	}
	r.block, b.hunger = b, sated
	if err := run(); err != nil {
		return err
	}
	r.mark(alive&^b.Alive(), exitRecord)
	for i := range vec.EachLane(alive) {
		b.warps[i].trace = b.traces[i]
	}
	b.ops = b.grid.kernel.ops
	if b.Done() {
		b.Block = nil
	}
	return nil
}

func (r *recorder) mark(warps uint32, kind recordKind) {
	for i := range vec.EachLane(warps) {
		r.block.traces[i] = append(r.block.traces[i], record(kind))
	}
}

// Follow implements [exec.Follower].
func (r *recorder) Follow(b *exec.Block, warps uint32, instructions []*exec.Instruction) {
	r.step = instructions
	first := r.block.grid.chain(instructions)
	step := record(first.number)<<opShift | record(len(instructions)-1)<<leftShift
	for i := range vec.EachLane(warps) {
		lanes := uint64(bits.OnesCount32(b.Lanes(i)))
		r.block.traces[i] = append(r.block.traces[i], step|lanesField.holding(lanes))
	}
}

// Arrive implements [exec.Hook].
func (r *recorder) Arrive(at exec.Where, _ int, _ uint32, _ bool) {
	if !r.block.stepped {
		r.mark(1<<at.Warp, arrivalRecord)
	}
}

// Meet implements [exec.Hook].
func (r *recorder) Meet(b *exec.Block) {
	if !r.block.stepped {
		r.mark(b.Alive(), arrivalRecord)
	}
}

// Wants implements [exec.Hook].
func (*recorder) Wants() exec.Events { return exec.Accesses }

// locate returns the op at a place in the step, and a record that says how many instructions follow it.
func (r *recorder) locate(at *exec.Where) (*op, record) {
	if r.block.stepped {
		return r.transaction.op, 0
	}
	i := int(at.PC-r.step[0].Addr) / sass.WordSize
	return r.block.grid.kernel.ops[r.step[i].Number], record(len(r.step)-1-i) << leftShift
}

// Access implements [exec.Hook].
func (r *recorder) Access(a *exec.Access) {
	o, access := r.locate(&a.Where)
	lanes := uint64(bits.OnesCount32(a.Lanes))
	access |= record(a.Kind)<<accessKindShift | lanesField.holding(lanes) | sizeField.holding(uint64(a.Size))
	trace := &r.block.traces[a.Warp]
	if a.Space == warp.Global {
		*trace = r.appendGlobal(*trace, o, a, access)
	} else {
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
	trace, passes := o.memo.global.digest(append(trace, 0), a)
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
	if r.block.stepped {
		r.transaction.replay(*trace)
		*trace = (*trace)[:0]
	}
}

// Signal implements [exec.Hook].
func (r *recorder) Signal(at exec.Where, s warp.Signal) {
	if s.Kind == warp.Invalidate {
		_, access := r.locate(&at)
		trace := &r.block.traces[at.Warp]
		*trace = append(*trace, access|record(invalidateRecord))
		r.flush(trace)
	}
}

// Bulk implements [exec.Hook]. Only a block that is stepped makes bulk copies.
func (r *recorder) Bulk(_ exec.Where, space warp.Space, addr uint64, size uint32, use vec.Use) {
	r.transaction.bulk(space, addr, size, use)
}
