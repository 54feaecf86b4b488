package timing_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

// The expected cycles follow from the A40's parameters.
func TestCyclesOfAccesses(t *testing.T) {
	const (
		atStride = "IMAD.WIDE R2, R0, %d, R2"
		inShared = "SHF.L.U32 R4, R0, 0x2, RZ"
		warps    = 4
	)
	for _, c := range []struct {
		name, setUp, code string
		want              float64 // for each warp
	}{
		{"a store that no lane makes", inShared + "; ISETP.LT.AND P0, PT, R0, RZ, PT", "@P0 STS [R4], R0", 1},
		{"a swap for which all lanes compete", "MOV R4, RZ", "ATOMS.CAST.SPIN R8, [R4], R6, R7 {stall=1}", 7},
		{"integers on one word", "", "RED.E.ADD.STRONG.GPU [R2.64], R0", 32 * 1.05},
		{"floats on one word", "", "RED.E.ADD.F32.FTZ.RN.STRONG.GPU [R2.64], R0", 32 * 3.15},
		{"integers across a line", "LOP3.LUT R0, R0, 0x1f, RZ, 0xc0, !PT;" + fmt.Sprintf(atStride, 4),
			"RED.E.ADD.STRONG.GPU [R2.64], R0", 1.05 + 3*1.4},
	} {
		t.Run(c.name, func(t *testing.T) {
			const repeats = 96
			cycles := func(n int) float64 {
				return float64(launch(t, c.setUp+"\n"+strings.Repeat(c.code+"\n", n), 1, 32*warps).Cycles)
			}
			if got := (cycles(2*repeats) - cycles(repeats)) / repeats / warps; math.Abs(got/c.want-1) > 0.05 {
				t.Errorf("%.2f cycles, want %g", got, c.want)
			}
		})
	}
}

func TestACopyLeavesItsLastBytesInL2(t *testing.T) {
	for size, want := range map[uint64]uint64{1 << 20: 0, 16 << 20: 2} {
		b := program(t, "LDG.E R4, [R2.64]; FADD R4, R4, R4")
		data := b.Buffer("data", size)
		b.Fill(data, plan.Value(int32(0)))
		b.Launch("k0", shape(1, 32), data.Arg())
		result, err := run(t, b, open(t, "a40"), quiet)
		check(t, err)
		if got := result.Launches[0].Profile.DRAMReadSectors; got != want {
			t.Errorf("after a fill of %d bytes, its first word took %d sectors from DRAM", size, got)
		}
	}
}

func TestTheFieldsOfAStructureReachL2Together(t *testing.T) {
	// With structures of 16 bytes a warp has 4 lines, and with 128 it has too many.
	for bytes, want := range map[int]uint64{16: 16, 128: 2 * 32} {
		b := program(t, fmt.Sprintf("IMAD.WIDE R2, R0, %d, R2; STG.E [R2.64], R0; STG.E [R2.64+0x4], R0", bytes))
		b.Launch("k0", shape(1, 32), b.Buffer("data", 32*128).Arg())
		result, err := run(t, b, open(t, "a40"), quiet)
		check(t, err)
		if got := result.Launches[0].Profile.L2Sectors; got != want {
			t.Errorf("structures of %d bytes sent %d sectors to L2, want %d", bytes, got, want)
		}
	}
}

func TestAShortVisitToAPageWastesDRAMsTime(t *testing.T) {
	const blocks = 2048
	// Each warp fetches 64 bytes, so far from the next warp.
	dramCycles := func(apart int) float64 {
		b := program(t, fmt.Sprintf("IMAD.WIDE R2, R1, %d, R2; LDG.E R4, [R2.64]; FADD R4, R4, R4", apart))
		b.Launch("k0", shape(blocks, 32), b.Buffer("data", blocks*uint64(apart)).Arg())
		result, err := run(t, b, open(t, "a40"), quiet)
		check(t, err)
		l := result.Launches[0]
		return l.Profile.Busy[hw.ResourceDRAM] * float64(l.Cycles-l.Profile.LaunchCycles)
	}
	if near, far := dramCycles(64), dramCycles(4096); math.Abs(far/near-2) > 0.1 {
		t.Errorf("DRAM worked for %.0f cycles on neighbours, and %.0f on a page each", near, far)
	}
}

func TestTheClockFallsOnlyUnderLoad(t *testing.T) {
	body := strings.Repeat("FFMA R8, R4, R5, RZ {stall=1}\n", 256)
	megahertz := func(blocks int, changes ...func(*sim.Options)) float64 {
		b := program(t, body)
		b.Launch("k0", plan.Cover(blocks*512, 512), b.Buffer("data", 4).Arg())
		result, err := run(t, b, open(t, "l40", changes...), quiet)
		check(t, err)
		l := result.Launches[0]
		const launchNS = 650
		return 1000 * float64(l.Cycles-l.Profile.LaunchCycles) / float64(l.Time.Nanoseconds()-launchNS)
	}
	locked := func(o *sim.Options) { o.Model = o.Model.AtClock(2000) }
	for want, got := range map[float64]float64{2490: megahertz(1), 1515: megahertz(142), 2000: megahertz(142, locked)} {
		if math.Abs(got/want-1) > 0.01 {
			t.Errorf("ran at %.0f MHz, want %g", got, want)
		}
	}
}
