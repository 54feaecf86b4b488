package undefined

import (
	"math/bits"
	"strings"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A globalStore is some undefined bytes that a thread puts in global memory.
type globalStore struct {
	hw.Range
	from origin
	by   report.Party
	// leads says that they begin what the thread stores. Padding follows data, so only such bytes can be a result.
	leads bool
	// publishes says that they are meant for other threads. The last tile of a
	// single-pass scan publishes a sum over items that do not exist, which nobody reads.
	publishes bool
}

// storeGlobal reports a store, or else has global memory remember it.
func (b *Block) storeGlobal(s globalStore) {
	if b.spoils() {
		return
	}
	hosts := b.space.HostVisible(s.Base)
	hostsResult := hosts && s.leads && b.sourceOf(s.from).kind != fromBuffer
	if hostsResult || s.from.isComputed() && (hosts || !s.publishes) {
		b.report(s.by, s.from, s.Base)
		return
	}
	if hosts {
		return
	}
	if s.leads || s.from.isComputed() {
		s.from = b.stored(s)
	}
	b.global.undefine(s.Range, s.from)
}

func (t *Tracer) storeToGlobal(a *warp.Access, words []vec.ID, lanes uint32) {
	c, size := &t.machine.Call, uint64(a.Size)
	wordSize := min(size, 4)
	printing := t.inPrintf()
	for lane := range vec.EachLane(lanes) {
		addr := a.Address(c, lane)
		t.block.global.define(hw.Range{Base: hw.VA(addr), Size: size})
		for i, id := range words {
			taint := t.taints[id]
			if taint == nil {
				continue
			}
			undefined := taint.bits[lane] & (allBits >> (32 - 8*wordSize))
			if undefined == 0 {
				continue
			}
			if printing {
				t.block.report(t.block.party(usedByPrintf, t.state.lastLocalStore, t.warp, lane), taint.origin(lane), 0)
				continue
			}
			// A struct may be copied a word at a time, and its padding may then be the upper word of a pair.
			inArray := lane > 0 && lanes>>(lane-1)&1 != 0 && a.Address(c, lane-1)+size == addr
			s := globalStore{
				Range:     hw.Range{Base: hw.VA(addr) + hw.VA(4*i), Size: wordSize},
				from:      taint.origin(lane),
				leads:     i == 0 && undefined&1 != 0 && (addr%8 == 0 || inArray),
				publishes: a.Scope == warp.DeviceScope,
			}
			if s.leads || s.from.isComputed() {
				s.by = t.block.party(usedAsResult, t.pc, t.warp, lane)
			}
			t.storeWord(s, undefined)
		}
	}
}

// storeWord keeps a byte undefined only if all its bits are, so that setting a bit field defines it.
func (t *Tracer) storeWord(s globalStore, undefined uint32) {
	b := t.block
	hostOf(&t.machine.Call).CloseWindows()
	firstByte := uint64(firstOf(undefined) / 8)
	size := uint64(bits.Len32(undefined)+7)/8 - firstByte
	solid := undefined == allBits>>(32-8*size)<<(8*firstByte)
	if solid || s.from.isComputed() || s.leads && b.sourceOf(s.from).kind != fromBuffer {
		s.Range = hw.Range{Base: s.Base + hw.VA(firstByte), Size: size}
		b.storeGlobal(s)
		return
	}
	for i := range size {
		if byte(undefined>>(8*(firstByte+i))) == 0xff {
			b.storeGlobal(globalStore{Range: hw.Range{Base: s.Base + hw.VA(firstByte+i), Size: 1}, from: s.from.plus(i)})
		}
	}
}

// inPrintf reports whether the instruction in hand belongs to the runtime's half of printf.
func (t *Tracer) inPrintf() bool {
	function, _ := t.block.space.Code(t.pc)
	return strings.HasSuffix(function.Name, "vprintf")
}
