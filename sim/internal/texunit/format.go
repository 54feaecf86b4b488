package texunit

import (
	"encoding/binary"
	"math"

	"github.com/doorbell/doorbell/hw/texture"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// channelOf takes a channel's bits from the word of a texel that holds them.
type channelOf struct{ above, unused uint8 }

func (o *object) channelOf(channel int64) channelOf {
	unused := 32 - o.Bits
	return channelOf{uint8(unused - int(channel)*o.Bits%32), uint8(unused)}
}

func (c channelOf) unsigned(word uint32) uint32 { return word << (c.above & 31) >> (c.unused & 31) }
func (c channelOf) signed(word uint32) int32    { return int32(word<<(c.above&31)) >> (c.unused & 31) }

// fraction is n/whole as a float, and at least -1.
func fraction(n, whole int32) uint32 {
	return math.Float32bits(float32(max(n, -whole)) / float32(whole))
}

// convert gives the values of a channel that goes through no filter.
func (o *object) convert(out, words *vec.Row, channel int64) {
	c := o.channelOf(channel)
	switch {
	case o.channelBytes == 4:
		*out = *words
	case o.Kind == texture.Unsigned:
		mapLanes(out, words, c.unsigned)
	case o.Kind == texture.Signed:
		mapLanes(out, words, func(w uint32) uint32 { return uint32(c.signed(w)) })
	case o.Kind == texture.Float:
		mapLanes(out, words, func(w uint32) uint32 { return fp.WidenHalf(uint16(c.unsigned(w))) })
	case o.Kind == texture.SignedFraction:
		mapLanes(out, words, func(w uint32) uint32 { return fraction(c.signed(w), 1<<(o.Bits-1)-1) })
	case o.isSRGB(channel):
		mapLanes(out, words, func(w uint32) uint32 { return lightAsFloat(lightOf(c, w).amount) })
	default:
		mapLanes(out, words, func(w uint32) uint32 { return fraction(int32(c.unsigned(w)), 1<<o.Bits-1) })
	}
}

// mapLanes is small, so that it and f are inlined.
func mapLanes(out, in *vec.Row, f func(uint32) uint32) {
	for lane, v := range in {
		out[lane] = f(v)
	}
}

// pack makes a texel of four values, which are integers or floats as a fetch would give them.
func (o *object) pack(values [4]uint32) [16]byte {
	for channel, v := range values[:o.Channels] {
		values[channel] = o.narrow(v)
	}
	return o.join(values)
}

// join makes a texel of the low bits of four words.
func (o *object) join(values [4]uint32) (texel [16]byte) {
	for channel, v := range values[:o.Channels] {
		var word [4]byte
		binary.LittleEndian.PutUint32(word[:], v)
		copy(texel[int64(channel)*o.channelBytes:], word[:o.channelBytes])
	}
	return texel
}

func (o *object) narrow(v uint32) uint32 {
	most := int32(1)<<(o.Bits-1) - 1
	switch {
	case o.channelBytes == 4:
		return v
	case o.Kind == texture.Unsigned:
		return min(v, 1<<o.Bits-1)
	case o.Kind == texture.Signed:
		return uint32(min(max(int32(v), -most-1), most))
	case o.Kind == texture.UnsignedFraction:
		return quantize(max(number(v), 0), o.Bits)
	case o.Kind == texture.SignedFraction && number(v) < 0:
		return -quantize(-number(v), o.Bits-1)
	case o.Kind == texture.SignedFraction:
		return quantize(number(v), o.Bits-1)
	case fp.F32.IsNaN(uint64(v)):
		return v>>31<<15 | uint32(fp.F16.Inf()) | max(1, v>>13&0x3ff)
	}
	return uint32(fp.NarrowHalf(v, fp.Zero))
}

// quantize makes a fraction of so many bits. It first cuts x to four bits more, and rounds a tie down.
func quantize(x float64, bits int) uint32 {
	precision := bits + 4
	fixed := uint64(math.Ldexp(min(x, 1), precision))
	return uint32((fixed*(1<<bits-1) + 1<<(precision-1) - 1) >> precision)
}
