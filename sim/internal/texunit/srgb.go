package texunit

import (
	"math"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// isSRGB reports whether a channel needs that conversion. The last of two or four is opacity, which does not.
func (o *object) isSRGB(channel int64) bool { return o.SRGB && channel < o.colours() }

func (o *object) colours() int64 { return int64(max(o.Channels-1, 1)) }

// exactLight follows IEC 61966-2-1.
func exactLight(code int) float64 {
	encoded := float64(code) / math.MaxUint8
	if encoded <= 0.04045 {
		return encoded / 12.92
	}
	return math.Pow((encoded+0.055)/1.055, 2.4)
}

// lightBits is the fraction of the fixed point in which light is measured.
const lightBits = 14

// A light is what a byte of sRGB stands for. Its amount has 8 bits, above some that are blank.
type light struct{ amount, blank uint32 }

// lights is the unit's table, in which each eight entries share the exponent of their last.
var lights = func() (table [256]light) {
	for code := range table {
		_, exponent := math.Frexp(exactLight(code | 7))
		blank := max(exponent-8+lightBits, 0)
		amount := math.Round(math.Ldexp(exactLight(code), lightBits-blank))
		table[code] = light{uint32(amount) << blank, uint32(blank)}
	}
	return table
}()

func lightOf(c channelOf, word uint32) light { return lights[uint8(c.unsigned(word))] }

func lightAsFloat(amount uint32) uint32 { return math.Float32bits(float32(amount) / (1 << lightBits)) }

// filterSRGB cuts each plane's texels to the precision of its largest, and blends them as halves.
// Those take the place of the stencil's words.
func filterSRGB(out *vec.Row, s *stencil, c channelOf) {
	for i := range s.planes {
		if s.planes[i].inUse() {
			s.planes[i].lightToHalves(c)
		}
	}
	filterHalves(out, s, channelOf{above: 16, unused: 16})
}

func (p *plane) lightToHalves(c channelOf) {
	for lane := range vec.Lanes {
		var blank uint32
		for i := range p {
			if p[i].weights[lane] > 0 {
				blank = max(blank, lightOf(c, p[i].words[lane]).blank)
			}
		}
		for i := range p {
			amount := lightOf(c, p[i].words[lane]).amount >> blank << blank
			p[i].words[lane] = uint32(fp.NarrowHalf(lightAsFloat(amount), fp.Zero))
		}
	}
}
