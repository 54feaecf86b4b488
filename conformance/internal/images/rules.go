package images

import (
	"bytes"

	"github.com/doorbell/doorbell/hw/texture"
)

// A rule is one that docs/textures.md marks as inferred. Its case leans on that rule and on little else.
type rule struct {
	name string
	generator
}

// Rules counts the cases that come first, each of which is there for a card to settle one inferred rule.
func Rules() int { return len(rules) }

func only(kind texture.Kind, bits, channels int) func(texture.Format) bool {
	return func(f texture.Format) bool { return f == texture.Format{Kind: kind, Bits: bits, Channels: channels} }
}

var (
	bytesOfColour = only(texture.UnsignedFraction, 8, 4)
	oneFloat      = only(texture.Float, 32, 1)
)

// simply gives a case an image with one level, and a plain sampler.
func simply(how texture.Sampler) func(*Case) {
	return func(c *Case) {
		c.shape.Levels, c.view = 1, 0
		c.samplers[0] = how
	}
}

// mipmap gives a case an image with all its levels, between which fetches blend.
func mipmap(side int) func(*Case) {
	return func(c *Case) {
		c.shape.Width, c.shape.Height = side, side
		c.shape.Depth = side * min(c.shape.Depth, 1)
		c.shape.Levels = c.shape.MostLevels()
		c.samplers[0] = texture.Sampler{Normalized: true, LevelFilter: texture.Linear, Bias: 0.5}
	}
}

func withBorder(filter texture.Filter, srgb bool) func(*Case) {
	return func(c *Case) {
		edges := [3]texture.Edge{texture.Border, texture.Border}
		simply(texture.Sampler{Edges: edges, Border: c.samplers[0].Border, Filter: filter, SRGB: srgb})(c)
	}
}

func inMode(mode boundary) func(*Case) { return func(c *Case) { c.boundary = mode } }

// of makes the generator of a rule.
func of(a action, g geometry, suits func(texture.Format) bool, adjust func(*Case)) generator {
	return generator{actions: []action{a}, geometries: []geometry{g}, suits: suits, adjust: adjust}
}

// everyByte makes the generator of a case that fetches each value of a byte in every channel, from a texel's centre.
func everyByte(suits func(texture.Format) bool, how texture.Sampler) generator {
	g := of(plain, plane, suits, simply(how))
	g.replace = func(g *generator) {
		g.shape.Width, g.shape.Height = 1<<8, 1
		g.levels[0], g.requests = nil, nil
		for value := range g.shape.Width {
			g.levels[0] = append(g.levels[0], bytes.Repeat([]byte{byte(value)}, g.format.Bytes())...)
			g.requests = append(g.requests, request{at: [3]float32{float32(value) + 0.5, 0.5}})
		}
	}
	return g
}

var rules = []rule{
	{"arrays in ordinary pages", of(plain, plane, oneFloat, simply(texture.Sampler{}))},
	{"arrays of single bytes", of(plain, plane, only(texture.Unsigned, 8, 1), simply(texture.Sampler{}))},
	{"arrays of two bytes", of(plain, plane, only(texture.Unsigned, 16, 1), simply(texture.Sampler{}))},
	{"the layout of levels and layers", of(atLevel, layeredPlane, oneFloat, mipmap(37))},
	{"the layout of a volume's levels", of(atLevel, volume, oneFloat, mipmap(19))},
	{"filters on this card", of(plain, volume, oneFloat, simply(texture.Sampler{Filter: texture.Linear}))},
	{"missing channels", of(plain, plane, only(texture.Signed, 16, 2), simply(texture.Sampler{}))},
	{"sRGB", of(plain, plane, bytesOfColour, simply(texture.Sampler{SRGB: true}))},
	{"filtered sRGB", of(plain, plane, bytesOfColour, simply(texture.Sampler{SRGB: true, Filter: texture.Linear}))},
	{"borders of fractions", of(plain, plane, bytesOfColour, withBorder(texture.Linear, false))},
	{"borders of sRGB", of(plain, plane, bytesOfColour, withBorder(texture.Point, true))},
	{"borders of halves", of(plain, plane, only(texture.Float, 16, 4), withBorder(texture.Point, false))},
	{"borders of integers", of(plain, plane, only(texture.Signed, 8, 4), withBorder(texture.Point, false))},
	{"a fetch that names no level", of(plain, plane, oneFloat, mipmap(16))},
	{"gradients on sides that are no power of two", of(withGradients, plane, oneFloat, mipmap(37))},
	{"gradients in a volume", of(withGradients, volume, oneFloat, mipmap(16))},
	{"gradients on a cube", of(withGradients, cube, oneFloat, mipmap(16))},
	{"loads outside the layers", of(load, layeredPlane, oneFloat, nil)},
	{"a surface on one level", of(write, layeredPlane, oneFloat, func(c *Case) {
		mipmap(37)(c)
		c.view = 2
	})},
	{"clamped reads of a surface", of(read, layeredPlane, oneFloat, inMode(clamp))},
	{"clamped writes of a surface", of(write, volume, oneFloat, inMode(clamp))},
	{"the sign of a reduction", of(minimum, plane, only(texture.Signed, 32, 1), nil)},
	{"every sRGB value", everyByte(bytesOfColour, texture.Sampler{SRGB: true})},
	{"every filtered sRGB value", everyByte(bytesOfColour, texture.Sampler{SRGB: true, Filter: texture.Linear})},
	{"queries of a line", of(measure, line, oneFloat, nil)},
	{"queries of layered lines", of(measure, layeredLine, oneFloat, nil)},
	{"queries of layers", of(measure, layeredPlane, oneFloat, nil)},
	{"queries of a cube", of(measure, cube, oneFloat, nil)},
	{"queries of layered cubes", of(measure, layeredCube, oneFloat, nil)},
}
