package exec

import "os"

// BenchmarkHostInstructions adds this file to package exec, since a run long enough to get hot would fill qemu's log.
func init() {
	if os.Getenv("DOORBELL_TEST_COUNTED") == "tailored" {
		usualPace = pace{samples: 4, runsPerSample: 1}
	}
}
