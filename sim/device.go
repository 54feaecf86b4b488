// Package sim is an NVIDIA GPU in software. A [Device] takes the bytes that a
// card takes, from ring entries down to SASS, and is as asynchronous as one.
package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/intent"
	"github.com/doorbell/doorbell/sim/internal/gpu"
	"github.com/doorbell/doorbell/sim/internal/mem"
	"github.com/doorbell/doorbell/sim/internal/model"
)

// A Device is a simulated GPU. It is an [hw.Device], an [hw.Inspector], an [hw.Holder], an [hw.Batcher]
// and an [hw.Pinner].
type Device struct {
	inspector
	batcher
	carrier
	gpu      *gpu.GPU
	model    Model
	channels *backend.Channels
	holds    backend.Holds
	closing  sync.Once

	mu        sync.Mutex
	closed    bool
	addresses backend.Addresses[mapping]
	objects   mem.Pool
	videoUsed uint64
	rings     rings
}

// These lend a Device their methods, and are no fields of its API.
type (
	inspector = hw.Inspector
	batcher   = hw.Batcher
	carrier   = intent.Carrier
)

var _ hw.Device = (*Device)(nil)

type mapping struct {
	object *mem.Object // It is nil for pinned memory.
	video  uint64      // the bytes that count against the card's memory
}

// Open starts a simulated GPU. Close it to free its memory.
func Open(o Options) (*Device, error) {
	if o.Model.Arch == 0 && o.GPU != nil {
		o.Model = model.Like(*o.GPU)
	}
	if o.Model.Arch == 0 {
		var err error
		o.Model, err = model.For(hw.SM86)
		if err != nil {
			return nil, err
		}
	}
	g, err := gpu.New(gpu.Config{
		Model: o.Model, GPU: o.GPU, Mode: o.Mode, Workers: o.Workers, Seed: o.Seed,
		Suppress: o.Suppress, Suppressed: o.Suppressed, Rivals: o.Rivals, Estimate: o.Estimate, Debug: o.Debug,
	})
	if err != nil {
		return nil, err
	}
	d := &Device{inspector: g, batcher: g, carrier: g, gpu: g, model: o.Model}
	d.addresses.Arenas = backend.DefaultArenas()
	d.channels = backend.NewChannels(d, d.newRing)
	return d, nil
}

// Model is the card that the device simulates.
func (d *Device) Model() Model { return d.model }

// Mode is the mode that the device runs in.
func (d *Device) Mode() Mode { return d.gpu.Mode() }

// GPU describes the card.
func (d *Device) GPU() hw.GPU { return d.gpu.GPU() }

// whileOpen runs f under the device's lock.
func (d *Device) whileOpen(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return backend.ErrClosed
	}
	return f()
}

func (d *Device) checkOpen() error { return d.whileOpen(func() error { return nil }) }

// Reserve implements [hw.Device]. The same calls give the same addresses on every Device.
func (d *Device) Reserve(size uint64, zone hw.Zone) (r hw.Range, err error) {
	err = d.whileOpen(func() error {
		r, err = d.addresses.Reserve(size, zone)
		return err
	})
	return r, err
}

// ReserveAt reserves exactly r, so that a recording replays at its own addresses.
func (d *Device) ReserveAt(r hw.Range) error {
	if g := d.GPU(); r.Overlaps(g.SharedWindow) || r.Overlaps(g.LocalWindow) {
		return fmt.Errorf("cannot reserve %d bytes at %v: they overlap a window", r.Size, r.Base)
	}
	return d.whileOpen(func() error { return d.addresses.ReserveAt(r) })
}

// PrepareReplay has later channels take any number of entries, since a replay submits from one goroutine what
// several may have. Without sharedIdle they wait only for their own kernels, as older recordings expect.
func (d *Device) PrepareReplay(sharedIdle bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rings.replaying = true
	d.rings.separate = !sharedIdle
}

// Release implements [hw.Device].
func (d *Device) Release(r hw.Range) error {
	return d.whileOpen(func() error { return d.addresses.Release(r) })
}

// Map implements [hw.Device]. Pages that are never touched take no host memory.
func (d *Device) Map(r hw.Range, kind hw.MemoryKind) (view []byte, err error) {
	err = d.whileOpen(func() error {
		m, err := d.addresses.Map(r, kind, func() (mapping, error) { return d.allocate(r, kind) })
		if err == nil && kind != hw.DeviceMemory {
			view = m.object.Bytes[:r.Size:r.Size]
		}
		return err
	})
	return view, err
}

func (d *Device) allocate(r hw.Range, kind hw.MemoryKind) (m mapping, err error) {
	if kind != hw.HostMemory {
		m.video = r.Size
	}
	if total := d.GPU().MemoryBytes; m.video > total-d.videoUsed {
		return m, fmt.Errorf("%w: %d of the card's %d bytes are free", backend.ErrOutOfMemory, total-d.videoUsed, total)
	}
	m.object, err = d.objects.New(r.Size)
	if err != nil {
		return m, err
	}
	if err := d.gpu.Map(r, m.object.Bytes, kind != hw.DeviceMemory); err != nil {
		return m, errors.Join(err, m.object.Free())
	}
	d.videoUsed += m.video
	return m, nil
}

// Unmap implements [hw.Device].
func (d *Device) Unmap(r hw.Range) error {
	return d.whileOpen(func() error {
		return d.addresses.Unmap(r, func(m mapping) error {
			d.gpu.Unmap(r)
			d.videoUsed -= m.video
			return d.objects.Free(m.object)
		})
	})
}

// EnsureLocalMemory implements [hw.Device].
func (d *Device) EnsureLocalMemory(ctx context.Context, bytesPerThread uint32) error {
	if err := d.Hold(); err != nil {
		return err
	}
	defer d.LetGo()
	return d.channels.EnsureLocalMemory(ctx, bytesPerThread)
}

// OpenChannel implements [hw.Device].
func (d *Device) OpenChannel(kind hw.ChannelKind) (hw.Channel, error) {
	if err := d.gpu.Err(); err != nil {
		return nil, err
	}
	if err := d.Hold(); err != nil {
		return nil, err
	}
	defer d.LetGo()
	return d.channels.Open(kind)
}

func (d *Device) newRing(kind hw.ChannelKind) (ring backend.Ring, err error) {
	err = d.whileOpen(func() error {
		ring = d.rings.add(d.gpu, kind)
		return nil
	})
	return ring, err
}

// Wait implements [hw.Device].
func (d *Device) Wait(ctx context.Context, addr hw.VA, value uint64) error {
	return d.gpu.Wait(ctx, addr, value)
}

// Settle returns once the work submitted so far can go no further by itself.
// If some of it is waiting, stuck says for what; the device does not stop.
func (d *Device) Settle(ctx context.Context) (stuck *hw.Fault, err error) { return d.gpu.Settle(ctx) }

// Now reads the virtual clock, which advances only with the GPU's work.
func (d *Device) Now() (time.Duration, error) {
	return d.gpu.Now(), d.checkOpen()
}

// Hold implements [hw.Holder].
func (d *Device) Hold() error { return d.holds.Hold() }

// LetGo implements [hw.Holder].
func (d *Device) LetGo() { d.holds.LetGo() }

// Close implements [hw.Device]. Closing again does nothing.
func (d *Device) Close() (err error) {
	d.closing.Do(func() { err = d.close() })
	return err
}

func (d *Device) close() error {
	var errs []error
	d.holds.End(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.closed = true
		errs = append(errs, d.gpu.Close())
	})
	for r, m := range d.addresses.Mappings() {
		d.gpu.Unmap(r)
		if m.object != nil {
			errs = append(errs, m.object.Free())
		}
	}
	return errors.Join(append(errs, d.objects.Close())...)
}
