package oracle_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/internal/sasstest"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sass/cubin"
	"github.com/doorbell/doorbell/sass/sched"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/internal/fp"
)

// An image is the contents of shared memory, which the test lays out an element at a time.
type image []byte

// swizzleBytes lists the widths of the swizzles by their code in a descriptor.
var swizzleBytes = []int{16, 128, 64, 32}

// place adds a matrix to the image in one of CUTLASS's canonical layouts, and returns its descriptor.
// If shifted, the swizzle's pattern starts 128 bytes past a boundary, which the base offset must then say.
func (im *image) place(m matrix, swizzle int, transposed, shifted bool) (descriptor uint64) {
	const atomRows = 8
	bits, width := typeBits[m.typ], swizzleBytes[swizzle]
	rows, perRow := len(m.elements)/m.columns, width*8/bits
	start, baseOffset := hw.RoundUp(uint64(len(*im)), 1024), uint64(0)
	if shifted && swizzle != 0 {
		start, baseOffset = start+128, 1
	}
	// An atom is 8 rows of the swizzle's width. Those along K come first, and a gap follows them.
	deepStep, deepAtoms := atomRows*width, (m.columns+perRow-1)/perRow
	if transposed {
		deepAtoms = m.columns / atomRows
	}
	acrossStep := deepStep * (deepAtoms + rows%3)
	for i, x := range m.elements {
		row, k := i/m.columns, i%m.columns
		bit := 8*(row/atomRows*acrossStep+k/perRow*deepStep+row%atomRows*width) + k%perRow*bits
		if transposed {
			bit = 8*(row/perRow*acrossStep+k/atomRows*deepStep+k%atomRows*width) + row%perRow*bits
		}
		bit ^= bit / 8 >> 7 % (width / 16) << 4 * 8
		im.set(8*int(start)+bit, m.typ, x)
	}
	leading, stride := deepStep, acrossStep
	if transposed && swizzle != 0 {
		leading, stride = stride, leading
	}
	return start>>4 | uint64(leading>>4)<<16 | uint64(stride>>4)<<32 | baseOffset<<49 | uint64(swizzle)<<62
}

func (im *image) set(bit int, typ string, x uint64) {
	if typ == "tf32" {
		x = x<<13 | 0x1555 // The low bits must not count.
	}
	for len(*im) <= bit/8 {
		*im = append(*im, make([]byte, 512)...) // The kernel copies so many at a time.
	}
	for i := range (typeBits[typ] + 7) / 8 {
		(*im)[bit/8+i] |= byte(x >> (8 * i) << (bit % 8))
	}
}

// fragmentBit is where an element starts among the registers of 128 threads, by the PTX manual's figures.
func fragmentBit(m matrix, i int, accumulator bool) int {
	width := typeBits[m.typ]
	row, column := i/m.columns, i%m.columns
	run := 32 / width
	if accumulator {
		run = 2
	}
	thread := row/16*32 + row%8*4 + column/run%4
	index := (column/(4*run)*2+row/8%2)*run + column%run
	return (thread*len(m.elements)/128 + index) * width
}

func fragments(m matrix, accumulator bool) (im image) {
	for i, x := range m.elements {
		im.set(fragmentBit(m, i, accumulator), m.typ, x)
	}
	return im
}

// A groupRun is one launch of a product.
type groupRun struct {
	a, b, c            matrix
	metadata           []uint32
	swizzleA, swizzleB int
	shifted, dropsC    bool
}

func (p groupProduct) launch(j *job, r groupRun) (element func(i int) uint64) {
	var shared image
	descA := shared.place(r.a, r.swizzleA, p.has("A"), r.shifted)
	descB := shared.place(r.b, r.swizzleB, p.has("B"), r.shifted)
	d, s := fragments(r.c, true), shape(1, 128)
	s.Shared = uint32(len(shared))
	var args []plan.Arg
	for _, data := range []image{fragments(r.a, false), shared, fragments(r.c, true), d, plan.AsBytes(r.metadata)} {
		args = append(args, mirror(j, data).Arg())
	}
	adds := map[bool]uint32{false: 1}[r.dropsC]
	args = append(args, plan.Value(s.Shared), plan.Value(descA), plan.Value(descB), plan.Value(adds))
	j.Launch(p.name(), s, args...)
	return func(i int) (x uint64) {
		for n, b := range d[fragmentBit(r.c, i, true)/8:][:typeBits[p.c]/8] {
			x |= uint64(b) << (8 * n)
		}
		return x
	}
}

// dot is one element of D.
func (p groupProduct) dot(a, b []uint64, c uint64) uint64 {
	if p.c == "s32" {
		return p.product.dot(hw.SM90, a, b, c)
	}
	signed := func(xs []uint64, typ, option string) []uint32 {
		words := narrowed(xs)
		for i := 0; p.has(option) && i < len(words); i++ {
			words[i] ^= uint32(floatTypes[typ].Sign())
		}
		return words
	}
	adder := fp.NewGroupTensor(floatTypes[p.a], floatTypes[p.b], floatTypes[p.c])
	return uint64(adder.Dot(signed(a, p.a, "a"), signed(b, p.b, "b"), uint32(c)))
}

// check runs the product once for each of some kinds of data, with each swizzle in turn.
func (p groupProduct) check(t *testing.T, device hw.Device, module *plan.Module, runs int) {
	t.Helper()
	rng, j := rand.New(rand.NewPCG(uint64(p.n), 2)), newJob(module)
	var checks []func()
	for run := range runs {
		kind := run % kinds
		r := groupRun{swizzleA: rng.IntN(4), swizzleB: (run + p.n/8) % 4, shifted: run >= 3, dropsC: run == 2}
		if p.sparse && !p.has("B") && swizzleBytes[r.swizzleB] == 32 {
			r.swizzleB = 0 // A row of B is wider than that swizzle.
		}
		var columns [][]int
		for range 4 {
			ofWarp := p.product
			ofWarp.m = 16
			some, metadata := ofWarp.storedColumns(rng)
			columns, r.metadata = append(columns, some...), append(r.metadata, metadata[:]...)
		}
		r.a = newMatrix(p.a, p.m, len(columns[0])).fill(rng, kind)
		r.b = newMatrix(p.b, p.n, p.k).fill(rng, kind)
		r.c = newMatrix(p.c, p.m, p.n).fill(rng, kind)
		d := p.launch(j, r)
		checks = append(checks, func() { p.compare(t, r, columns, d) })
	}
	j.run(t, device)
	for _, check := range checks {
		check()
	}
}

func (p groupProduct) compare(t *testing.T, r groupRun, columns [][]int, d func(int) uint64) {
	t.Helper()
	var column []uint64
	for i, x := range r.c.elements {
		if r.dropsC {
			x = 0
		}
		column = column[:0]
		for _, k := range columns[i/p.n] {
			column = append(column, r.b.row(i % p.n)[k])
		}
		if got, want := d(i), p.dot(r.a.row(i/p.n), column, x); got != want {
			const format = "%s with swizzles %d and %d: %x · %x + %x gives %x at element %d, want %x"
			t.Fatalf(format, p.name(), r.swizzleA, r.swizzleB, r.a.row(i/p.n), column, x, got, i, want)
		}
	}
}

func TestGroupProductsMatchScalarOnes(t *testing.T) {
	module := groupFixture.read(t)
	modes := []sim.Mode{sim.Fast, sim.Checked, sim.Timed}
	var devices []hw.Device
	for _, mode := range modes {
		devices = append(devices, openWith(t, hw.SM90, sim.Options{Mode: mode, Workers: 1}))
	}
	for i, p := range groupProducts() {
		if !testing.Short() || i%8 == 0 {
			p.check(t, devices[(i+i/3)%len(devices)], module, kinds)
		}
	}
}

// The scheduler's control words must verify, and leave the results alone.
func TestGroupProductsSurviveRescheduling(t *testing.T) {
	device := open(t, hw.SM90)
	for _, policy := range []sched.Policy{sched.Conservative, sched.Tight, sched.Reorder} {
		m := must(cubin.Load(must(os.ReadFile(groupFixture.path()))(t), hw.SM90))(t)[0]
		must(0, sched.Module(m, policy))(t)
		for _, fault := range must(hazard.Verify(m))(t) {
			t.Errorf("%v: %v", policy, fault)
		}
		groupProducts()[2].check(t, device, plan.NewModule("rescheduled", m), 1)
	}
}

func TestOracleEveryGroupShape(t *testing.T) {
	sasstest.Require(t)
	var products []groupProduct
	for n := 8; n <= 256; n += 8 {
		floats, integers := groupTypes[:8], groupTypes[8:]
		products = append(products, newGroupProduct(floats[n/8%8], n, n/64%2 == 1, []string{"", "r", ""}[n%3]))
		if n <= 32 || n%16 == 0 && n <= 224 {
			types := integers[n/8%3]
			products = append(products, newGroupProduct(types, n, n%32 == 0 && types != integers[2], ""))
		}
	}
	f := groupFixture
	f.kernels = func(hw.Arch) string { return groupPTX(products) }
	module, device := must(plan.ParseModule("shapes", f.compile(t)))(t), open(t, hw.SM90)
	for _, p := range products {
		p.check(t, device, module, 2)
	}
}

// The H100's FP8 results were recorded with no C, whatever the file holds. The others came through mma.
func TestGroupProductsMatchTheH100(t *testing.T) {
	dir := os.Getenv("DOORBELL_TESTDATA")
	if dir == "" {
		t.Skip("DOORBELL_TESTDATA does not name the folder of card recordings")
	}
	module, device := groupFixture.read(t), open(t, hw.SM90)
	for _, set := range []string{
		"tensor-narrow e4m3 f32", "tensor-narrow e5m2 f32", "tensor-narrow f16 f32", "tensor-narrow f16 f16",
		"tensor f16 f32", "tensor bf16 f32", "tensor tf32 f32",
	} {
		var folder, input, accumulator string
		must(fmt.Sscan(set, &folder, &input, &accumulator))(t)
		file := strings.Replace("h100-"+input+".txt", "-f16", "-fp16", 1)
		dots := readCardDots(t, filepath.Join(dir, folder, file), input, accumulator)
		t.Run(set, func(t *testing.T) {
			newGroupProduct(input+" "+input+" "+accumulator, 24, false, "r").replay(t, device, module, dots)
		})
	}
}

// replay puts the dot products along the diagonal of one matrix after another.
func (p groupProduct) replay(t *testing.T, device hw.Device, module *plan.Module, dots []cardDot) {
	var results []func(element int) uint64
	j := newJob(module)
	for group := range slices.Chunk(dots, p.n) {
		r := groupRun{a: newMatrix(p.a, p.m, p.k), b: newMatrix(p.b, p.n, p.k), c: newMatrix(p.c, p.m, p.n)}
		r.metadata, r.dropsC = []uint32{0}, typeBits[p.a] == 8
		for i, dot := range group {
			copy(r.a.row(i), dot.a)
			copy(r.b.row(i), dot.b)
			r.c.row(i)[i] = dot.c
		}
		results = append(results, p.launch(j, r))
	}
	j.run(t, device)
	for i, dot := range dots {
		if got := results[i/p.n](i % p.n * (p.n + 1)); got != dot.d {
			t.Fatalf("row %d: %s gives %#x, and the card %#x", i+1, p.name(), got, dot.d)
		}
	}
}
