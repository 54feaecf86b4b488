package profile

import (
	"cmp"
	"time"
)

// The cycle model is off by less than usualError of the true time on most kernels of `doorbell accuracy`.
// errorByBound has the bounds for which enough of those kernels show a larger error.
const usualError = 0.2

var errorByBound = map[string]float64{"l2": 0.4}

// Likely gives the least and the most time that a card is likely to take over a launch.
// It takes the launch's predicted time, and its [Summary.Bound].
func Likely(predicted time.Duration, bound string) [2]time.Duration {
	off := cmp.Or(errorByBound[bound], usualError)
	return [2]time.Duration{time.Duration(float64(predicted) / (1 + off)), time.Duration(float64(predicted) / (1 - off))}
}

// threeDigits drops the digits that a range cannot vouch for.
func threeDigits(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
