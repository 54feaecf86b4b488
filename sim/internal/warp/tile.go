package warp

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/doorbell/doorbell/internal/warpgroup"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// wgmma reads shared memory in core matrices, each of 8 strips of 16 bytes. One of them fills a register
// of a warp, with a strip for each quad of lanes, just as LDSM would leave it.
const (
	StripBytes    = 16
	StripsPerCore = 8
)

// A Descriptor says where a matrix lies in shared memory. Its fields are those of the PTX manual's "Matrix Descriptor
// Format", and its layouts those of CUTLASS's mma_traits_sm90_gmma.hpp.
type Descriptor uint64

// addressMask covers the 14 bits of an address field, which counts strips.
const addressMask = 1<<14*StripBytes - 1

func (d Descriptor) start() uint32      { return uint32(d) * StripBytes & addressMask }
func (d Descriptor) leading() uint32    { return uint32(d>>16) * StripBytes & addressMask }
func (d Descriptor) stride() uint32     { return uint32(d>>32) * StripBytes & addressMask }
func (d Descriptor) baseOffset() uint32 { return uint32(d>>49) & 7 }

// width counts the strips in a row of the swizzle's pattern. It is 1 where there is no swizzle.
func (d Descriptor) width() uint32 { return [...]uint32{1, 8, 4, 2}[d>>62] }

// core is the address of a core matrix before the swizzle, given its place along M or N, and along K.
func (d Descriptor) core(across, deep uint32, transposed bool) uint32 {
	switch width := d.width(); {
	case width == 1:
		return d.start() + across*d.stride() + deep*d.leading()
	case transposed:
		return d.start() + across%width*StripBytes + across/width*d.leading() + deep*d.stride()
	default:
		return d.start() + across*d.stride() + deep%width*StripBytes + deep/width*d.leading()
	}
}

// A Tile is the shape of what one warp reads of A or B, in core matrices.
type Tile struct {
	// Across counts them along M or N, and Deep along K.
	Across, Deep uint32
	// Transposed says that the elements of a strip run along M or N.
	Transposed bool
}

// Cores counts the tile's core matrices.
func (t Tile) Cores() int { return int(t.Across * t.Deep) }

// A Layout is where a tile lies in shared memory.
type Layout struct {
	// Strips has the addresses of one core matrix after another. K varies faster than M or N.
	Strips []uint32
	// Lines has the same bytes, in the order of their addresses.
	Lines []Line
	// The strips lie from Start to before End.
	Start, End uint32
}

// A Line is some of the 32 words that start at an address which is a multiple of LineBytes.
type Line struct{ Addr, Words uint32 }

// LineBytes is the length of a row of shared memory's banks.
const LineBytes = 128

// A placement is all that a layout depends on.
type placement struct {
	Tile
	descriptor Descriptor
	// first is the tile's place in its matrix, in core matrices along M or N.
	first uint32
}

func (p placement) layout() *Layout {
	l, d := new(Layout), p.descriptor
	pitch, phases := d.width()*StripBytes, d.width()-1
	for across := range p.Across {
		for deep := range p.Deep {
			addr := d.core(p.first+across, deep, p.Transposed)
			for range StripsPerCore {
				phase := (addr/LineBytes - d.baseOffset()) & phases
				l.Strips = append(l.Strips, addr^phase*StripBytes)
				addr += pitch
			}
		}
	}
	for _, addr := range slices.Sorted(slices.Values(l.Strips)) {
		const wordsOfStrip = 1<<(StripBytes/4) - 1
		if len(l.Lines) == 0 {
			l.Start = addr
		}
		if line := addr &^ (LineBytes - 1); len(l.Lines) == 0 || l.Lines[len(l.Lines)-1].Addr != line {
			l.Lines = append(l.Lines, Line{Addr: line})
		}
		l.Lines[len(l.Lines)-1].Words |= wordsOfStrip << (addr % LineBytes / 4)
		l.End = addr + StripBytes
	}
	return l
}

// Tiles are what one warp reads for a product. A has no core matrices if it is in registers.
// A call that reads them has the words of both descriptors as its inputs, and an output for each core matrix.
type Tiles struct{ A, B Tile }

// Operands are the places that one call reads. Each array has A's entry, and then B's.
type Operands struct {
	// Descriptors leave out the bits that belong to no field.
	Descriptors [2]Descriptor
	Layouts     [2]*Layout
}

// A Locator remembers layouts, since a kernel's loop comes back to the same few. The zero Locator is ready for use.
type Locator struct{ layouts map[placement]*Layout }

// maxLayouts is several times what a kernel needs for the deepest pipeline that fits shared memory.
const maxLayouts = 1 << 11

// Locate finds the operands of a call.
func (l *Locator) Locate(t *Tiles, c *vec.Call) Operands {
	const fieldBits = 0xc00e_3fff_3fff_3fff
	lane := bits.TrailingZeros32(c.Lanes) % vec.Lanes
	descriptor := func(i int) Descriptor {
		return (Descriptor(c.In(i + 1)[lane])<<32 | Descriptor(c.In(i)[lane])) & fieldBits
	}
	a, b := descriptor(warpgroup.DescriptorOfA), descriptor(warpgroup.DescriptorOfB)
	ownRows := t.A.Across * uint32(c.Warp%warpgroup.Warps)
	return Operands{[2]Descriptor{a, b}, [2]*Layout{l.find(placement{t.A, a, ownRows}), l.find(placement{t.B, b, 0})}}
}

func (l *Locator) find(p placement) *Layout {
	if known := l.layouts[p]; known != nil {
		return known
	}
	if l.layouts == nil || len(l.layouts) == maxLayouts {
		l.layouts = map[placement]*Layout{}
	}
	l.layouts[p] = p.layout()
	return l.layouts[p]
}

// Gather copies the strips from shared memory to the outputs of a call.
func (o Operands) Gather(c *vec.Call, shared []byte) {
	type strip = [StripBytes]byte
	output := 0
	for _, l := range o.Layouts {
		base := unsafe.Pointer(unsafe.SliceData(shared[:l.End])) // This one check of bounds covers every strip.
		for rest := l.Strips; len(rest) >= StripsPerCore; rest = rest[StripsPerCore:] {
			out := (*[StripsPerCore]strip)(unsafe.Pointer(c.Out(output)))
			at := func(n int) strip { return *(*strip)(unsafe.Add(base, rest[n])) }
			out[0], out[1] = at(0), at(1)
			out[2], out[3] = at(2), at(3)
			out[4], out[5] = at(4), at(5)
			out[6], out[7] = at(6), at(7)
			output++
		}
	}
}

// LoadTiles gives a register for each core matrix, A's first. descriptors are the two words of A's, and those of B's.
func (b *Builder) LoadTiles(t *Tiles, descriptors []vec.V) []vec.V {
	add := func() []vec.V {
		words := b.Call(b.Guard, b.backend.Tiles(t), t.A.Cores()+t.B.Cores(), descriptors...)
		if b.AfterTiles != nil {
			b.AfterTiles(slices.Clone(words))
		}
		return words
	}
	if b.Sentry == nil {
		return add()
	}
	return b.Sentry.LoadTiles(t, descriptors, add)
}
