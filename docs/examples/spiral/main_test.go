package main

import (
	"testing"
	"time"

	"github.com/doorbell/doorbell/conformance/gputest"
)

func TestLossMatchesPlainGo(t *testing.T) {
	const steps = 40
	got, err := train(t.Context(), gputest.Open(t, kernels).Raw(), newProblem(), steps)
	if err != nil {
		t.Fatal(err)
	}
	if err := compare(got, trainInGo(newProblem(), steps)); err != nil {
		t.Error(err)
	}
	if got[steps-1] > 0.9*got[0] {
		t.Errorf("the loss went from %v only to %v", got[0], got[steps-1])
	}
}

// BenchmarkTraining divides the time of the whole training on the device that $DOORBELL_DEVICE and
// $DOORBELL_MODE name by its time in plain Go.
func BenchmarkTraining(b *testing.B) {
	const steps = 200
	var onDevice, inGo time.Duration
	for b.Loop() {
		start := time.Now()
		if _, err := train(b.Context(), gputest.Open(b, kernels).Raw(), newProblem(), steps); err != nil {
			b.Fatal(err)
		}
		onDevice += time.Since(start)
		start = time.Now()
		trainInGo(newProblem(), steps)
		inGo += time.Since(start)
	}
	b.ReportMetric(onDevice.Seconds()/float64(b.N), "device-s")
	b.ReportMetric(inGo.Seconds()/float64(b.N), "go-s")
	b.ReportMetric(float64(onDevice)/float64(inGo), "x-go")
}
