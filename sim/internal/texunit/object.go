package texunit

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/texel"
	"github.com/doorbell/doorbell/internal/wire"
)

// An object is a texture or a surface, with all that follows from its descriptors alone.
type object struct {
	texel.Header
	sampler texel.Sampler
	// unsampled is the error of a fetch that needs a sampler, if the object has none.
	unsampled error
	handle    uint32
	class     texel.Class

	texelBytes, channelBytes int64
	levels                   []level // These are the ones in view.
	layers, layerBytes       int64   // A cube counts as one layer, of six times these bytes.
	// gridBits is how many bits of fraction a normalized coordinate keeps.
	gridBits uint
	border   [16]byte
	// data is the image's memory, as far as its buffer goes.
	data []byte
}

// A level is one size of an image.
type level struct {
	size  [3]int64
	start int64
	// rulers take x in bytes, as surfaces do.
	rulers [3]ruler
}

// A ruler gives the part of an offset that follows from the place along one axis. The three parts add up.
type ruler struct {
	// Each block covers 1<<shift places, and the next one is stride bytes on.
	shift   uint8
	stride  int64
	inBlock [256]int32
}

// outside stands for the offset of a column, row or slice in the border. It keeps any sum of those negative.
const outside = -1 << 60

func (r *ruler) offset(i int64) int64 {
	if i < 0 {
		return outside
	}
	block := i >> (r.shift & 15)
	return block*r.stride + int64(r.inBlock[uint8(i-block<<(r.shift&15))])
}

func (r *ruler) mark(shift uint8, size uint32, offset func(uint32) uint64) {
	r.shift, r.stride = shift, int64(offset(1<<shift))
	for i := range min(size, 1<<shift) {
		r.inBlock[i] = int32(offset(i))
	}
}

func (l *level) layOut(h *texel.Header, arch hw.Arch, number int) {
	s := h.Level(number)
	l.size = [3]int64{int64(s.Width), int64(max(s.Height, 1)), int64(max(s.Depth, 1))}
	if h.Storage != texel.Blocks {
		l.rulers[0].stride, l.rulers[1].stride = 1, int64(h.Pitch)
		return
	}
	const gobWidthShift, gobHeightShift = 6, 3
	t := h.Tiles(arch, number)
	l.start = int64(h.LevelOffset(number))
	l.rulers[0].mark(gobWidthShift, wire.GOBWidth, t.Column)
	l.rulers[1].mark(gobHeightShift+t.BlockHeight, t.Height, t.Row)
	l.rulers[2].mark(t.BlockDepth, t.Depth, t.Slice)
}

// byteOffset is that of a byte in the first layer. It is negative if any index is.
func (l *level) byteOffset(x, y, z int64) int64 {
	return l.start + l.rulers[0].offset(x) + l.rulers[1].offset(y) + l.rulers[2].offset(z)
}

func (o *object) offset(l *level, x, y, z int64) int64 { return l.byteOffset(x*o.texelBytes, y, z) }

func (u *Unit) newObject(handle uint32, header, sampler texel.Descriptor) (*object, error) {
	h, err := texel.DecodeHeader(u.arch, header)
	if err != nil {
		return nil, err
	}
	o := &object{
		Header: h, handle: handle, class: h.Class(), layers: int64(max(h.Layers, 1)),
		texelBytes: int64(h.Format.Bytes()), channelBytes: int64(h.Bits / 8),
		gridBits: gridBits(max(h.Width, h.Height, h.Depth)),
	}
	o.levels = make([]level, h.Last-h.First+1)
	for i := range o.levels {
		o.levels[i].layOut(&h, u.arch, h.First+i)
	}
	if h.Storage == texel.Blocks {
		o.layerBytes = int64(h.LayerBytes())
	}
	if base, data, ok := u.memory.Lookup(h.Address); ok {
		o.data = data[h.Address-base:]
	}
	o.takeSampler(sampler)
	return o, nil
}

func (o *object) takeSampler(d texel.Descriptor) {
	if d == (texel.Descriptor{}) {
		o.unsampled = misuse("handle %#x is of a surface, and the instruction needs a texture", o.handle)
		return
	}
	o.sampler, o.unsampled = texel.DecodeSampler(d)
	o.border = o.pack(o.sampler.Border)
	if o.Kind.IsInteger() { // Unlike a store to a surface, a border keeps its low bits and does not saturate.
		o.border = o.join(o.sampler.Border)
	}
	if o.SRGB {
		copy(o.border[:o.colours()], o.sampler.SRGBBorder[:])
	}
}

// gridBits grows with the largest side, so that a coordinate always has some bits below a texel's.
func gridBits(side int) uint {
	switch {
	case side <= 1<<13:
		return 21
	case side <= 1<<16:
		return 22
	}
	return 23
}

// distantBytes finds bytes that lie outside the buffer in which the image starts.
func (u *Unit) distantBytes(o *object, offset, size int64) ([]byte, error) {
	addr := o.Address + hw.VA(offset)
	base, data, ok := u.memory.Lookup(addr)
	if ok && int64(addr-base)+size <= int64(len(data)) {
		return data[addr-base:], nil
	}
	kind, why := u.memory.Explain(addr)
	detail := fmt.Sprintf("texture %#x has a texel at %v: %s", o.handle, addr, why)
	return nil, &hw.Fault{Kind: kind, Addr: addr, Detail: detail}
}
