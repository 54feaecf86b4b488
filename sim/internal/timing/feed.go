package timing

import (
	"github.com/doorbell/doorbell/sim/internal/prefetch"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

const (
	// longestFeed is how many instructions a block runs ahead, on average, before its loops stop.
	longestFeed = 512
	// A warp with wellFed records unread does not run further ahead, so traces stay short however warps drift apart.
	wellFed = 256
)

// feed runs those of the SM's blocks ahead that have yet to start, or that have a warp at the end of its trace.
func (s *sm) feed() error {
	if !s.hungry {
		return nil
	}
	s.hungry = false
	for _, b := range s.blocks {
		if !b.hungry {
			continue
		}
		warps := uint32(vec.AllLanes)
		if b.awake {
			warps = b.underfed()
		} else {
			b.Block = b.grid.run.StartBlock(b.index, s.id)
		}
		length := s.feedLength(b)
		if err := s.machine.recorder.record(b, func() error { return b.Advance(warps, length) }); err != nil {
			return err
		}
	}
	return nil
}

// emptyTraces readies a new block's traces to be written. Those that have no memory yet get some side by side.
func (b *block) emptyTraces() {
	const room = 4 * recordsPerHostLine
	var fresh []record
	for i, trace := range b.traces {
		if cap(trace) == 0 {
			if len(fresh) == 0 {
				fresh = make([]record, room*(len(b.traces)-i))
			}
			trace, fresh = fresh[:0:room], fresh[room:]
		}
		prefetch.Slice(trace[:min(len(trace), wellFed)])
		b.traces[i] = trace[:0]
	}
}

// underfed gives the warps that may run further ahead.
func (b *block) underfed() (warps uint32) {
	prefetch.Slice(b.warps)
	for i := range b.warps {
		warps |= uint32(b2i(len(b.warps[i].trace) < wellFed)) << i
	}
	return warps
}

// feedLength is how far a block runs ahead this time. Only one worker feeds, and the others would have to wait if
// all blocks were hungry at once. So the length varies, and grows from little at the start of a launch.
func (s *sm) feedLength(b *block) int {
	elapsed := max(s.at, b.origin) - b.origin
	mean := min(elapsed/Cycle(s.held.warps), longestFeed)
	return int(mean/2 + scramble(b.index+elapsed)>>32%(mean+1))
}
