package texunit

import (
	"math"
	"testing"
)

func TestAStepThatIsNoNumberCountsAsZero(t *testing.T) {
	for _, other := range []float64{0, 0.7, math.SmallestNonzeroFloat32, math.MaxFloat32, math.Inf(-1)} {
		for _, volume := range []bool{false, true} {
			spoilt := gradients{steps: [2][3]float64{{0, math.NaN()}, {other, math.NaN()}}, volume: volume}
			clean := gradients{steps: [2][3]float64{{}, {other}}, volume: volume}
			size := [3]int64{37, 6, 1}
			if got, want := spoilt.level(size), clean.level(size); got != want {
				t.Errorf("beside a step of %v: level %d, want %d", other, got, want)
			}
		}
	}
}
