package conformance_test

import (
	"os"
	"testing"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/conformance"
)

// BenchmarkCases counts a case as generated, modelled and run on both devices.
// $DOORBELL_MODE sets the mode of the second. It uses every core, or as many as -cpu gives.
func BenchmarkCases(b *testing.B) {
	for _, property := range generated {
		b.Run(property, func(b *testing.B) {
			report, err := conformance.Run(b.Context(), conformance.Config{
				AgainstMode: doorbell.Mode(os.Getenv(doorbell.ModeEnv)), Workers: 1, Checks: b.N,
				Properties: []string{property},
			})
			if err != nil || report.Disagreements > 0 {
				b.Fatal(err, report)
			}
			b.ReportMetric(float64(report.Cases)/report.Properties[0].Seconds, "cases/s")
		})
	}
}
