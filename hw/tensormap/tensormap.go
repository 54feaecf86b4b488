// Package tensormap describes the tensors that kernels copy with cp.async.bulk.tensor, from sm_90 on.
// A [Map] encodes to the 128 bytes of CUDA's CUtensorMap. docs/tensor-maps.md gives the sources.
package tensormap

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	// Bytes is the size of an encoded map.
	Bytes = 128
	// Align is the alignment that a map needs in memory.
	Align = 64
	// MaxRank is the most dimensions that a tensor can have.
	MaxRank = 5
)

// Type is the type of a tensor's elements. The values are those of CUtensorMapDataType.
type Type uint8

// The types. A load rounds a TF32 element to ten bits of fraction. A reduction flushes an FTZ one's subnormals.
const (
	U8 Type = iota
	U16
	U32
	I32
	U64
	I64
	F16
	F32
	F64
	BF16
	F32FTZ
	TF32
	TF32FTZ
	// These need sm_120. In shared memory, each 16 elements of a padded type take 16 bytes, with the gap at the end.
	U4
	U4Padded
	U6Padded

	// LastType is the last of them.
	LastType = U6Padded
)

// types has each type's name and width, and its code in a map.
var types = [...]struct {
	name string
	bits uint32
	code uint64
}{
	U8: {"u8", 8, 0}, U16: {"u16", 16, 1}, U32: {"u32", 32, 2}, I32: {"i32", 32, 3},
	U64: {"u64", 64, 4}, I64: {"i64", 64, 5},
	F16: {"f16", 16, 6}, F32: {"f32", 32, 7}, F64: {"f64", 64, 9}, BF16: {"bf16", 16, 10},
	F32FTZ: {"f32-ftz", 32, 8}, TF32: {"tf32", 32, 7}, TF32FTZ: {"tf32-ftz", 32, 8},
	U4: {"u4", 4, 11}, U4Padded: {"u4-padded", 4, 12}, U6Padded: {"u6-padded", 6, 13},
}

func (t Type) String() string {
	if t > LastType {
		return fmt.Sprintf("type %d", uint8(t))
	}
	return types[t].name
}

// Bits is the width of an element of a valid type.
func (t Type) Bits() uint32 { return types[t].bits }

// IsPacked reports whether an element is less than a byte.
func (t Type) IsPacked() bool { return t >= U4 }

// IsPadded reports whether a load leaves gaps between the elements.
func (t Type) IsPadded() bool { return t == U4Padded || t == U6Padded }

// IsTF32 reports whether a load rounds the elements.
func (t Type) IsTF32() bool { return t == TF32 || t == TF32FTZ }

// A Map says where a tensor's elements lie, and how a copy arranges a box of them in shared memory.
// Each list starts with the innermost dimension.
type Map struct {
	Type Type
	// Dims counts the elements along each of one to five dimensions.
	Dims []uint64
	// Strides are the bytes from one element to the next, for every dimension but the first. Nil means no padding.
	Strides []uint64
	// Box is how far one copy reaches along each dimension. It is nil in an im2col map.
	Box []uint32
	// Steps makes a copy take only every so many elements of each dimension. Nil means all of them.
	Steps []uint32
	// Im2col, unless nil, makes a copy gather the pixels of a convolution.
	Im2col *Im2col
	// Swizzle is the span within which 16-byte chunks change places in shared memory: 0, 32, 64 or 128 bytes.
	Swizzle uint32
	// Interleave is the size of the slices of channels in a layout such as NC/8HWC8: 0, 16 or 32 bytes.
	// The first dimension then counts slices, and a copy takes one place along the last dimension but one.
	Interleave uint32
	// L2Promotion is how much L2 fetches at once: 0, 64, 128 or 256 bytes. It is only a hint.
	L2Promotion uint32
	// FillNaN makes a load give NaN, and not zero, for the elements outside the tensor.
	FillNaN bool
}

// Im2col describes the copies from a tensor whose dimensions are channels, one to three of space, and images.
type Im2col struct {
	// Lower and Upper move the first and the last pixel at which a filter may start, for each dimension of space.
	Lower, Upper []int32
	// A copy takes so many Channels of so many Pixels.
	Channels, Pixels uint32
}

// The sizes that each field may have, in the order of their codes.
var (
	swizzles    = []uint32{0, 32, 64, 128}
	interleaves = []uint32{0, 16, 32}
	promotions  = []uint32{0, 64, 128, 256}
)

// These limits are those of cuda.h.
const (
	maxDim     = 1 << 32
	maxStride  = 1<<40 - 1
	maxBox     = 256
	maxStep    = 8
	maxPixels  = 1024
	chunkBytes = 16

	// PaddedRow is how many elements a box of a padded type has in a row. Its tensor has a multiple of that.
	PaddedRow = 128
)

// RowBytes is the size in the tensor of n places along the first dimension: elements, or interleaved slices.
func (m *Map) RowBytes(n int64) int64 { return n * int64(max(8*m.Interleave, m.Type.Bits())) / 8 }

// AddressAlign is the alignment that the tensor and its strides need.
func (m *Map) AddressAlign() uint64 {
	if m.Type.IsPadded() {
		return 2 * chunkBytes
	}
	return uint64(max(m.Interleave, chunkBytes))
}

// PixelBits is the width of a corner in an im2col map of a rank, and of an offset in its copies.
func PixelBits(rank int) int { return 16 / (rank - 2) }

// completed fills in the defaults. The type and the rank must be valid.
func (m *Map) completed() Map {
	full := *m
	if m.Steps == nil {
		full.Steps = slices.Repeat([]uint32{1}, len(m.Dims))
	}
	if m.Strides == nil {
		stride := uint64(m.RowBytes(int64(min(m.Dims[0], maxDim))))
		for _, dim := range m.Dims[1:] {
			full.Strides = append(full.Strides, stride)
			stride = min(stride, maxStride/max(dim, 1)+1) * dim // One that is too large stays so.
		}
	}
	return full
}

// checkKinds refuses the fields that the others' meaning depends on.
func (m *Map) checkKinds() error {
	switch rank := len(m.Dims); {
	case m.Type > LastType:
		return fmt.Errorf("%v does not exist", m.Type)
	case rank < 1 || rank > MaxRank:
		return fmt.Errorf("a tensor has 1 to %d dimensions, not %d", MaxRank, rank)
	case rank < 3 && (m.Interleave != 0 || m.Im2col != nil):
		return fmt.Errorf("an interleaved or im2col tensor has at least 3 dimensions, not %d", rank)
	case !slices.Contains(swizzles, m.Swizzle):
		return fmt.Errorf("the swizzle is one of %v bytes, not %d", swizzles, m.Swizzle)
	case !slices.Contains(interleaves, m.Interleave):
		return fmt.Errorf("the interleave is one of %v bytes, not %d", interleaves, m.Interleave)
	case !slices.Contains(promotions, m.L2Promotion):
		return fmt.Errorf("the L2 promotion is one of %v bytes, not %d", promotions, m.L2Promotion)
	case m.Interleave == 32 && m.Swizzle != 32:
		return fmt.Errorf("an interleave of 32 bytes needs a swizzle of 32, not %d", m.Swizzle)
	case m.Type.IsPadded() && m.Swizzle != 0 && m.Swizzle != 128:
		return fmt.Errorf("%v takes no swizzle or one of 128 bytes, not %d", m.Type, m.Swizzle)
	case m.Type.IsPacked() && m.Interleave != 0:
		return fmt.Errorf("%w: an interleaved map of %v", errors.ErrUnsupported, m.Type)
	case m.FillNaN && (m.Type < F16 || m.Type.IsPacked()):
		return fmt.Errorf("%v has no NaN to fill with", m.Type)
	}
	return nil
}

// checkSizes refuses the rest of a completed map.
func (m *Map) checkSizes() error {
	rank := len(m.Dims)
	err := errors.Join(
		checkList("dims", m.Dims, rank, 1, maxDim),
		checkList("strides", m.Strides, rank-1, 0, maxStride),
		checkList("steps", m.Steps, rank, 1, maxStep))
	if err != nil {
		return err
	}
	for i, stride := range m.Strides {
		if stride%m.AddressAlign() != 0 {
			return fmt.Errorf("the stride of dimension %d, %d bytes, is not a multiple of %d", i+1, stride, m.AddressAlign())
		}
	}
	if m.Im2col != nil {
		return m.checkIm2col()
	}
	if err := checkList("box", m.Box, rank, 1, maxBox); err != nil {
		return err
	}
	return m.checkRow(m.Box[0])
}

// checkRow refuses a box that has so many elements along its first dimension.
func (m *Map) checkRow(elements uint32) error {
	switch size := float64(elements*m.Type.Bits()) / 8; {
	case m.Interleave != 0:
	case m.Type.IsPadded() && (elements != PaddedRow || m.Dims[0]%PaddedRow != 0):
		return fmt.Errorf("a row of %v has %d elements in a box, and a multiple of that in a tensor", m.Type, PaddedRow)
	case m.Type == U4 && m.Dims[0]%2 != 0:
		return fmt.Errorf("a row of %d elements of %v is not whole bytes", m.Dims[0], m.Type)
	case math.Mod(size, chunkBytes) != 0:
		return fmt.Errorf("a row of the box has %g bytes, which is not a multiple of %d", size, chunkBytes)
	case m.Swizzle != 0 && size > float64(m.Swizzle):
		return fmt.Errorf("a row of the box has %g bytes, and its swizzle spans only %d", size, m.Swizzle)
	}
	return nil
}

func (m *Map) checkIm2col() error {
	c, space := m.Im2col, len(m.Dims)-2
	reach := int32(1) << (PixelBits(len(m.Dims)) - 1)
	switch {
	case m.Box != nil:
		return errors.New("an im2col map has no box")
	case m.Interleave != 0:
		return fmt.Errorf("%w: an interleaved im2col map", errors.ErrUnsupported)
	case c.Channels < 1 || c.Channels > maxBox:
		return fmt.Errorf("a copy takes 1 to %d channels, not %d", maxBox, c.Channels)
	case c.Pixels < 1 || c.Pixels > maxPixels:
		return fmt.Errorf("a copy takes 1 to %d pixels, not %d", maxPixels, c.Pixels)
	}
	err := errors.Join(
		checkList("lower", c.Lower, space, -reach, reach-1),
		checkList("upper", c.Upper, space, -reach, reach-1))
	if err != nil {
		return err
	}
	for i := range space {
		if int64(c.Lower[i]) >= int64(m.Dims[i+1])+int64(c.Upper[i]) {
			return fmt.Errorf("the corners leave no pixel along dimension %d", i+1)
		}
	}
	return m.checkRow(c.Channels)
}

func checkList[T uint32 | uint64 | int32](name string, list []T, length int, least, most T) error {
	if len(list) != length {
		return fmt.Errorf("%s has %d numbers, and this tensor needs %d", name, len(list), length)
	}
	for _, n := range list {
		if n < least || n > most {
			return fmt.Errorf("%s takes numbers from %d to %d, not %d", name, least, most, n)
		}
	}
	return nil
}
