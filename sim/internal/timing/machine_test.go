package timing_test

import (
	"encoding/binary"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

const (
	awaitFlag = `poll: LDG.E.STRONG.GPU R4, [R2.64]
		ISETP.EQ.AND P0, PT, R4, RZ, PT
		@P0 BRA poll`
	setFlag = "MOV R4, 0x1; STG.E.STRONG.GPU [R2.64], R4"
	// count takes long, in registers alone.
	count = `MOV R4, 0x20000
		again: IADD3 R4, R4, -0x1, RZ
		ISETP.NE.AND P0, PT, R4, RZ, PT
		@P0 BRA again
	`
)

var profiled = plan.Options{Exclusive: true, Profile: true}

func TestDeadlock(t *testing.T) {
	// The threads for which the comparison holds do some work and set the flag. The others wait for it.
	setBy := func(comparison, work string) string {
		return "ISETP.EQ.AND P1, PT, " + comparison + ", PT; @P1 BRA set;" + awaitFlag + "; EXIT; set:" + work + setFlag
	}
	weak := func(body string) string { return strings.ReplaceAll(body, ".STRONG.GPU", "") }
	const firstWarpWaits = "ISETP.GE.AND P1, PT, R0, 0x20, PT; @P1 BRA met;" + awaitFlag + "; met: BAR.SYNC 0x0"
	for _, c := range []struct {
		name, body      string
		blocks, threads int
		stuck           bool
	}{
		{"an empty loop", "self: BRA self", 1, 32, true},
		{"a flag that nobody sets", awaitFlag, 3, 128, true},
		{"with a sleep", strings.Replace(awaitFlag, "poll:", "poll: NANOSLEEP 5000;", 1), 1, 64, true},
		{"with a barrier in the loop", strings.Replace(awaitFlag, "poll:", "poll: BAR.SYNC 0x0;", 1), 2, 128, true},
		{"the other warps at a barrier", firstWarpWaits, 1, 128, true},
		{"the setter cannot become resident", setBy("R1, 999", ""), 1000, 32, true},
		{"the setter is slow", setBy("R1, 0x1", count), 2, 32, false},
		{"the setter sleeps", setBy("R1, 0x1", "NANOSLEEP 1000000;"), 9, 32, false},
		{"an ordinary load, which runs ahead", weak(awaitFlag), 3, 128, true},
		{"an ordinary load, and a slow setter", weak(setBy("R1, 0x1", count)), 2, 32, false},
		{"the setter is a lane of the same warp", setBy("R0, 0x1f", ""), 1, 32, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := program(t, c.body)
			b.Launch("k0", shape(c.blocks, c.threads), b.Buffer("flag", 4).Arg())
			_, err := run(t, b, open(t, "a40"), quiet)
			if c.stuck && !errors.Is(err, hw.ErrDeadlock) || !c.stuck && err != nil {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestTheHostEndsASpin(t *testing.T) {
	b := program(t, awaitFlag)
	flag := b.HostBuffer("flag", 8)
	b.Launch("k0", shape(1, 32), flag.Arg())
	device := open(t, "a40")
	p, err := b.Compile(t.Context(), device, plan.Options{})
	check(t, err)
	done := make(chan error)
	go func() {
		_, err := p.Run(t.Context())
		done <- err
	}()
	for stuck := (*hw.Fault)(nil); stuck == nil; {
		stuck, err = device.Settle(t.Context())
		check(t, err)
	}
	atomic.StoreUint32((*uint32)(unsafe.Pointer(&p.Host(flag)[0])), 1)
	check(t, <-done)
}

func TestQueuesOverlapAndWait(t *testing.T) {
	const size = 8 << 20
	b := program(t, "NANOSLEEP 100000", awaitFlag, setFlag)
	data := b.Buffer("data", size)
	other := b.NewQueue("other")
	uploaded := b.NewMark("uploaded")
	other.Copy(data, b.HostBuffer("host", size))
	other.Signal(uploaded)
	other.Launch("k2", shape(1, 32), data.Arg())
	b.Launch("k0", shape(1, 32), data.Arg())
	b.Wait(uploaded)
	b.Launch("k1", shape(1, 32), data.Arg())
	b.Copy(b.Buffer("copy", size), data)
	result, err := run(t, b, open(t, "a40"), profiled)
	check(t, err)
	spans := map[string]plan.Span{}
	for _, s := range result.Spans {
		spans[s.Name] = s
	}
	// The link moves 25 bytes a nanosecond, and DRAM 654, of which a copy within it needs two.
	for name, want := range map[string]time.Duration{
		"k0": 100_000, "host to data": size / 25, "uploaded": size/25 - 100_000, "data to copy": 2 * size / 654,
	} {
		if got := spans[name].End - spans[name].Start; (got - want).Abs() > 3*time.Microsecond {
			t.Errorf("%s took %v, want about %v", name, got, want)
		}
	}
	if spans["k1"].Start < spans["host to data"].End || spans["k0"].End > spans["host to data"].End {
		t.Errorf("the spans are out of order: %+v", result.Spans)
	}
}

func TestTheHostsSpeedDoesNotReachTheClock(t *testing.T) {
	var ends [2]time.Duration
	for i := range ends {
		b := program(t, "")
		data := b.Buffer("data", 8<<20)
		b.Launch("k0", shape(1, 1), data.Arg())
		p, err := b.Compile(t.Context(), open(t, "a40"), profiled)
		check(t, err)
		check(t, p.WriteFrom(t.Context(), data, slowZeros(i)*slowZeros(5*time.Millisecond)))
		result, err := p.Run(t.Context())
		check(t, err)
		ends[i] = result.Launches[0].End
	}
	if ends[0] != ends[1] {
		t.Errorf("the launch ended at %v", ends)
	}
}

// slowZeros takes so long over each read.
type slowZeros time.Duration

func (z slowZeros) Read(b []byte) (int, error) {
	time.Sleep(time.Duration(z))
	clear(b)
	return len(b), nil
}

func TestEveryClockTellsOneTime(t *testing.T) {
	for rivals, want := range []time.Duration{5 * time.Millisecond, 9100 * time.Microsecond, 13150 * time.Microsecond} {
		const readClocks = "CS2R R4, SR_GLOBALTIMERLO; CS2R R6, SR_CLOCKLO;"
		sleep := strings.Repeat("NANOSLEEP 1000000;", 5)
		b := program(t, readClocks+"STG.E.128 [R2.64], R4;"+sleep+readClocks+"STG.E.128 [R2.64+0x10], R4")
		out := b.HostBuffer("out", 32)
		b.Launch("k0", shape(1, 1), out.Arg())
		p, err := b.Compile(t.Context(), open(t, "a40", func(o *sim.Options) { o.Rivals = rivals }), profiled)
		check(t, err)
		result, err := p.Run(t.Context())
		check(t, err)
		read := func(i int) time.Duration { return time.Duration(binary.LittleEndian.Uint64(p.Host(out)[8*i:])) }
		l, took := result.Launches[0], read(2)-read(0)
		inside := read(0) >= l.Start && read(2) <= l.End
		if !inside || (took-want).Abs() > time.Microsecond || (l.Time-took).Abs() > 5*time.Microsecond {
			t.Errorf("%d rivals: the kernel saw %v from %v, want %v; the launch is %+v", rivals, took, read(0), want, l)
		}
		if ghz := float64(read(3)-read(1)) / float64(took); math.Abs(ghz-1.74) > 1e-4 {
			t.Errorf("%d rivals: %%clock runs at %g GHz", rivals, ghz)
		}
	}
}

func TestEstimateDoubtsWhatNeedsSkippedWork(t *testing.T) {
	if testing.Short() {
		t.Skip("simulates millions of instructions")
	}
	const (
		large   = "ISETP.EQ.AND P1, PT, R1, 777777, PT; @!P1 EXIT; MOV R4, 0x1; STG.E [R2.64], R4"
		endless = "again: IADD3 R4, R4, 0x1, RZ; LDG.E.STRONG.GPU R5, [R2.64];" +
			" ISETP.EQ.AND P0, PT, R5, RZ, PT; @P0 BRA again"
		loops  = "LDG.E R4, [R2.64]; again: IADD3 R4, R4, -0x1, RZ; ISETP.GT.AND P0, PT, R4, RZ, PT; @P0 BRA again"
		reads  = "LDG.E R4, [R2.64]; FADD R4, R4, R4; STG.E [R2.64], R4"
		strays = "LDG.E R4, [R2.64]; IMAD.WIDE R2, R4, -0x100, R2; LDG.E R4, [R2.64+0x100]"
	)
	b := program(t, large, awaitFlag, endless, loops, reads, strays)
	flag := b.Buffer("flag", 4)
	b.Launch("k0", plan.Cover(1<<30, 1024), flag.Arg())
	doubted := map[string]bool{"k1": true, "k2": true, "k3": true, "k5": true}
	for _, kernel := range []string{"k1", "k2", "k3", "k4", "k5"} {
		b.Launch(kernel, shape(1, 32), flag.Arg())
	}
	result, err := run(t, b, open(t, "a40", estimating), quiet)
	check(t, err)
	for _, l := range result.Launches {
		if (l.Profile.Doubt != "") != doubted[l.Kernel] || l.Cycles == 0 {
			t.Errorf("%s: %d cycles, with the doubt %q", l.Kernel, l.Cycles, l.Profile.Doubt)
		}
	}
	// The large launch is 256 times a smaller one, which is run whole.
	b = program(t, large)
	b.Launch("k0", plan.Cover(1<<22, 1024), b.Buffer("flag", 4).Arg())
	whole, err := run(t, b, open(t, "a40"), quiet)
	check(t, err)
	got, small := result.Launches[0], whole.Launches[0]
	if want := 256 * float64(small.Cycles-small.Profile.LaunchCycles); math.Abs(float64(got.Cycles)/want-1) > 0.05 ||
		math.Abs(float64(got.WarpInstructions)/float64(small.WarpInstructions)-256) > 0.01 {
		t.Errorf("estimated %d cycles and %d instructions, want %.0f and 256 times %d",
			got.Cycles, got.WarpInstructions, want, small.WarpInstructions)
	}
	if len(result.Findings) != len(doubted) || !errors.Is(result.Findings[0], hw.ErrSkippedWork) {
		t.Errorf("the findings are %v", result.Findings)
	}
}

func TestEstimateReusesARepeatedLaunch(t *testing.T) {
	var runs [2]plan.Result
	for i, estimate := range []bool{false, true} {
		b := program(t, "LDG.E R4, [R2.64]; FADD R4, R4, R4; STG.E [R2.64], R4")
		l := b.Launch("k0", shape(100, 256), b.Buffer("data", 4).Arg())
		b.Relaunch(l)
		b.Relaunch(l)
		var err error
		runs[i], err = run(t, b, open(t, "a40", func(o *sim.Options) { o.Estimate = estimate }), quiet)
		check(t, err)
	}
	for i, l := range runs[1].Launches {
		whole, reused := runs[0].Launches[i], l.Profile.SimulatedBlocks == 0
		if l.Cycles != whole.Cycles || l.WarpInstructions != whole.WarpInstructions || reused != (i == 2) {
			t.Errorf("launch %d: %d cycles from %d blocks, want %d", i, l.Cycles, l.Profile.SimulatedBlocks, whole.Cycles)
		}
	}
}
