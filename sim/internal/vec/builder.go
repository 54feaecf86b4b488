package vec

import "sync"

// A Builder makes a [Program]. It folds constants, shares equal values and
// drops dead ones, so a meaning can be written in its most general form.
// Values are defined in the active lanes only, unless they are uniform.
type Builder struct {
	// Tag marks the calls added from now on, so that they know their instruction.
	Tag uint32
	// PlainLogic keeps exclusive-or out of logic functions, so that an input which is masked off reaches no result.
	PlainLogic bool

	prog Program
	// shared is an open hash table of the operations that may be shared. A Go map is too slow for this.
	shared  []ID
	folding [4]Row
	slots   slotTable
	whole   bool

	firmCalls int
	// checkpoint and lastExit are the program's length at the latest Checkpoint and MayAbandon.
	checkpoint, lastExit ID
	// Finish reuses these buffers.
	fates []fate
	spare []Op
}

// builders keeps builders for reuse, since allocating their buffers would take a third of a first launch's time.
var builders = sync.Pool{New: func() any { return new(Builder) }}

// NewBuilder starts a program. If whole, it will only run with all lanes active.
func NewBuilder(whole bool) *Builder {
	b, _ := builders.Get().(*Builder)
	b.Tag, b.firmCalls = 0, 0
	b.whole, b.PlainLogic = whole, false
	b.checkpoint, b.lastExit = 0, 0
	b.shared = zeroed(b.shared, 256)
	b.prog = Program{Ops: zeroed(b.prog.Ops, 1), Calls: b.prog.Calls[:0], LastUse: b.prog.LastUse}
	b.MaskConst(0)
	b.MaskConst(AllLanes)
	return b
}

// Release gives up the builder and its program, once the program has been compiled.
func (b *Builder) Release() {
	b.slots.clear()
	clear(b.prog.Calls)
	builders.Put(b)
}

// zeroed is n zero values, in the memory of s if it has room.
func zeroed[T Op | ID | fate | Place](s []T, n int) []T { return append(s[:0], make([]T, n)...) }

// Len counts the operations so far, which must stay within [MaxOps].
func (b *Builder) Len() int { return len(b.prog.Ops) }

func (b *Builder) op(id ID) *Op { return &b.prog.Ops[id] }

func (b *Builder) push(op Op) ID {
	b.prog.Ops = append(b.prog.Ops, op)
	return ID(len(b.prog.Ops) - 1)
}

// share adds an operation, unless the program already has an equal one.
func (b *Builder) share(op Op) ID {
	if n := len(b.shared); 2*b.Len() > n {
		b.prog.LastUse = append(b.prog.LastUse[:0], b.shared...) // LastUse is free until Finish.
		old := b.prog.LastUse
		b.shared = zeroed(b.shared, 4*n)
		for _, id := range old {
			if id != 0 {
				*b.bucket(b.op(id)) = id
			}
		}
	}
	id := b.bucket(&op)
	if *id == 0 {
		*id = b.push(op)
	}
	return *id
}

// bucket returns the place in the hash table that holds op, or that would hold it.
func (b *Builder) bucket(op *Op) *ID {
	const golden = 0x9e3779b97f4a7c15
	h := (uint64(op.Imm)<<32 | uint64(op.Args[0])<<8 | uint64(op.Kind)) * golden
	h = (h>>32 ^ h ^ uint64(op.Args[1])<<16 ^ uint64(op.Args[2])) * golden
	for i := h >> 40; ; i++ {
		if id := &b.shared[i&uint64(len(b.shared)-1)]; *id == 0 || *b.op(*id) == *op {
			return id
		}
	}
}

// pure adds a computation, or its value where all its arguments are constant.
func (b *Builder) pure(kind Kind, imm uint32, args ...ID) ID {
	op := Op{Kind: kind, Imm: imm, Uniform: true}
	copy(op.Args[:], args)
	constant := true
	for _, a := range args {
		arg := b.op(a)
		op.Uniform = op.Uniform && arg.Uniform
		constant = constant && (arg.Kind == Const || arg.Kind == MaskConst)
	}
	if kind == Ballot || kind == Shuffle && b.op(args[1]).Uniform {
		op.Uniform = true
	}
	if constant {
		if id := b.fold(op); id != 0 {
			return id
		}
	}
	return b.share(op)
}

// fold computes an operation on constants, if every lane comes out the same.
func (b *Builder) fold(op Op) ID {
	rows := &b.folding
	for i, a := range op.Args {
		if a != 0 {
			rows[i].fill(b.op(a).Imm)
		}
	}
	out := &rows[3]
	Primitive(op.Kind)(out, &rows[0], &rows[1], &rows[2], op.Imm)
	if op.Kind.IsMask() {
		return b.MaskConst(out[0]).id
	}
	for _, x := range out {
		if x != out[0] {
			return 0
		}
	}
	return b.Const(out[0]).id
}

// Const is x in every lane.
func (b *Builder) Const(x uint32) V { return V{b.share(Op{Kind: Const, Uniform: true, Imm: x})} }

// IsConst gives the value of v if it is known now.
func (b *Builder) IsConst(v V) (uint32, bool) {
	op := b.op(v.id)
	return op.Imm, op.Kind == Const
}

func (b *Builder) is(v V, x uint32) bool {
	c, ok := b.IsConst(v)
	return ok && c == x
}

// Table is a constant for each lane. With [Builder.Shuffle] it is a table of 32 entries.
func (b *Builder) Table(row *Row) V {
	i := 0
	for i < len(b.prog.Tables) && b.prog.Tables[i] != row {
		i++
	}
	if i == len(b.prog.Tables) {
		b.prog.Tables = append(b.prog.Tables, row)
	}
	return V{b.share(Op{Kind: Table, Imm: uint32(i)})}
}

// ShuffleQuad is Shuffle by a table that repeats every four lanes, which takes one host
// vector instead of a row. Its result may go into 32-bit arithmetic and calls, and nowhere else.
func (b *Builder) ShuffleQuad(x, table V) V {
	op := *b.op(table.id)
	op.Uniform = true
	return b.Shuffle(x, V{b.share(op)})
}

var laneNumbers = func() (r Row) {
	for i := range r {
		r[i] = uint32(i)
	}
	return r
}()

// Lane is each lane's number.
func (b *Builder) Lane() V { return b.Table(&laneNumbers) }

// MachineWord is Machine.Words[i], which no program changes.
func (b *Builder) MachineWord(i int) V {
	return V{b.share(Op{Kind: MachineWord, Uniform: true, Imm: uint32(4 * i)})}
}

// Constant is the aligned word at a byte offset from Machine.Constants.
func (b *Builder) Constant(offset uint32) V {
	return V{b.share(Op{Kind: Constant, Uniform: true, Imm: offset})}
}

// ConstantRow is the row at a byte offset from Machine.Constants.
func (b *Builder) ConstantRow(offset uint32) V { return V{b.share(Op{Kind: ConstantRow, Imm: offset})} }

// Decide makes m, in the active lanes, the program's outcome.
func (b *Builder) Decide(m M) {
	b.push(Op{Kind: Decide, Args: [3]ID{b.MaskAnd(m, b.Active()).id}})
}
