package warp

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Space is an address space.
type Space uint8

// The spaces. An [Access] is never Generic: each lane goes to the space that its address means.
const (
	Global Space = iota
	Shared
	Local
	Constant
	Generic
	// Cluster is the shared memory of every block in the cluster. An address has the block's rank on top.
	Cluster
)

func (s Space) String() string {
	return [...]string{"global", "shared", "local", "constant", "generic", "cluster"}[s]
}

// Scope is the threads among which an access or a fence is strong.
type Scope uint8

// The scopes. A Weak access is an ordinary one.
const (
	Weak Scope = iota
	BlockScope
	DeviceScope
	SystemScope
)

// Ref is the memory that each lane of an instruction addresses.
type Ref struct {
	Space Space
	// Lo and Hi are the address less Offset. Hi counts only in Global and Generic.
	Lo, Hi vec.V
	Offset int32
	Bank   uint8 // in Constant
	Size   uint8 // 1, 2, 4, 8 or 16 bytes
	Signed bool  // a load of 1 or 2 bytes extends its sign
	Scope  Scope
	// Async marks the two halves of a cp.async, which no thread may rely on until its group is waited for.
	Async bool
}

// AccessKind says what an access does.
type AccessKind uint8

// The kinds of access.
const (
	Load AccessKind = iota
	Store
	Atomic    // returns the old value
	Reduction // an atomic whose old value nobody reads
)

func (k AccessKind) String() string { return [...]string{"load", "store", "atomic", "atomic"}[k] }

// An Update makes an atomic's new value. Without a primitive, only Go can perform it.
type Update struct {
	Primitive vec.Update
	Func      vec.UpdateFunc
}

// Access is one instruction's use of one space. Its call's inputs are the low
// word of the address, the high word if Global, and the words of each operand.
type Access struct {
	vec.Access
	Space Space
	Kind  AccessKind
	Scope Scope
	Async bool
	// Fetch marks a load of texels, which goes through a cache that stores do not reach.
	Fetch bool
	// NewValue computes what an atomic stores.
	NewValue vec.UpdateFunc
}

// Load gives the words that each lane reads: one, two or four.
func (b *Builder) Load(r Ref) []vec.V {
	b.Polls = b.Polls || r.Scope != Weak
	return b.access(b.Guard, r, Access{Kind: Load}, nil)
}

// Store writes each lane's words. Where lanes collide, the highest wins.
func (b *Builder) Store(r Ref, words ...vec.V) { b.access(b.Guard, r, Access{Kind: Store}, words) }

// Atomic updates 4 or 8 bytes for each lane in turn, and gives their old words. The operands are
// the words of x, then those of y if there is one. In a Generic space, shared is the update for shared memory.
func (b *Builder) Atomic(r Ref, kind AccessKind, update, shared Update, operands ...vec.V) []vec.V {
	b.Polls = b.Polls || kind == Atomic
	apply := func(when vec.M, r Ref, u Update) []vec.V {
		a := Access{Kind: kind, NewValue: u.Func}
		a.Update, a.WithHost = u.Primitive, r.Scope == SystemScope
		return b.access(when, r, a, operands)
	}
	if r.Space != Generic {
		return apply(b.Guard, r, update)
	}
	return b.generic(b.Guard, r, func(when vec.M, r Ref) []vec.V {
		if r.Space == Shared || r.Space == Cluster {
			return apply(when, r, shared)
		}
		return apply(when, r, update)
	})
}

// access turns a reference to any space into accesses to the windows that generated code knows.
func (b *Builder) access(when vec.M, r Ref, a Access, operands []vec.V) []vec.V {
	results := b.route(when, r, a, operands)
	if b.AfterAccess != nil && r.Space != Generic && b.err == nil {
		b.AfterAccess(&Accessed{when, r, a.Kind, slices.Clone(operands), slices.Clone(results), a.Update, a.NewValue})
	}
	return results
}

func (b *Builder) route(when vec.M, r Ref, a Access, operands []vec.V) []vec.V {
	if r.Size > 16 || bits.OnesCount8(r.Size) != 1 || a.Kind >= Atomic && r.Size != 4 && r.Size != 8 {
		b.unsupported("an access of %d bytes", r.Size)
		return b.Call(b.False(), nil, vec.Words(r.Size))
	}
	a.Space, a.Async = r.Space, r.Async
	a.Scope, a.Ordered = r.Scope, r.Scope != Weak
	a.Size, a.Signed = r.Size, r.Signed
	a.Store = a.Kind == Store
	a.Offset = r.Offset
	if b.BeforeAccess != nil && r.Space != Generic {
		b.BeforeAccess(when, r, a.Kind)
	}
	switch r.Space {
	case Generic:
		return b.generic(when, r, func(when vec.M, r Ref) []vec.V { return b.access(when, r, a, operands) })
	case Local:
		return b.local(when, r, a, operands)
	case Constant:
		if r.Bank >= Banks {
			b.unsupported("constant bank %d", r.Bank)
		}
		// The offset wraps within its bank.
		addr := b.And(b.Add(r.Lo, b.Const(uint32(r.Offset))), b.Const(BankBytes-1))
		a.Offset, a.Window.Index = int32(r.Bank%Banks)*BankBytes, ConstantWindow
		return b.perform(when, a, addr)
	case Shared, Cluster:
		a.Window.Index = SharedWindow
		return b.perform(when, a, append([]vec.V{r.Lo}, operands...)...)
	}
	a.Wide = true
	return b.perform(when, a, append([]vec.V{r.Lo, r.Hi}, operands...)...)
}

// perform adds an access, with the call that reports it if the backend watches it.
func (b *Builder) perform(when vec.M, a Access, in ...vec.V) []vec.V {
	watch, address := b.backend.Watch(&a), in[:a.AddressWords()]
	if watch == nil {
		return b.transfer(when, a, in)
	}
	pattern := []vec.V{b.Pattern(when, a.Size, address)}
	plain := a.Kind <= Store && a.Scope == Weak && !a.Async
	tell := func(old []vec.V) (movable bool) {
		if plain {
			return b.callPlain(when, watch, slices.Concat(in, old, pattern)...)
		}
		b.Call(when, watch, 0, slices.Concat(in, old, pattern)...)
		return false
	}
	if a.Kind != Store {
		old := b.transfer(when, a, in)
		if tell(nil) && a.Space == Shared {
			load := watchedLoad{a, watch, when, in[0], old, b.addr, b.Len(), b.orderingCalls()}
			b.watchedLoads = append(b.watchedLoads, load)
		}
		return old
	}
	// Reading first checks the addresses, and shows what the store will replace.
	read := a
	read.Store = false
	tell(b.transfer(b.unlessTerse(when), read, address))
	return b.transfer(when, a, in)
}

func (b *Builder) unlessTerse(when vec.M) vec.M {
	return b.MaskAndNot(when, b.NonZero(b.MachineWord(TerseWord)))
}

// transfer moves the data.
func (b *Builder) transfer(when vec.M, a Access, in []vec.V) []vec.V {
	t := Transfer{When: when, Access: &a, In: in, Func: b.backend.Access(&a), builder: b}
	if b.Sentry != nil {
		return b.Sentry.Transfer(t)
	}
	return t.Add(t.Func)
}

// generic sends each lane to the space whose window holds its address, or else to global memory.
func (b *Builder) generic(when vec.M, r Ref, access func(vec.M, Ref) []vec.V) []vec.V {
	addr := b.Add64(b.Join(r.Lo, r.Hi), b.Const64(uint64(int64(r.Offset))))
	window := func(space Space, word int) (vec.M, Ref) {
		inner := r
		inner.Space = space
		inner.Lo, inner.Offset = b.Sub(b.Lo(addr), b.MachineWord(word)), 0
		// A window is aligned to its size, so no borrow reaches the high word.
		inside := b.MaskAnd(b.Compare(vec.Eq, b.Hi(addr), b.MachineWord(word+1)),
			b.Compare(vec.LtU, inner.Lo, b.Const(WindowBytes)))
		return b.MaskAnd(when, inside), inner
	}
	inShared, shared := window(Shared, SharedBaseLoWord)
	inLocal, local := window(Local, LocalBaseLoWord)
	inGlobal := b.MaskAndNot(when, b.MaskOr(inShared, inLocal))
	inPeer, peer := b.False(), r
	if b.Clustered {
		inPeer = b.MaskAnd(inGlobal, b.InCluster(b.Hi(addr)))
		inGlobal = b.MaskAndNot(inGlobal, inPeer)
	}
	r.Space = Global
	out := access(inGlobal, r)
	if b.Clustered {
		peer.Space = Cluster
		peer.Lo, peer.Offset = b.Lo(addr), 0
		for i, v := range access(inPeer, peer) {
			out[i] = b.Select(inPeer, v, out[i])
		}
	}
	fromShared, fromLocal := access(inShared, shared), access(inLocal, local)
	for i := range out {
		out[i] = b.Select(inShared, fromShared[i], b.Select(inLocal, fromLocal[i], out[i]))
	}
	return out
}
