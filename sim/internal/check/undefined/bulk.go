package undefined

import (
	"bytes"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A BulkAccess is one lane's use of a run of global or shared memory.
type BulkAccess struct {
	PC         hw.VA
	Warp, Lane int
	Space      warp.Space
	Addr       uint64
	Data       []byte
	Use        vec.Use
}

// bulkSource is the undefined bytes that a bulk copy has read and is about to write.
type bulkSource struct {
	stretches []stretch
	data      []byte
}

// Bulk follows a bulk copy, which asks first for its source and then for its destination, or a barrier object.
// It reports whether global memory has become undefined.
func (b *Block) Bulk(a BulkAccess) (undefinedGlobal bool) {
	if a.Use == vec.Reading {
		b.bulkSource = bulkSource{b.bulkStretches(a), a.Data}
		return false
	}
	source := b.bulkSource
	b.bulkSource = bulkSource{}
	if a.Use == vec.Synchronising {
		source = bulkSource{}
	}
	if a.Use == vec.Writing && b.launch.Kernel.reduces(a.PC) {
		for _, s := range append(source.stretches, b.bulkStretches(a)...) {
			b.report(b.party(usedByAtomic, a.PC, a.Warp, a.Lane), s.from, 0)
		}
		source = bulkSource{}
	}
	if a.Space != warp.Global {
		b.bulkToShared(a, source.stretches)
		return false
	}
	b.bulkToGlobal(a, source)
	return len(source.stretches) > 0
}

// bulkStretches lists the undefined bytes that an access reaches.
func (b *Block) bulkStretches(a BulkAccess) (list []stretch) {
	by := b.party(reading, a.PC, a.Warp, a.Lane)
	if a.Space == warp.Global {
		list = b.globalStretches(hw.Range{Base: hw.VA(a.Addr), Size: uint64(len(a.Data))}, by)
		for _, s := range list {
			b.reloaded(s.from)
		}
		return list
	}
	s, start := b.shadowAt(a.Space, a.Warp, a.Addr)
	shadow := s.bits[start:][:len(a.Data)]
	if bytes.IndexByte(shadow, 0xff) < 0 {
		return nil
	}
	for i, bits := range shadow {
		if bits != 0xff {
			continue
		}
		offset := uint64(i)
		if n := len(list) - 1; offset%4 != 0 && n >= 0 && list[n].offset+list[n].size == offset {
			list[n].size++
			continue
		}
		from := s.noteAt(start + offset).from
		if from.source == 0 {
			from = b.unwrittenShared(start+offset, by)
		}
		list = append(list, stretch{offset, 1, from})
	}
	return list
}

func (b *Block) bulkToShared(a BulkAccess, stretches []stretch) {
	to, start := b.shadowAt(a.Space, a.Warp, a.Addr)
	clear(to.bits[start:][:len(a.Data)])
	b.filling.filled = b.filling.filled && len(stretches) == 0
	for _, s := range stretches {
		for i := range s.size {
			to.undefine(start+s.offset+i, s.from.plus(i&^3))
		}
	}
}

// bulkToGlobal treats each 16 bytes as a thread's store would be treated.
func (b *Block) bulkToGlobal(a BulkAccess, source bulkSource) {
	b.global.define(hw.Range{Base: hw.VA(a.Addr), Size: uint64(len(a.Data))})
	by := b.party(usedAsResult, a.PC, a.Warp, a.Lane)
	for _, s := range source.stretches {
		r := hw.Range{Base: hw.VA(a.Addr + s.offset), Size: s.size}
		fillWithGarbage(source.data[s.offset:][:s.size], uint64(r.Base))
		b.storeGlobal(globalStore{Range: r, from: s.from, by: by, leads: s.offset%16 == 0})
	}
}

// reduces reports whether the bulk operation at pc combines its source with its destination.
func (k *Kernel) reduces(pc hw.VA) bool {
	i, _ := k.blockAt(pc)
	if i < 0 {
		return false
	}
	block := &k.graph.Blocks[i]
	n := block.Start + int(pc-block.Address)/sass.WordSize
	return n < block.End && slices.Contains([]sass.Op{sass.UBLKRED, sass.UTMAREDG, sass.REDAS}, k.ops[n].Opcode)
}
