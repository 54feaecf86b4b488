package undefined

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/box"
)

// This file follows tensor copies, which rearrange their bytes on the way.

// UseAsAddress reports the undefined bytes of a tensor map.
func (b *Block) UseAsAddress(a BulkAccess) {
	if stretches := b.bulkStretches(a); len(stretches) > 0 {
		b.report(b.party(usedByAddress, a.PC, a.Warp, a.Lane), stretches[0].from, hw.VA(a.Addr+stretches[0].offset))
	}
}

// AnyDefined reports whether some global memory holds any byte of data.
func (b *Block) AnyDefined(r hw.Range) bool {
	defined := r.Size
	for part := range b.global.undefinedIn(r) {
		defined -= part.Size
	}
	return defined > 0
}

// BeginBox starts a load.
func (b *Block) BeginBox() { b.gathered = b.gathered[:0] }

// GatherRun notes the undefined bytes of one run of a load, which lies at an offset of the packed box.
func (b *Block) GatherRun(a BulkAccess, offset uint32) {
	for _, s := range b.bulkStretches(a) {
		s.offset += uint64(offset)
		b.gathered = append(b.gathered, s)
	}
}

// PlaceBox follows the runs that have been gathered to the shared memory of their owner.
func (b *Block) PlaceBox(owner *Block, shape *box.Box, start uint32) {
	for addr, size := range shape.Pieces(start) {
		clear(owner.shared.bits[addr:][:size])
	}
	for _, s := range b.gathered {
		for i := range s.size {
			owner.shared.undefine(uint64(shape.Place(start, uint32(s.offset+i))), s.from.plus(i&^3))
		}
	}
}

// ReadRun makes one run of a store the source of the next [Block.Bulk].
// The access has the address of the box, and the data of the run, which lies at an offset of the packed box.
func (b *Block) ReadRun(a BulkAccess, shape *box.Box, offset uint32) {
	b.bulkSource = bulkSource{data: a.Data}
	chunk := a
	for done := 0; done < len(a.Data); done += box.ChunkBytes {
		chunk.Addr = uint64(shape.Place(uint32(a.Addr), offset+uint32(done)))
		chunk.Data = a.Data[done:min(done+box.ChunkBytes, len(a.Data))]
		for _, s := range b.bulkStretches(chunk) {
			s.offset += uint64(done)
			b.bulkSource.stretches = append(b.bulkSource.stretches, s)
		}
	}
}
