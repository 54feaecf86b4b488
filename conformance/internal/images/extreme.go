package images

import (
	"encoding/binary"
	"math"

	"github.com/doorbell/doorbell/hw/texture"
)

// firstExtreme is the number of the first case that may be extreme.
const firstExtreme = 64

// extremeFloat favours the values at which rules change.
func (g *generator) extremeFloat() float32 {
	notable := []uint32{0, 1, 0x7fffff, 0x800000, 0x3f000000, 0x3f800000, 0x7f7fffff, 0x7f800000, 0x7fc00000, 0x7f800123}
	sign := g.Uint32() & (1 << 31)
	switch g.IntN(4) {
	case 0:
		return math.Float32frombits(sign | pick(g, notable))
	case 1:
		return math.Float32frombits(g.Uint32())
	}
	return float32(math.Ldexp(float64(g.between(-1, 1)), g.IntN(50)-25))
}

// goToExtremes replaces one kind of a case's numbers with some that the guide's formulas do not cover.
func (g *generator) goToExtremes() {
	switch {
	case g.action == convert && !g.format.Kind.IsInteger():
		for i := range g.requests {
			g.requests[i].data[g.IntN(g.format.Channels)] = math.Float32bits(g.extremeFloat())
		}
	case g.action >= read || g.action == measure:
		return
	case g.format.Kind == texture.Float && g.chance(2), g.format.Kind == texture.Float && g.action == load:
		g.extremeTexels()
	case g.action == load:
		return
	case g.chance(3):
		g.extremeBorder()
	default:
		g.extremeRequests()
	}
	g.extreme = true
}

func (g *generator) extremeTexels() {
	notableHalves := []uint16{0, 0x8000, 1, 0x83ff, 0x400, 0x7bff, 0x7c00, 0xfc00, 0x7e00, 0xfc01}
	for _, texels := range g.levels {
		for ; len(texels) > 0; texels = texels[g.format.Bits/8:] {
			switch {
			case g.format.Bits == 32:
				binary.LittleEndian.PutUint32(texels, math.Float32bits(g.extremeFloat()))
			case g.chance(6):
				binary.LittleEndian.PutUint16(texels, pick(g, notableHalves))
			default:
				binary.LittleEndian.PutUint16(texels, uint16(g.Uint32()))
			}
		}
	}
}

func (g *generator) extremeBorder() {
	how := &g.samplers[0]
	how.Edges[0] = texture.Border
	for channel := range how.Border {
		how.Border[channel] = pick(g, []float32{g.extremeFloat(), g.between(-1.25, 1.25)})
	}
}

// extremeRequests changes one number of each request, so that a wrong result has one cause.
func (g *generator) extremeRequests() {
	for i := range g.requests {
		r, axis := &g.requests[i], g.IntN(g.axes())
		numbers := []*float32{&r.at[axis]}
		switch g.action {
		case atLevel, eitherTexture:
			numbers = append(numbers, &r.level)
		case withGradients:
			numbers = append(numbers, &r.dx[axis])
		}
		*pick(g, numbers) = g.extremeFloat()
	}
}
