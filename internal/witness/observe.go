package witness

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/precedent"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/asm"
	"github.com/doorbell/doorbell/sass/cubin"
	"github.com/doorbell/doorbell/sass/sched"
	"github.com/doorbell/doorbell/sim"
)

const (
	// maxErrors ends a run, since each error on a card may be a fault that its driver logs.
	maxErrors = 2
	// maxKept is how many cases are kept whole, at about 100 KiB each. One opcode gets only a few of them.
	maxKept, maxKeptOfOpcode = 100, 6
	// runLimit is far longer than any exercise takes, even with a new context to make.
	runLimit = 20 * time.Second
)

// An Observation is what one exercise gave on a card.
type Observation struct {
	// Digest identifies the card's bits.
	Digest string `json:"digest,omitempty"`
	// Inexact counts the words that are not the simulator's. Difference shows the first few.
	Inexact    int    `json:"inexact_words,omitempty"`
	Difference string `json:"difference,omitempty"`
	Error      string `json:"error,omitempty"`
}

// Agrees reports whether the card gave what the simulator did.
func (o *Observation) Agrees() bool { return o.Error == "" && o.Difference == "" }

// A Sighting is an observation, with what it is of.
type Sighting struct {
	Name, Instruction string
	Observation
	// Files keep the card's bits for a sweep, and the whole case for a form that is not exact. Their names are paths.
	Files map[string][]byte
}

// A Runner runs a case on a card.
type Runner interface {
	// Name is "libcuda" or "doorbell".
	Name() string
	// Run returns the buffers of a case, whose code is m, after one run.
	Run(ctx context.Context, c *testcase.Case, m *cubin.Module) ([][]byte, error)
}

// Observe runs each exercise on the checked simulator, and only if it passes there, on the card.
// It returns an error if it gives up before the end.
//
// The exercises named in faulted have failed through another runner. They are not run, and count as errors,
// so this run goes no further than that one did.
func (s Suite) Observe(ctx context.Context, gpu hw.GPU, card Runner, faulted []string, emit func(Sighting)) error {
	simulator, err := sim.Open(sim.Options{GPU: &gpu, Mode: sim.Checked})
	if err != nil {
		return err
	}
	defer simulator.Close()
	ctx, stop := context.WithCancel(ctx)
	var rehearsing sync.WaitGroup
	defer rehearsing.Wait()
	defer stop()
	// The simulator takes about as long as the card, so it works ahead.
	ready := make(chan rehearsal, 4)
	rehearsing.Go(func() {
		defer close(ready)
		for e := range s.exercises(gpu.Arch, simulator) {
			select {
			case ready <- rehearse(ctx, e, simulator):
			case <-ctx.Done():
				return
			}
		}
	})
	o := &observer{suite: s, card: card, faulted: faulted, kept: map[sass.Op]int{}}
	for e := range ready {
		sighting, err := o.observe(ctx, e)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return fmt.Errorf("%s, before it reached the card: %w", e.name, err)
		case sighting != nil:
			emit(*sighting)
		}
		if o.errors >= maxErrors {
			return fmt.Errorf("gave up after %d errors", o.errors)
		}
	}
	return context.Cause(ctx)
}

type observer struct {
	suite     Suite
	card      Runner
	faulted   []string
	errors    int
	kept      map[sass.Op]int
	keptInAll int
}

// assemble gives c its code.
func assemble(c *testcase.Case) (*cubin.Module, error) {
	modules, err := asm.AssembleAll("case.sass", []byte(c.Source), sched.Tight)
	if err != nil {
		return nil, err
	}
	c.Cubin, err = modules[0].MarshalBinary()
	return modules[0], err
}

// A rehearsal is an exercise that has run on the simulator. It has no case if it may not go to a card.
type rehearsal struct {
	exercise
	c      *testcase.Case
	module *cubin.Module
	err    error
}

func rehearse(ctx context.Context, e exercise, simulator hw.Device) rehearsal {
	c, err := e.build()
	if err != nil || c.Subject == nil {
		return rehearsal{exercise: e, err: err}
	}
	module, err := assemble(c)
	if err != nil || precedent.Check(module.Arch, module.Kernels()[0].Code()) != nil {
		return rehearsal{exercise: e, err: err}
	}
	c.Want, err = c.Run(ctx, simulator, false, nil)
	return rehearsal{e, c, module, err}
}

// observe returns nil if the exercise has nothing to run.
func (o *observer) observe(ctx context.Context, e rehearsal) (*Sighting, error) {
	if slices.Contains(o.faulted, e.name) {
		o.errors++
		return nil, nil
	}
	c, module := e.c, e.module
	if c == nil || e.err != nil || ctx.Err() != nil {
		return nil, e.err
	}
	sighting := &Sighting{Name: e.name, Instruction: c.Subject.String(), Files: map[string][]byte{}}
	got, err := o.run(ctx, c, module)
	switch {
	case errors.Is(err, errNotCarried):
		return nil, nil
	case err != nil:
		sighting.Error = err.Error()
	default:
		sighting.Observation = compare(c, got)
	}
	base := path.Join(string(o.suite), e.name)
	switch {
	case e.sweep != nil && got != nil:
		sighting.Files[base+"."+o.card.Name()] = differences(got[0])
	case e.sweep == nil && (sighting.Inexact > 0 || got == nil) && o.takeRoom(c.Subject.Op):
		files, err := c.Files(module.Arch)
		if err != nil {
			return nil, err
		}
		if got != nil {
			files[c.Buffers[0].Name+"."+o.card.Name()] = got[0]
		}
		for name, data := range files {
			sighting.Files[path.Join(base, name)] = data
		}
	}
	return sighting, nil
}

// takeRoom reports whether one more case of an opcode may be kept, and counts it if so.
func (o *observer) takeRoom(op sass.Op) bool {
	if o.keptInAll == maxKept || o.kept[op] == maxKeptOfOpcode {
		return false
	}
	o.keptInAll++
	o.kept[op]++
	return true
}

func (o *observer) run(ctx context.Context, c *testcase.Case, m *cubin.Module) ([][]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, runLimit,
		&hw.Fault{Kind: hw.ErrTimeout, Detail: "still running after " + runLimit.String()})
	defer cancel()
	got, err := o.card.Run(ctx, c, m)
	if err != nil && !errors.Is(err, errNotCarried) {
		o.errors++
	}
	return got, err
}

func compare(c *testcase.Case, got [][]byte) Observation {
	want, seen := slices.Concat(c.Want[0]...), slices.Concat(got...)
	digest := sha256.Sum256(seen)
	o := Observation{Digest: fmt.Sprintf("%x", digest[:8])}
	for at := 0; at < len(want); at += 4 {
		if [4]byte(want[at:]) != [4]byte(seen[at:]) {
			o.Inexact++
		}
	}
	o.Difference = c.Diff(c.Want, testcase.Memory{got})
	return o
}

// differences encodes each word as a signed varint of its difference from the word before.
// A sweep's results then compress to a few bits each.
func differences(words []byte) (encoded []byte) {
	var previous uint32
	for word := range slices.Chunk(words, 4) {
		value := binary.LittleEndian.Uint32(word)
		encoded = binary.AppendVarint(encoded, int64(int32(value-previous)))
		previous = value
	}
	return encoded
}
