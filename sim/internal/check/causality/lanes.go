package causality

import (
	"slices"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A Meeting is a way in which the lanes of a warp wait for each other.
type Meeting uint8

// The meetings, from the weakest.
const (
	NoMeeting Meeting = iota
	// Collective is a shuffle, a vote or the like, which promises nothing about memory.
	Collective
	// SyncWarp is __syncwarp, or something stronger.
	SyncWarp
)

// maxMeetings is how many meetings of part of a warp are kept. An older one counts as a meeting of the whole warp.
const maxMeetings = 128

// laneOrder is the order among the lanes of one warp.
type laneOrder struct {
	whole    [SyncWarp + 1]uint32 // the tick of the whole warp's latest meeting of at least each kind
	meetings []partialMeeting     // since the whole warp's latest SyncWarp, oldest first
	accessed bool                 // The warp has made an access since then.
}

type partialMeeting struct {
	tick, lanes uint32
	kind        Meeting
}

// Unsynced reports whether a warp has made an access since all its lanes last synchronised.
func (b *Block) Unsynced(w int) bool { return b.warps[w].lanes.accessed }

// SyncWarp orders all that a warp's lanes have done before all that they will do.
func (b *Block) SyncWarp(w int) { b.LanesMeet(w, vec.AllLanes, SyncWarp) }

// LanesMeet notes a meeting of some lanes. Lanes that have exited count as present.
func (b *Block) LanesMeet(w int, lanes uint32, kind Meeting) {
	o, tick := &b.warps[w].lanes, b.advance()
	if lanes == vec.AllLanes {
		o.raise(kind, tick)
		if kind == SyncWarp {
			o.meetings, o.accessed = o.meetings[:0], false
		}
		return
	}
	if len(o.meetings) == maxMeetings {
		for _, old := range o.meetings[:maxMeetings/2] {
			o.raise(old.kind, old.tick)
		}
		o.meetings = slices.Delete(o.meetings, 0, maxMeetings/2)
	}
	o.meetings = append(o.meetings, partialMeeting{tick, lanes, kind})
}

func (o *laneOrder) raise(kind Meeting, tick uint32) {
	o.whole[kind] = max(o.whole[kind], tick)
	o.whole[Collective] = max(o.whole[Collective], tick)
}

// meetingsAfter gives those that came after a tick, which are usually the last few.
func (o *laneOrder) meetingsAfter(tick uint32) []partialMeeting {
	first := len(o.meetings)
	for first > 0 && o.meetings[first-1].tick > tick {
		first--
	}
	return o.meetings[first:]
}

// Synced reports whether all of a warp's lanes come after what any of them did at a tick.
func (b *Block) Synced(w int, tick uint32) bool {
	return tick < b.floor || tick < b.warps[w].lanes.whole[SyncWarp]
}

// A Horizon gives the ticks before which all of a warp's lanes come after any access of the block, and of the warp.
type Horizon struct{ Block, Warp uint32 }

// Horizon is a warp's at this moment.
func (b *Block) Horizon(w int) Horizon {
	return Horizon{b.floor, max(b.floor, b.warps[w].lanes.whole[SyncWarp])}
}

// LanesFollow gives the strongest kind of meeting that puts all the
// later lanes after what one of the earlier did at a tick.
func (b *Block) LanesFollow(w int, later, earlier, tick uint32) Meeting {
	o := &b.warps[w].lanes
	since := o.meetingsAfter(tick)
	for kind := SyncWarp; kind > NoMeeting; kind-- {
		reached := earlier
		for i := 0; i < len(since) && later&^reached != 0; i++ {
			if m := &since[i]; m.kind >= kind && m.lanes&reached != 0 {
				reached |= m.lanes
			}
		}
		if tick < o.whole[kind] || later&^reached == 0 {
			return kind
		}
	}
	return NoMeeting
}
