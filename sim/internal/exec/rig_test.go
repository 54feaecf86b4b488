package exec

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass/asm"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

const (
	codeBase hw.VA = 0x2_0000_0000
	// The data straddles a multiple of 4 GiB, so that addresses carry.
	dataBase  hw.VA = 0x7_ffff_fe00
	dataWords       = 1 << 14
)

// prologue gives each test kernel its thread's number in the block (R0) and in the
// grid (R1), the address of the data (R2), and of the thread's own word of it (R4).
const prologue = `.target sm_86
.kernel test
.param data, 8
	ULDC.64 UR4, c[0x0][0x118]
	S2R R0, SR_TID.X
	S2R R1, SR_CTAID.X
	IMAD R1, R1, c[0x0][0x0], R0
	MOV R2, data
	MOV R3, data.hi
	IMAD.WIDE R4, R1, 0x4, R2
`

// testMemory is one kernel and one buffer.
type testMemory struct {
	code  []byte
	words []uint32
}

func (m *testMemory) Lookup(addr hw.VA) (hw.VA, []byte, bool) {
	if addr-dataBase >= 4*dataWords {
		return 0, nil, false
	}
	return dataBase, unsafe.Slice((*byte)(unsafe.Pointer(&m.words[0])), 4*dataWords), true
}

func (*testMemory) Parameter(hw.VA, []byte, hw.VA) string { return "" }

func (*testMemory) Explain(addr hw.VA) (hw.FaultKind, string) {
	return hw.ErrOutOfBounds, fmt.Sprintf("offset %d of the data", int64(addr-dataBase))
}

func (m *testMemory) Code(hw.VA) (hw.Code, bool) {
	return hw.Code{Range: hw.Range{Base: codeBase, Size: uint64(len(m.code))}, Name: "test"}, true
}

func (m *testMemory) Fetch(addr hw.VA) []byte {
	if addr-codeBase >= hw.VA(len(m.code)) {
		return nil
	}
	return m.code[addr-codeBase:]
}

// A driver is one way to run a grid. All must give the same results.
type driver struct {
	name    string
	config  Config
	hooks   []Hook
	stepped bool
	batched bool
	// eager drivers make machine code even for the smallest launch.
	eager bool
	// hasty drivers tailor each stage to its first warp.
	hasty bool
}

var drivers = []driver{
	{name: "gangs"},
	{name: "two workers", config: Config{Workers: 2}},
	{name: "eager", eager: true},
	{name: "tailored", hasty: true},
	{name: "tailored by two workers", config: Config{Workers: 2}, hasty: true},
	{name: "portable", config: Config{Portable: true}},
	{name: "seeded subsets", config: Config{Seed: 7}, hooks: []Hook{&recorder{wants: Accesses}}},
	{name: "one warp at a time", stepped: true},
	{name: "one warp, in batches", stepped: true, batched: true},
}

type rig struct {
	*Executor
	driver
	t      testing.TB
	memory *testMemory
	launch Launch
}

func newRig(t testing.TB, d driver, blocks, threads uint32) *rig {
	m := &testMemory{words: make([]uint32, dataWords, dataWords+Slack)}
	cfg := d.config
	cfg.GPU = hw.GPU{Arch: hw.SM86, SMs: 4}
	cfg.Memory = m
	cfg.ClockMHz, cfg.Clock = 1000, func() time.Duration { return 0 }
	shape := hw.Shape{
		Grid: hw.Dim3{X: blocks, Y: 1, Z: 1}, Block: hw.Dim3{X: threads, Y: 1, Z: 1},
		Registers: 32, Barriers: 4, SharedBytes: 4096, LocalBytes: 64,
	}
	r := &rig{Executor: New(cfg), driver: d, t: t, memory: m, launch: Launch{
		Shape: shape, Program: codeBase, Resident: 8, Hooks: d.hooks, Stepped: d.stepped, Batched: d.batched,
		SharedWindow: 0xfe_0000_0000, LocalWindow: 0xff_0000_0000,
	}}
	if d.eager {
		r.coldWarps = 0
	}
	if d.hasty {
		r.pace = pace{samples: 1, runsPerSample: 1}
	}
	bank := make([]byte, 0x168)
	binary.LittleEndian.PutUint32(bank, threads)
	binary.LittleEndian.PutUint64(bank[0x160:], uint64(dataBase))
	r.launch.Banks[0] = bank
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *rig) load(body string) {
	r.t.Helper()
	module, err := asm.Assemble("test.sass", []byte(prologue+body))
	if err != nil {
		r.t.Fatal(err)
	}
	r.memory.code = slices.Clone(module.Functions[0].Code())
}

// run takes the grid to its end, its fault or its deadlock, and counts its instructions.
func (r *rig) run() (uint64, error) {
	g, err := r.Start(&r.launch)
	if err != nil {
		return 0, err
	}
	defer g.Release()
	if r.stepped {
		err = step(g)
		return g.WarpInstructions(), err
	}
	for range 10000 {
		switch state, err := g.Run(); {
		case err != nil, state == Done:
			return g.WarpInstructions(), err
		case state == Stuck:
			return 0, g.Stuck()
		}
	}
	return 0, hw.ErrTimeout
}

// step goes round the resident warps.
func step(g *Grid) error {
	var resident []*Block
	for next, rounds := uint64(0), 0; next < g.blocks || len(resident) > 0; rounds++ {
		if rounds > 1e6 {
			return hw.ErrTimeout
		}
		for ; next < g.blocks && len(resident) < g.Resident; next++ {
			resident = append(resident, g.StartBlock(next, 0))
		}
		for _, b := range resident {
			for w := range vec.EachLane(b.Steppable()) {
				if err := b.Step(w, rounds > 2000); err != nil {
					return err
				}
			}
		}
		resident = slices.DeleteFunc(resident, (*Block).Done)
	}
	return nil
}
