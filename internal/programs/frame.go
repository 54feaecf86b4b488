// Package programs generates random SASS programs that end by themselves, and
// works out in plain Go what they compute.
package programs

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"pgregory.net/rapid"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/plan"
)

// A program's body computes on a pool of registers, and on a few cells of each
// kind of memory that are private to the thread. The frame around it loads all
// that from a buffer and stores it back. The frame owns:
//
//	R0 the thread's index   R1 the stack   R2, R3 the thread's record   R4 its shared cells
//	UR4, UR5 the descriptor of global memory   R30, R31 a table that all threads read
//
// and leaves R5 to R7, R24 to R29, P4 to P6 and the other uniform registers as scratch.
const (
	firstReg, poolRegs = 8, 16
	firstUR, poolURs   = 8, 8
	poolPreds          = 4
	cellBytes          = 32
	globalCells        = 0x80  // It is their offset in a record.
	sharedBase         = 0x400 // This lies past what sm_90 reserves.
	maxThreads         = 64    // A block has at most this many.
)

type space uint8

const (
	global space = iota
	shared
	local
)

// A record is one thread's state, as the buffer holds it.
type record struct {
	r     [poolRegs]uint32
	p     uint32 // It has a bit for each predicate.
	_     [7]uint32
	u     [poolURs]uint32
	cells [3][cellBytes]byte // Each space has its own.
	index uint32             // It is the thread's place in its block. Only the model reads it.
	_     [28]byte
}

const recordBytes = 256

// table is what threads read at addresses that they compute.
var table = func() []byte {
	bytes := make([]byte, 256*16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bytes) // It never fails.
	return bytes
}()

func (r *record) pred(p int) bool { return r.p>>p&1 != 0 }

func (r *record) setPred(p int, v bool) { r.p = r.p&^(1<<p) | bit(v)<<p }

func bit(v bool) uint32 {
	if v {
		return 1
	}
	return 0
}

// describe names the word at an offset of the buffer.
func describe(offset int) string {
	thread, at := offset/recordBytes, offset%recordBytes
	what := "padding"
	switch {
	case at < 4*poolRegs:
		what = fmt.Sprintf("R%d", firstReg+at/4)
	case at < 4*poolRegs+4:
		what = "predicates"
	case at < 4*(poolRegs+1+poolPreds):
		what = fmt.Sprintf("UP%d", at/4-poolRegs-1)
	case at >= globalCells-4*poolURs && at < globalCells:
		what = fmt.Sprintf("UR%d", firstUR+at%(4*poolURs)/4)
	case at >= globalCells && at < globalCells+3*cellBytes:
		what = fmt.Sprintf("%s+%#x", [...]string{"global", "shared", "local"}[(at-globalCells)/cellBytes], at%cellBytes)
	}
	return fmt.Sprintf("thread %d %s", thread, what)
}

// A frame is a launch and its starting state.
type frame struct {
	arch            hw.Arch
	blocks, threads int
	start           []record
	uniforms        [poolURs]uint32
	// warpgroups says that the kernel is for sm_90a alone, and has room in shared memory for a product's operands.
	warpgroups bool
}

// corners are where integer, FP32, FP64 and packed arithmetic go wrong.
var corners = []uint32{
	0, 1, 2, 31, 32, 33, 0xff, 0x8000, 0xffff, 0x7fffffff, 0x80000000, 0x80000001, 0xfffffffe, 0xffffffff,
	0x007fffff, 0x00800000, 0x3f000000, 0x3f800000, 0x3f800001, 0xbf800000, 0x4b000000, 0x4f000000, 0x7f7fffff,
	0x7f800000, 0xff800000, 0x7fc00000, 0x7f800001, 0x000fffff, 0x3ff00000, 0x7fefffff, 0x7ff00000, 0x7ff80000,
	0x3c003c00, 0x7c00fc00, 0x7e000001, 0x7bff0400, 0x3f807f80,
}

func value(r *rand.Rand) uint32 {
	switch x := r.Uint64(); x >> 62 {
	case 0:
		return corners[uint32(x)%uint32(len(corners))]
	case 1:
		return math.Float32bits(float32(int32(x)) / (1 << 27))
	default:
		return uint32(x) >> (x >> 32 % 64 / 48 * 26) // Now and then it is small enough to be a shift count.
	}
}

// drawFrame takes the block's size from among those given.
func drawFrame(t *rapid.T, arch hw.Arch, threads ...int) *frame {
	f := &frame{arch: arch, blocks: 1 + testcase.Pick(t, 4)/3, threads: threads[testcase.Pick(t, len(threads))]}
	f.fill(uint64(testcase.Pick(t, 1<<16)))
	return f
}

// fill draws the starting state.
func (f *frame) fill(seed uint64) {
	r := rand.New(rand.NewPCG(seed, 0))
	f.start = make([]record, f.blocks*f.threads)
	for i := range f.start {
		f.start[i].index = uint32(i % f.threads)
		for j := range poolRegs {
			f.start[i].r[j] = value(r)
		}
		for j := range cellBytes {
			f.start[i].cells[global][j] = byte(r.Uint32())
		}
	}
	for i := range f.uniforms {
		f.uniforms[i] = value(r)
	}
}

// entered returns the state in which the body starts.
func (f *frame) entered() []record {
	threads := append([]record{}, f.start...)
	for i := range threads {
		t := &threads[i]
		t.u = f.uniforms
		for p := range poolPreds {
			t.setPred(p, t.r[p] < t.r[p+poolPreds])
		}
		copy(t.cells[shared][:], plan.AsBytes(t.r[:8]))
		copy(t.cells[local][:], plan.AsBytes(t.r[8:]))
	}
	return threads
}

// A writer collects a kernel's source.
type writer struct {
	strings.Builder
	*frame
	labels int
}

func (w *writer) linef(format string, args ...any) { fmt.Fprintf(w, "\t"+format+"\n", args...) }

func (w *writer) newLabel() string {
	w.labels++
	return fmt.Sprintf("L%d", w.labels)
}

func (w *writer) label(name string) { w.WriteString(name + ":\n") }

func (w *writer) loadUniformPair(ur int, offset uint32) {
	op := "ULDC"
	if w.arch.Has(feature.LDCU) {
		op = "LDCU"
	}
	w.linef("%s.64 UR%d, c[0x0][%#x]", op, ur, offset)
}

const (
	kernelName = "generated"
	// allOnesParam is the offset of a parameter whose bits are all set.
	allOnesParam = tableParam + 8
	tableParam   = 8 + 4*poolURs
)

func (f *frame) directives() string {
	target, sharedBytes := f.arch.String(), maxThreads*cellBytes
	if f.warpgroups {
		target, sharedBytes = target+"a", imageBytes
	}
	return fmt.Sprintf(".target %v\n.kernel %s\n"+
		".param state, 8\n.param uniforms, %d\n.param table, 8\n.param ones, 4\n"+
		".shared %d\n.stack %d\n",
		target, kernelName, 4*poolURs, sharedBase+sharedBytes, cellBytes)
}

const (
	enter = `	IADD3 R1, PT, PT, R1, -0x20, RZ
	IMAD.WIDE.U32 R2, R6, 0x100, R2
	LEA R4, R0, 0x400, 0x5
	LDG.E.128 R8, desc[UR4][R2.64]
	LDG.E.128 R12, desc[UR4][R2.64+0x10]
	LDG.E.128 R16, desc[UR4][R2.64+0x20]
	LDG.E.128 R20, desc[UR4][R2.64+0x30]
	ISETP.LT.U32.AND P0, PT, R8, R12, PT
	ISETP.LT.U32.AND P1, PT, R9, R13, PT
	ISETP.LT.U32.AND P2, PT, R10, R14, PT
	ISETP.LT.U32.AND P3, PT, R11, R15, PT
	STS.128 [R4], R8
	STS.128 [R4+0x10], R12
	STL.128 [R1], R16
	STL.128 [R1+0x10], R20
// body
`
	leave = `// end of body
	STG.E.128 desc[UR4][R2.64], R8
	STG.E.128 desc[UR4][R2.64+0x10], R12
	STG.E.128 desc[UR4][R2.64+0x20], R16
	STG.E.128 desc[UR4][R2.64+0x30], R20
	P2R R7, PR, RZ, 0xf
	STG.E desc[UR4][R2.64+0x40], R7
	LDS.128 R8, [R4]
	LDS.128 R12, [R4+0x10]
	LDL.128 R16, [R1]
	LDL.128 R20, [R1+0x10]
	STG.E.128 desc[UR4][R2.64+0xa0], R8
	STG.E.128 desc[UR4][R2.64+0xb0], R12
	STG.E.128 desc[UR4][R2.64+0xc0], R16
	STG.E.128 desc[UR4][R2.64+0xd0], R20
	MOV R8, UR8
	MOV R9, UR9
	MOV R10, UR10
	MOV R11, UR11
	MOV R12, UR12
	MOV R13, UR13
	MOV R14, UR14
	MOV R15, UR15
	STG.E.128 desc[UR4][R2.64+0x60], R8
	STG.E.128 desc[UR4][R2.64+0x70], R12
	EXIT
`
)

// source wraps a body in the frame.
func (f *frame) source(body func(*writer)) string {
	w := f.begin()
	w.WriteString(enter)
	body(w)
	w.WriteString(leave)
	return w.end()
}

// begin starts a kernel. It loads the parameters, and leaves the thread's place in the grid in R6.
func (f *frame) begin() *writer {
	w, bank := &writer{frame: f}, f.arch.Bank0()
	w.WriteString(f.directives())
	w.label("start")
	w.linef("LDC R1, c[0x0][%#x]", bank.StackPointer)
	w.linef("S2R R0, SR_TID.X")
	w.linef("S2R R6, SR_CTAID.X")
	w.linef("LDC.64 R2, c[0x0][%#x]", bank.Params)
	w.linef("LDC.64 R30, c[0x0][%#x]", bank.Params+tableParam)
	w.loadUniformPair(4, bank.Descriptor)
	for i := 0; i < poolURs; i += 2 {
		w.loadUniformPair(firstUR+i, bank.Params+8+4*uint32(i))
	}
	w.linef("IMAD R6, R6, %#x, R0", f.threads)
	return w
}

// end returns the kernel's source.
func (w *writer) end() string {
	if !w.arch.Has(feature.ExplicitDescriptor) { // The descriptor is implicit in NVIDIA's text there.
		return strings.ReplaceAll(w.String(), " desc[UR4]", " idesc[UR4]")
	}
	return w.String()
}

// launch is the case that runs a kernel in this frame. It has no code yet.
func (f *frame) launch() *testcase.Case { return f.launchOn(plan.AsBytes(f.start)) }

func (f *frame) launchOn(state []byte) *testcase.Case {
	// A saved case and libcuda both need every side spelled out.
	shape := plan.Shape{
		Grid:  hw.Dim3{X: uint32(f.blocks), Y: 1, Z: 1},
		Block: hw.Dim3{X: uint32(f.threads), Y: 1, Z: 1},
	}
	args := []testcase.Arg{
		{Span: testcase.Span{Size: len(state)}}, {Bytes: plan.AsBytes(f.uniforms[:])},
		{Span: testcase.Span{Buffer: 1, Size: len(table)}}, testcase.Value(^uint32(0)),
	}
	return &testcase.Case{
		Runs: 1, Describe: describe, Buffers: []testcase.Buffer{{Name: "state", Data: state}, {Name: "table", Data: table}},
		Steps: []testcase.Step{{Ops: []testcase.Op{{Kernel: kernelName, Shape: shape, Args: args}}}},
	}
}
