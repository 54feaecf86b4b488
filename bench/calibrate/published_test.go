package calibrate

import (
	"fmt"
	"math"
	"testing"

	"github.com/doorbell/doorbell/hw"
)

// A figure was measured on a card, by gpu-benches unless it says otherwise.
type figure struct {
	what      string
	published float64
	measure   func(*meter) float64
}

func latencyAt(what string, kib int, cycles float64) figure {
	return figure{what + " latency, cycles", cycles, func(p *meter) float64 { return p.chase(kib << 10) }}
}

func bandwidthAt(what string, mib int, gbps float64) figure {
	return figure{what + " bandwidth, GB/s", gbps, func(p *meter) float64 { return p.bandwidth(mib << 20) }}
}

// bothHalvesAt is a bandwidth that needs both halves of L2. Those take some laps to lose the order that the fill left.
func bothHalvesAt(mib int, gbps float64) figure {
	return figure{fmt.Sprintf("L2 bandwidth at %d MB, GB/s", mib), gbps, func(p *meter) float64 {
		p.warmUps = 4
		defer func() { p.warmUps = 1 }()
		return p.bandwidth(mib << 20)
	}}
}

func l1Bandwidth(gbps float64) figure {
	return figure{"L1 bandwidth, GB/s", gbps, func(p *meter) float64 {
		return 4 * hw.WarpSize / p.l1Cycles(1) * float64(p.device.GPU().SMs) * p.clockMHz() / 1000
	}}
}

func sharedLatency(source string, cycles float64) figure {
	what := "shared latency (" + source + "), cycles"
	return figure{what, cycles, func(p *meter) float64 { return p.latency("shared_chain") }}
}

func stride(elements int, cycles float64) figure {
	what := fmt.Sprintf("L1 load at stride %d, cycles", elements)
	return figure{what, cycles, func(p *meter) float64 { return p.l1Cycles(elements) }}
}

func tinyKernels(chained bool, ns float64) figure {
	what := map[bool]string{false: "tiny kernels, ns", true: "tiny kernels in a graph, ns"}[chained]
	return figure{what, ns, func(p *meter) float64 { return p.launchTime(chained) }}
}

var published = []struct {
	model   string
	figures []figure
}{
	{"a40", []figure{
		sharedLatency("Huerta", 24), latencyAt("L1", 16, 33), latencyAt("L2", 2<<10, 250.4),
		latencyAt("DRAM", 16<<10, 546.7),
		l1Bandwidth(9351), bandwidthAt("L2", 3, 2480),
		stride(1, 2), stride(2, 2), stride(4, 4), stride(8, 8), stride(16, 16), stride(32, 32),
		tinyKernels(false, 2100), tinyKernels(true, 1150),
	}},
	{"a100", []figure{
		sharedLatency("Abdelkhalik", 23), latencyAt("L1", 16, 33), latencyAt("near L2", 4<<10, 205.6),
		latencyAt("L2 at 35 MB", 35<<10, 395), latencyAt("DRAM", 128<<10, 550),
		l1Bandwidth(19170), bandwidthAt("L2", 8, 5350), bothHalvesAt(30, 4000),
		bandwidthAt("DRAM", 128, 1867),
	}},
	{"l40", []figure{
		latencyAt("L1", 16, 34), latencyAt("L2", 4<<10, 273.6), latencyAt("DRAM", 160<<10, 624),
		l1Bandwidth(22620), bandwidthAt("L2", 8, 5200), bandwidthAt("DRAM", 192, 845), tinyKernels(false, 1600),
		tinyKernels(true, 960),
	}},
	{"gh200", []figure{
		latencyAt("L1", 16, 32), latencyAt("near L2", 4<<10, 280.4), latencyAt("L2 at 40 MB", 40<<10, 512),
		latencyAt("DRAM", 160<<10, 680),
	}},
	{"h100pcie", []figure{
		bandwidthAt("L2 at 9 MB", 9, 6990), bothHalvesAt(40, 5730),
		bandwidthAt("DRAM", 128, 1989),
	}},
	{"h200", []figure{bandwidthAt("DRAM", 128, 3888), tinyKernels(false, 2500), tinyKernels(true, 1280)}},
	{"rtx4090", []figure{
		latencyAt("L1 (Dewing)", 16, 40), latencyAt("L2 (Dewing)", 4<<10, 296),
		latencyAt("DRAM (Dewing)", 160<<10, 636),
	}},
	{"rtx5090", []figure{
		latencyAt("L1 (Dewing)", 16, 44), latencyAt("L2 (Dewing)", 4<<10, 360),
		latencyAt("DRAM (Dewing)", 160<<10, 936),
	}},
}

// TestPublishedFigures logs each figure of the table in docs/cycle-model.md.
func TestPublishedFigures(t *testing.T) {
	for i, card := range published {
		if i > 0 && !long() || testing.Short() {
			break
		}
		t.Run(card.model, func(t *testing.T) {
			p := newMeter(t.Context(), open(t, load(t, card.model)))
			for _, f := range card.figures {
				got := f.measure(p)
				if p.err != nil {
					t.Fatal(p.err)
				}
				off := got/f.published - 1
				t.Logf("| %s | %s | %g | %.1f | %+.1f%% |", card.model, f.what, f.published, got, 100*off)
				if math.Abs(off) > 0.1 {
					t.Errorf("%s: more than 10%% off", f.what)
				}
			}
		})
	}
}
