//go:build linux && amd64

package cuda_test

import "testing"

func TestOracleMemory(t *testing.T) {
	program := build(t, 13, "memory.cu", "-arch=sm_90")
	runCases(t, program, map[string]outcome{
		"errors": {messages: `memory.cu:\d+ \(cudaMemcpy\) returns cudaErrorInvalidValue: 33 bytes from offset 0`},
	}, "sim:h100", "nvsim:h100")
}

func TestOracleMemoryInFlight(t *testing.T) {
	const (
		queued  = ` \(queued at inflight.cu:\d+ \(`
		touched = `^race: the host touched pinned memory near offset \d+ of buffer .* without waiting for the write`
		kernel  = `kernel number.* \(.*inflight.cu:\d+\)`
	)
	byCopy := outcome{reports: touched + ` by a copy` + queued + `cudaMemcpyAsync`}
	byKernel := outcome{reports: touched + queued + `cudaLaunchKernel.*` + kernel}
	runCases(t, build(t, 13, "inflight.cu"), map[string]outcome{
		"overwrites_source":            {reports: `^race: the host changed offset 400 .*` + queued + `cudaMemcpyAsync`},
		"reads_destination":            byCopy,
		"reads_registered":             byCopy,
		"reads_and_exits":              byCopy,
		"writes_destination_to_a_pipe": byCopy,
		"waits_for_the_wrong_stream":   byCopy,
		"reads_managed":                byKernel,
		"reads_a_variable":             byKernel,
		"reads_a_variable_again":       byKernel,
		"reads_small_managed":          byKernel,
		"frees_too_early":              {reports: `^(race|use-after-free): .*free` + queued + `cudaFreeAsync`},
		"uses_before_allocation":       {reports: `^race: .*allocation` + queued + `cudaMallocAsync`},
		"uses_after_free":              {reports: `^use-after-free: .*its free` + queued + `cudaFreeAsync.*` + kernel},
		"copies_onto_itself":           {reports: `^race: the source and the destination of a copy overlap`},
	})
}

func TestOraclePostedLaunches(t *testing.T) {
	touched := outcome{reports: `^race: the host touched pinned memory .* without waiting for the write`}
	runCases(t, build(t, 13, "posted.cu"), map[string]outcome{"reads_pinned": touched}, "sim")
}
