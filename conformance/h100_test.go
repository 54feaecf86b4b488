package conformance

import (
	"slices"
	"testing"

	"github.com/doorbell/doorbell/conformance/internal/images"
	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/sim"
)

// The values in this file are those that an H100 gave for some seeded cases.

func simulatedH100(t *testing.T) hw.Device {
	device := plantest.Must(sim.Open(sim.Options{Model: plantest.Must(sim.LoadModel("h100")), Mode: sim.Fast}))
	t.Cleanup(func() { _ = device.Close() })
	return device
}

func TestSRGBIsAsOnAnH100(t *testing.T) {
	resultsByCase := map[int]map[int]images.Result{
		7: {
			0: {0x3bb80000, 0x3b840000, 0x3b840000, 0x3f088889},
			1: {0x3f110000, 0x3f3f0000, 0x3c6c0000, 0x3f5adadb},
			2: {0x3d2d0000, 0x3e9e0000, 0x3e840000, 0x3ed6d6d7},
			3: {0x3cfc0000, 0x3d660000, 0x3e680000, 0x3e78f8f9},
			4: {0x3de00000, 0x3f3f0000, 0x3b340000, 0x3e929293},
			6: {0x3d580000, 0x3c0c0000, 0x3e4b0000, 0x3e6ceced},
			7: {0x3c290000, 0x3f390000, 0x3e650000, 0x3ed6d6d7},
			8: {0x3f020000, 0x3f700000, 0x3b480000, 0x3db0b0b1},
		},
		8: {
			0: {0x3e360000, 0x3edd0000, 0x3ec40000, 0x3ed7d8d8},
			1: {0x3f3d4000, 0x3ee12000, 0x3f078000, 0x3e0d848e},
			2: {0x3e398000, 0x3d012000, 0x3e9be000, 0x3ecfb0d0},
			3: {0x3e57c000, 0x3e286000, 0x3f164000, 0x3e4b8ccc},
			4: {0x3eef6000, 0x3e416000, 0x3f03a000, 0x3db250b2},
			5: {0x3eb0a000, 0x3dba0000, 0x3f220000, 0x3ec3f4c4},
			6: {0x3f258000, 0x3e800000, 0x3f1a8000, 0x3f555dd5},
			8: {0x3ed1e000, 0x3db34000, 0x3e482000, 0x3f602be0},
		},
		10: {
			0:  {0x3f020000, 0x3f2e0000, 0x3f6c0000, 0x3ee2e2e3},
			1:  {0x3f020000, 0x3f2e0000, 0x3f6c0000, 0x3ee2e2e3},
			4:  {0x3f020000, 0x3f2e0000, 0x3f6c0000, 0x3ee2e2e3},
			5:  {0x3c3e0000, 0x3a700000, 0x3d220000, 0x3f6feff0},
			6:  {0x3f2c0000, 0x3f350000, 0x3e080000, 0x3f2eaeaf},
			7:  {0x3de00000, 0x3e8a0000, 0x3f190000, 0x3f3cbcbd},
			9:  {0x3f200000, 0x3cb60000, 0x3f3f0000, 0x3e30b0b1},
			10: {0x3e780000, 0x3e170000, 0x3d6c0000, 0x3f23a3a4},
		},
	}
	device := simulatedH100(t)
	for index, results := range resultsByCase {
		c := images.Generate(index, uint64(caseSeed(0, "textures", index)))
		got := plantest.Must(c.Run(t.Context(), device))
		for request, want := range results {
			if got.Results[request] != want {
				t.Errorf("%s, request %d: got %08x, want %08x", c.Rule, request, got.Results[request], want)
			}
		}
	}
}

func TestTensorStoresOverhangAsOnAnH100(t *testing.T) {
	device, generators := simulatedH100(t), kernels.ForClusters(hw.SM90)
	for _, c := range []struct {
		generator   string
		index       int
		firstBeyond int // It is the offset of the first byte past the end of a row.
		value       byte
	}{
		{"tensor_store", 1, 8, 51},
		{"tensor_store", 73, 40, 22},
		{"tensor_store", 85, 4, 73},
		{"tensor_reduce", 26, 108, 169},
		{"tensor_reduce", 134, 116, 165},
	} {
		w := generators[slices.IndexFunc(generators, func(w kernels.Workload) bool { return w.Name == c.generator })]
		tensor := plantest.Must(contentsAfter(t.Context(), device, w.Job(caseSeed(0, "clusters", c.index))))[0]
		if got := tensor[c.firstBeyond]; got != c.value {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
