package texunit

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/doorbell/doorbell/hw/texture"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// filter blends one channel of a stencil's texels.
func (r *request) filter(out *vec.Row, s *stencil, channel int64) {
	switch {
	case r.isSRGB(channel):
		filterSRGB(out, s, r.channelOf(channel))
	case r.Kind != texture.Float:
		r.filterFractions(out, s, channel)
	case r.channelBytes == 2:
		filterHalves(out, s, r.channelOf(channel))
	default:
		single.filter(out, s, channelOf{})
	}
}

func filterHalves(out *vec.Row, s *stencil, c channelOf) {
	half.filter(out, s, c)
	mapLanes(out, out, func(v uint32) uint32 { return fp.WidenHalf(uint16(v)) })
}

// negativeZeros is a word of texel that changes no blend, not even the sign of a zero.
func (o *object) negativeZeros() uint32 {
	if o.channelBytes == 2 {
		return half.sign<<16 | half.sign
	}
	return single.sign
}

// filterFractions gives fractions of 16 bits, whatever the texels have.
func (o *object) filterFractions(out *vec.Row, s *stencil, channel int64) {
	var sums vec.Row
	c := o.channelOf(channel)
	for i := range s.planes {
		for j := range s.planes[i] {
			switch t := &s.planes[i][j]; {
			case t.lanes == 0:
			case o.Kind == texture.SignedFraction:
				t.addTo(&sums, c.signed)
			default:
				t.addTo(&sums, func(w uint32) int32 { return int32(c.unsigned(w)) })
			}
		}
	}
	scale, whole := int32(1), int32(math.MaxUint16)
	switch {
	case o.Kind == texture.SignedFraction && o.channelBytes == 1:
		// A sum counts 127ths of 256, and these shifts stretch it to 32767ths.
		mapLanes(out, &sums, func(v uint32) uint32 {
			sum := int32(v)
			return fraction(sum+(sum+64+sum>>12<<4)>>7, math.MaxInt16)
		})
		return
	case o.Kind == texture.SignedFraction:
		whole = math.MaxInt16
	case o.channelBytes == 1:
		scale = math.MaxUint16 / math.MaxUint8
	}
	mapLanes(out, &sums, func(sum uint32) uint32 { return fraction((int32(sum)*scale+wholeWeight/2)>>8, whole) })
}

func (t *tap) addTo(sums *vec.Row, value func(word uint32) int32) {
	for lane, word := range &t.words {
		sums[lane] += uint32(value(word) * t.weights[lane])
	}
}

// A floatFormat is one in which the unit filters.
type floatFormat struct {
	fraction       uint
	bias           int
	sign, infinity uint32
	// smallest is the least magnitude that is not taken for zero.
	smallest uint32
}

var (
	single = floatFormat{fraction: 23, bias: 127, sign: 1 << 31, infinity: 0xff << 23, smallest: 1 << 23}
	half   = floatFormat{fraction: 10, bias: 15, sign: 1 << 15, infinity: 0x1f << 10, smallest: 1}
)

// guardBits are kept below the last bit of a plane's largest texel.
const guardBits = 4

// A planeSum is the weighted sum of each lane's texels in a plane.
type planeSum struct {
	sums [vec.Lanes]int64
	// tops has the largest exponent among the texels that have weight.
	tops [vec.Lanes]int32
}

// filter sums each plane exactly, after cutting its texels to the precision of the largest.
// It then rounds the planes' sums down to a common precision, adds them, and rounds a tie away from zero.
func (f *floatFormat) filter(out *vec.Row, s *stencil, c channelOf) {
	var largest vec.Row
	parts := s.sums[:0]
	for i := range s.planes {
		if s.planes[i].inUse() {
			parts = parts[:len(parts)+1]
			f.sumPlane(&parts[len(parts)-1], &largest, &s.planes[i], c)
		}
	}
	for lane, magnitude := range &largest {
		if magnitude >= f.infinity || magnitude < f.smallest {
			out[lane] = f.special(s, lane, c)
			continue
		}
		var top int32
		for i := range parts {
			top = max(top, parts[i].tops[lane])
		}
		// The common precision moves in steps of four bits.
		const spareBits, weightBits = 3, 8
		common := (int(top)-f.bias+3)&^3 + f.bias
		var total int64
		for i := range parts {
			total += parts[i].sums[lane] << spareBits >> (min(uint(common-int(parts[i].tops[lane])), 63) & 63)
		}
		out[lane] = f.round(total, common-spareBits-guardBits-weightBits)
	}
}

// sumPlane also raises largest to the magnitudes that it meets, whatever their weight.
func (f *floatFormat) sumPlane(part *planeSum, largest *vec.Row, p *plane, c channelOf) {
	magnitudeBits, fractionBits := f.sign-1, f.fraction&31
	var leading vec.Row
	for i := range p {
		t := &p[i]
		for lane, word := range &t.words {
			magnitude := c.unsigned(word) & magnitudeBits
			largest[lane] = max(largest[lane], magnitude)
			hasWeight := uint32(-t.weights[lane] >> 31)
			leading[lane] = max(leading[lane], magnitude&hasWeight)
		}
	}
	for lane, magnitude := range &leading {
		part.sums[lane], part.tops[lane] = 0, max(int32(magnitude>>fractionBits), 1)
	}
	for i := range p {
		t := &p[i]
		for lane, word := range &t.words {
			magnitude := c.unsigned(word) & magnitudeBits
			if magnitude < f.smallest {
				continue
			}
			exponent := max(magnitude>>fractionBits, 1)
			significand := magnitude - (exponent-1)<<fractionBits
			kept := significand << guardBits >> (min(uint32(part.tops[lane])-exponent, 31) & 31)
			sign := c.signed(word)>>31 | 1
			part.sums[lane] += int64(kept) * int64(sign*t.weights[lane])
		}
	}
}

// round encodes a total whose unit is the last bit of a number with the given biased exponent.
func (f *floatFormat) round(total int64, exponent int) uint32 {
	var sign uint32
	if total < 0 {
		sign, total = f.sign, -total
	}
	if total == 0 {
		return 0
	}
	shift := max(bits.Len64(uint64(total))-1-int(f.fraction), 1-exponent)
	if shift > 0 {
		total = (total>>(shift-1) + 1) >> 1
	} else {
		total <<= -shift
	}
	// The leading bit, and any carry of the rounding, add to the exponent.
	magnitude := uint32(min(int64(exponent+shift-1)<<f.fraction+total, int64(f.infinity)))
	if magnitude < f.smallest {
		return sign
	}
	return sign | magnitude
}

// special is the result where all texels are zero, or some are NaN or infinite, however small their weight.
func (f *floatFormat) special(s *stencil, lane int, c channelOf) uint32 {
	infinity, allNegative := uint32(0), f.sign
	for i := range s.planes {
		for j := 0; j < len(s.planes[i]) && s.planes[i].inUse(); j++ {
			v := c.unsigned(s.planes[i][j].words[lane])
			allNegative &= v
			switch magnitude := v &^ f.sign; {
			case magnitude > f.infinity, magnitude == f.infinity && infinity != 0 && infinity != v:
				return f.sign - 1
			case magnitude == f.infinity:
				infinity = v
			}
		}
	}
	return cmp.Or(infinity, allNegative)
}
