package recording

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/intent"
)

const (
	// idleGrace is how long the recorder waits, after the host's own wait, for other work to end.
	idleGrace = 100 * time.Millisecond
	// While work is out, changes are carried across this often, or more rarely
	// where that would take over a tenth of the time.
	carryEvery = time.Millisecond
)

// Record returns a device that does what d does and writes a recording to w.
// Its Close closes d and finishes the recording. It fills in origin's Driver and
// Hardware from d, and is an [hw.Inspector] if d is one.
//
// It reads all the memory that the host can see at each Submit and Wait, so
// host times taken through it mean little.
func Record(d hw.Device, w io.Writer, origin Origin) hw.Device {
	origin.Hardware = false
	card, onDriver := d.(interface {
		Hardware() bool
		DriverVersion() string
	})
	if onDriver {
		origin.Hardware = card.Hardware()
		origin.Driver = card.DriverVersion()
	}
	r := &recorder{Device: d, w: NewWriter(w, origin, d.GPU()), wake: make(chan struct{}, 1), done: make(chan struct{})}
	r.onDriver = onDriver
	if simulator := intent.Of(d); simulator != nil {
		simulator.KeepUnwritten()
	}
	go r.carryWhileBusy()
	if inspector, ok := d.(hw.Inspector); ok {
		return &inspectingRecorder{r, inspector}
	}
	return r
}

type recorder struct {
	hw.Device
	wake, done chan struct{}
	onDriver   bool

	mu       sync.Mutex
	w        *Writer
	closed   bool
	faulted  bool
	busy     bool // there has been work since the last point at which the GPU was idle
	local    uint32
	opened   uint64
	channels []*channel
	markers  []marker // spare ones
}

type inspectingRecorder struct {
	*recorder
	hw.Inspector
}

// HostFinished first carries the host's last writes across, since the promise would otherwise be false.
func (r *inspectingRecorder) HostFinished(finished bool) {
	_ = r.whileOpen(func() error { r.w.Push(); return nil }) // A closed device has nothing to push.
	r.Inspector.HostFinished(finished)
}

// Hold has nothing to keep mapped, since the host's views are copies.
func (r *recorder) Hold() error {
	select {
	case <-r.done:
		return backend.ErrClosed
	default:
		return nil
	}
}

func (r *recorder) LetGo() {}

func (r *recorder) Together(submit func() error) error { return hw.Together(r.Device, submit) }

func (r *recorder) whileOpen(f func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return backend.ErrClosed
	}
	return f()
}

// carryWhileBusy serves a host and a GPU that poll each other's writes.
func (r *recorder) carryWhileBusy() {
	pause := carryEvery
	for {
		select {
		case <-r.done:
			return
		case <-r.wake:
		}
		for busy := true; busy; {
			time.Sleep(pause)
			busy = false
			_ = r.whileOpen(func() error {
				busy = r.busy && !r.faulted
				if busy {
					start := time.Now()
					r.w.Push()
					r.w.Pull(false)
					pause = max(carryEvery, 10*time.Since(start))
				}
				return nil
			})
		}
	}
}

func (r *recorder) Map(at hw.Range, kind hw.MemoryKind) (view []byte, err error) {
	err = r.whileOpen(func() error {
		if kind != hw.DeviceMemory {
			if err := r.w.CheckShare(at); err != nil {
				return err
			}
		}
		real, err := r.Device.Map(at, r.backing(kind))
		if err != nil {
			return err
		}
		r.w.Map(at)
		if real != nil {
			view = make([]byte, len(real))
			r.w.Share(at, view, real)
		}
		return nil
	})
	return view, err
}

// backing keeps a card's BAR1 out of a recording. It is read at each wait, which is far too slow there.
func (r *recorder) backing(kind hw.MemoryKind) hw.MemoryKind {
	if kind == hw.BARMemory && r.onDriver {
		return hw.HostMemory
	}
	return kind
}

func (r *recorder) Unmap(at hw.Range) error { return r.endMapping(at, r.Device.Unmap) }

func (r *recorder) endMapping(at hw.Range, end func(hw.Range) error) error {
	return r.whileOpen(func() error {
		r.settle()
		err := end(at)
		if err == nil {
			r.w.Unmap(at)
		}
		return err
	})
}

func (r *recorder) EnsureLocalMemory(ctx context.Context, bytesPerThread uint32) error {
	if err := r.Device.EnsureLocalMemory(ctx, bytesPerThread); err != nil {
		return err
	}
	return r.whileOpen(func() error {
		if bytesPerThread > r.local {
			r.local = bytesPerThread
			r.w.out.put(event{kind: eventLocal, a: uint64(bytesPerThread)})
		}
		return nil
	})
}

func (r *recorder) Wait(ctx context.Context, addr hw.VA, value uint64) error {
	if err := r.whileOpen(func() error { r.w.Push(); return nil }); err != nil {
		return err
	}
	err := r.Device.Wait(ctx, addr, value)
	closed := r.whileOpen(func() error {
		r.noteFault(ctx, err)
		if err == nil {
			r.w.out.put(event{kind: eventWait, a: uint64(addr), b: value})
			r.settle()
		} else {
			r.w.Pull(false)
		}
		return nil
	})
	if err == nil {
		return closed
	}
	return err
}

// noteFault records err if it is the GPU's. A context's cause may be a fault too.
func (r *recorder) noteFault(ctx context.Context, err error) {
	if fault, ok := errors.AsType[*hw.Fault](err); ok && !r.faulted && !errors.Is(context.Cause(ctx), fault) {
		r.faulted = true
		r.w.Fault(fault)
	}
}

// settle fetches the GPU's results, after giving all its work a moment to end.
func (r *recorder) settle() {
	if !r.busy {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), idleGrace)
	defer cancel()
	// A wait for idle beside a resident kernel would block its channel, so it comes only once none is waiting.
	idle := r.drainAll(ctx, false) && r.drainAll(ctx, true)
	r.busy = !idle
	r.w.Pull(idle)
}

func (r *recorder) drainAll(ctx context.Context, waitIdle bool) bool {
	all := !r.faulted
	r.channels = slices.DeleteFunc(r.channels, func(c *channel) bool {
		drained := !r.faulted && c.drain(ctx, waitIdle)
		all = all && drained
		return drained && c.closed && !c.overtakable && c.retire()
	})
	return all
}

func (r *recorder) OpenChannel(kind hw.ChannelKind) (opened hw.Channel, err error) {
	err = r.whileOpen(func() error {
		m, err := r.takeMarker()
		if err != nil {
			return err
		}
		real, err := r.Device.OpenChannel(kind)
		if err != nil {
			r.markers = append(r.markers, m)
			return err
		}
		c := &channel{recorder: r, real: real, id: r.opened, kind: kind, marker: m, turn: backend.NewLock()}
		r.opened++
		opened = c
		r.channels = append(r.channels, c)
		return nil
	})
	return opened, err
}

func (r *recorder) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil
	}
	r.settle()
	r.closed = true
	close(r.done)
	return errors.Join(r.w.Close(), r.Device.Close())
}
