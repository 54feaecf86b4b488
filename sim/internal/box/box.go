// Package box works out which bytes a tensor copy moves, and moves them between their order in a
// tensor and their order in shared memory. docs/tensor-maps.md says how each rule is known.
package box

import (
	"errors"
	"fmt"
	"iter"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/tensormap"
)

const (
	// ChunkBytes stay together under any swizzle.
	ChunkBytes = 16
	// Align is the alignment of a box in shared memory. A swizzle's pattern changes after so many bytes.
	Align = 128
	// maxBytes is more than any block's shared memory.
	maxBytes = 256 << 10
)

// A Request is what an instruction asks of a map.
type Request struct {
	Rank   int
	Origin [tensormap.MaxRank]int32
	Im2col bool
	// Offsets packs the filter's offset along each dimension of space, for an im2col load.
	Offsets uint32
	Store   bool
	// Gather makes the origin a column and four rows.
	Gather bool
}

// A Run is bytes that lie together both in the tensor and in the packed box.
type Run struct {
	Global       uint64
	Offset, Size uint32
	// Overhang counts the last bytes of a store's run that lie past the end of its row.
	Overhang uint32
}

// A Box is the bytes of one copy. Packed, they are rows with no padding and no swizzle.
type Box struct {
	// Runs cover the part that lies inside the tensor, and a store's overhang, in the packed order.
	Runs []Run
	// Bytes is the packed size. It includes the gaps between the elements of a padded type.
	Bytes uint32

	rowBytes, pitch uint32
	// rowEnd is the size of a row of the tensor, and reach is how many bytes from its start the copy can touch.
	rowEnd, reach int64
	// swizzle has the bits of an address that the swizzle may change.
	swizzle uint32
}

// A tensor is a map with its address.
type tensor struct {
	*tensormap.Map
	base uint64
}

// Locate makes b the box of a request, in the memory that b has. It refuses what a card would.
func (b *Box) Locate(m *tensormap.Map, base hw.VA, r *Request) error {
	if err := check(m, r); err != nil {
		return err
	}
	b.Runs = b.Runs[:0]
	b.swizzle = max(m.Swizzle, ChunkBytes) - ChunkBytes
	b.rowEnd = m.RowBytes(int64(m.Dims[0]))
	b.reach = b.rowEnd
	if r.Store { // An H100 writes whole chunks, even past the end of a row.
		b.reach = (b.rowEnd + ChunkBytes - 1) / ChunkBytes * ChunkBytes
	}
	t := tensor{m, uint64(base)}
	switch {
	case r.Im2col:
		return b.locatePixels(t, r)
	case r.Gather:
		return b.locateRows(t, r)
	}
	return b.locateTile(t, r)
}

func check(m *tensormap.Map, r *Request) error {
	step := int32(max(ChunkBytes*8/m.RowBytes(8), 1))
	if m.Type.IsPadded() {
		step = tensormap.PaddedRow
	}
	switch {
	case len(m.Dims) != r.Rank:
		return fmt.Errorf("the copy gives %d coordinates, and the tensor has %d dimensions", r.Rank, len(m.Dims))
	case r.Im2col && m.Im2col == nil:
		return errors.New("an im2col copy cannot use a tiled map")
	case !r.Im2col && m.Im2col != nil:
		return errors.New("a tiled copy cannot use an im2col map")
	case r.Gather && (r.Rank != 2 || m.Box[1] != 1):
		return fmt.Errorf("a gather needs a box of one row in two dimensions, and this one is %v", m.Box)
	case r.Store && m.Type.IsPadded():
		return fmt.Errorf("%w: a store to a tensor of %v", errors.ErrUnsupported, m.Type)
	case r.Origin[0]%step != 0:
		return fmt.Errorf("the box starts at element %d of its rows, which is not a multiple of %d", r.Origin[0], step)
	}
	for i, coordinate := range r.Origin[:r.Rank] {
		if r.Store && coordinate < 0 {
			return fmt.Errorf("a store cannot start outside the tensor, and its coordinate %d is %d", i, coordinate)
		}
	}
	return nil
}

// shape sets the sizes of a box of so many rows. Under a swizzle, a narrower row still takes the whole span.
func (b *Box) shape(t tensor, width uint32, rows uint64) error {
	rowBytes := uint32(t.RowBytes(int64(width)))
	if t.Type.IsPadded() {
		rowBytes = width
	}
	b.rowBytes, b.pitch = rowBytes, rowBytes
	if t.Interleave == 0 {
		b.pitch = max(rowBytes, t.Swizzle)
	}
	if size := rows * uint64(b.pitch); size > maxBytes {
		return fmt.Errorf("a box of %d bytes fits in no block's shared memory", size)
	}
	b.Bytes = uint32(rows) * rowBytes
	return nil
}

// A position has a coordinate for each dimension.
type position [tensormap.MaxRank]int64

func positionOf(r *Request) (p position) {
	for i, coordinate := range r.Origin {
		p[i] = int64(coordinate)
	}
	return p
}

func (b *Box) locateTile(t tensor, r *Request) error {
	var size [tensormap.MaxRank]uint32
	copy(size[:], t.Box)
	if t.Interleave != 0 { // The last dimension but one is the channels, of which a copy takes one slice.
		size[r.Rank-2] = 1
	}
	count := func(i int) uint32 { return (size[i] + t.Steps[i] - 1) / t.Steps[i] }
	// Only interleaved slices can be skipped along the first dimension. Each is then a row of its own.
	first, width := 1, t.Box[0]
	if t.Interleave != 0 && t.Steps[0] > 1 {
		first, width = 0, 1
	}
	rows := uint64(1)
	for i := first; i < r.Rank; i++ {
		rows *= uint64(count(i))
	}
	if err := b.shape(t, width, rows); err != nil {
		return err
	}
	origin := positionOf(r)
	at := origin
	for offset := uint32(0); offset < b.Bytes; offset += b.rowBytes {
		b.addRow(t, &at, offset)
		for i := first; i < r.Rank; i++ {
			at[i] += int64(t.Steps[i])
			if at[i] < origin[i]+int64(size[i]) {
				break
			}
			at[i] = origin[i]
		}
	}
	return nil
}

func (b *Box) locateRows(t tensor, r *Request) error {
	rows := r.Origin[1:]
	if err := b.shape(t, t.Box[0], uint64(len(rows))); err != nil {
		return err
	}
	for i, row := range rows {
		b.addRow(t, &position{int64(r.Origin[0]), int64(row)}, uint32(i)*b.rowBytes)
	}
	return nil
}

// locatePixels walks the places at which a filter may start, within the map's corners and on through the images.
func (b *Box) locatePixels(t tensor, r *Request) error {
	c, images := t.Im2col, r.Rank-1
	if err := b.shape(t, c.Channels, uint64(c.Pixels)); err != nil {
		return err
	}
	start, bits := positionOf(r), tensormap.PixelBits(r.Rank)
	for offset := uint32(0); offset < b.Bytes; offset += b.rowBytes {
		at := start
		for i := 1; i < images; i++ {
			at[i] += int64(r.Offsets >> ((i - 1) * bits) & (1<<bits - 1))
		}
		b.addRow(t, &at, offset)
		t.nextPixel(&start, images)
	}
	return nil
}

func (t tensor) nextPixel(at *position, images int) {
	for i := 1; i < images; i++ {
		at[i] += int64(t.Steps[i])
		if at[i] < int64(t.Dims[i])+int64(t.Im2col.Upper[i-1]) {
			return
		}
		at[i] = int64(t.Im2col.Lower[i-1])
	}
	at[images] += int64(t.Steps[images])
}

// addRow adds the part of a row that lies inside the tensor. Addresses wrap around, and ragged tensors rely on that.
func (b *Box) addRow(t tensor, at *position, offset uint32) {
	addr := t.base
	for i, stride := range t.Strides {
		if uint64(at[i+1]) >= t.Dims[i+1] {
			return
		}
		addr += uint64(at[i+1]) * stride
	}
	if t.Type.IsPadded() {
		b.addPaddedRow(t, addr, at[0], offset)
		return
	}
	start := t.RowBytes(at[0])
	first, end := max(start, 0), min(start+int64(b.rowBytes), b.reach)
	if first >= end {
		return
	}
	run := Run{Global: addr + uint64(first), Offset: offset + uint32(first-start), Size: uint32(end - first)}
	run.Overhang = uint32(max(end-b.rowEnd, 0))
	if n := len(b.Runs) - 1; n >= 0 && run.Overhang == 0 && b.Runs[n].leadsTo(run) {
		b.Runs[n].Size += run.Size
		return
	}
	b.Runs = append(b.Runs, run)
}

// addPaddedRow gives each chunk 16 elements. Such a row lies wholly inside its tensor, or wholly outside.
func (b *Box) addPaddedRow(t tensor, addr uint64, first int64, offset uint32) {
	if uint64(first) >= t.Dims[0] {
		return
	}
	for i := int64(0); i < tensormap.PaddedRow; i += ChunkBytes {
		global := addr + uint64(t.RowBytes(first+i))
		b.Runs = append(b.Runs, Run{Global: global, Offset: offset + uint32(i), Size: uint32(t.RowBytes(ChunkBytes))})
	}
}

func (r Run) leadsTo(next Run) bool {
	return r.Global+uint64(r.Size) == next.Global && r.Offset+r.Size == next.Offset
}

// swizzled is where the byte meant for an address goes. The pattern follows the address, and not the place in the box.
func (b *Box) swizzled(addr uint32) uint32 { return addr ^ addr/Align*ChunkBytes&b.swizzle }

// Place is the address of a packed byte, in a box that starts at the given address of shared memory.
func (b *Box) Place(start, offset uint32) uint32 {
	return b.swizzled(start + offset/b.rowBytes*b.pitch + offset%b.rowBytes)
}

// Pieces yields the address and size of each stretch of shared memory that the box takes.
func (b *Box) Pieces(start uint32) iter.Seq2[uint32, uint32] {
	return func(yield func(uint32, uint32) bool) {
		if b.pitch == b.rowBytes && b.Bytes%(b.swizzle+ChunkBytes) == 0 {
			yield(start, b.Bytes)
			return
		}
		for offset := uint32(0); offset < b.Bytes; offset += ChunkBytes {
			if !yield(b.Place(start, offset), ChunkBytes) {
				return
			}
		}
	}
}

type chunk = [ChunkBytes]byte

// Unpack puts the packed bytes in their places in shared memory.
func (b *Box) Unpack(shared []byte, start uint32, packed []byte) {
	for row := start; len(packed) > 0; row += b.pitch {
		for addr := row; addr < row+b.rowBytes; addr += ChunkBytes {
			*(*chunk)(shared[b.swizzled(addr):]) = chunk(packed)
			packed = packed[ChunkBytes:]
		}
	}
}

// Pack is the inverse of Unpack.
func (b *Box) Pack(packed, shared []byte, start uint32) {
	for row := start; len(packed) > 0; row += b.pitch {
		for addr := row; addr < row+b.rowBytes; addr += ChunkBytes {
			*(*chunk)(packed) = chunk(shared[b.swizzled(addr):])
			packed = packed[ChunkBytes:]
		}
	}
}
