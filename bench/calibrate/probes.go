package calibrate

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"sync"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
)

//go:embed probes.fatbin
var fatbin []byte

var module = sync.OnceValues(func() (*plan.Module, error) { return plan.ParseModule("probes.fatbin", fatbin) })

// These follow probes.cu.
const (
	lineBytes    = 128
	roundOps     = 256
	rateThreads  = 512
	mmaFMAs      = 16 * 8 * 16
	streamBlock  = 256
	streamBytes  = streamBlock * 4 * 16 // One block reads this many.
	chaseThreads = 256
)

// A meter runs microbenchmarks. It keeps the first error, after which every figure is 1.
type meter struct {
	ctx    context.Context
	device hw.Device
	// effort scales the work. A card needs long runs for its coarse timer, and the simulator does not.
	effort int
	// warmUps is how many laps of a buffer come before those that are timed.
	warmUps int
	err     error
}

func newMeter(ctx context.Context, device hw.Device) *meter {
	p := &meter{ctx: ctx, device: device, effort: 16, warmUps: 1}
	if _, simulated := device.(hw.Inspector); simulated {
		p.effort = 1
	}
	return p
}

// A reading is what one run shows.
type reading struct {
	out [2]float64
	// last is how long the last step took, and all how long the run did.
	last, all time.Duration
}

// run builds a plan and runs it. On a card it takes the quickest of a few runs.
func (p *meter) run(options plan.Options, build func(b *plan.Builder, out plan.Arg)) reading {
	best := reading{[2]float64{1, 1}, 1, 1}
	m, err := module()
	units, unitsErr := unitsModule()
	p.err = errors.Join(p.err, err, unitsErr)
	if p.err != nil {
		return best
	}
	b := plan.New(m, units)
	out := b.HostBuffer("out", 16)
	build(b, out.Arg())
	options.Exclusive = true
	compiled, err := b.Compile(p.ctx, p.device, options)
	p.err = err
	if err != nil {
		return best
	}
	for i := range min(p.effort, 5) {
		start, startErr := p.device.Now()
		result, err := compiled.Run(p.ctx)
		end, endErr := p.device.Now()
		p.err = cmp.Or(startErr, err, endErr)
		if p.err != nil {
			break
		}
		r := reading{all: end - start}
		for j := range r.out {
			r.out[j] = float64(binary.LittleEndian.Uint64(compiled.Host(out)[8*j:]))
		}
		if n := len(result.Spans); n > 0 {
			r.last = result.Spans[n-1].End - result.Spans[n-1].Start
		}
		if i == 0 || r.all < best.all {
			best = r
		}
	}
	p.err = errors.Join(p.err, compiled.Close())
	return best
}

var timedSteps = plan.Options{Profile: true}

func i32(n int) plan.Arg { return plan.Value(int32(n)) }

func oneBlock(threads int) plan.Shape { return plan.Cover(threads, threads) }

func zeroed(b *plan.Builder, name string, bytes int) plan.Buffer {
	buffer := b.Buffer(name, uint64(bytes))
	b.Fill(buffer, i32(0))
	return buffer
}

// cyclesPerOp times one thread's operations in a kernel of the `timed` family.
// A difference of two runs leaves out the start and the end.
func (p *meter) cyclesPerOp(kernel string, threads int, more func(*plan.Builder) []plan.Arg) float64 {
	rounds := 2 * p.effort
	var cycles [2]float64
	for i := range cycles {
		cycles[i] = p.run(timedSteps, func(b *plan.Builder, out plan.Arg) {
			args := []plan.Arg{i32((i + 1) * rounds), i32(0)}
			if more != nil {
				args = append(args, more(b)...)
			}
			b.Launch(kernel, oneBlock(threads), append(args, out)...)
		}).out[0]
	}
	return max(cycles[1]-cycles[0], 1) / float64(rounds*roundOps)
}

// latency is the cycles from one operation to the next that depends on it.
func (p *meter) latency(kernel string) float64 { return p.cyclesPerOp(kernel, 1, nil) }

// lanes is how many results one SM gives in a cycle.
func (p *meter) lanes(kernel string) float64 {
	return rateThreads / p.cyclesPerOp(kernel, rateThreads, nil)
}

// l1Cycles is how long L1 takes over a warp's loads of 4 bytes, with its lanes so many elements apart.
func (p *meter) l1Cycles(stride int) float64 {
	return p.cyclesPerOp("strided", rateThreads, func(b *plan.Builder) []plan.Arg {
		return []plan.Arg{i32(stride), zeroed(b, "data", 32<<10+128*stride).Arg()}
	}) / (rateThreads / hw.WarpSize)
}

// chase is the cycles of a load in a chase of pointers through so many bytes.
func (p *meter) chase(bytes int) float64 {
	lines, steps := bytes/lineBytes, 2048*p.effort
	// A step near the golden section has no pattern that a cache or DRAM could gain from.
	step := int64(float64(lines) / math.Phi)
	for new(big.Int).GCD(nil, nil, big.NewInt(step), big.NewInt(int64(lines))).Int64() != 1 {
		step++
	}
	return p.run(timedSteps, func(b *plan.Builder, out plan.Arg) {
		buffer := b.Buffer("lines", uint64(bytes)).Arg()
		b.Launch("join", plan.Cover(lines, chaseThreads), buffer, i32(lines), i32(int(step)))
		b.Launch("chase", oneBlock(chaseThreads), buffer, i32(lines), i32(int(step)), i32(steps), out)
	}).out[0] / float64(steps)
}

// capacity is the most bytes through which a chase takes at most so many cycles a load, to within 1%.
func (p *meter) capacity(fits, most int, cycles float64) int {
	for fits < most && p.chase(min(2*fits, most)) <= cycles {
		fits = min(2*fits, most)
	}
	for spills := min(2*fits, most); spills-fits > max(fits/100, lineBytes); {
		if middle := (fits + spills) / 2; p.chase(middle) <= cycles {
			fits = middle
		} else {
			spills = middle
		}
	}
	return fits
}

// bandwidth is the GB/s at which all SMs read a buffer again and again, past L1.
func (p *meter) bandwidth(bytes int) float64 { return p.sweep("stream", bytes, 32<<20) }

// sweep is the GB/s at which a kernel of the `stream` family laps a buffer, timed over at least so many bytes.
func (p *meter) sweep(kernel string, bytes, least int) float64 {
	blocks := bytes / streamBytes
	timed := max(blocks, least/streamBytes) * p.effort
	var took [2]time.Duration
	// The shorter run is the start and the end of the longer.
	for i, count := range [...]int{timed / 4, timed/4 + timed} {
		took[i] = p.run(timedSteps, func(b *plan.Builder, out plan.Arg) {
			data := zeroed(b, "data", blocks*streamBytes).Arg()
			for _, n := range [...]int{p.warmUps * blocks, count} {
				b.Launch(kernel, plan.Cover(n*streamBlock, streamBlock), data, i32(blocks), out)
			}
		}).last
	}
	return float64(timed) * streamBytes / float64(max(took[1]-took[0], 1))
}

// launchTime is the nanoseconds from one tiny kernel to the next.
func (p *meter) launchTime(chained bool) float64 {
	const doubles = 4096
	launches := 8 * p.effort
	var took [2]time.Duration
	for i := range took {
		// The launches take no timestamps, which would slow them.
		took[i] = p.run(plan.Options{Chain: chained}, func(b *plan.Builder, _ plan.Arg) {
			from := zeroed(b, "from", 8*doubles)
			to := b.Buffer("to", 8*doubles)
			l := b.Launch("scale", plan.Cover(doubles, 256), from.Arg(), to.Arg())
			for range (i + 1) * launches {
				b.Relaunch(l)
			}
		}).all
	}
	return float64(took[1]-took[0]) / float64(launches)
}

// hostBandwidth is the GB/s of a copy from the host.
func (p *meter) hostBandwidth() float64 {
	const bytes = 8 << 20
	var took [2]time.Duration
	for i := range took {
		took[i] = p.run(timedSteps, func(b *plan.Builder, _ plan.Arg) {
			size := uint64(i+1) * bytes
			b.Copy(b.Buffer("device", size), b.HostBuffer("host", size))
		}).last
	}
	return bytes / float64(max(took[1]-took[0], 1))
}

func (p *meter) clockMHz() float64 {
	r := p.run(timedSteps, func(b *plan.Builder, out plan.Arg) {
		b.Launch("count_cycles", oneBlock(1), i32(p.effort<<20), out)
	})
	return 1000 * r.out[0] / max(r.out[1], 1)
}
