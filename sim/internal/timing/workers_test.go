package timing_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

const dataBytes = 1 << 18

// In these pieces of a kernel R4 is a thread's running value, R5 its number in the grid, and R6 and R7 an address.
var (
	// Nothing in calm pieces lets one thread see another's work.
	calm = []string{
		"IMAD R4, R4, 0x9e3779b1, R5; LOP3.LUT R4, R4, R0, RZ, 0x3c, !PT",
		"MUFU.EX2 R8, R4; IADD3 R4, R4, R8, RZ",
		addressBy("R5", 1) + "LDG.E R8, [R6.64]; LDG.E R9, [R6.64+0x4]; IADD3 R4, R4, R8, R9",
		addressBy("R5", 67) + "LDG.E R8, [R6.64]; IADD3 R4, R4, R8, RZ",
		"IMAD R8, R0, 0x18, RZ; STS [R8], R4; BAR.SYNC.DEFER_BLOCKING 0x0; LDS R9, [R8]; IADD3 R4, R4, R9, RZ",
		addressBy("R5", 1) + `SHF.L.U32 R8, R0, 0x2, RZ; LDGSTS.E [R8+0x3000], [R6.64]
			LDGDEPBAR; DEPBAR.LE SB0, 0x1`,
		`LOP3.LUT P0, RZ, R5, 0x21, RZ, 0xc0, !PT; BSSY B0, joined#; @P0 BRA skip#
			IMAD R4, R4, R4, R5; skip#: BSYNC B0; joined#: IADD3 R4, R4, 0x1, RZ`,
	}
	racy = []string{
		addressBy("R4", 1) + "STG.E [R6.64], R5",
		addressBy("R4", 1) + "LDG.E R8, [R6.64]; IADD3 R4, R4, R8, RZ",
		addressBy("R5", 1) + "STG.E [R6.64], R4; MEMBAR.SC.GPU",
		addressBy("R0", 1) + "I2F R8, R4; RED.E.ADD.F32.FTZ.RN.STRONG.GPU [R6.64], R8",
		"LOP3.LUT R8, R4, 0x3c, RZ, 0xc0, !PT; STS [R8], R5; LDS R9, [RZ]; IADD3 R4, R4, R9, RZ",
	}
)

// The words at the start of the data are a ticket, a lock, and a count of the blocks that have arrived.
const (
	takeTicket = "MOV R8, 0x1; ATOMG.E.ADD.STRONG.GPU PT, R4, [R2.64], R8"
	firstLane  = "ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 BRA done;"
	holdLock   = firstLane + `ISETP.GE.AND P0, PT, R1, 0x6, PT; @P0 BRA done; MOV R8, 0x1
		lock: ATOMG.E.EXCH.STRONG.GPU PT, R9, [R2.64+0x4], R8; ISETP.NE.AND P0, PT, R9, RZ, PT; @P0 BRA lock
		STG.E [R2.64+0xc], R4; STG.E.STRONG.GPU [R2.64+0x4], RZ; done: NOP`
	meetGrid = firstLane + `MOV R8, 0x1; RED.E.ADD.STRONG.GPU [R2.64+0x8], R8
		meet: LDG.E.STRONG.GPU R9, [R2.64+0x8]; ISETP.LT.AND P0, PT, R9, c[0x0][0xc], PT; @P0 BRA meet
		done: BAR.SYNC.DEFER_BLOCKING 0x0`
)

// addressBy makes the address of a word past the first line, from a multiple of a register.
func addressBy(register string, stride int) string {
	const format = `IMAD R6, %s, %d, RZ; LOP3.LUT R6, R6, %d, RZ, 0xc0, !PT
		IADD3 R6, R6, 0x20, RZ; IMAD.WIDE R6, R6, 0x4, R2;`
	return fmt.Sprintf(format, register, stride, dataBytes/8-1)
}

// randomLoop is the body of a kernel that goes round a few random pieces.
func randomLoop(random *rand.Rand, pieces []string, laps int) string {
	body := fmt.Sprintf("IMAD R5, R1, c[0x0][0x0], R0; MOV R4, R5; MOV R10, %d\nlap: ", laps)
	for i := range 5 {
		body += strings.ReplaceAll(pieces[random.IntN(len(pieces))], "#", fmt.Sprint(i)) + "\n"
	}
	return body + "IADD3 R10, R10, -0x1, RZ; ISETP.NE.AND P1, PT, R10, RZ, PT; @P1 BRA lap\n"
}

func workers(n int) func(*sim.Options) { return func(o *sim.Options) { o.Workers = n } }

func TestWorkersChangeNothing(t *testing.T) {
	endings := []string{"", takeTicket, "", holdLock, "", meetGrid}
	seeds := len(endings)
	if long() {
		seeds *= 20
	} else if testing.Short() {
		seeds = 1
	}
	type outcome struct {
		Result plan.Result
		Data   string
	}
	for seed := range seeds {
		var want outcome
		for _, n := range []int{1, 2, 16} {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			pieces := append(racy[:len(racy):len(racy)], calm...)
			b := program(t, randomLoop(random, pieces, 2), randomLoop(random, pieces, 1)+endings[seed%len(endings)])
			data, seen := b.Buffer("data", dataBytes), b.HostBuffer("seen", dataBytes)
			// The second launch races with the first, and some of the first's blocks have to wait for room.
			other, ended := b.NewQueue("other"), b.NewMark("ended")
			b.Launch("k0", shape(430+random.IntN(40), 48), data.Arg())
			other.Launch("k1", shape(20, 64), data.Arg())
			other.Signal(ended)
			b.Wait(ended)
			b.Copy(seen, data)
			p, err := b.Compile(t.Context(), open(t, "a40", workers(n)), profiled)
			check(t, err)
			result, err := p.Run(t.Context())
			check(t, err)
			got := outcome{plan.Result{Launches: result.Launches, Kernels: result.Kernels}, string(p.Host(seen))}
			if n == 1 {
				want = got
			} else if got.Data != want.Data {
				t.Errorf("seed %d: %d workers leave other data than one", seed, n)
			} else if diff := cmp.Diff(want.Result, got.Result); diff != "" {
				t.Errorf("seed %d: %d workers differ from one:\n%s", seed, n, diff)
			}
		}
	}
}

func TestWorkersChangeNothingInClusters(t *testing.T) {
	workloads := kernels.ForClusters(hw.SM90)
	if !long() {
		workloads = workloads[:2]
	}
	for _, w := range workloads {
		var want []plan.LaunchResult
		for _, n := range []int{1, 2, 16} {
			got, err := w.Run(t.Context(), open(t, "h100", workers(n)), w.Test, quiet)
			check(t, err)
			if n == 1 {
				want = got.Launches
			} else if diff := cmp.Diff(want, got.Launches); diff != "" {
				t.Errorf("%s: %d workers differ from one:\n%s", w.Name, n, diff)
			}
		}
	}
}

// The waiting warp must not run ahead, or it would find the flag set before the other's slow load could have ended.
func TestAWaitForSharedMemoryTakesItsTime(t *testing.T) {
	const body = `STS [RZ], RZ; BAR.SYNC.DEFER_BLOCKING 0x0; ISETP.LT.AND P1, PT, R0, 0x20, PT; @P1 BRA set
		poll: YIELD; LDS R4, [RZ]; ISETP.EQ.AND P0, PT, R4, RZ, PT; @P0 BRA poll
		LDG.E R4, [R2.64+0x1000]; FADD R4, R4, R4; EXIT
		set: LDG.E R4, [R2.64]; IADD3 R4, R4, 0x1, RZ; STS [RZ], R4`
	const twoTripsToDRAM = 2 * 540
	if l := launch(t, body, 1, 64); l.Cycles-l.Profile.LaunchCycles < twoTripsToDRAM {
		t.Errorf("it takes %d cycles", l.Cycles-l.Profile.LaunchCycles)
	}
}

// A sleep that no warp reaches makes a kernel be stepped, with each request answered at once.
func TestRunningAheadTakesAsLongAsStepping(t *testing.T) {
	const neverSleep = "ISETP.GE.AND P0, PT, R0, RZ, PT; @P0 EXIT;"
	seeds := 8
	if long() {
		seeds = 200
	} else if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		// One SM is exact. Two reach L2 in another order, and so each may be the one that waits for DRAM.
		for blocks, tolerance := range map[int]float64{1: 0, 2: 0.03} {
			body := randomLoop(rand.New(rand.NewPCG(uint64(seed), 1)), calm, 40) + neverSleep
			ahead, stepped := launch(t, body+"NOP", blocks, 160), launch(t, body+"NANOSLEEP 1", blocks, 160)
			if off := math.Abs(float64(ahead.Cycles)/float64(stepped.Cycles) - 1); off > tolerance {
				t.Errorf("seed %d, %d blocks: %d cycles ahead, and %d stepped", seed, blocks, ahead.Cycles, stepped.Cycles)
			}
			if diff := cmp.Diff(stepped.Profile, ahead.Profile); blocks == 1 && diff != "" {
				t.Errorf("seed %d: the profiles differ:\n%s", seed, diff)
			}
		}
	}
}

// The blocks run ahead and never end, so helpers are replaying them when the host gives up.
func TestARunWithHelpersCanBeCancelledAndClosed(t *testing.T) {
	const endless = `MOV R4, 0x1
		lap: IADD3 R4, R4, 0x1, RZ; STG.E [R2.64], R4; BRA lap`
	for _, n := range []int{2, 16} {
		b := program(t, endless)
		b.Launch("k0", shape(300, 64), b.Buffer("data", 4).Arg())
		device := open(t, "a40", workers(n))
		p, err := b.Compile(t.Context(), device, quiet)
		check(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		_, err = p.Run(ctx)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with %d workers the run gives %v", n, err)
		}
		check(t, device.Close())
	}
}
