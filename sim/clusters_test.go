package sim_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/tensormap"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

var clusterKernels = module("clusters/clusters")

// A plantedBug is a value of Bug in clusters.cu.
type plantedBug int32

const (
	noBug plantedBug = iota
	wrongPhase
	tooFewBytes
	tooManyBytes
	noWait
	noReleaseWait
	ownRelease
	noFirstSync
	noMiddleSync
	noLastSync
	noFence
	noStoreWait
	noAcquire
	wrongRank
	noClear
	boxPastEnd
	boxMisaligned

	// These are the host's.
	mapTooLong
	inputUnwritten
	// These make rows 8 bytes short of a multiple of 16, with data after them, or unwritten padding.
	raggedOverData
	raggedOverPadding
)

const (
	clusterGrid    = 4
	clusterThreads = 64
	boxInts        = 128
	tensorInts     = 32 * boxInts
)

// A clusterRig is a plan whose input counts up from 0.
type clusterRig struct {
	*plan.Builder
	in, out plan.Buffer
	bug     plantedBug
}

func (r clusterRig) mapOf(b plan.Buffer) plan.Arg {
	m := tensormap.Map{Type: tensormap.I32, Dims: []uint64{32, tensorInts / 32}, Box: []uint32{32, 4}}
	if r.bug == mapTooLong {
		m.Strides = []uint64{tensorInts / 2}
	}
	if r.bug == raggedOverData || r.bug == raggedOverPadding {
		m.Dims[0], m.Strides = 30, []uint64{4 * 32}
	}
	if r.bug == raggedOverData && b == r.out {
		r.Fill(b, plan.Value(int32(7)))
	}
	return must(plan.TensorMap(b.Arg(), m))
}

func (r clusterRig) launch(kernel string, change func(*plan.Shape), args ...plan.Arg) {
	shape := plan.Cover(clusterGrid*clusterThreads, clusterThreads)
	change(&shape)
	r.Launch(kernel, shape, append(args, plan.Value(int32(r.bug)))...)
}

func asCompiled(*plan.Shape)    {}
func inPairs(s *plan.Shape)     { s.Cluster = hw.Dim3{X: 2} }
func withBox(s *plan.Shape)     { s.Shared = 4 * boxInts }
func asDependent(s *plan.Shape) { s.Dependent = true }

const (
	early          = `^race: .*, not yet waited for,`
	awaitsMbarrier = `^deadlock: .* waits for the mbarrier at offset \d+ of shared memory, whose phase has parity`
	overtakes      = `^race: .* for want of a griddepcontrol.wait`
	notStarted     = `^race: .* not ordered with that block's start`
	hasLeft        = `^use-after-free: .* which has exited|^race: .* not ordered with that block's exit`
)

// anyOf is for a bug whose first sign depends on the order of the warps.
func anyOf(patterns ...string) string { return strings.Join(patterns, "|") }

// clusterCases give each element of a right result, and the finding for each bug.
var clusterCases = map[string]struct {
	build   func(clusterRig)
	results int
	want    func(i int) int
	bugs    map[plantedBug]string
}{
	"pipeline": {
		func(r clusterRig) { r.launch("pipeline", asCompiled, r.mapOf(r.in), r.mapOf(r.out)) },
		tensorInts, func(i int) int { return 2*(i/boxInts%8*2*boxInts+i%boxInts) + boxInts },
		map[plantedBug]string{
			wrongPhase: anyOf(awaitsMbarrier, early), tooFewBytes: early, tooManyBytes: awaitsMbarrier,
			noWait:        `^race: .* read`,
			noReleaseWait: anyOf(`^barrier: too many arrivals`, `^race: .*copy`), ownRelease: `^race: .* read`,
			noFirstSync: notStarted, noLastSync: hasLeft, noFence: lacksProxy, noStoreWait: early,
			inputUnwritten:    `^unwritten-read: result .* buffer "in"`,
			raggedOverData:    `^overhang: a tensor store overwrites 8 bytes past the end of a row.* of buffer "out"`,
			raggedOverPadding: "",
		},
	},
	"histogram": {
		func(r clusterRig) { r.launch("histogram", inPairs, r.in.Arg(), r.out.Arg()) },
		clusterGrid * clusterThreads, func(int) int { return 1 },
		map[plantedBug]string{
			noFirstSync: notStarted, noMiddleSync: `^race: .*atomic`, noLastSync: hasLeft,
			wrongRank: `^out-of-bounds: .* rank 2, and the cluster has 2`, noClear: `^unwritten-read: atomic`,
		},
	},
	"relay": {
		func(r clusterRig) { r.launch("relay", inPairs, r.in.Arg(), r.out.Arg()) },
		clusterGrid * clusterThreads, func(i int) int { return i ^ clusterThreads },
		map[plantedBug]string{noFirstSync: notStarted, noWait: `^race: .* read`, tooFewBytes: `^race: .* read`},
	},
	"boxes": {
		func(r clusterRig) { r.launch("boxes", withBox, r.mapOf(r.in), r.out.Arg()) },
		clusterGrid * boxInts, func(i int) int { return i },
		map[plantedBug]string{
			boxPastEnd: `^out-of-bounds: .* shared address`, boxMisaligned: `^misaligned: a tensor copy's box`,
			mapTooLong: `^out-of-bounds: .* row of a tensor copy .* past the end of buffer "in"`,
		},
	},
	"regroup": {
		func(r clusterRig) {
			maps := r.Buffer("maps", clusterGrid*tensormap.Bytes)
			r.launch("regroup", withBox, r.mapOf(r.out), r.in.Arg(), r.out.Arg(), maps.Arg())
		},
		clusterGrid * boxInts, func(i int) int { return i },
		map[plantedBug]string{noFence: `releases the tensor map`, noAcquire: `acquires the tensor map`},
	},
	"layers": {
		func(r clusterRig) {
			between := r.Buffer("between", 4*tensorInts)
			r.launch("layer", asCompiled, r.in.Arg(), between.Arg())
			r.launch("layer", asDependent, between.Arg(), r.out.Arg())
		},
		clusterGrid * clusterThreads, func(i int) int { return i + 2 },
		map[plantedBug]string{noWait: overtakes},
	},
	"layer after a plain one": {
		func(r clusterRig) {
			between := r.Buffer("between", 4*tensorInts)
			r.launch("plain_layer", asCompiled, r.in.Arg(), between.Arg())
			r.launch("layer", asDependent, between.Arg(), r.out.Arg())
		},
		clusterGrid * clusterThreads, func(i int) int { return i + 2 },
		map[plantedBug]string{noWait: overtakes},
	},
	"layer that reuses an input": {
		func(r clusterRig) {
			r.launch("layer", asCompiled, r.in.Arg(), r.out.Arg())
			r.launch("layer", asDependent, r.in.Slice(2*tensorInts, 2*tensorInts).Arg(), r.in.Arg())
		},
		clusterGrid * clusterThreads, func(i int) int { return clusterGrid*clusterThreads - i },
		map[plantedBug]string{noWait: overtakes},
	},
}

func counting(n int, f func(int) int) []int32 {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32(f(i))
	}
	return values
}

// runClusterCase gives the result, and what was found in the run and in reading the result.
func runClusterCase(t *testing.T, name string, bug plantedBug, o sim.Options) ([]int32, []*hw.Fault) {
	t.Helper()
	d, c := must(sim.Open(o)), clusterCases[name]
	defer d.Close()
	r := clusterRig{Builder: plan.New(clusterKernels()), bug: bug}
	r.in, r.out = r.Buffer("in", 4*tensorInts), r.Buffer("out", 4*uint64(c.results))
	c.build(r)
	p := must(r.Compile(t.Context(), d, plan.Options{Exclusive: true}))
	if bug != inputUnwritten {
		if err := p.Write(t.Context(), r.in, plan.AsBytes(counting(tensorInts, func(i int) int { return i }))); err != nil {
			t.Fatal(err)
		}
	}
	got := make([]int32, c.results)
	result, err := p.Run(t.Context())
	if err == nil {
		err = p.Read(t.Context(), r.out, plan.AsBytes(got))
	}
	if fault, isFault := errors.AsType[*hw.Fault](err); isFault && len(result.Findings) == 0 {
		return got, []*hw.Fault{fault}
	}
	if err != nil && len(result.Findings) == 0 {
		t.Fatal(err)
	}
	return got, result.Findings
}

func clusterModels() []string {
	if testing.Short() {
		return []string{"h100"}
	}
	return []string{"h100", "rtx5090"}
}

func TestClusterKernelsAreRight(t *testing.T) {
	for name, c := range clusterCases {
		for _, model := range clusterModels() {
			for _, mode := range []sim.Mode{sim.Fast, sim.Checked, sim.Timed} {
				t.Run(fmt.Sprintf("%s/%s/%v", name, model, mode), func(t *testing.T) {
					for seed := range uint64(seeds()) {
						o := sim.Options{Model: must(sim.LoadModel(model)), Mode: mode, Seed: seed}
						got, found := runClusterCase(t, name, noBug, o)
						expect(t, found, "")
						if !slices.Equal(got, counting(c.results, c.want)) {
							t.Errorf("seed %d gives %v", seed, got)
						}
					}
				})
			}
		}
	}
}

func TestClusterBugsAreFound(t *testing.T) {
	for name, c := range clusterCases {
		for bug, want := range c.bugs {
			for _, model := range clusterModels() {
				t.Run(fmt.Sprintf("%s/%d/%s", name, bug, model), func(t *testing.T) {
					for seed := range uint64(seeds()) {
						o := sim.Options{Model: must(sim.LoadModel(model)), Mode: sim.Checked, Seed: seed}
						_, found := runClusterCase(t, name, bug, o)
						expect(t, found, want)
					}
				})
			}
		}
	}
}
