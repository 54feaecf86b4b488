package texunit

import (
	"math"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/internal/texel"
)

// farLevel lies past any level, whatever the bias.
const farLevel = 64 * texel.LevelUnit

// levelOf is where a lane fetches among the levels in view, in [texel.LevelUnit]s.
func (r *request) levelOf(lane int) int64 {
	var level int32
	switch r.Level {
	case GivenLevel:
		level = texel.FixedLevel(math.Float32frombits(r.in[InLevel][lane]), -farLevel, farLevel)
	case GivenGradients:
		level = r.givenGradients(lane).level(r.levels[0].size)
	case QuadGradients:
		level = r.quadGradients(lane &^ 3).level(r.levels[0].size)
	}
	s := &r.sampler
	level = min(max(level+s.Bias, s.MinLevel), s.MaxLevel)
	return min(int64(level), int64(len(r.levels)-1)*texel.LevelUnit)
}

// gradients say how far the coordinates move for one step along the screen's x, and along its y.
type gradients struct {
	steps [2][3]float64
	// volume says that all three coordinates count, and crosses that a step leaves a cube's face.
	volume, crosses bool
}

func (r *request) givenGradients(lane int) (g gradients) {
	for i := range 2 * r.Axes {
		g.steps[i%2][i/2] = number(r.call.In(InGradients + i)[lane])
	}
	return g
}

// quadGradients takes the second and the third lane of a group as one step along x and y from the first.
func (r *request) quadGradients(first int) gradients {
	g := gradients{volume: r.Axes == 3 && !r.Cube}
	for i := range g.steps {
		if r.Cube {
			g.stepOnCube(i, r.direction(first), r.direction(first+1+i))
			continue
		}
		for axis := range r.Axes {
			row := r.in[InX+axis]
			g.steps[i][axis] = float64(float32(number(row[first+1+i])) - float32(number(row[first])))
		}
	}
	return g
}

// stepOnCube measures a step along the surface of a cube, whose faces have a side of 2.
func (g *gradients) stepOnCube(i int, from, to [3]float64) {
	face, reached := faceOf(from), faceOf(to)
	g.crosses = g.crosses || face != reached
	for j, a := range faceAxes[face] {
		step := to[a.axis] - from[a.axis]
		switch {
		case reached == face^1:
			step = math.Inf(1)
		case reached/2 == a.axis: // It goes on to the edge, and then down the next face.
			toEdge := 1 - from[a.axis]*math.Copysign(1, to[a.axis])
			beyond := 1 - to[face/2]*math.Copysign(1, from[face/2])
			step = math.Copysign(cut(toEdge)+cut(beyond), to[a.axis])
		}
		g.steps[i][j] = float64(float32(step)) / 2
	}
}

// level is the logarithm of the longest of the two steps and their two diagonals, in texels.
func (g gradients) level(size [3]int64) int32 {
	var a, b, sum, difference [3]float64
	for axis, n := range size {
		a[axis], b[axis] = inTexels(g.steps[0][axis], n), inTexels(g.steps[1][axis], n)
		if math.IsInf(a[axis], 0) || math.IsInf(b[axis], 0) {
			return farLevel
		}
		sum[axis], difference[axis] = shortSum(a[axis], b[axis]), shortSum(a[axis], -b[axis])
	}
	longest := max(g.length(a), g.length(b))
	if !g.crosses {
		longest = max(longest, g.diagonal(sum), g.diagonal(difference))
	}
	if longest == 0 {
		return -farLevel
	}
	fraction, exponent := math.Frexp(longest)
	return int32(exponent-1)*texel.LevelUnit + logarithms[int(fraction*512)-256]
}

// logarithms has the fraction of a level for each leading 8 bits of a length's fraction. It is the logarithm of
// the middle of each interval, and rounding it a little low gives all 256 measured values.
var logarithms = func() (table [256]int32) {
	for i := 1; i < len(table); i++ {
		exact := texel.LevelUnit * math.Log2(1+(float64(i)+0.5)/256)
		table[i] = min(int32(math.Round(exact-0.03)), texel.LevelUnit-1)
	}
	return table
}()

// gradientBits is the precision in which lengths are worked out.
const gradientBits = 10

// cut keeps the leading [gradientBits] of x.
func cut(x float64) float64 {
	const dropped = 53 - gradientBits
	return math.Float64frombits(math.Float64bits(x) >> dropped << dropped)
}

// lastBit is the value of the last bit that cut keeps.
func lastBit(x float64) float64 {
	_, exponent := math.Frexp(x)
	return math.Ldexp(1, exponent-gradientBits)
}

// inTexels cuts a step and multiplies it by a side. It rounds the product up at the last bit that it would have
// for the power of two below the side, and cuts that again.
func inTexels(step float64, side int64) float64 {
	// The difference of two infinite coordinates is a NaN, which the unit reads as zero.
	if math.IsNaN(step) {
		return 0
	}
	unit := math.Ldexp(lastBit(step), bits.Len64(uint64(side))-1)
	product := math.Ceil(math.Abs(cut(step))*float64(side)/unit) * unit
	return math.Copysign(cut(product), step)
}

// shortSum adds with one guard bit.
func shortSum(a, b float64) float64 {
	unit := lastBit(max(math.Abs(a), math.Abs(b))) / 2
	return cut((math.Trunc(a/unit) + math.Trunc(b/unit)) * unit)
}

// times multiplies by a whole factor, rounds to a multiple of step last bits, and divides.
func times(x, factor, step, divisor float64) float64 {
	unit := lastBit(x) * step
	return math.Round(x*factor/unit) * unit / divisor
}

func ascending(v [3]float64) [3]float64 {
	for i := range v {
		v[i] = math.Abs(v[i])
	}
	slices.Sort(v[:])
	return v
}

// length approximates a vector's, with no square root.
func (g gradients) length(v [3]float64) float64 {
	v = ascending(v)
	middle := times(v[1], 11, 8, 32)
	if g.volume {
		middle = cut(middle)
	}
	return v[2] + middle + v[0]/4
}

// diagonal is length times 11/16, which stands for the root of a half.
func (g gradients) diagonal(v [3]float64) float64 {
	v = ascending(v)
	middle := times(v[1], 121, 64, 512)
	if g.volume {
		middle = cut(middle)
	}
	return cut(times(v[2], 11, 8, 16)) + middle + times(v[0], 11, 8, 64)
}
