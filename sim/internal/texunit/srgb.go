package texunit

import (
	"math"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// isSRGB reports whether a channel needs that conversion. The fourth is opacity, which does not.
func (o *object) isSRGB(channel int64) bool { return o.SRGB && channel < 3 }

// linearLight converts sRGB to a half: the value of IEC 61966-2-1, in 8 bits and a multiple of 2^-14.
var linearLight = func() (table [256]uint16) {
	for i := range table {
		encoded := float64(i) / math.MaxUint8
		light := encoded / 12.92
		if encoded > 0.04045 {
			light = math.Pow((encoded+0.055)/1.055, 2.4)
		}
		fraction, exponent := math.Frexp(light)
		if fraction > 0.9 {
			exponent++
		}
		unit := math.Ldexp(1, max(exponent-8, -14))
		table[i] = fp.NarrowHalf(math.Float32bits(float32(math.Round(light/unit)*unit)), fp.Zero)
	}
	return table
}()

// filterSRGB blends a channel as halves, which take the place of the stencil's words.
func (o *object) filterSRGB(out *vec.Row, s *stencil, channel int64) {
	c := o.channelOf(channel)
	for i := range s.planes {
		for j := 0; j < len(s.planes[i]) && s.planes[i].inUse(); j++ {
			words := &s.planes[i][j].words
			mapLanes(words, words, func(w uint32) uint32 { return uint32(linearLight[uint8(c.unsigned(w))]) })
		}
	}
	filterHalves(out, s, channelOf{above: 16, unused: 16})
}
