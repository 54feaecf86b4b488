package isa

import (
	"math/bits"

	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

var bulkSpaces = map[sass.Mod]warp.Space{mod.S: warp.Shared, mod.G: warp.Global}

// copyBulk is cp.async.bulk.
func copyBulk(l *lowering) { l.bulk(copyBytes) }

func copyBytes(destination, source []byte) { copy(destination, source) }

// reduceBulk is cp.reduce.async.bulk.
func reduceBulk(l *lowering) {
	l.ignore(sass.ModRN)
	t := choose(l, atomicTypes, atomicType{size: 4, float: l.format(fp.Format{})})
	if t.float == fp.F64 {
		t.size = 8
	}
	l.bulk(reducing(l.update(l.which(atomicOps...), t, l.has(mod.FTZ)).Func, int(t.unit())))
}

// reducing combines units of 4 or 8 bytes.
func reducing(update vec.UpdateFunc, unit int) warp.Move {
	return func(destination, source []byte) {
		for at := 0; at < len(source); at += unit {
			updateInPlace(destination[at:][:unit], source[at:], update)
		}
	}
}

func prefetchBulk(l *lowering) { l.ignore("L2") }

const bulkUnit = 16

// A bulkEnd is the source or the destination of a bulk copy.
type bulkEnd struct {
	space warp.Space
	addr  uint64
}

// partOf is how many of the size bytes can be moved at once. A misaligned end must fault as a whole.
func (e bulkEnd) partOf(size uint32) uint32 {
	if e.space != warp.Global || e.addr%bulkUnit != 0 {
		return size
	}
	return vec.BeforeSeam(e.addr, size)
}

func moveBulk(c *vec.Call, lane int, to, from bulkEnd, size uint32, move warp.Move) error {
	part := min(to.partOf(size), from.partOf(size))
	source, err := bytesAt(c, lane, from.space, from.addr, part, bulkUnit, vec.Reading)
	if err != nil {
		return err
	}
	destination, err := bytesAt(c, lane, to.space, to.addr, part, bulkUnit, vec.Writing)
	if err != nil {
		return err
	}
	move(destination, source)
	if part == size {
		return nil
	}
	to.addr += uint64(part)
	from.addr += uint64(part)
	return moveBulk(c, lane, to, from, size-part, move)
}

// bulk moves bytes once for the warp. The size counts 16 bytes, and has the ranks of a multicast above it.
// A destination in shared memory is followed by the mbarrier that the bytes are delivered to.
func (l *lowering) bulk(move warp.Move) {
	l.ignore(cacheHints...)
	multicast := l.has("MULTICAST")
	to, from := choose(l, bulkSpaces, warp.Shared), choose(l, bulkSpaces, warp.Shared)
	d, s := l.src[0].UReg, l.src[1].UReg
	sourceLo, sourceHi := l.OwnOffset(l.UR(s)), l.Const(0)
	if from == warp.Global {
		sourceLo, sourceHi = l.UR(s), l.UR(after(s, 1))
	}
	l.Call(l.Guard, func(c *vec.Call) error {
		lane := bits.TrailingZeros32(c.Lanes)
		size := c.In(4)[lane] & 0xffff * bulkUnit
		source := bulkEnd{from, pairAt(c, 2, lane)}
		if to == warp.Global {
			return moveBulk(c, lane, bulkEnd{to, pairAt(c, 0, lane)}, source, size, move)
		}
		d := delivery{addr: c.In(0)[lane], barrier: c.In(1)[lane], multicast: multicast, ranks: c.In(4)[lane] >> 16}
		return d.make(c, lane, size, func(addr uint32) error {
			return moveBulk(c, lane, bulkEnd{warp.Cluster, uint64(addr)}, source, size, move)
		})
	}, 0, l.UR(d), l.UR(after(d, 1)), sourceLo, sourceHi, l.word(2))
}
