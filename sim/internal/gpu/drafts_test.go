package gpu

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/mem"
)

// Drafts keep out of the host's memory, so these runs have their buffers on the device.
const deviceBase hw.VA = 0x4_0000_0000

const (
	draftBlocks = 16
	// endFlag is the word of the flags that the last thread sets as it ends.
	endFlag = flagBytes - 8
)

// mapDevice maps memory at deviceBase. It is not Go's, whose race detector would mind the kernels' own races.
func (r *rig) mapDevice(size uint64) []byte {
	object, err := mem.New(size)
	r.check(err)
	whole := hw.Range{Base: deviceBase, Size: size}
	r.check(r.Map(whole, object.Bytes, false))
	r.t.Cleanup(func() {
		r.Unmap(whole)
		r.check(object.Free())
	})
	return object.Bytes
}

// deviceBuffers makes the four buffers of a program, which adjoin.
func (r *rig) deviceBuffers(size uint64) (pointers []hw.VA) {
	r.mapDevice(4 * size)
	for i := range uint64(4) {
		buffer := hw.Range{Base: deviceBase + hw.VA(i*size), Size: size}
		r.NameBuffer(buffer, fmt.Sprint(i))
		r.HostWrote(buffer)
		pointers = append(pointers, buffer.Base)
	}
	return pointers
}

// These steps make blocks long enough for each to get a worker, say when the last has ended, and add floats.
var (
	dawdle = step{code: "MOV R6, 0x7d0\nloop#:\nIADD3 R6, R6, -0x1, RZ\nISETP.NE.AND P0, PT, R6, RZ, PT\n@P0 BRA loop#\n"}
	ending = step{code: fmt.Sprintf("MOV R6, %d\nIMAD.WIDE R6, R6, R16, flags\n", endFlag) +
		fmt.Sprintf("ISETP.EQ.AND P1, PT, R2, %d, PT\n@P1 STG.E [R6.64], R16\n", draftBlocks*programThreads-1)}
	summing = step{code: fmt.Sprintf("MOV R6, %d\nIMAD.WIDE R6, R6, R16, flags\n", endFlag-4) +
		"IMAD R8, R2, 0x12345, RZ\nI2F R8, R8\nRED.E.ADD.F32.FTZ.RN.STRONG.GPU [R6.64], R8\n"}
)

// An aftermath is all that a run leaves.
type aftermath struct {
	findings []*hw.Fault
	memory   uint32
	// drafted says that the last draft was kept, and had several workers.
	drafted bool
}

// words gives the findings in full, and sites only their kinds and instructions.
func (o aftermath) words() string { return fmt.Sprintf("memory %#x\n%v", o.memory, o.findings) }

func (o aftermath) sites() string {
	var sites []string
	for _, f := range o.findings {
		sites = append(sites, fmt.Sprint(f.Kind, min(f.Site.PC, f.Other.PC), max(f.Site.PC, f.Other.PC)))
	}
	slices.Sort(sites)
	return fmt.Sprintf("memory %#x\n%s", o.memory, strings.Join(sites, "\n"))
}

// aftermath runs the program, and then if again is set runs it once more, with nothing to order the two.
func (tr trial) aftermath(t *testing.T, config Config, again bool) (o aftermath) {
	config.Mode, config.Seed = Checked, tr.seed
	r := newRig(t, config)
	pointers := r.deviceBuffers(globalRoom)
	memory := r.space.Fetch(deviceBase)
	source := slices.Concat(program{dawdle}, tr.program, program{summing, ending}).source()
	qmd := r.kernelOf(source, draftBlocks, programThreads, pointers...)
	r.check(r.run(func(p *hw.Push) {
		p.Launch(qmd)
		if again {
			p.Acquire(pointers[2]+endFlag, 1)
			p.Launch(qmd)
		}
		p.WaitIdle()
	}))
	o.findings, o.memory = r.Report().Findings, crc32.ChecksumIEEE(memory)
	o.drafted = r.drafter.workers > 1 && !r.drafter.Spoilt()
	return o
}

// checkDrafts returns what the most workers have found.
func (tr trial) checkDrafts(t *testing.T, again bool) (o aftermath) {
	one := tr.aftermath(t, Config{Workers: 1}, again)
	for _, workers := range []int{2, 16} {
		o = tr.aftermath(t, Config{Workers: workers}, again)
		if o.words() != one.words() {
			const format = "seed %d: one worker gave %s\nand %d gave %s\n%s"
			t.Fatalf(format, tr.seed, one.words(), workers, o.words(), tr.program.source())
		}
	}
	if tr.seed != 0 {
		return o
	}
	// Any further hook keeps a launch from having drafts.
	inTurn := tr.aftermath(t, Config{Hooks: []Hook{follow{kernel: exec.NoHook{}}}}, again)
	if inTurn.sites() != one.sites() {
		t.Fatalf("drafts gave %s\nand blocks in turn %s\n%s", one.words(), inTurn.words(), tr.program.source())
	}
	return o
}

// These are parts of programs.
const (
	own, neighbour = "IMAD.WIDE R4, R2, R17, a\n", "LOP3.LUT R4, R2, 0x1, RZ, 0x3c, !PT\nIMAD.WIDE R4, R4, R17, a\n"
	load, store    = "LDG.E R12, [R4.64]\nIADD3 R3, R3, R12, R2\n", "STG.E [R4.64], R3\n"
	some           = "LOP3.LUT P1, RZ, R0, 0x2, RZ, 0xc0, !PT\n@P1 "
	swap           = "LOP3.LUT R4, R0, 0x1, RZ, 0x3c, !PT\n" + loadShared + "STS [R0.X16], R3\n"
	loadShared     = "LDS R12, [R4.X16]\nIADD3 R3, R3, R12, R2\n"
)

// Blocks that keep to themselves must not lose their workers, however they use their own memory.
func TestDraftsAreKept(t *testing.T) {
	for name, c := range map[string]struct {
		code     string
		findings int
	}{
		"updates":                     {own + load + store + load + store, 0},
		"an update in some lanes":     {own + load + some + store, 0},
		"an exchange after a barrier": {own + store + barrier + neighbour + load, 0},
		"an exchange within a warp":   {own + store + syncWarp + neighbour + load, 0},
		"a warning in shared memory":  {swap, 1},
	} {
		t.Run(name, func(t *testing.T) {
			o := trial{program: program{{code: c.code}}}.checkDrafts(t, false)
			if !o.drafted || len(o.findings) != c.findings {
				t.Errorf("kept with several workers: %v; %s", o.drafted, o.words())
			}
		})
	}
}

// A draft hears of a store before its address is checked.
func TestDraftsLeaveAWildStoreToFault(t *testing.T) {
	r := newRig(t, Config{Mode: Checked})
	r.mapDevice(globalRoom)
	wild := program{{code: "MOV R4, -0x100\nMOV R5, -0x1\n" + store}}
	qmd := r.kernelOf(wild.source(), draftBlocks, programThreads, deviceBase, deviceBase, deviceBase, deviceBase)
	err := r.run(func(p *hw.Push) {
		p.Launch(qmd)
		p.WaitIdle()
	})
	if !errors.Is(err, hw.ErrOutOfBounds) {
		t.Errorf("got %v", err)
	}
}

// A long kernel is spared, and its loads of a must not be if b[a - b + i] writes there.
func TestADistanceBetweenPointersHidesNoRace(t *testing.T) {
	const blocks, size = 1024, 1 << 20
	code := own + load + `ISETP.NE.AND P1, PT, R2, 0x9000, PT
		MOV R6, c[0x0][0x160]
		MOV R7, c[0x0][0x164]
		IADD3 R6, P0, R6, -c[0x0][0x168], RZ
		IADD3.X R7, R7, ~c[0x0][0x16c], RZ, P0, !PT
		SHF.R.S64 R6, R6, 0x2, R7
		IMAD.WIDE R4, R6, R17, b
		@!P1 STG.E [R4.64+0x10000], R16`
	r := newRig(t, Config{Mode: Checked})
	qmd := r.kernelOf(program{{code: code}}.source(), blocks, programThreads, r.deviceBuffers(size)...)
	r.check(r.run(func(p *hw.Push) {
		p.Launch(qmd)
		p.WaitIdle()
	}))
	findings := r.Report().Findings
	if len(findings) != 1 || findings[0].Kind != hw.ErrRace {
		t.Errorf("want one race, got %v", findings)
	}
}

// Which of two branches is compiled first is down to the workers, so here it is the later one.
func TestStaleCodeIsNamedByItsAddress(t *testing.T) {
	const source = `.target sm_86
.kernel branches
	S2R R1, SR_CTAID.X
	ISETP.EQ.AND P0, PT, R1, RZ, PT
	@P0 BRA later
	BAR.SYNC.DEFER_BLOCKING 0x0
	MOV R2, 0x1234
	EXIT
later:
	BAR.SYNC.DEFER_BLOCKING 0x0
	MOV R2, 0x1234
	EXIT
`
	r := newRig(t, Config{Mode: Checked})
	qmd := r.kernelOf(source, 2, programThreads)
	launch := func(p *hw.Push) {
		p.Launch(qmd)
		p.WaitIdle()
	}
	r.check(r.run(launch))
	memory, old := r.space.Fetch(memoryBase), []byte{0x34, 0x12, 0, 0}
	first := bytes.Index(memory, old)
	memory[first]++
	memory[bytes.Index(memory, old)]++
	r.check(r.run(launch))
	findings, want := r.Report().Findings, memoryBase+hw.VA(first)&^(sass.WordSize-1)
	if len(findings) != 1 || findings[0].Kind != hw.ErrStale || findings[0].Addr != want {
		t.Errorf("want stale code at %v, got %v", want, findings)
	}
}

// The first block is kept as a draft of its own. The draft of the others has a block that never ends.
func TestADeadlineNamesTheBlockThatHangsInADraft(t *testing.T) {
	const blocks, hung = 256, 200
	code := fmt.Sprintf("ISETP.EQ.AND P0, PT, R1, %d, PT\nloop#:\nIADD3 R3, R3, 0x1, RZ\n@P0 BRA loop#", hung)
	r := newRig(t, Config{Mode: Checked})
	qmd := r.kernelOf(program{{code: code}}.source(), blocks, programThreads, r.deviceBuffers(1<<20)...)
	var p hw.Push
	p.Launch(qmd)
	entry, err := hw.NewRingEntry(r.place(p.Bytes()))
	r.check(err)
	r.check(r.channel.Push([]hw.RingEntry{entry}))
	for {
		kernels := r.Running()
		if len(kernels) == 0 {
			continue
		}
		if site := kernels[0].Site; site.Block.X != hung {
			t.Errorf("the kernel is at %v", site)
		}
		return
	}
}

// Each of these races is of a kind that only one part of a draft can see.
func TestDraftsMissNoRace(t *testing.T) {
	const isLast = "ISETP.EQ.AND P1, PT, R1, 0xf, PT\n"
	const fresh = "MOV R12, RZ\nIADD3 R3, R3, R1, R0\n"
	inBlock := func(n int) string {
		return fresh + fmt.Sprintf("IMAD.WIDE R4, R0, R17, a\nISETP.EQ.AND P1, PT, R1, %d, PT\n@P1 ", n)
	}
	for name, code := range map[string]string{
		"two blocks write":                inBlock(1) + store + inBlock(15) + store,
		"one block reads, and one writes": inBlock(1) + load + inBlock(15) + store,
		"a block that was kept":           inBlock(0) + store + inBlock(15) + load,
		"an update in some lanes":         neighbour + load + own + load + some + store,
		"a meeting of the wrong warp": isLast + "MOV R4, 0x7f\nSEL R4, R4, 0x1f, !P1\n" +
			"LOP3.LUT R4, R4, R0, RZ, 0xc0, !PT\nSTS [R0.X16], R2\n" + syncWarp + loadShared,
		"the same pattern elsewhere": isLast + "MOV R4, 0x60\nSEL R4, R4, 0x20, !P1\nIADD3 R4, R4, R0, RZ\n" +
			"STS [R0.X4], R2\nLDS R12, [R4.X4]\nIADD3 R3, R3, R12, R2\n",
	} {
		t.Run(name, func(t *testing.T) {
			o := trial{program: program{{code: code}}}.checkDrafts(t, false)
			if len(o.findings) != 1 || o.findings[0].Kind != hw.ErrRace && o.findings[0].Kind != hw.ErrMemoryModel {
				t.Errorf("want one race, got %v", o.findings)
			}
		})
	}
}

// TestDraftsChangeNothing holds findings and memory equal for any number of workers, and equal to a run with no drafts.
// It grows its programs as TestCheckerEqualsReference does.
func TestDraftsChangeNothing(t *testing.T) {
	programs, changes := 4, 14
	switch {
	case os.Getenv("DOORBELL_LONG") == "1":
		programs = 120
	case testing.Short():
		programs, changes = 3, 4
	}
	racy, drafted := 0, 0
	for n := range uint64(programs) {
		g := generator{Rand: rand.New(rand.NewPCG(n, 1)), blocks: draftBlocks, flags: n%3 == 2}
		g.favourite = []string{"shared", "a"}[n%2]
		var correct program
		for range changes {
			tr := trial{g.vary(correct), g.blocks, pick[uint64](g, 0, 0, 0, g.Uint64())}
			again := g.IntN(4) == 0 && !tr.program.synchronises()
			passed := t.Run(fmt.Sprint(n), func(t *testing.T) {
				o := tr.checkDrafts(t, again)
				if o.drafted {
					drafted++
				}
				if len(o.findings) > 0 {
					racy++
				} else {
					correct = tr.program
				}
			})
			if !passed {
				return
			}
		}
	}
	t.Logf("of %d programs, %d had a finding, and %d ran as a draft on several workers", programs*changes, racy, drafted)
	if drafted < programs*changes/4 || racy < programs*changes/8 && !testing.Short() {
		t.Error("too few programs were of one kind")
	}
}
