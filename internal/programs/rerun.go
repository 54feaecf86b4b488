package programs

import (
	"errors"
	"hash/crc32"
	"sync"

	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sass"
)

// A Rerun is all that it takes to run an example, a question or a sweep again, after the generator has changed.
// Only the starting state is too large to keep. There are few of those, so a checksum finds it.
type Rerun struct {
	Source          string
	Blocks, Threads int
	Uniforms        []byte
	StateBytes      int
	StateChecksum   uint32
	// Seeded says that the state is that of a random program with this seed.
	Seeded bool
	Seed   uint64
}

// RerunOf describes a case that this package made.
func RerunOf(c *testcase.Case) Rerun {
	launch, state := c.Steps[0].Ops[0], c.Buffers[0].Data
	return Rerun{
		Source: c.Source, Blocks: int(launch.Shape.Grid.X), Threads: int(launch.Shape.Block.X),
		Uniforms: launch.Args[1].Bytes, StateBytes: len(state), StateChecksum: crc32.ChecksumIEEE(state),
	}
}

// knownStates has each starting state but those that are all zeros, by its checksum.
var knownStates = sync.OnceValue(func() map[uint32][]byte {
	states := [][]byte{plan.AsBytes(exampleThreads())}
	for _, wild := range []bool{false, true} {
		states = append(states, groupValues{sass.ModS32, sass.ModS8, wild}.state())
		for _, factors := range []sass.Mod{sass.ModF16, sass.ModBF16, sass.ModTF32, sass.ModE4M3, sass.ModE5M2} {
			states = append(states, groupValues{sass.ModF32, factors, wild}.state())
			states = append(states, groupValues{sass.ModF16, factors, wild}.state())
		}
	}
	known := map[uint32][]byte{}
	for _, state := range states {
		known[crc32.ChecksumIEEE(state)] = state
	}
	return known
})

// Case makes the case again.
func (r Rerun) Case() (*testcase.Case, error) {
	f := &frame{blocks: r.Blocks, threads: r.Threads}
	state := knownStates()[r.StateChecksum]
	switch {
	case r.Seeded:
		f.fill(r.Seed)
		state = plan.AsBytes(f.start)
	case state == nil:
		state = make([]byte, r.StateBytes)
	}
	if crc32.ChecksumIEEE(state) != r.StateChecksum {
		return nil, errors.New("the case's starting state is no longer generated")
	}
	copy(plan.AsBytes(f.uniforms[:]), r.Uniforms)
	c := f.launchOn(state)
	c.Source = r.Source
	return c, nil
}
