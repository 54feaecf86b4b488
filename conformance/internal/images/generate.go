package images

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/doorbell/doorbell/hw/texture"
)

// threads ends with a partial warp, and a partial group of four lanes.
const threads = 75

// A generator draws a case. Each of its first fields narrows the choice, unless it is empty.
type generator struct {
	actions    []action
	geometries []geometry
	suits      func(texture.Format) bool
	// adjust has the last word on all but the texels and the requests.
	adjust func(*Case)
	// replace has the last word on those.
	replace func(*generator)

	*rand.Rand
	*Case
}

// Generate draws case number index. The first ones are those of the [Rules].
func Generate(index int, seed uint64) *Case {
	g := generator{actions: []action{action(index % len(actionNames))}}
	name := ""
	if index < len(rules) {
		g, name = rules[index].generator, rules[index].name
	}
	g.Rand, g.Case = rand.New(rand.NewPCG(seed, 0)), &Case{Rule: name}
	g.action = pick(&g, g.actions)
	g.geometry = pick(&g, g.possibleGeometries())
	g.format = pick(&g, slices.DeleteFunc(texture.Formats(), func(f texture.Format) bool { return !g.allows(f) }))
	g.drawShape()
	g.samplers = [2]texture.Sampler{g.sampler(), g.sampler()}
	g.drawAccess()
	if g.adjust != nil {
		g.adjust(g.Case)
	}
	g.samplers[1].Normalized = g.samplers[0].Normalized
	g.drawTexels()
	g.drawRequests()
	if index >= firstExtreme && g.chance(4) {
		g.goToExtremes()
	}
	if g.replace != nil {
		g.replace(&g)
	}
	return g.Case
}

func pick[T any](g *generator, choices []T) T { return choices[g.IntN(len(choices))] }

func (g *generator) chance(oneIn int) bool { return g.IntN(oneIn) == 0 }

func (g *generator) between(least, most float64) float32 {
	return float32(least + (most-least)*g.Float64())
}

func (g *generator) possibleGeometries() []geometry {
	switch {
	case g.geometries != nil:
		return g.geometries
	case g.action == load:
		return []geometry{buffer, plane, layeredPlane}
	case g.action == measure:
		return []geometry{plane, volume}
	case g.action <= withGradients || g.action == read || g.action == write:
		return []geometry{line, plane, plane, volume, layeredLine, layeredPlane, cube, layeredCube}
	}
	return []geometry{plane}
}

func (g *generator) allows(f texture.Format) bool {
	switch {
	case g.suits != nil && !g.suits(f):
		return false
	case g.action == add || g.action == minimum:
		return f.Kind.IsInteger() && f.Bits == 32 && f.Channels == 1
	case g.action == read || g.action == write:
		return f.Bytes() == 4 || g.geometry == plane
	}
	return true
}

func (g *generator) side() int { return pick(g, []int{1, 2, 8, 16, 3 + g.IntN(8), 9 + g.IntN(30)}) }

func (g *generator) drawShape() {
	s := &g.shape
	s.Width = g.side()
	switch g.geometry {
	case line, buffer, layeredLine:
		s.Width *= 1 + g.IntN(8)
	case plane, layeredPlane:
		s.Height = g.side() * (1 + g.IntN(4))
	case volume:
		s.Height, s.Depth = 1+g.IntN(12), 1+g.IntN(20)
	case cube, layeredCube:
		s.Height, s.Cube = s.Width, true
	}
	if g.geometry == layeredLine || g.geometry == layeredPlane || g.geometry == layeredCube {
		s.Layers = 1 + g.IntN(3)
	}
	s.Levels = 1
	switch {
	case g.geometry == buffer || g.action == gather || g.action == load:
	case g.action == atLevel || g.action == withGradients || g.action == eitherTexture:
		s.Levels = max(s.MostLevels()-g.IntN(2), 1)
	case g.chance(3):
		s.Levels += g.IntN(s.MostLevels())
	case g.geometry == plane && g.action <= withOffset && g.adjust == nil && g.chance(2):
		const alignedTexels = 32
		g.pitch = (s.Width/alignedTexels + 1) * alignedTexels
	}
}

func (g *generator) sampler() (s texture.Sampler) {
	for axis := range s.Edges {
		s.Edges[axis] = texture.Edge(g.IntN(4))
	}
	if !g.format.Kind.IsInteger() {
		s.Filter, s.LevelFilter = texture.Filter(g.IntN(2)), texture.Filter(g.IntN(2))
	}
	s.Normalized = g.chance(2) || g.shape.Levels > 1 || g.shape.Cube
	s.SRGB = g.format.Kind == texture.UnsignedFraction && g.format.Bits == 8 && g.geometry != buffer && g.chance(3)
	s.Seamless = g.shape.Cube && g.chance(2)
	for channel := range s.Border {
		s.Border[channel] = g.between(0, 1)
		if g.format.Kind.IsInteger() {
			s.Border[channel] = math.Float32frombits(g.Uint32N(100))
		}
	}
	if g.chance(3) {
		s.Bias, s.LimitLevels = g.between(-1, 1), true
		s.MinLevel, s.MaxLevel = g.between(0, 1), g.between(1, 4)
	}
	return s
}

func (g *generator) drawAccess() {
	if g.action < read {
		return
	}
	g.size, g.view = g.format.Bytes(), g.IntN(g.shape.Levels)
	switch g.action {
	case read, write:
		g.boundary = boundary(g.IntN(3))
	case convert:
		g.boundary = trap
	}
}

// drawTexels keeps floats between -4 and 4, so that one tolerance suits them all.
func (g *generator) drawTexels() {
	for level := range g.shape.Levels {
		s := g.shape.Level(level)
		s.Width = max(s.Width, g.pitch)
		var texels []byte
		for range s.Texels() * g.format.Channels {
			bits := g.Uint32()
			switch {
			case g.format.Kind != texture.Float:
			case g.format.Bits == 16:
				bits = bits&0x83ff | (12+g.Uint32N(5))<<10
			default:
				bits = math.Float32bits(g.between(-4, 4))
			}
			texels = binary.LittleEndian.AppendUint32(texels, bits)[:len(texels)+g.format.Bits/8]
		}
		g.levels = append(g.levels, texels)
	}
}

func (g *generator) drawRequests() {
	written := map[int]bool{}
	for range threads {
		r := request{object: int32(g.IntN(2))}
		for i := range r.data {
			r.data[i] = g.Uint32()
		}
		if g.action == load || g.action >= read {
			g.drawIndices(&r)
		} else {
			g.drawFetch(&r)
		}
		if g.action == write || g.action == convert { // Two writes to one place would race.
			offset := g.surfaceOffset(&r)
			if written[offset] && offset >= 0 {
				r.object = idle
			}
			written[offset] = true
		}
		if g.chance(8) {
			r.object = idle
		}
		g.requests = append(g.requests, r)
	}
}

// drawIndices strays a little outside the image, unless that would trap.
func (g *generator) drawIndices(r *request) {
	index := func(size int) int32 {
		if g.boundary == trap || !g.chance(6) {
			return int32(g.IntN(size))
		}
		return int32(pick(g, []int{-2, -1, size, size + 1}))
	}
	s := g.shape.Level(g.view)
	for axis, size := range sides(s) {
		at := index(max(size, 1))
		if axis == 0 && g.action >= read && g.action <= add { // Those count bytes.
			at *= int32(g.size)
		}
		if size > 0 {
			r.at[axis] = math.Float32frombits(uint32(at))
		}
	}
	if layers := s.Slices(); s.Depth == 0 && (s.Layers > 0 || s.Cube) {
		r.layer = max(index(layers), 0)
	}
	for i := 0; i < len(r.data) && g.action == convert && !g.format.Kind.IsInteger(); i++ {
		r.data[i] = math.Float32bits(g.between(-1.25, 1.25))
	}
}

func (g *generator) drawFetch(r *request) {
	size := sides(g.shape)
	r.layer = int32(g.IntN(g.shape.Layers + 1))
	r.level = g.between(-1, float64(g.shape.Levels))
	for axis := range r.at {
		r.at[axis] = g.between(-1.25, 2.25)
		if g.shape.Cube {
			r.at[axis] = g.between(-3, 3)
		} else if !g.samplers[0].Normalized {
			r.at[axis] = g.between(-2, float64(size[axis]+2))
		}
	}
	// Most steps run along one axis, for which the guide's formula is all but exact.
	step := float32(math.Exp2(float64(r.level)))
	axis := g.IntN(g.axes())
	r.dx[axis] = step / float32(max(size[axis], 1))
	if g.chance(2) {
		r.dx, r.dy = r.dy, r.dx
	}
	if g.chance(4) {
		for axis := range g.axes() {
			reach := float64(step) / float64(max(size[axis], 1))
			r.dx[axis], r.dy[axis] = g.between(-reach, reach), g.between(-reach, reach)
		}
	}
	switch g.action {
	case gather:
		r.data[0] %= 4
	case measure:
		r.data[0] %= uint32(g.shape.Levels)
	case withOffset:
		r.data[0], r.data[1] = r.data[0]%16-8, r.data[1]%16-8
	}
}
