// Package timeline submits work as it comes, and counts the submissions that have
// completed in one semaphore.
//
// A timeline never has the compute engine wait for idle. The channels of a group
// share that wait, so a resident kernel on any of them would stop all the others.
// Instead each launch's QMD releases a semaphore, which its channel acquires. Copies
// go to a second channel, because a switch of engines waits for idle too.
package timeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/core/gate"
	"github.com/doorbell/doorbell/internal/core/mapping"
	"github.com/doorbell/doorbell/internal/intent"
)

const (
	// SemaphoreBytes holds the count of submissions.
	SemaphoreBytes = hw.SemaphoreBytes
	// segments divide the ring, so that only one submission in many has to check for room.
	segments = 8
	// segmentSubmissions keeps fewer in flight than a channel's ring holds, so that Submit never blocks.
	segmentSubmissions = 96
	// commandBytes holds the commands of any one submission.
	commandBytes = 256
	// pieceBytes keeps the commands of one long copy or fill inside a submission.
	pieceBytes = 1 << 31
)

// A Tick numbers a timeline's submissions, from 1.
type Tick uint64

// A Timeline runs submissions in order. One goroutine at a time may submit; any may wait.
type Timeline struct {
	// Listener, if set, is told that each submission comes from Source, and that the next one may use Pinned.
	Listener intent.Listener
	Source   intent.Source
	Pinned   []intent.Use
	// Prelude, once it is not 0, is a ring entry that each compute channel takes before any more work.
	Prelude *atomic.Uint64

	device   hw.Device
	gate     *gate.Gate
	counter  mapping.Window
	launched hw.VA
	ring     mapping.Window
	// channels has the timeline's own pair, and then those that its command lists have needed.
	channels []channelPair
	primed   map[hw.Channel]bool // These have taken the prelude.

	head    uint64         // The ring is free from this offset.
	segment uint64         // This segment holds head.
	opened  Tick           // This was the latest tick when that segment was started.
	lastUse [segments]Tick // Each segment is free once its tick has completed.
	last    hw.ChannelKind // The latest submission went to this channel.
	open    submission

	submitted, completed atomic.Uint64
}

// A channelPair is indexed by [hw.ChannelKind]. Each channel is opened when it is first needed.
type channelPair [2]hw.Channel

// A submission is the one being built. It is reused, so that submitting allocates nothing.
type submission struct {
	kind     hw.ChannelKind
	commands uint64 // Its next commands go at this offset of the ring.
	end      uint64 // Its room in the ring ends here.
	push     hw.Push
	scratch  [commandBytes]byte
	entries  []hw.RingEntry
	promise  backend.Promise
	claim    intent.Claim
	watcher  intent.Watcher
}

// New opens a timeline. The semaphores are [SemaphoreBytes] of host memory, and the ring takes commands.
// Both must be zeroed.
func New(device hw.Device, g *gate.Gate, semaphores, ring mapping.Window) (*Timeline, error) {
	commands := ring.Slice(0, ring.Size-segments*hw.QMDAlign)
	t := &Timeline{device: device, gate: g, counter: semaphores, ring: commands}
	// Only the GPU reads a launch's release. In the ring, which is video memory, an H100 sees it 2 µs sooner.
	t.launched = commands.Base + hw.VA(commands.Size)
	return t, t.OpenChannel(0, hw.ComputeChannel)
}

// OpenChannel makes sure that a channel of the given pair is open.
func (t *Timeline) OpenChannel(pair int, kind hw.ChannelKind) (err error) {
	for len(t.channels) <= pair {
		t.channels = append(t.channels, channelPair{})
	}
	if t.channels[pair][kind] == nil {
		t.channels[pair][kind], err = t.device.OpenChannel(kind)
	}
	return err
}

// CloseChannels closes all but the first keep pairs of channels.
func (t *Timeline) CloseChannels(keep int) error {
	var errs []error
	for _, pair := range t.channels[keep:] {
		for _, channel := range pair {
			if channel != nil {
				delete(t.primed, channel)
				errs = append(errs, channel.Close())
			}
		}
	}
	t.channels = t.channels[:keep]
	return errors.Join(errs...)
}

// Begin opens a submission to one of the timeline's own channels, and sets aside payload
// bytes that stay untouched until it completes. It waits while the ring is full.
func (t *Timeline) Begin(ctx context.Context, kind hw.ChannelKind, payload uint64) (*hw.Push, mapping.Window, error) {
	payload = hw.RoundUp(payload, hw.QMDAlign)
	if err := t.makeRoom(ctx, payload+commandBytes); err != nil {
		return nil, mapping.Window{}, err
	}
	if err := t.OpenChannel(0, kind); err != nil {
		return nil, mapping.Window{}, err
	}
	s := &t.open
	s.kind = kind
	s.commands = t.head + payload
	s.end = s.commands + commandBytes
	s.entries = s.entries[:0]
	s.promise = backend.Promise{Context: t.gate.Closing()}
	s.push.Reset(s.scratch[:])
	s.claim = intent.Claim{}
	if len(t.Pinned) > 0 {
		s.watcher = intent.WatcherOf(ctx)
	}
	if kind != t.last {
		s.push.Acquire(t.counter.Base, uint64(t.Submitted()))
	}
	return &s.push, t.ring.Slice(t.head, payload), nil
}

func (t *Timeline) makeRoom(ctx context.Context, size uint64) error {
	segmentBytes := t.ring.Size / segments
	if size > segmentBytes {
		return fmt.Errorf("a submission of %d bytes exceeds the limit of %d", size, segmentBytes)
	}
	if t.head+size <= (t.segment+1)*segmentBytes && t.Submitted()-t.opened < segmentSubmissions {
		return nil
	}
	next := (t.segment + 1) % segments
	if err := t.Wait(ctx, t.lastUse[next]); err != nil {
		return err
	}
	t.segment = next
	t.head = next * segmentBytes
	t.opened = t.Submitted()
	return nil
}

// LaunchRelease is what the QMD of the open submission must release, and its commands then acquire.
func (t *Timeline) LaunchRelease() (hw.VA, uint64) { return t.launched, uint64(t.Submitted() + 1) }

// UseLocalMemory says that the open submission runs a kernel with a stack.
func (t *Timeline) UseLocalMemory() {
	t.open.promise.Semaphore = t.counter.Base
	t.open.promise.Until = uint64(t.Submitted() + 1)
}

// Commit ends the open submission with a release, and rings the doorbell. A
// submission that is never committed costs nothing.
func (t *Timeline) Commit() error { return t.commit(nil) }

// commit first gives other channels their parts of the submission.
func (t *Timeline) commit(others []Part) error {
	s := &t.open
	tick := t.Submitted() + 1
	// A copy engine's wait for idle involves no kernel.
	waitIdle := s.kind == hw.CopyChannel
	s.push.Semaphore(hw.Semaphore{Op: hw.Release, Addr: t.counter.Base, Value: uint64(tick), WaitIdle: waitIdle})
	s.push.Interrupt()
	entry, err := t.writeCommands()
	if err != nil {
		return err
	}
	s.entries = append(s.entries, entry)
	if err := t.prime(others); err != nil {
		return err
	}
	if t.Listener != nil {
		t.describe(tick, others)
	}
	// Half a list would block its channels for ever, so only the device's end stops these.
	for _, part := range others {
		if err := t.channels[part.Pair][part.Kind].Submit(&s.promise, part.Entries); err != nil {
			return err
		}
	}
	if err := t.channels[0][s.kind].Submit(&s.promise, s.entries); err != nil {
		return err
	}
	t.head = s.end
	t.lastUse[t.segment] = tick
	t.last = s.kind
	t.submitted.Store(uint64(tick))
	return nil
}

// prime gives the prelude to those of the open submission's compute channels that have not had it.
func (t *Timeline) prime(others []Part) error {
	if t.Prelude == nil || t.Prelude.Load() == 0 {
		return nil
	}
	if t.primed == nil {
		t.primed = map[hw.Channel]bool{}
	}
	err := t.primeChannel(0, t.open.kind)
	for _, part := range others {
		err = errors.Join(err, t.primeChannel(part.Pair, part.Kind))
	}
	return err
}

func (t *Timeline) primeChannel(pair int, kind hw.ChannelKind) error {
	channel := t.channels[pair][kind]
	if kind != hw.ComputeChannel || t.primed[channel] {
		return nil
	}
	err := channel.Submit(&backend.Promise{Context: t.gate.Closing()}, []hw.RingEntry{hw.RingEntry(t.Prelude.Load())})
	t.primed[channel] = err == nil
	return err
}

// writeCommands puts the commands that have been built in the ring.
func (t *Timeline) writeCommands() (hw.RingEntry, error) {
	s := &t.open
	if err := s.push.Err(); err != nil {
		return 0, err
	}
	size := uint64(s.push.Len())
	if size > s.end-s.commands {
		return 0, fmt.Errorf("%d bytes of commands exceed the limit of %d", size, s.end-s.commands)
	}
	segment := t.ring.Slice(s.commands, size)
	copy(segment.View, s.push.Bytes())
	s.commands += size
	return hw.NewRingEntry(segment.Range)
}

func (t *Timeline) describe(tick Tick, others []Part) {
	entries := slices.Clip(t.open.entries)
	for _, part := range others {
		entries = append(entries, part.Entries...)
	}
	t.Listener.Submitting(intent.Submission{
		End: t.Point(tick), Source: t.Source, Entries: entries,
		Pinned: t.Pinned, Watcher: t.open.watcher, Claim: t.open.claim,
	})
	t.Pinned, t.open.watcher = nil, nil
}

// Point is where tick completes.
func (t *Timeline) Point(tick Tick) intent.Point {
	return intent.Point{Counter: t.counter.Base, Tick: uint64(tick)}
}

// Do submits the few commands that build adds.
func (t *Timeline) Do(ctx context.Context, kind hw.ChannelKind, build func(*hw.Push)) error {
	push, _, err := t.Begin(ctx, kind, 0)
	if err != nil {
		return err
	}
	build(push)
	return t.Commit()
}

// Semaphore submits a semaphore command. Either channel can obey one, so it follows the latest submission.
func (t *Timeline) Semaphore(ctx context.Context, s hw.Semaphore) error {
	return t.Do(ctx, t.last, func(p *hw.Push) { p.Semaphore(s) })
}

// Claim makes a submission that does nothing but mark a claim's place for the listener.
func (t *Timeline) Claim(ctx context.Context, claim intent.Claim) error {
	return t.Do(ctx, t.last, func(*hw.Push) { t.open.claim = claim })
}

// Copy submits a copy between ranges that do not overlap.
func (t *Timeline) Copy(ctx context.Context, dst, src hw.VA, size uint64) error {
	for done := uint64(0); done < size; done += pieceBytes {
		piece := func(p *hw.Push) { p.Copy(dst+hw.VA(done), src+hw.VA(done), min(size-done, pieceBytes)) }
		if err := t.Do(ctx, hw.CopyChannel, piece); err != nil {
			return err
		}
	}
	return nil
}

// Fill submits a fill with the low width bytes of pattern.
func (t *Timeline) Fill(ctx context.Context, r hw.Range, pattern uint64, width int) error {
	for done := uint64(0); done < r.Size; done += pieceBytes {
		piece := hw.Range{Base: r.Base + hw.VA(done), Size: min(r.Size-done, pieceBytes)}
		if err := t.Do(ctx, hw.CopyChannel, func(p *hw.Push) { p.Fill(piece, pattern, width) }); err != nil {
			return err
		}
	}
	return nil
}

// A Part is the ring entries that a command list has for one channel.
type Part struct {
	Pair    int
	Kind    hw.ChannelKind
	Entries []hw.RingEntry
}

// Run submits a command list as one submission. The first part must be for the timeline's own
// compute channel, and must start the others and end after them.
func (t *Timeline) Run(ctx context.Context, parts []Part, usesLocalMemory bool) error {
	for _, part := range parts {
		if err := t.OpenChannel(part.Pair, part.Kind); err != nil {
			return err
		}
	}
	if usesLocalMemory && len(parts) > 1 {
		if err := t.readyLocalMemory(parts); err != nil {
			return err
		}
	}
	return hw.Together(t.device, func() error {
		// The list's entries come before the commands that would wait for the copy channel.
		pinned := t.Pinned
		t.Pinned = nil
		if t.last != hw.ComputeChannel {
			if err := t.Do(ctx, hw.ComputeChannel, func(*hw.Push) {}); err != nil {
				return err
			}
		}
		t.Pinned = pinned
		if _, _, err := t.Begin(ctx, hw.ComputeChannel, 0); err != nil {
			return err
		}
		if usesLocalMemory {
			t.UseLocalMemory()
		}
		t.open.entries = append(t.open.entries, parts[0].Entries...)
		return t.commit(parts[1:])
	})
}

// readyLocalMemory makes an empty submission to each channel. A group of channels gets its
// local memory at its first use, and that must not fail when half a list has been submitted.
func (t *Timeline) readyLocalMemory(parts []Part) error {
	promise := &backend.Promise{Context: t.gate.Closing(), Semaphore: t.counter.Base, Until: uint64(t.Submitted())}
	for _, part := range parts {
		if part.Kind != hw.ComputeChannel {
			continue
		}
		if err := t.channels[part.Pair][part.Kind].Submit(promise, nil); err != nil {
			return err
		}
	}
	return nil
}

// Arrival is the acquire with which another channel waits for tick.
func (t *Timeline) Arrival(tick Tick) hw.Semaphore {
	return hw.Semaphore{Op: hw.AcquireCircular, Addr: t.counter.Base, Value: uint64(tick)}
}

// Submitted is the latest tick.
func (t *Timeline) Submitted() Tick { return Tick(t.submitted.Load()) }

// Done reports, without blocking, whether tick has completed.
func (t *Timeline) Done(tick Tick) bool {
	if uint64(tick) <= t.completed.Load() {
		return true
	}
	// The device is told what the host has seen, because a race checker and a recording need to know.
	seen := Tick(t.counter.Payload())
	return seen >= tick && t.Wait(context.Background(), seen) == nil
}

// Wait returns once tick has completed.
func (t *Timeline) Wait(ctx context.Context, tick Tick) error {
	if uint64(tick) <= t.completed.Load() {
		return nil
	}
	if err := t.await(ctx, tick); err != nil {
		return err
	}
	for {
		old := t.completed.Load()
		if old >= uint64(tick) || t.completed.CompareAndSwap(old, uint64(tick)) {
			return nil
		}
	}
}

func (t *Timeline) await(ctx context.Context, tick Tick) error {
	if Tick(t.counter.Payload()) >= tick { // A wait that is over needs no context that Shut ends.
		return t.device.Wait(ctx, t.counter.Base, uint64(tick))
	}
	return t.gate.Do(ctx, func(ctx context.Context) error { return t.device.Wait(ctx, t.counter.Base, uint64(tick)) })
}

// Drain waits for everything submitted so far.
func (t *Timeline) Drain(ctx context.Context) error { return t.Wait(ctx, t.Submitted()) }

// Err is the fault that has stopped the device, or says that it is closed.
func (t *Timeline) Err(ctx context.Context) error { return t.await(ctx, 0) }
