package conformance

import (
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/conformance/internal/images"
	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

// The values in this file are those that an H100 gave for some seeded cases.

func simulatedH100(t *testing.T) hw.Device {
	device := plantest.Must(sim.Open(sim.Options{Model: plantest.Must(sim.LoadModel("h100")), Mode: sim.Fast}))
	t.Cleanup(func() { _ = device.Close() })
	return device
}

// The digests change with the generators. New ones must come from cases that a card has passed.
func TestTexturesAreAsOnAnH100(t *testing.T) {
	const casesEach = 100
	digests := []uint32{
		0xd35f845a, 0x8e847fde, 0xdaab7a71, 0x34526c57, 0xa7f017b3, 0x8cf92bfa,
		0x941d3730, 0x87c9ff02, 0xfe25b410, 0x1ccb4bac, 0xf43c0f9c, 0xc3647857,
	}
	if testing.Short() {
		digests = digests[:1]
	}
	device := simulatedH100(t)
	for group, want := range digests {
		digest := crc32.NewIEEE()
		for index := group * casesEach; index < (group+1)*casesEach; index++ {
			c := images.Generate(index, uint64(caseSeed(0, "textures", index)))
			if strings.HasPrefix(c.Rule, "queries") {
				continue // No card has run these.
			}
			got := plantest.Must(c.Run(t.Context(), device))
			digest.Write(slices.Concat(plan.AsBytes(got.Results), slices.Concat(got.Levels...)))
		}
		if got := digest.Sum32(); got != want {
			t.Errorf("the cases from %d on have the digest %#08x, want %#08x", group*casesEach, got, want)
		}
	}
}

// The other generators of tensor copies have references, which the card has met.
func TestTensorNumbersAreAsOnAnH100(t *testing.T) {
	const cases, want = 40, 0xee48d3a0
	device, generators := simulatedH100(t), kernels.ForClusters(hw.SM90)
	first := slices.IndexFunc(generators, func(w kernels.Workload) bool { return w.Name == "tensor_numbers" })
	digest := crc32.NewIEEE()
	for i := range cases {
		job := generators[first].Job(caseSeed(0, "clusters", first+i*len(generators)))
		digest.Write(slices.Concat(plantest.Must(contentsAfter(t.Context(), device, job))...))
	}
	if got := digest.Sum32(); got != want {
		t.Errorf("the digest is %#08x, want %#08x", got, want)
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
