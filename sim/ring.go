package sim

import (
	"context"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/sim/internal/gpu"
)

// rings puts channels in the same groups as the driver backend does, so that the same
// ones share a wait for idle, and the same ones take turns.
type rings struct {
	made       int
	room       int // The latest group has room for so many more.
	subcontext *gpu.Subcontext
	// A replay opens channels in its own order, so it has one group.
	replaying, separate bool
}

func (r *rings) add(g *gpu.GPU, kind hw.ChannelKind) backend.Ring {
	name := fmt.Sprintf("channel %d", r.made)
	r.made++
	if r.replaying {
		if r.separate || r.subcontext == nil {
			r.subcontext = new(gpu.Subcontext)
		}
		return endlessRing{g.NewChannel(name, kind, r.subcontext)}
	}
	if kind == hw.CopyChannel {
		return &boundedRing{channel: g.NewChannel(name, kind, new(gpu.Subcontext)), turn: backend.NewLock()}
	}
	if r.room == 0 {
		r.room = backend.GroupChannels
		r.subcontext = &gpu.Subcontext{Group: new(gpu.Group)}
	}
	r.room--
	return &boundedRing{channel: g.NewChannel(name, kind, r.subcontext), turn: backend.NewLock()}
}

// A boundedRing blocks when it is full, as a card's does.
type boundedRing struct {
	channel *gpu.Channel
	turn    backend.Lock
}

func (r *boundedRing) Submit(ctx context.Context, entries []hw.RingEntry) error {
	if len(entries) == 0 {
		return r.channel.Push(nil)
	}
	if err := r.turn.Lock(ctx); err != nil {
		return err
	}
	defer r.turn.Unlock()
	for batch := range slices.Chunk(entries, backend.RingEntries/2) {
		if err := r.channel.Submit(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// An endlessRing never blocks.
type endlessRing struct{ channel *gpu.Channel }

func (r endlessRing) Submit(_ context.Context, entries []hw.RingEntry) error {
	return r.channel.Push(entries)
}
