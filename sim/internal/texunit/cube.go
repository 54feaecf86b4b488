package texunit

import (
	"math"

	"github.com/doorbell/doorbell/hw/texture"
	"github.com/doorbell/doorbell/sim/internal/fp"
)

const faces = 6

// A faceAxis is the coordinate of a direction that runs along one side of a face, and which way.
type faceAxis struct {
	axis int
	sign int64
}

// faceAxes gives each face's x and y. Face 2i looks along axis i, and face 2i+1 against it.
var faceAxes = [faces][2]faceAxis{
	{{2, -1}, {1, -1}}, {{2, 1}, {1, -1}},
	{{0, 1}, {2, 1}}, {{0, 1}, {2, -1}},
	{{0, 1}, {1, -1}}, {{0, -1}, {1, -1}},
}

// faceOf is the face that a direction meets. Of equal coordinates, the last wins.
func faceOf(direction [3]float64) int {
	major := 2
	for axis := 1; axis >= 0; axis-- {
		if math.Abs(direction[axis]) > math.Abs(direction[major]) {
			major = axis
		}
	}
	if direction[major] < 0 {
		return 2*major + 1
	}
	return 2 * major
}

// direction is a lane's. The unit does not divide, so compiled code has scaled the largest coordinate to 1.
func (r *request) direction(lane int) (d [3]float64) {
	for axis := range d {
		d[axis] = min(max(number(r.in[InX+axis][lane]), -2), 2)
	}
	return d
}

func (r *request) placeOnCube(p *places, lane int) {
	direction := r.direction(lane)
	face := faceOf(direction)
	if direction == [3]float64{} && fp.F32.IsNaN(uint64(r.in[InZ][lane])) {
		face = 2 // A NaN loses even to a zero, so y wins.
	}
	p.starts[lane] = p.starts[lane]*faces + int64(face)*r.layerBytes
	p.faces[lane] = face
	half := int64(1) << (r.gridBits - 1)
	for i, a := range faceAxes[face] {
		p.at[i][lane] = half + int64(math.Floor(direction[a.axis]*float64(a.sign*half)))
	}
}

// acrossSeam finds a texel that may lie just beyond one edge of a lane's face, and so on another face.
func (o *object) acrossSeam(p *places, l *level, lane int, x, y int64) int64 {
	side, own := l.size[0], p.faces[lane]
	// The direction to the texel's middle counts half texels.
	var direction [3]float64
	direction[own/2] = float64(side * int64(1-own%2*2))
	for i, at := range [2]int64{x, y} {
		a := faceAxes[own][i]
		direction[a.axis] = float64(a.sign * (2*at + 1 - side))
	}
	face := faceOf(direction)
	reach := int64(math.Abs(direction[face/2]))
	var at [2]int64
	for i, a := range faceAxes[face] {
		at[i] = index((a.sign*int64(direction[a.axis])+reach)*side/(2*reach), side, texture.Clamp)
	}
	return p.starts[lane] + int64(face-own)*o.layerBytes + o.offset(l, at[0], at[1], 0)
}

// pastCorner reports whether a texel lies beyond two edges of its face, where no face has one.
func pastCorner(l *level, x, y int64) bool {
	return uint64(x) >= uint64(l.size[0]) && uint64(y) >= uint64(l.size[1])
}

// addAcrossSeams is a linear filter on a seamless cube. At a corner three texels share the fourth's weight.
func (o *object) addAcrossSeams(into *plane, p *places, l *level, lane int, weight int32) {
	x, y := fromCentres(o.position(p, l, 0, lane)), fromCentres(o.position(p, l, 1, lane))
	right, down := int32(x&(wholeWeight-1)), int32(y&(wholeWeight-1))
	texelAt := func(corner int) (int64, int64) { return x>>8 + int64(corner&1), y>>8 + int64(corner>>1) }
	weights, missing := planeWeights(weight, right, down), -1
	for corner := range weights {
		if i, j := texelAt(corner); pastCorner(l, i, j) {
			missing = corner
		}
	}
	if missing >= 0 {
		third := (weights[missing] + 1) / 3
		weights[missing^1] += third
		weights[missing^2] += third
		weights[missing^3] += weights[missing] - 2*third
	}
	for corner, w := range weights {
		counts := (corner&1 == 0 || right > 0) && (corner&2 == 0 || down > 0)
		if i, j := texelAt(corner); corner != missing && counts {
			into[corner].set(lane, o.acrossSeam(p, l, lane, i, j), w)
		}
	}
}

// addCubeTexel adds one result of a gather on a seamless cube.
func (o *object) addCubeTexel(into *plane, p *places, l *level, lane int, x, y int64) {
	if !pastCorner(l, x, y) {
		into[0].set(lane, o.acrossSeam(p, l, lane, x, y), wholeWeight)
		return
	}
	const third = wholeWeight / 3
	innerX, innerY := index(x, l.size[0], texture.Clamp), index(y, l.size[1], texture.Clamp)
	into[0].set(lane, o.acrossSeam(p, l, lane, innerX, innerY), wholeWeight-2*third)
	into[1].set(lane, o.acrossSeam(p, l, lane, x, innerY), third)
	into[2].set(lane, o.acrossSeam(p, l, lane, innerX, y), third)
}
