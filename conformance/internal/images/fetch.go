package images

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/doorbell/doorbell/hw/texture"
)

// Judge holds an outcome to the reference.
func (c *Case) Judge(got Outcome) error {
	if c.extreme {
		return nil
	}
	if c.action >= read {
		return c.judgeSurface(got)
	}
	return c.diff(got, c.levels, func(i int) error { return c.judgeFetch(&c.requests[i], got.Results[i]) })
}

// A colour is the values of four channels.
type colour [4]float64

// A fetch works one request out.
type fetch struct {
	*Case
	*request
	how *texture.Sampler
	// unsure says that the result hangs on a rounding, or on a rule that the guide does not give.
	unsure bool
	// tolerance is the error that the weights allow, for values from -1 to 1.
	tolerance float64
}

const (
	// weightError covers rounding a fraction to 8 bits, and sharing out the weights that follow from it.
	weightError = 3.0 / 256
	levelError  = 3.0 / 256
	// lightError covers a card's table for sRGB, whose entries have 7 or 8 bits.
	lightError = 1.0 / 256
)

func (c *Case) judgeFetch(r *request, got Result) error {
	f := fetch{Case: c, request: r, how: &c.samplers[0], tolerance: 1e-4}
	if c.action == eitherTexture {
		f.how = &c.samplers[max(r.object, 0)]
	}
	want := f.result()
	if c.format.Kind == texture.Float {
		f.tolerance *= 4
	}
	if f.how.SRGB {
		f.tolerance += lightError
	}
	for i, word := range got {
		value := float64(math.Float32frombits(word))
		if c.format.Kind.IsInteger() && c.action != measure {
			value = c.integer(word, 32)
		}
		if off := math.Abs(value - want[i]); !f.unsure && (off > f.tolerance || math.IsNaN(off)) {
			return fmt.Errorf("which has %g where %g belongs", value, want)
		}
	}
	return nil
}

func sides(s texture.Shape) [3]int { return [3]int{s.Width, s.Height, s.Depth} }

// axes counts a request's coordinates.
func (c *Case) axes() int {
	if c.shape.Cube {
		return 3
	}
	return 1 + min(c.shape.Height, 1) + min(c.shape.Depth, 1)
}

func (r *request) indices() (at [3]int) {
	for axis, f := range r.at {
		at[axis] = int(int32(math.Float32bits(f)))
	}
	return at
}

func (f *fetch) result() colour {
	switch {
	case f.object == idle:
		return colour{}
	case f.action == load:
		return f.load()
	case f.action == gather:
		return f.gather()
	case f.action == measure:
		s := f.shape
		depth := max(s.Depth, s.Layers)
		if s.Cube {
			depth = max(depth, 1)
		}
		return colour{float64(s.Width), float64(max(s.Height, 1)), float64(depth), float64(max(s.Width>>f.data[0], 1))}
	}
	level := f.levelOfDetail()
	if f.how.LevelFilter == texture.Point {
		return f.sample(f.floor(level+0.5, levelError))
	}
	first, beyond := math.Modf(level)
	if f.shape.Levels > 1 {
		f.tolerance += 2 * levelError
		f.sample(int(max(level-levelError, 0))) // The card may take a little of another level.
		f.sample(min(int(level+levelError), f.shape.Levels-1))
	}
	return blend(f.sample(int(first)), f.sample(min(int(first)+1, f.shape.Levels-1)), beyond)
}

func blend(a, b colour, share float64) colour {
	for i := range a {
		a[i] += (b[i] - a[i]) * share
	}
	return a
}

// floor is unsure within a margin of a whole number.
func (f *fetch) floor(x, margin float64) int {
	f.unsure = f.unsure || math.Abs(x-math.Round(x)) < margin
	return int(math.Floor(x))
}

func (f *fetch) levelOfDetail() float64 {
	var level float64
	switch f.action {
	case atLevel, eitherTexture:
		level = float64(f.level)
	case withGradients:
		level = math.Log2(f.longestStep())
	default: // The bias counts on some cards and not on others.
		f.unsure = f.unsure || f.how.Bias > 0 && f.shape.Levels > 1
	}
	level += float64(f.how.Bias)
	if f.how.LimitLevels {
		level = min(max(level, float64(f.how.MinLevel)), float64(f.how.MaxLevel))
	}
	return min(max(level, 0), float64(f.shape.Levels-1))
}

// longestStep counts texels. Cards only estimate the length of a step that runs along several axes.
func (f *fetch) longestStep() (longest float64) {
	moving := 0
	for _, step := range [...][3]float32{f.dx, f.dy} {
		for axis, size := range sides(f.shape) {
			longest = max(longest, math.Abs(float64(step[axis]))*float64(size))
			if step[axis] != 0 {
				moving++
			}
		}
	}
	if f.shape.Cube {
		longest = f.stepOnFace()
	}
	f.unsure = f.unsure || moving > 1
	return longest
}

// stepOnFace is sure only of a step across one face.
func (f *fetch) stepOnFace() float64 {
	reached := f.at
	for axis := range reached {
		reached[axis] += f.dx[axis] + f.dy[axis]
	}
	from, face := onFace(f.at)
	to, faceReached := onFace(reached)
	x, y := math.Abs(to[0]-from[0]), math.Abs(to[1]-from[1])
	f.unsure = f.unsure || face != faceReached || min(x, y) > 0
	return max(x, y) * float64(f.shape.Width)
}

// onFace follows the guide's table for cubemap textures.
func onFace(direction [3]float32) (at [3]float64, face int) {
	x, y := float64(direction[0]), float64(direction[1])
	z := float64(direction[2])
	faces := [6][3]float64{{x, -z, -y}, {-x, z, -y}, {y, x, z}, {-y, x, -z}, {z, x, -y}, {-z, -x, -y}}
	for i, candidate := range faces {
		if candidate[0] > faces[face][0] {
			face = i
		}
	}
	m := faces[face][0]
	s, t := faces[face][1], faces[face][2]
	return [3]float64{(s/m + 1) / 2, (t/m + 1) / 2}, face
}

// place is where the request lies in a level, in texels, and in which of its layers or faces.
func (f *fetch) place(level int) (at [3]float64, layer int) {
	layer = min(int(f.layer), max(f.shape.Layers-1, 0))
	for axis := range at {
		at[axis] = float64(f.at[axis])
	}
	if f.shape.Cube {
		var face int
		at, face = onFace(f.at)
		layer = 6*layer + face
	}
	for axis, size := range sides(f.shape.Level(level)) {
		if f.how.Normalized {
			at[axis] *= float64(size)
		}
		if f.action == withOffset {
			at[axis] += float64(int32(f.data[axis]))
		}
		if size == 0 {
			at[axis] = 0.5
		}
	}
	return at, layer
}

func (f *fetch) sample(level int) colour {
	at, layer := f.place(level)
	var first [3]int
	if f.how.Filter == texture.Point {
		for axis := range first {
			first[axis] = f.floor(at[axis], 1.0/256)
		}
		return f.sampleTexel(level, layer, first)
	}
	f.tolerance += weightError
	var interpolate func(axis int, corner [3]int) colour
	interpolate = func(axis int, corner [3]int) colour {
		if axis < 0 {
			return f.sampleTexel(level, layer, corner)
		}
		whole := math.Floor(at[axis] - 0.5)
		next := corner
		corner[axis], next[axis] = int(whole), int(whole)+1
		return blend(interpolate(axis-1, corner), interpolate(axis-1, next), at[axis]-0.5-whole)
	}
	return interpolate(len(at)-1, first)
}

func (f *fetch) gather() (result colour) {
	at, _ := f.place(0)
	x, y := f.floor(at[0]-0.5, 1.0/256), f.floor(at[1]-0.5, 1.0/256)
	for i, corner := range [4][3]int{{x, y + 1}, {x + 1, y + 1}, {x + 1, y}, {x, y}} {
		result[i] = f.sampleTexel(0, 0, corner)[f.data[0]]
	}
	if f.format.Kind == texture.SignedFraction { // It goes through the filter's 16 bits.
		f.tolerance *= 2
	}
	return result
}

// sampleTexel applies the address modes.
func (f *fetch) sampleTexel(level, layer int, at [3]int) colour {
	for axis, size := range sides(f.shape.Level(level)) {
		edge := f.how.Edges[axis]
		switch i := at[axis]; {
		case size == 0:
			at[axis] = 0
		case i >= 0 && i < size:
		case f.shape.Cube || edge == texture.Clamp || edge != texture.Border && !f.how.Normalized:
			f.unsure = f.unsure || f.how.Seamless
			at[axis] = min(max(i, 0), size-1)
		case edge == texture.Border:
			return f.border()
		default:
			const manyPeriods = 64
			i += manyPeriods * size
			at[axis] = i % size
			if edge == texture.Mirror && i/size%2 == 1 {
				at[axis] = size - 1 - i%size
			}
		}
	}
	return f.texel(level, layer, at)
}

func (f *fetch) border() (c colour) {
	for i, value := range f.how.Border[:f.format.Channels] {
		c[i] = float64(value)
		if f.format.Kind.IsInteger() {
			c[i] = float64(math.Float32bits(value))
		}
	}
	f.tolerance = max(f.tolerance, weightError) // The colour may be cut to the texels' precision.
	return c
}

func (f *fetch) load() colour {
	at := f.indices()
	for axis, size := range sides(f.shape) {
		if at[axis] < 0 || at[axis] >= max(size, 1) {
			return colour{}
		}
	}
	if int(f.layer) >= max(f.shape.Layers, 1) {
		return colour{}
	}
	return f.texel(0, int(f.layer), at)
}

// index counts the texels before one, in the order in which a level is copied.
func (c *Case) index(level, layer int, at [3]int) int {
	s := c.shape.Level(level)
	return ((layer+at[2])*max(s.Height, 1)+at[1])*max(s.Width, c.pitch) + at[0]
}

func (f *fetch) texel(level, layer int, at [3]int) (c colour) {
	texel := f.levels[level][f.index(level, layer, at)*f.format.Bytes():]
	for i := range f.format.Channels {
		var word [4]byte
		copy(word[:f.format.Bits/8], texel[i*f.format.Bits/8:])
		c[i] = f.value(binary.LittleEndian.Uint32(word[:]))
		if f.how.SRGB && i < max(f.format.Channels-1, 1) {
			c[i] = linearLight(c[i])
		}
	}
	return c
}

func linearLight(encoded float64) float64 {
	if encoded <= 0.04045 {
		return encoded / 12.92
	}
	return math.Pow((encoded+0.055)/1.055, 2.4)
}

// integer reads so many bits with the sign of the format.
func (c *Case) integer(raw uint32, bits int) float64 {
	signed := c.format.Kind == texture.Signed || c.format.Kind == texture.SignedFraction
	if signed && raw>>(bits-1) != 0 {
		return float64(raw) - math.Ldexp(1, bits)
	}
	return float64(raw)
}

// value is what a channel's bits stand for.
func (c *Case) value(raw uint32) float64 {
	bits := c.format.Bits
	switch kind := c.format.Kind; {
	case kind.IsInteger():
		return c.integer(raw, bits)
	case kind == texture.UnsignedFraction:
		return c.integer(raw, bits) / (math.Ldexp(1, bits) - 1)
	case kind == texture.SignedFraction:
		return max(c.integer(raw, bits)/(math.Ldexp(1, bits-1)-1), -1)
	case bits == 32:
		return float64(math.Float32frombits(raw))
	}
	exponent, significand := int(raw>>10&31), float64(raw&1023)
	if exponent > 0 {
		significand += 1024
	}
	return math.Ldexp(significand, max(exponent, 1)-25) * float64(1-2*int(raw>>15))
}
