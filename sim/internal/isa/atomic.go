package isa

import (
	"cmp"
	"encoding/binary"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// An atomicType is the operand of an atomic: one integer, or a vector of floats.
type atomicType struct {
	size   uint8
	signed bool
	float  fp.Format
}

var atomicTypes = map[sass.Mod]atomicType{
	sass.Mod32: {size: 4}, sass.ModU32: {size: 4}, sass.ModS32: {size: 4, signed: true},
	sass.Mod64: {size: 8}, sass.ModU64: {size: 8}, sass.ModS64: {size: 8, signed: true}, sass.Mod128: {size: 16},
	sass.ModF32: {size: 4, float: fp.F32}, "F32x2": {size: 8, float: fp.F32}, "F32x4": {size: 16, float: fp.F32},
	sass.ModF16x2: {size: 4, float: fp.F16}, "F16x4": {size: 8, float: fp.F16}, "F16x8": {size: 16, float: fp.F16},
	sass.ModBF16x2: {size: 4, float: fp.BF16}, "BF16x4": {size: 8, float: fp.BF16}, "BF16x8": {size: 16, float: fp.BF16},
	sass.ModF64: {size: 8, float: fp.F64},
}

func (t atomicType) isFloat() bool { return t.float != fp.Format{} }

var atomicOps = []sass.Mod{
	mod.ADD, mod.MIN, mod.MAX, mod.INC, mod.DEC, mod.AND, mod.OR, mod.XOR,
	mod.EXCH, mod.CAS, mod.CAST, "ARRIVE",
}

var (
	integerUpdates = map[sass.Mod]vec.Update{
		mod.ADD: vec.AtomicAdd, mod.INC: vec.AtomicInc, mod.DEC: vec.AtomicDec,
		mod.MIN: vec.AtomicMinU, mod.MAX: vec.AtomicMaxU,
		mod.AND: vec.AtomicAnd, mod.OR: vec.AtomicOr, mod.XOR: vec.AtomicXor,
		mod.EXCH: vec.AtomicExchange, mod.CAS: vec.AtomicCompareSwap, mod.CAST: vec.AtomicCompareSwap,
	}
	signedUpdates = map[sass.Mod]vec.Update{mod.MIN: vec.AtomicMinS, mod.MAX: vec.AtomicMaxS}
	floatSums     = map[fp.Format]vec.Update{
		fp.F32: vec.AtomicFloatAdd, fp.F64: vec.AtomicFloatAdd, fp.F16: vec.AtomicHalfAdd, fp.BF16: vec.AtomicBFloatAdd,
	}
)

// unit is how many bytes are updated at once. A vector of floats is atomic only element by element.
func (t atomicType) unit() uint8 {
	if t.isFloat() && t.float != fp.F64 {
		return 4
	}
	return t.size
}

// update returns the rule by which an operation changes one unit of memory.
func (l *lowering) update(op sass.Mod, t atomicType, ftz bool) warp.Update {
	var u vec.Update
	switch halves := t.isFloat() && t.float.Bits() == 16; {
	case op == "ARRIVE":
		return warp.Update{Func: arriveAmpere}
	case halves && op == mod.MIN:
		return extremeOf(t.float, math.Min)
	case halves && op == mod.MAX:
		return extremeOf(t.float, math.Max)
	case !t.isFloat():
		u = integerUpdates[op]
		if t.signed {
			u = cmp.Or(signedUpdates[op], u)
		}
	case op == mod.ADD && t.float == fp.F32 && ftz:
		u = vec.AtomicFlushedAdd
	case op == mod.ADD:
		u = floatSums[t.float]
	}
	if u == vec.NoUpdate {
		l.refuse("the operation %q on this type", op)
	}
	return warp.Update{Primitive: u, Func: u.Func(min(t.unit(), 8))}
}

func extremeOf(f fp.Format, extreme func(x, y float64) float64) warp.Update {
	return warp.Update{Func: vec.Pairwise(func(a, b uint64) uint64 {
		if f.IsNaN(a) {
			a = b
		} else if f.IsNaN(b) {
			b = a
		}
		return f.FromFloat(extreme(f.Value(a), f.Value(b)), fp.Nearest)
	})}
}

// readModifyWrite performs every operation in every space. A card declines some in shared memory, clears
// the predicate, and leaves them to a loop of ptxas's that keeps subnormals. So do we, without the loop.
func readModifyWrite(l *lowering) {
	l.ignore(sass.ModRN, mod.SPIN)
	op := l.which(atomicOps...)
	t := choose(l, atomicTypes, atomicType{size: 4})
	ftz := l.has(mod.FTZ)
	r := l.address(0, l.space, t.size)
	r.Scope = max(l.scope(), warp.BlockScope)
	n := vec.Words(t.size)
	var operands []vec.V
	switch {
	case l.has(mod.POPC), op == "ARRIVE": // Each lane adds one.
		operands = []vec.V{l.Const(1), l.Const(0)}[:min(n, 2)]
		if op == mod.INC {
			op = mod.ADD
		}
	case op == mod.CAS, op == mod.CAST:
		operands = append(l.words(1, n), l.words(2, n)...)
	default:
		operands = l.words(1, n)
	}
	old := l.perform(r, op, t, ftz, operands)
	if op == mod.CAST {
		l.reportSwap(old, operands)
		return
	}
	l.result(old...)
	if l.space == warp.Global {
		l.flag(0, l.False()) // It would say that the bytes are not resident.
	} else {
		l.flag(0, l.True())
	}
}

func (l *lowering) perform(r warp.Ref, op sass.Mod, t atomicType, ftz bool, operands []vec.V) (old []vec.V) {
	kind := warp.Reduction
	for _, o := range l.dst {
		if o.Kind == sass.GPR && !o.IsZero() || op == mod.CAST {
			kind = warp.Atomic
		}
	}
	update, shared := l.update(op, t, ftz), l.update(op, t, false)
	switch t.unit() {
	case 16:
		return l.swapQuad(r, op, operands)
	case t.size:
		return l.Atomic(r, kind, update, shared, operands...)
	}
	l.requireAligned(l.Guard, r, uint32(t.size))
	r.Size = t.unit()
	for _, x := range operands {
		old = append(old, l.Atomic(r, kind, update, shared, x)...)
		r.Offset += int32(r.Size)
	}
	return old
}

// reportSwap is .CAST's result: not the old value, but whether the swap happened.
func (l *lowering) reportSwap(old, expected []vec.V) {
	swapped := l.True()
	for i, v := range old {
		swapped = l.MaskAnd(swapped, l.Compare(vec.Eq, v, expected[i]))
	}
	l.result([]vec.V{l.Bit(swapped), l.Const(0)}[:min(len(old), 2)]...)
	l.flag(0, swapped)
}

// swapQuad is a 16-byte exchange or compare-and-swap.
func (l *lowering) swapQuad(r warp.Ref, op sass.Mod, operands []vec.V) []vec.V {
	if op != mod.EXCH && op != mod.CAS {
		l.refuse("modifier .128")
	}
	l.Polls = true
	if r.Space != warp.Generic {
		return l.swapQuadIn(r.Space, l.Guard, l.effective(r), op, operands)
	}
	addr := l.effective(r)
	shared := l.inWindow(addr, warp.SharedBaseLoWord)
	space, offset := warp.Shared, []vec.V{l.Sub(addr[0], l.MachineWord(warp.SharedBaseLoWord)), l.Const(0)}
	if l.Clustered {
		shared = l.InCluster(addr[1])
		space, offset[0] = warp.Cluster, addr[0]
	}
	old := l.swapQuadIn(warp.Global, l.MaskAndNot(l.Guard, shared), addr, op, operands)
	for i, v := range l.swapQuadIn(space, l.MaskAnd(l.Guard, shared), offset, op, operands) {
		old[i] = l.Select(shared, v, old[i])
	}
	return old
}

func (l *lowering) swapQuadIn(space warp.Space, when vec.M, addr []vec.V, op sass.Mod, operands []vec.V) []vec.V {
	replacement := 2 + len(operands) - 4
	return l.Call(when, eachLane(func(c *vec.Call, lane int) error {
		data, err := bytesAt(c, lane, space, pairAt(c, 0, lane), 16, 16, vec.Synchronising)
		if err != nil {
			return err
		}
		warp.QuadLock(data).Lock()
		defer warp.QuadLock(data).Unlock()
		equal := true
		for i := range 4 {
			c.Out(i)[lane] = binary.LittleEndian.Uint32(data[4*i:])
			equal = equal && c.Out(i)[lane] == c.In(2 + i)[lane]
		}
		for i := 0; i < 4 && (equal || op == mod.EXCH); i++ {
			binary.LittleEndian.PutUint32(data[4*i:], c.In(replacement + i)[lane])
		}
		return nil
	}), 4, append(addr[:2:2], operands...)...)
}

// updateInPlace is an atomic on 4 or 8 aligned bytes that other workers may be updating too.
func updateInPlace(memory, operand []byte, update vec.UpdateFunc) {
	for done := false; !done; {
		if len(memory) == 8 {
			p := (*atomic.Uint64)(unsafe.Pointer(&memory[0]))
			old := p.Load()
			done = p.CompareAndSwap(old, update(old, binary.LittleEndian.Uint64(operand), 0))
		} else {
			p := (*atomic.Uint32)(unsafe.Pointer(&memory[0]))
			old := p.Load()
			done = p.CompareAndSwap(old, uint32(update(uint64(old), uint64(binary.LittleEndian.Uint32(operand)), 0)))
		}
	}
}

// bytesAt returns the bytes of shared or global memory at one lane's address.
func bytesAt(c *vec.Call, lane int, space warp.Space, addr uint64, size, align uint32, use vec.Use) ([]byte, error) {
	switch space {
	case warp.Shared:
		return c.Host.SharedBytes(c, lane, uint32(addr), size, align, use)
	case warp.Cluster:
		return warp.CopierOf(c).ClusterBytes(c, lane, uint32(addr), size, align, use)
	}
	return c.Host.GlobalBytes(c, lane, addr, size, align, use)
}
