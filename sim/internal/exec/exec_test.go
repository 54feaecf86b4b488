package exec

import (
	"errors"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/jit"
)

const storeR6 = `
	STG.E desc[UR4][R4.64], R6
	EXIT
`

// Each kernel leaves want(i) in word i, for every thread i of the grid.
var programs = []struct {
	name            string
	blocks, threads uint32
	body            string
	want            func(i uint32) uint32
	// waits says that the count of instructions depends on the interleaving.
	waits bool
	// racy says that its blocks race on purpose, so that the workers which run them race too.
	racy bool
}{
	{name: "a last warp that is not full", blocks: 300, threads: 45, body: "IMAD R6, R1, 0x3, RZ" + storeR6,
		want: func(i uint32) uint32 { return 3 * i }},
	{name: "short blocks, of which every fifth splits its warps", blocks: 250, threads: 64, body: `
	S2R R7, SR_CTAID.X
	IMAD R6, R7, 0x10, RZ
	IMAD.HI.U32 R9, R7, 0x33333334, RZ
	IMAD R9, R9, -0x5, R7
	ISETP.LT.AND P0, PT, R0, 0x7, PT
	ISETP.EQ.AND P0, PT, R9, RZ, P0
	@P0 STG.E desc[UR4][R4.64], R1
	@P0 EXIT
	BAR.SYNC.DEFER_BLOCKING 0x0` + storeR6,
		want: func(i uint32) uint32 {
			if i/64%5 == 0 && i%64 < 7 {
				return i
			}
			return i / 64 * 16
		}},
	{name: "lanes leave a loop one by one, and reconverge", blocks: 2, threads: 96, body: `
	MOV R7, RZ
	BSSY B0, after
loop:
	IADD3 R7, R7, 0x1, RZ
	ISETP.LE.AND P0, PT, R7, R0, PT
	@P0 BRA loop
	BSYNC B0
after:
	VOTE.ANY R8, PT, PT
	POPC R8, R8
	IMAD R6, R8, 0x100, R7` + storeR6,
		want: func(i uint32) uint32 { return 32<<8 + i%96 + 1 }},
	{name: "BREAK leaves an inner region", blocks: 1, threads: 64, body: `
	MOV R6, RZ
	LOP3.LUT P0, RZ, R0, 0x1, RZ, 0xc0, !PT
	LOP3.LUT P1, RZ, R0, 0x2, RZ, 0xc0, !PT
	BSSY B0, outer
	BSSY B1, inner
	@P0 BREAK B1
	@P0 BRA join
	@P1 BRA meet
	NOP
meet:
	BSYNC B1
inner:
	VOTE.ANY R6, PT, PT
join:
	BSYNC B0
outer:
	VOTE.ANY R7, PT, PT
	IADD3 R6, R6, R7, RZ` + storeR6,
		want: func(i uint32) uint32 { return []uint32{0x55555554, 0xffffffff}[i%2] }},
	{name: "exited lanes and warps do not hold up a barrier", blocks: 3, threads: 128, body: `
	ISETP.GE.AND P0, PT, R0, 0x28, PT
	@P0 STG.E desc[UR4][R4.64], RZ
	@P0 EXIT
	STS [R0.X4], R1
	BAR.SYNC.DEFER_BLOCKING 0x0
	IADD3 R7, -R0, 0x27, RZ
	LDS R6, [R7.X4]` + storeR6,
		want: func(i uint32) uint32 { return []uint32{i - i%128 + 39 - i%128, 0}[min(i%128/40, 1)] }},
	{name: "a BSYNC's guard is constant on one way to it only", blocks: 1, threads: 32, body: `
	LOP3.LUT P1, RZ, R0, 0x1, RZ, 0xc0, !PT
	ISETP.NE.AND P0, PT, RZ, RZ, PT
	BSSY B0, after
	@P1 BRA meet
	ISETP.EQ.AND P0, PT, RZ, RZ, PT
meet:
	@P0 BSYNC B0
after:
	VOTE.ANY R6, PT, PT` + storeR6,
		want: func(i uint32) uint32 { return 0x55555555 << (i % 2) }},
	{name: "a barrier's number is constant in whole warps only", blocks: 1, threads: 144, body: `
	STS [R0.X4], R1
	VOTE.ANY R7, PT, PT
	LOP3.LUT R7, R7, 0x3, RZ, 0xc0, !PT
	BAR.SYNC.DEFER_BLOCKING R7
	IADD3 R7, -R0, 0x8f, RZ
	LDS R6, [R7.X4]` + storeR6,
		want: func(i uint32) uint32 { return 143 - i }},
	{name: "two paths meet at different BAR instructions, and vote", blocks: 2, threads: 64, body: `
	LOP3.LUT P0, RZ, R0, 0x1, RZ, 0xc0, !PT
	ISETP.LT.AND P1, PT, R0, 0x25, PT
	@P0 BRA odd
	BAR.RED.POPC.DEFER_BLOCKING 0x1, P1
	B2R.RESULT R6
	STG.E desc[UR4][R4.64], R6
	EXIT
odd:
	BAR.RED.POPC.DEFER_BLOCKING 0x1, P1
	B2R.RESULT R6
	IADD3 R6, R6, 0x1, RZ` + storeR6,
		want: func(i uint32) uint32 { return 37 + i%2 }},
	{name: "a producer arrives and a consumer waits", blocks: 2, threads: 64, body: `
	ISETP.LT.AND P0, PT, R0, 0x20, PT
	MOV R6, R1
	@P0 BRA consumer
	STS [R0.X4], R1
	BAR.ARV 0x2, 0x40
	BRA done
consumer:
	BAR.SYNC.DEFER_BLOCKING 0x2, 0x40
	LDS R6, [R0.X4+0x80]
done:` + storeR6,
		want: func(i uint32) uint32 { return i | 32 }},
	{name: "WARPSYNC gathers paths, even from a convergence barrier", blocks: 1, threads: 32, body: `
	LOP3.LUT P0, RZ, R0, 0x1, RZ, 0xc0, !PT
	BSSY B0, after
	@P0 BRA join
	STS [R0.X4], R1
	WARPSYNC 0xffffffff
	MOV R6, RZ
	STG.E desc[UR4][R4.64], R6
	EXIT
join:
	BSYNC B0
after:
	WARPSYNC 0xffffffff
	LDS R6, [R0.X4+-0x4]` + storeR6,
		want: func(i uint32) uint32 { return i % 2 * (i - 1) }},
	{name: "WARPSYNC does not count lanes that wait with another mask", blocks: 1, threads: 32, body: `
	STS [R0.X4], RZ
	ISETP.GE.AND P0, PT, R0, 0x8, PT
	ISETP.GE.AND P1, PT, R0, 0x10, PT
	@P0 BRA others
	WARPSYNC 0xffff
	STS [R0.X4], R1
	WARPSYNC 0xffffffff
	BRA read
others:
	@!P1 BRA leave
	WARPSYNC 0xffffffff
read:
	LDS R6, [0x1c]` + storeR6 + `
leave:
	MOV R6, 0x7` + storeR6,
		want: func(uint32) uint32 { return 7 }},
	{name: "lanes whose masks disagree go on once nothing else can", blocks: 1, threads: 32, body: `
	ISETP.GE.AND P0, PT, R0, 0x8, PT
	MOV R6, R1
	@P0 BRA others
	WARPSYNC 0xffff` + storeR6 + `
others:
	WARPSYNC 0xffffffff
	BAR.SYNC.DEFER_BLOCKING 0x0` + storeR6,
		want: func(i uint32) uint32 { return i }},
	{name: "each lane returns to its own caller", blocks: 1, threads: 40, body: `
	LOP3.LUT P0, RZ, R0, 0x1, RZ, 0xc0, !PT
	MOV R21, RZ
	MOV R20, ` + "`(even)" + `
	@P0 MOV R20, ` + "`(odd)" + `
	CALL.REL.NOINC double
even:
	IADD3 R6, R6, 0x1000, RZ
odd:
	STG.E desc[UR4][R4.64], R6
	EXIT
double:
	IADD3 R6, R0, R0, RZ
	RET.REL.NODEC R20 0x0
`, want: func(i uint32) uint32 { return 2*i + (1-i%2)<<12 }},
	{name: "local memory at a different address in each lane", blocks: 2, threads: 33, body: `
	LOP3.LUT R7, R0, 0x7, RZ, 0xc0, !PT
	IMAD R7, R7, -0x8, RZ
	IADD3 R7, R7, 0xfffff8, RZ
	STL.64 [R7], R0
	LDL.U8 R6, [R7+0x4]` + storeR6,
		want: func(i uint32) uint32 { return i }},
	{name: "every thread takes a spin lock", blocks: 10, threads: 64, waits: true, body: `
	MOV R8, RZ
	MOV R9, 0x1
	BSSY B0, held
spin:
	YIELD
	ATOMG.E.CAS.STRONG.GPU PT, R7, [R2+0x8000], R8, R9
	ISETP.NE.AND P0, PT, R7, RZ, PT
	@P0 BRA spin
	BSYNC B0
held:
	LDG.E.STRONG.GPU R7, desc[UR4][R2.64+0x8004]
	IMAD.WIDE R4, R7, 0x4, R2
	IADD3 R6, R7, 0x1, RZ
	STG.E desc[UR4][R4.64], R6
	STG.E.STRONG.GPU desc[UR4][R2.64+0x8004], R6
	MEMBAR.SC.GPU
	ATOMG.E.EXCH.STRONG.GPU PT, R7, desc[UR4][R2.64+0x8000], RZ
	EXIT
`, want: func(i uint32) uint32 { return i + 1 }},
	{name: "each thread waits for the next, across lanes, warps and blocks", blocks: 8, threads: 64, waits: true, body: `
	ISETP.EQ.AND P0, PT, R1, 0x1ff, PT
	MOV R6, RZ
	@P0 BRA write
spin:
	LDG.E.STRONG.GPU R6, desc[UR4][R4.64+0x4]
	ISETP.EQ.AND P0, PT, R6, RZ, PT
	@P0 BRA spin
write:
	IADD3 R6, R6, 0x1, RZ
	STG.E.STRONG.GPU desc[UR4][R4.64], R6
	EXIT
`, want: func(i uint32) uint32 { return 512 - i }},
	{name: "blocks wait for the last with plain loads", blocks: 8, threads: 32, waits: true, racy: true, body: `
	ISETP.EQ.AND P0, PT, R1, 0xff, PT
	@P0 STG.E desc[UR4][R2.64+0x8000], R1
spin:
	LDG.E R6, desc[UR4][R2.64+0x8000]
	ISETP.EQ.AND P0, PT, R6, RZ, PT
	@P0 BRA spin` + storeR6,
		want: func(uint32) uint32 { return 0xff }},
	{name: "both arms of a branch take turns with one barrier", blocks: 1, threads: 32, waits: true, body: `
	LOP3.LUT P0, RZ, R0, 0x1, RZ, 0xc0, !PT
	IMAD R8, R0, 0x400, RZ
	BSSY B0, joined
	@P0 BRA odd
	BSSY B1, evenDone
evenLoop:
	IADD3 R8, R8, -0x1, RZ
	ISETP.GT.AND P1, PT, R8, RZ, PT
	@P1 BRA evenLoop
	BSYNC B1
evenDone:
	VOTE.ANY R6, PT, PT
	BRA join
odd:
	BSSY B1, oddDone
oddLoop:
	IADD3 R8, R8, -0x1, RZ
	ISETP.GT.AND P1, PT, R8, RZ, PT
	@P1 BRA oddLoop
	BSYNC B1
oddDone:
	VOTE.ANY R6, PT, PT
join:
	BSYNC B0
joined:
	VOTE.ANY R7, PT, PT
	LOP3.LUT R6, R6, R7, RZ, 0x3c, !PT` + storeR6,
		want: func(i uint32) uint32 { return 0xaaaaaaaa >> (i % 2) }},
	{name: "a path that is made to wait keeps its uniform registers", blocks: 1, threads: 32, body: `
	LOP3.LUT P0, RZ, R0, 0x1, RZ, 0xc0, !PT
	MOV R6, RZ
	@P0 BRA odd
	UMOV UR6, 0x3
even:
	IADD3 R6, R6, UR6, RZ
	ISETP.LT.AND P1, PT, R6, 0x9000, PT
	@P1 BRA even
	BRA done
odd:
	UMOV UR6, 0x7
	MOV R6, UR6
done:` + storeR6,
		want: func(i uint32) uint32 { return []uint32{0x9000, 7}[i%2] }},
}

func hasRaceDetector() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestEveryDriverGivesTheSameResults(t *testing.T) {
	for _, p := range programs {
		t.Run(p.name, func(t *testing.T) {
			var issued uint64
			for _, d := range drivers {
				if p.waits && testing.Short() && (d.config.Portable || jit.Best() == jit.Portable) {
					continue // spinning takes seconds in plain Go under the race detector
				}
				if p.racy && d.config.Workers > 1 && hasRaceDetector() {
					continue
				}
				r := newRig(t, d, p.blocks, p.threads)
				r.load(p.body)
				n, err := r.run()
				if err != nil {
					t.Fatalf("%s: %v", d.name, err)
				}
				for i, got := range r.memory.words[:p.blocks*p.threads] {
					if want := p.want(uint32(i)); got != want {
						t.Fatalf("%s: word %d is %#x, want %#x", d.name, i, got, want)
					}
				}
				if issued != 0 && n != issued && !p.waits {
					t.Errorf("%s issued %d instructions, and gangs %d", d.name, n, issued)
				}
				issued = n
			}
		})
	}
}

func TestFaultsSayWhatAndWhere(t *testing.T) {
	for _, c := range []struct {
		body     string
		kind     error
		mentions string
	}{
		{"LDG.E R6, desc[UR4][R4.64+0xff70]" + storeR6, hw.ErrOutOfBounds, "offset 65536 of the data: " +
			"kernel test, pc 0x70 `LDG.E R6, desc[UR4][R4.64+0xff70]`, block (0,0,0) thread (36,0,0)"},
		{"STG.E.64 desc[UR4][R4.64], R0\nEXIT", hw.ErrMisaligned, "8-byte store at global address"},
		{"STS [R0.X4+0xf04], R0\nEXIT", hw.ErrOutOfBounds, "shared address 0x1000: the block has 4096 bytes"},
		{"MOV R6, 0xffffd0\nSTL [R6+-0x14], R0\nEXIT", hw.ErrOutOfBounds,
			"local address 0xffffbc: outside the thread's 64 bytes"},
		{"MOV R6, 0x8ffffc0\nSTL [R6], R0\nEXIT", hw.ErrOutOfBounds, "local address 0x8ffffc0"},
		{"MOV R6, 0xffffc0\nSTL.64 [R6+0x4], R0\nEXIT", hw.ErrMisaligned, "local address 0xffffc4"},
		{"ISETP.EQ.AND P0, PT, R1, 0x45, PT\n@P0 BPT.TRAP 0x1\nEXIT", hw.ErrTrap, "block (1,0,0) thread (5,0,0)"},
		{"MOV R40, RZ\nEXIT", hw.ErrBadCommand, "uses R40"},
		{"MOV R6, 0x100000\nMOV R7, RZ\nRET.REL.NODEC R6 0x0", hw.ErrOutOfBounds, "no code is mapped at 0x200100000"},
		{"BAR.SYNC.DEFER_BLOCKING 0x5\nEXIT", hw.ErrBarrier, "gives the block 4 barriers"},
		{"SHF.R.U32.HI R6, RZ, 0x5, R0\nBAR.SYNC.DEFER_BLOCKING R6\nEXIT", hw.ErrDeadlock,
			"barrier 0 has 32 of 64 threads, barrier 1 has 32"},
		{"LDG.E R6, desc[UR4][R4.64] {stall=2 wr=0}\nIADD3 R6, R6, R6, RZ {stall=6}\nEXIT {stall=5}", hw.ErrHazard, "R6"},
		{"BRA end\nend: .word 0x" + strings.Repeat("0", 32), hw.ErrOutOfBounds, "ran past the end of the code"},
		{"KILL\nEXIT", errors.ErrUnsupported, "KILL"},
	} {
		for _, d := range drivers {
			r := newRig(t, d, 2, 64)
			r.load(c.body)
			if _, err := r.run(); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.mentions) {
				t.Errorf("%s: %q: got %v, want %v with %q", d.name, c.body, err, c.kind, c.mentions)
			}
		}
	}
}

func TestOnlyAHopelessSpinIsADeadlock(t *testing.T) {
	const poll = "LDG.E.STRONG.GPU R6, desc[UR4][R2.64]\nISETP.EQ.AND P0, PT, R6, RZ, PT\n"
	for body, want := range map[string]error{
		"spin: BRA spin":                             hw.ErrDeadlock,
		"spin: " + poll + "@P0 BRA spin\nEXIT":       hw.ErrDeadlock,
		"spin: STG.E desc[UR4][R4.64], R1\nBRA spin": hw.ErrDeadlock,
		// The block that would end the wait is never resident.
		"ISETP.EQ.AND P0, PT, R1, 0x27f, PT\n@P0 STG.E desc[UR4][R2.64], R1\n" +
			"spin: " + poll + "@P0 BRA spin\nEXIT": hw.ErrDeadlock,
		// Registers repeat, but memory does not.
		"MOV R7, 0x1\nspin: RED.E.ADD.STRONG.GPU desc[UR4][R2.64], R7\nLDG.E.STRONG.GPU R6, desc[UR4][R2.64]\n" +
			"ISETP.LT.AND P0, PT, R6, 0x200000, PT\nMOV R6, RZ\n@P0 BRA spin\nEXIT": nil,
		"MOV R6, RZ\nspin: IADD3 R6, R6, 0x1, RZ\nISETP.LT.AND P0, PT, R6, 0x20000, PT\n@P0 BRA spin\nEXIT": nil,
	} {
		r := newRig(t, drivers[0], 10, 64)
		r.load(body)
		if _, err := r.run(); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", body, err, want)
		}
	}
}

func TestContextsThatShareMemoryLoseNoUpdate(t *testing.T) {
	const blocks, threads = 4000, 64
	contended := driver{config: Config{Contended: true}}
	rigs := []*rig{newRig(t, contended, blocks, threads), newRig(t, contended, blocks, threads)}
	words := rigs[0].memory.words
	var all sync.WaitGroup
	for _, r := range rigs {
		r.load("MOV R7, 0x1\nRED.E.ADD.STRONG.GPU desc[UR4][R2.64], R7\nEXIT")
		r.memory.words = words
	}
	for _, r := range rigs {
		all.Go(func() {
			if _, err := r.run(); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if words[0] != 2*blocks*threads {
		t.Errorf("the count is %d, want %d", words[0], 2*blocks*threads)
	}
}

func TestLongBlocksDoNotPileUp(t *testing.T) {
	r := newRig(t, drivers[0], 8, 256)
	r.load("MOV R6, RZ\nloop: IADD3 R6, R6, 0x1, RZ\nISETP.LT.AND P0, PT, R6, 0x10000, PT\n@P0 BRA loop\nEXIT")
	if _, err := r.run(); err != nil || len(r.freeBlocks) != 1 {
		t.Errorf("%d blocks were resident, error %v; want 1", len(r.freeBlocks), err)
	}
}

func TestCodeStaysStaleUntilInvalidated(t *testing.T) {
	r := newRig(t, drivers[0], 1, 1)
	expect := func(want uint32) {
		t.Helper()
		if _, err := r.run(); err != nil || r.memory.words[0] != want {
			t.Fatalf("got %d, %v; want %d", r.memory.words[0], err, want)
		}
	}
	r.load("MOV R6, 0x1" + storeR6)
	expect(1)
	r.load("MOV R6, 0x2" + storeR6)
	expect(1)
	r.InvalidateCode()
	expect(2)
}

func TestAnExecutorSeesNoConstantsOfAClosedOne(t *testing.T) {
	for _, bank := range [][]byte{{1, 2, 3, 4}, nil} {
		r := newRig(t, drivers[0], 1, 1)
		r.launch.Banks[3] = bank
		r.load("MOV R6, c[0x3][0x0]" + storeR6)
		if _, err := r.run(); err != nil {
			t.Fatal(err)
		}
		if got := r.memory.words[0]; (got == 0) != (bank == nil) {
			t.Errorf("the bank %v reads as %#x", bank, got)
		}
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
