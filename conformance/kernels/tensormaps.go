package kernels

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/doorbell/doorbell/hw/tensormap"
	"github.com/doorbell/doorbell/plan"
)

// This file's reference goes element by element, and shares nothing with the simulator's copies.

const (
	// spanBytes is the shared memory that a kernel shows.
	spanBytes = 8192
	// boxLimit leaves room for a box to start anywhere in a swizzle's pattern.
	boxLimit = spanBytes - 1024
)

// A tensorRequest is the Request of clusters.cu.
type tensorRequest struct {
	Rank         uint32
	Mode         copyMode
	At           [tensormap.MaxRank]int32
	Offsets      [3]uint32
	Start, Bytes uint32
	Ranks        uint32
	Operation    reduction
}

type copyMode uint32

const (
	im2colMode copyMode = iota + 1
	gatherMode
)

type reduction uint32

const (
	plainStore reduction = iota
	reduceAdd
	reduceMin
	reduceMax
	reduceXor
	reduceInc
)

// A tensorCase is a random map, and a copy through it.
type tensorCase struct {
	*Job
	tensormap.Map
	request tensorRequest
	data    []byte
}

// unit is the size of an element or a slice.
func (c *tensorCase) unit() uint32 { return uint32(c.RowBytes(1)) }

func (j *Job) anyTensor() *tensorCase {
	return pick(j, j.im2col, j.interleaved, func() *tensorCase { return j.tiled(0) })()
}

// newTensor picks all but the box. A rank of 0 means any.
func (j *Job) newTensor(rank int, interleave uint32, types ...tensormap.Type) *tensorCase {
	if types == nil {
		types = []tensormap.Type{tensormap.U8, tensormap.U16, tensormap.F16, tensormap.I32, tensormap.F32, tensormap.F64}
	}
	c := &tensorCase{Job: j}
	c.Type, c.Interleave = pick(j, types...), interleave
	c.Swizzle, c.L2Promotion = pick[uint32](j, 0, 32, 64, 128), pick[uint32](j, 0, 128)
	c.FillNaN = c.Type >= tensormap.F16 && j.rand.IntN(2) == 0
	if interleave == 32 {
		c.Swizzle = 32
	}
	if rank == 0 {
		rank = int(j.upTo(tensormap.MaxRank))
	}
	c.Dims, c.Steps = []uint64{uint64(j.upTo(160 / int(c.unit())))}, []uint32{1}
	size := c.Dims[0] * uint64(c.unit())
	for range rank - 1 {
		dim := uint64(j.upTo(24/rank + 1))
		stride := (size/c.AddressAlign() + uint64(j.upTo(2))) * c.AddressAlign()
		c.Dims, c.Strides = append(c.Dims, dim), append(c.Strides, stride)
		c.Steps = append(c.Steps, pick[uint32](j, 1, 1, 2, 3))
		size = stride * dim
	}
	c.data = plan.AsBytes(j.words(int(size+15) / 16 * 4))
	c.request = tensorRequest{Rank: uint32(rank), Start: 128 * uint32(j.rand.IntN(8)), Ranks: 1}
	// A box starts on a multiple of 16 bytes, and often hangs over an edge.
	perChunk := max(16/int(c.unit()), 1)
	c.request.At[0] = int32((j.rand.IntN(int(c.Dims[0])/perChunk+2) - 1) * perChunk)
	for i, dim := range c.Dims[1:] {
		c.request.At[i+1] = int32(j.rand.IntN(int(dim)) - j.rand.IntN(2))
	}
	return c
}

// rowElements picks the length of a row that is not interleaved.
func (c *tensorCase) rowElements() uint32 {
	most := c.Swizzle
	if most == 0 {
		most = 160
	}
	return pick(c.Job, most, 16*c.upTo(int(most)/16)) * 8 / c.Type.Bits()
}

// withBox picks the rest of a tiled map's box.
func (c *tensorCase) withBox(first uint32) *tensorCase {
	c.Box = []uint32{first}
	room := int(boxLimit / max(first*c.unit(), c.Swizzle))
	for range c.Dims[1:] {
		size := c.upTo(min(room, 9))
		c.Box, room = append(c.Box, size), room/int(size)
	}
	return c
}

func (j *Job) tiled(rank int, types ...tensormap.Type) *tensorCase {
	c := j.newTensor(rank, 0, types...)
	return c.withBox(c.rowElements())
}

func (j *Job) interleaved() *tensorCase {
	c := j.newTensor(2+int(j.upTo(3)), 16*j.upTo(2))
	c.Steps[0] = j.upTo(2)
	return c.withBox(j.upTo(5))
}

func (j *Job) im2col() *tensorCase {
	c := j.newTensor(2+int(j.upTo(3)), 0)
	c.Im2col = &tensormap.Im2col{Channels: c.rowElements(), Pixels: j.upTo(40)}
	c.request.Mode, c.Steps[len(c.Steps)-1] = im2colMode, 1
	for i, dim := range c.Dims[1 : len(c.Dims)-1] {
		lower := -j.rand.IntN(3)
		upper := max(j.rand.IntN(4)-2, lower+1-int(dim))
		c.Im2col.Lower, c.Im2col.Upper = append(c.Im2col.Lower, int32(lower)), append(c.Im2col.Upper, int32(upper))
		c.request.At[i+1] = int32(lower + j.rand.IntN(int(dim)+upper-lower))
		c.request.Offsets[i] = uint32(j.rand.IntN(3))
	}
	return c
}

// places lists the coordinates of each element or slice of the box, in the order that shared memory has them.
func (c *tensorCase) places() (places [][]int, perRow int) {
	origin := each(c.request.At[:len(c.Dims)], func(x int32) int { return int(x) })
	if c.Im2col != nil {
		return c.pixels(origin), int(c.Im2col.Channels)
	}
	if c.request.Mode == gatherMode {
		for _, row := range c.request.At[1:] {
			places = append(places, table(int(c.Box[0]), func(x int) []int { return []int{origin[0] + x, int(row)} })...)
		}
		return places, int(c.Box[0])
	}
	places = [][]int{nil}
	for i, size := range c.Box {
		if c.Interleave != 0 && i == len(c.Box)-2 {
			size = 1
		}
		var longer [][]int
		for x := 0; x < int(size); x += int(c.Steps[i]) {
			for _, p := range places {
				longer = append(longer, append(slices.Clone(p), origin[i]+x))
			}
		}
		places = longer
	}
	return places, int(c.Box[0])
}

func (c *tensorCase) pixels(at []int) (places [][]int) {
	last := len(at) - 1
	for range c.Im2col.Pixels {
		for channel := range int(c.Im2col.Channels) {
			p := slices.Clone(at)
			p[0] += channel
			for i := 1; i < last; i++ {
				p[i] += int(c.request.Offsets[i-1])
			}
			places = append(places, p)
		}
		i := 1
		at[i] += int(c.Steps[i])
		for i < last && at[i] > int(c.Dims[i])-1+int(c.Im2col.Upper[i-1]) {
			at[i] = int(c.Im2col.Lower[i-1])
			i++
			at[i] += int(c.Steps[i])
		}
	}
	return places
}

func (c *tensorCase) swizzled(addr int) int { return addr ^ addr/128%max(int(c.Swizzle)/16, 1)*16 }

// elements yields each element's bytes in a span, and those in the tensor, which are nil if it lies outside.
func (c *tensorCase) elements(span, tensor []byte, dims []uint64) iter.Seq2[[]byte, []byte] {
	places, perRow := c.places()
	unit, size := int(c.unit()), int(c.Type.Bits()/8)
	pitch := perRow * unit
	if c.Interleave == 0 {
		pitch = max(pitch, int(c.Swizzle))
	}
	return func(yield func(shared, global []byte) bool) {
		for n, p := range places {
			offset, inside := p[0]*unit, true
			for i, x := range p {
				inside = inside && x >= 0 && x < int(dims[i])
				if i > 0 {
					offset += x * int(c.Strides[i-1])
				}
			}
			for part := 0; part < unit; part += size {
				addr := c.swizzled(int(c.request.Start) + n/perRow*pitch + n%perRow*unit + part)
				var global []byte
				if inside {
					global = tensor[offset+part:][:size]
				}
				if !yield(span[addr:][:size], global) {
					return
				}
			}
		}
	}
}

// loaded is the span after a load. It also sets the bytes that the request delivers.
func (c *tensorCase) loaded() []byte {
	span := untouchedSpan()
	for shared, global := range c.elements(span, c.data, c.Dims) {
		c.request.Bytes += uint32(len(shared))
		switch {
		case global == nil && c.FillNaN:
			copy(shared, bytes.Repeat([]byte{0xf7, 0x7f}, 4))
		case global == nil:
			clear(shared)
		case c.Type.IsTF32():
			fraction, exponent := math.Frexp(float64(floatOf(global)))
			putFloat(shared, float32(math.Ldexp(math.RoundToEven(fraction*(1<<11)), exponent-11)))
		default:
			copy(shared, global)
		}
	}
	return span
}

// untouchedSpan ends with the zeros by which a kernel says that all the bytes that it expected have arrived.
func untouchedSpan() []byte { return append(bytes.Repeat([]byte{0x5a}, spanBytes), make([]byte, 8)...) }

func floatOf(b []byte) float32     { return math.Float32frombits(binary.LittleEndian.Uint32(b)) }
func putFloat(b []byte, x float32) { binary.LittleEndian.PutUint32(b, math.Float32bits(x)) }

func (c *tensorCase) args(tensor Arg, rest ...Arg) []Arg {
	tensor.Map = &c.Map
	return append([]Arg{tensor, {Bytes: plan.AsBytes([]tensorRequest{c.request})}}, rest...)
}

// load sends the box to some of the blocks of one cluster.
func (c *tensorCase) load(size int) {
	shape := blocks(size, 64)
	if size > 1 {
		shape.Cluster, c.request.Ranks = dim(size, 1), c.upTo(1<<size-1)
	}
	span := c.loaded()
	var want []byte
	for rank := range size {
		if c.request.Ranks>>rank&1 != 0 {
			want = append(want, span...)
		} else {
			want = append(want, untouchedSpan()...)
		}
	}
	c.launch("tensor_load", shape, c.args(in(c.Job, "tensor", c.data), out(c.Job, "spans", want))...)
}

func (c *tensorCase) loadOrStore() {
	if c.rand.IntN(3) > 0 {
		c.load(1)
	} else {
		c.store(plainStore)
	}
}

// store also reduces. Neither may start outside the tensor.
func (c *tensorCase) store(op reduction) {
	c.request.Operation, c.request.Offsets = op, [3]uint32{}
	for i := range c.request.At {
		c.request.At[i] = max(c.request.At[i], 0)
	}
	if c.Im2col != nil {
		clear(c.Im2col.Lower)
		clear(c.Im2col.Upper)
		for i := range c.Im2col.Lower {
			c.request.At[i+1] %= int32(c.Dims[i+1])
		}
	}
	span := plan.AsBytes(c.words(spanBytes / 4))
	if op != plainStore && c.Type == tensormap.F32 {
		span, c.data = plan.AsBytes(c.eighths(spanBytes/4)), plan.AsBytes(c.eighths(len(c.data)/4))
	}
	want := slices.Clone(c.data)
	// A store cannot leave out a part of 16 bytes, so it runs on past the end of a row.
	dims, perChunk := slices.Clone(c.Dims), max(16/int(c.unit()), 1)
	dims[0] = uint64(ceilDiv(int(dims[0]), perChunk) * perChunk)
	for shared, global := range c.elements(span, want, dims) {
		if global != nil {
			c.reduce(global, shared)
		}
	}
	c.launch("tensor_store", blocks(1, 64), c.args(inout(c.Job, "tensor", c.data, want), in(c.Job, "span", span))...)
}

func (c *tensorCase) reduce(global, shared []byte) {
	if c.request.Operation == plainStore {
		copy(global, shared)
		return
	}
	if c.Type == tensormap.F32 {
		putFloat(global, floatOf(global)+floatOf(shared))
		return
	}
	number := func(b []byte) int64 {
		if c.Type == tensormap.I32 {
			return int64(int32(binary.LittleEndian.Uint32(b)))
		}
		return int64(binary.LittleEndian.Uint32(b))
	}
	old, x := number(global), number(shared)
	results := map[reduction]int64{reduceAdd: old + x, reduceMin: min(old, x), reduceMax: max(old, x), reduceXor: old ^ x}
	if old < x {
		results[reduceInc] = old + 1
	}
	binary.LittleEndian.PutUint32(global, uint32(results[c.request.Operation]))
}

// tensorEdge stores or reduces a box that covers the end of its rows, wherever in 16 bytes that lies.
func tensorEdge(j *Job) {
	op, c := plainStore, pick(j, j.im2col, func() *tensorCase { return j.tiled(0, tensormap.U8, tensormap.U16) })()
	if j.rand.IntN(4) == 0 {
		op, c = reduceAdd, j.tiled(pick(j, 1, 3), tensormap.U32, tensormap.F32)
	}
	perChunk := 16 / c.unit()
	c.request.At[0] = int32(uint32(c.Dims[0]) / perChunk * perChunk)
	c.store(op)
}

func tensorReduce(j *Job) {
	op := reduction(j.upTo(int(reduceInc)))
	types := map[reduction][]tensormap.Type{
		reduceAdd: {tensormap.I32, tensormap.F32}, reduceMin: {tensormap.I32}, reduceMax: {tensormap.I32},
	}
	j.tiled(pick(j, 1, 3), append(types[op], tensormap.U32)...).store(op)
}

// tensorNumbers reduces, rounds or stores numbers of every type and class, in one row that is all inside its tensor.
func tensorNumbers(j *Job) {
	const elements = 256
	uses := map[reduction][]tensormap.Type{
		plainStore: {tensormap.TF32, tensormap.TF32FTZ, tensormap.F32FTZ},
		reduceAdd:  {tensormap.U64, tensormap.F16, tensormap.BF16, tensormap.F32, tensormap.F32FTZ},
		reduceMin:  {tensormap.U64, tensormap.I64, tensormap.F16, tensormap.BF16},
		reduceMax:  {tensormap.I64, tensormap.F16, tensormap.BF16},
	}
	op := pick(j, plainStore, plainStore, reduceAdd, reduceAdd, reduceMin, reduceMax)
	c := &tensorCase{Job: j, request: tensorRequest{Rank: 1, Ranks: 1, Operation: op}}
	c.Map = tensormap.Map{Type: pick(j, uses[op]...), Dims: []uint64{elements}, Box: []uint32{elements}}
	c.request.Bytes = elements * c.unit()
	c.data = j.awkward(int(c.request.Bytes))
	if op == plainStore && j.rand.IntN(3) > 0 {
		span := j.open("span", len(untouchedSpan()), nil)
		j.launch("tensor_load", blocks(1, 64), c.args(in(j, "tensor", c.data), span)...)
		return
	}
	tensor := j.open("tensor", len(c.data), c.data)
	j.launch("tensor_store", blocks(1, 64), c.args(tensor, in(j, "span", j.awkward(spanBytes)))...)
}

// awkward returns bytes in which zeros, subnormals, infinities and NaNs are common, as floats of 16 or 32 bits.
func (j *Job) awkward(size int) []byte {
	return plan.AsBytes(table(size/2, func(int) uint16 {
		bits := uint16(j.rand.Uint32())
		sign := bits & 0x8000
		return pick(j, bits, bits, sign, bits&0x807f, bits&0x80ff, bits|0x7f80, sign|0x7f80, sign|0x7c00)
	}))
}

func tensorTF32(j *Job) {
	c := j.tiled(0, tensormap.TF32, tensormap.TF32FTZ)
	// Half the values are ties.
	floats := between[float32](j, len(c.data)/4, -100, 100)
	for i := 0; i < len(floats); i += 2 {
		floats[i] = math.Float32frombits(math.Float32bits(floats[i]) &^ 0xfff)
	}
	c.data = plan.AsBytes(floats)
	c.load(1)
}

// tensorEdit has the kernel point a copy of the map at another tensor.
func tensorEdit(j *Job) {
	c := j.tiled(0)
	want := c.loaded()
	decoy, room := j.scratch("decoy", len(c.data)), j.scratch("map", tensormap.Bytes)
	j.launch("tensor_edit", blocks(1, 64), c.args(decoy, out(j, "span", want), room, in(j, "tensor", c.data))...)
}

func tensorGather(j *Job) {
	c := j.tiled(2)
	c.Box[1], c.Steps[1] = 1, 1
	c.request.Mode = gatherMode
	for i := 1; i < len(c.request.At); i++ {
		c.request.At[i] = int32(j.rand.IntN(int(c.Dims[1])+2) - 1)
	}
	c.load(1)
}

// tensorPacked loads rows of 128 elements of less than a byte. It shows whether a card clears the gaps.
func tensorPacked(j *Job) {
	const width, group = tensormap.PaddedRow, 16
	c := &tensorCase{Job: j, request: tensorRequest{Rank: 2, Ranks: 1}}
	c.Type, c.Swizzle = pick(j, tensormap.U4, tensormap.U4Padded, tensormap.U6Padded), pick[uint32](j, 0, 128)
	columns, rows := int(j.upTo(3)), int(j.upTo(9))
	c.Dims, c.Box = []uint64{uint64(columns * width), uint64(rows)}, []uint32{width, j.upTo(12)}
	column, size := j.rand.IntN(columns), int(c.RowBytes(width))
	c.data = plan.AsBytes(j.words(rows * columns * size / 4))
	c.request.At[0], c.request.Bytes = int32(column*width), c.Box[1]*uint32(size)

	piece, pitch := size/(width/group), width
	if c.Type == tensormap.U4 {
		piece, pitch = group, max(size, int(c.Swizzle))
	}
	want := untouchedSpan()
	for row := range int(c.Box[1]) {
		for i := range size / piece {
			chunk := want[c.swizzled(row*pitch+i*16):][:16]
			clear(chunk)
			if row < rows {
				copy(chunk, c.data[(row*columns+column)*size+i*piece:][:piece])
			}
		}
	}
	j.launch("tensor_load", blocks(1, 64), c.args(in(j, "tensor", c.data), out(j, "span", want))...)
}
