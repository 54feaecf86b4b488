package isa

import (
	"fmt"
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/tensormap"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/box"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

var tensorRanks = map[sass.Mod]int{"1D": 1, "2D": 2, "3D": 3, "4D": 4, "5D": 5}

// A tensorCopy is what one tensor instruction names.
type tensorCopy struct {
	*warp.Tensor
	box.Request
	lane int
	// shared and barrier are addresses, as far as the instruction has them.
	shared, barrier uint32
	// ranks are the blocks that a multicast reaches.
	ranks uint32
}

// onTensor has f run once for the warp. The instruction's first registers hold some addresses, and then coordinates.
func (l *lowering) onTensor(addresses int, f func(c *vec.Call, t *tensorCopy) error) {
	const mapInput, extraInput, sharedInput, barrierInput, originInput = 0, 2, 3, 4, 5
	request := box.Request{Rank: choose(l, tensorRanks, 1), Im2col: l.has("IM2COL"), Gather: l.has("GATHER4")}
	coordinates := request.Rank
	if request.Gather {
		coordinates = len(request.Origin)
	}
	block, mapAddress := l.src[0].UReg, l.src[1].UReg
	in := []vec.V{l.UR(mapAddress), l.UR(after(mapAddress, 1)), l.Const(0), l.Const(0), l.Const(0)}
	if extra := &l.src[2]; extra.Kind == sass.UR && extra.Count == 1 {
		in[extraInput] = l.word(2)
	}
	for i := range addresses {
		in[sharedInput+i] = l.UR(after(block, i))
	}
	if addresses == 1 { // A store reads only its own block's memory.
		in[sharedInput] = l.OwnOffset(in[sharedInput])
	}
	for i := range coordinates {
		in = append(in, l.UR(after(block, addresses+i)))
	}
	l.Call(l.Guard, func(c *vec.Call) (err error) {
		lane := bits.TrailingZeros32(c.Lanes)
		extra := c.In(extraInput)[lane]
		t := tensorCopy{
			Request: request, lane: lane, ranks: extra >> 16,
			shared: c.In(sharedInput)[lane], barrier: c.In(barrierInput)[lane],
		}
		t.Offsets = extra & 0xffff
		for i := range coordinates {
			t.Origin[i] = int32(c.In(originInput + i)[lane])
		}
		t.Tensor, err = warp.CopierOf(c).ReadTensorMap(c, lane, pairAt(c, mapInput, lane))
		if err != nil {
			return err
		}
		return f(c, &t)
	}, 0, in...)
}

// loadTensor is cp.async.bulk.tensor, towards shared memory.
func loadTensor(l *lowering) {
	// Each half of an element that lies outside the tensor gets this, if the map asks for NaN.
	const halfOfNaN = 0x7ff7
	multicast := l.has("MULTICAST")
	l.onTensor(2, func(c *vec.Call, t *tensorCopy) error {
		host := warp.CopierOf(c)
		var fill uint16
		if t.FillNaN {
			fill = halfOfNaN
		}
		packed, err := host.Gather(c, t.lane, t.Tensor, &t.Request, fill)
		if err != nil {
			return err
		}
		d := delivery{addr: t.shared, barrier: t.barrier, multicast: multicast, ranks: t.ranks}
		size := uint32(len(packed))
		if t.Type.IsPadded() { // The gaps do not count.
			size = size / 8 * t.Type.Bits()
		}
		return d.make(c, t.lane, size, func(addr uint32) error { return host.Place(c, t.lane, addr) })
	})
}

// prefetchTensor changes nothing, but its map must be one.
func prefetchTensor(l *lowering) {
	l.ignore("L2")
	l.onTensor(0, func(*vec.Call, *tensorCopy) error { return nil })
}

// storeTensor is cp.async.bulk.tensor, towards global memory.
func storeTensor(l *lowering) {
	l.onTensor(1, func(c *vec.Call, t *tensorCopy) error { return t.scatter(c, copyBytes) })
}

func (t *tensorCopy) scatter(c *vec.Call, move warp.Move) error {
	t.Store = true
	return warp.CopierOf(c).Scatter(c, t.lane, t.Tensor, &t.Request, t.shared, move)
}

// reducedTypes are the types that a tensor reduction can work on.
var reducedTypes = map[tensormap.Type]atomicType{
	tensormap.U32: {size: 4}, tensormap.I32: {size: 4, signed: true},
	tensormap.U64: {size: 8}, tensormap.I64: {size: 8, signed: true},
	tensormap.F16: {size: 4, float: fp.F16}, tensormap.BF16: {size: 4, float: fp.BF16},
	tensormap.F32: {size: 4, float: fp.F32}, tensormap.F32FTZ: {size: 4, float: fp.F32},
	tensormap.TF32: {size: 4, float: fp.F32}, tensormap.TF32FTZ: {size: 4, float: fp.F32},
	tensormap.F64: {size: 8, float: fp.F64},
}

// reduceTensor is cp.reduce.async.bulk.tensor. Only the map says what the type is, so each has its rule made ready.
func reduceTensor(l *lowering) {
	op := l.which(atomicOps...)
	moves := map[tensormap.Type]warp.Move{}
	for element, t := range reducedTypes {
		var trial lowering
		update := trial.update(op, t, element == tensormap.F32FTZ || element == tensormap.TF32FTZ)
		counts := op == mod.INC || op == mod.DEC
		if trial.refused == "" && (!counts || element == tensormap.U32) {
			moves[element] = reducing(update.Func, int(t.unit()))
		}
	}
	l.onTensor(1, func(c *vec.Call, t *tensorCopy) error {
		if move := moves[t.Type]; move != nil {
			return t.scatter(c, move)
		}
		return c.Host.Fault(c, t.lane, hw.ErrBadCommand, fmt.Sprintf("a tensor of %v cannot be reduced by %s", t.Type, op))
	})
}

// controlTensorMaps is UTMACCTL: a prefetch of a tensor map, or the fence that acquires one.
func controlTensorMaps(l *lowering) {
	addr := []vec.V{l.Const(0), l.Const(0)}
	switch l.which("PF", "IV", "IVALL") {
	case "PF":
		return
	case "IV":
		addr = []vec.V{l.UR(l.src[0].UReg), l.UR(after(l.src[0].UReg, 1))}
	}
	l.Call(l.Guard, func(c *vec.Call) error {
		warp.CopierOf(c).AcquireTensorMap(c, pairAt(c, 0, bits.TrailingZeros32(c.Lanes)))
		return nil
	}, 0, addr...)
}
