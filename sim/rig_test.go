package sim_test

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim"
)

// rig drives a Device with hand-built commands.
type rig struct {
	testing.TB
	*sim.Device
	ctx      context.Context
	commands block
	used     uint64
	channel  hw.Channel
}

// block is mapped memory.
type block struct {
	hw.Range
	view []byte
}

func (b block) u64(offset int) uint64 { return binary.LittleEndian.Uint64(b.view[offset:]) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newRig(t testing.TB, o sim.Options) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	r := &rig{TB: t, Device: must(sim.Open(o)), ctx: ctx}
	t.Cleanup(func() {
		cancel()
		r.ok(r.Close())
	})
	r.commands = r.alloc(2<<20, hw.HostMemory)
	r.channel = must(r.OpenChannel(hw.ComputeChannel))
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) alloc(size uint64, kind hw.MemoryKind) block {
	at := must(r.Reserve(hw.RoundUp(size, kind.PageSize()), hw.CommandZone))
	return block{at, must(r.Map(at, kind))}
}

// carve takes aligned bytes of host memory.
func (r *rig) carve(size uint64) block {
	at := r.used
	r.used += hw.RoundUp(size, 256)
	return block{hw.Range{Base: r.commands.Base + hw.VA(at), Size: size}, r.commands.view[at : at+size]}
}

func (r *rig) entry(build func(p *hw.Push)) []hw.RingEntry {
	var p hw.Push
	build(&p)
	r.ok(p.Err())
	b := r.carve(uint64(p.Len()))
	copy(b.view, p.Bytes())
	return []hw.RingEntry{must(hw.NewRingEntry(b.Range))}
}

func (r *rig) submit(c hw.Channel, build func(p *hw.Push)) {
	r.Helper()
	r.ok(c.Submit(r.ctx, r.entry(build)))
}

// run submits one pushbuffer to each of as many channels, and waits for them all.
func (r *rig) run(builds ...func(p *hw.Push)) error {
	done := r.carve(uint64(len(builds)) * hw.SemaphoreBytes)
	channels := []hw.Channel{r.channel}
	for range builds[1:] {
		c := must(r.OpenChannel(hw.ComputeChannel))
		defer c.Close()
		channels = append(channels, c)
	}
	err := r.Together(func() (err error) {
		for i, build := range builds {
			err = errors.Join(err, channels[i].Submit(r.ctx, r.entry(func(p *hw.Push) {
				build(p)
				p.Release(done.Base+hw.VA(i*hw.SemaphoreBytes), 1)
			})))
		}
		return err
	})
	r.HostFinished(true)
	defer r.HostFinished(false)
	for i := 0; i < len(builds) && err == nil; i++ {
		err = r.Wait(r.ctx, done.Base+hw.VA(i*hw.SemaphoreBytes), 1)
	}
	return err
}

func wantError(t testing.TB, err, kind error, parts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}
