package nvdev

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/internal/rm"
)

// A Device is one context on a GPU. It implements [hw.Device], [hw.Holder] and [hw.Pinner].
type Device struct {
	gpu
	switches Switches
	channels *backend.Channels
	waker    waker
	holds    backend.Holds
	closing  sync.Once
	fault    atomic.Pointer[hw.Fault]

	// mu is held for writing around calls to the driver, and for reading while mapped memory is touched.
	mu         sync.RWMutex
	closed     bool
	undo       undo
	uvmFD      rm.FD
	vaspace    rm.Handle
	addresses  backend.Addresses[*mapping]
	groups     []*group
	spare      []*ring // Open made these compute channels, which have not been handed out.
	ringPlaces []ringPlace
	engines    []rm.Engine

	doorbell, timeLow, timeHigh *uint32
	// barWord, if set, is read to push earlier writes through BAR1.
	barWord *uint32
}

// Open opens a GPU. An [*OpenError] says why that is not possible here.
func Open(opts Options) (*Device, error) {
	d := &Device{switches: opts.Switches}
	// On arm64 the driver maps a BAR as device memory (nv-pgprot.h). The unaligned
	// stores of Go's copy, and the cache-line zeroing of its clear, are bus errors there.
	d.switches.NoBAR = d.switches.NoBAR || runtime.GOARCH == "arm64"
	d.addresses = backend.Addresses[*mapping]{Arenas: backend.DefaultArenas(), Claim: d.claim}
	d.channels = backend.NewChannels(d, d.newRing)
	if err := d.start(opts); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Device) start(opts Options) error {
	c, cards, err := connect(opts, &d.undo)
	d.client = c
	if err != nil {
		return err
	}
	card, err := c.pick(cards, opts.Index, &d.undo)
	if err != nil {
		return err
	}
	d.minor = card.MinorNumber
	if err := d.describe(card.GPUID); err != nil {
		return err
	}
	// The device object must be freed before the GPU's node is closed.
	d.undo.push(func() error { return d.free(d.root, d.device) })
	if err := d.mapRegisters(); err != nil {
		return err
	}
	if err := d.openAddressSpace(); err != nil {
		return err
	}
	if d.switches.HostRing && !d.switches.NoBAR {
		_, m, err := d.place(1, hw.BARMemory, d.memory(hw.BARMemory))
		if err != nil {
			return err
		}
		d.barWord = rm.Word(m.view, 0)
	}
	d.spare, err = d.addGroup(rm.EngineGraphics, firstChannels)
	if err != nil {
		return err
	}
	d.waker.start(d)
	return nil
}

// mapRegisters finds the clock and the doorbell, which share the user-mode page.
func (d *Device) mapRegisters() error {
	// Ampere has a class of its own with the same page, but gVisor passes only Turing's.
	class := rm.ClassTuringUsermode
	if d.info.Arch.Has(feature.BAR1Doorbell) {
		class = rm.ClassHopperUsermode
	}
	page, err := d.mapUsermode(class, nil)
	if err != nil {
		return err
	}
	d.timeLow = rm.Word(page, rm.UsermodeTimeLow)
	d.timeHigh = rm.Word(page, rm.UsermodeTimeHigh)
	// From Hopper on, NVIDIA's own clients ring through a second mapping, in BAR1. The
	// driver only ever writes to that one, and reads the clock through BAR0 (nv_gpu_ops.c).
	if d.info.Arch.Has(feature.BAR1Doorbell) && !d.switches.BAR0Doorbell {
		page, err = d.mapUsermode(class, &rm.UsermodeParams{BBar1Mapping: 1})
		if err != nil {
			return err
		}
	}
	d.doorbell = rm.Word(page, rm.UsermodeDoorbell)
	return nil
}

func (d *Device) mapUsermode(class hw.Class, params any) ([]byte, error) {
	_, m, err := d.place(rm.UsermodeSize, hw.HostMemory, func(r hw.Range, m *mapping) (err error) {
		m.handle, err = d.alloc(d.subdevice, class, params)
		if err != nil {
			return err
		}
		return d.mapToCPU(r, m, d.subdevice, false)
	})
	if err != nil {
		return nil, err
	}
	return m.view, nil
}

// openAddressSpace makes a GPU address space whose page tables UVM writes at addresses that we choose.
func (d *Device) openAddressSpace() (err error) {
	d.uvmFD, err = d.openUVM(&d.undo)
	if err != nil {
		return err
	}
	// With HMM a stray pointer into the Go heap would be served, and not fault.
	start := rm.UVMInitializeParams{Flags: rm.UVMDisableHMM}
	if d.switches.HMM {
		start.Flags = 0
	}
	if err := d.uvm(d.uvmFD, rm.UVMInitialize, &start); err != nil {
		return err
	}
	// A second descriptor keeps the process's memory map alive for UVM.
	mm, err := d.openUVM(&d.undo)
	if err != nil {
		return err
	}
	err = d.uvm(mm, rm.UVMMMInitialize, &rm.UVMMMInitializeParams{UVMFD: d.uvmFD})
	if err != nil && !errors.Is(err, rm.WarnNothingToDo) {
		return err
	}

	space := rm.VASpaceParams{Flags: rm.VASpaceExternallyOwned | rm.VASpacePageFaulting, VABase: 0x1000}
	if d.switches.VASize {
		space.VASize = 0x1fffffb000000
	}
	d.vaspace, err = d.alloc(d.device, rm.ClassVASpace, &space)
	if err != nil {
		return err
	}
	if err := d.registerGPU(); err != nil {
		return err
	}
	unregister := rm.UVMUnregisterParams{GPUUUID: d.uuid}
	d.undo.push(func() error { return d.uvm(d.uvmFD, rm.UVMUnregisterGPU, &unregister) })
	register := rm.UVMRegisterVASpaceParams{GPUUUID: d.uuid, RMCtrlFD: d.ctl, HClient: d.root, HVASpace: d.vaspace}
	if err := d.uvm(d.uvmFD, rm.UVMRegisterVASpace, &register); err != nil {
		return err
	}
	d.undo.push(func() error { return d.uvm(d.uvmFD, rm.UVMUnregisterVASpace, &unregister) })
	return nil
}

// The driver probes an NVSwitch fabric each time that a GPU starts, and repeats a failed probe after 5 s.
const (
	fabricPatience = 30 * time.Second
	fabricPause    = 50 * time.Millisecond
)

// registerGPU tries again while the fabric is not ready, as uvm.h tells its callers to.
func (d *Device) registerGPU() error {
	for start := time.Now(); ; time.Sleep(fabricPause) {
		err := d.uvm(d.uvmFD, rm.UVMRegisterGPU, &rm.UVMRegisterGPUParams{GPUUUID: d.uuid, RMCtrlFD: -1})
		if !errors.Is(err, rm.ErrFabricNotReady) {
			return err
		}
		if time.Since(start) >= fabricPatience {
			return fmt.Errorf("%w for %v; an NVSwitch system needs its fabric manager running", err, fabricPatience)
		}
	}
}

// GPU describes the card.
func (d *Device) GPU() hw.GPU { return d.info }

// Hardware reports whether the driver is the real one: neither an [Options.System] nor that of `doorbell exec`.
func (d *Device) Hardware() bool { return d.hardware }

// DriverVersion is the kernel driver's version, such as "580.105.08".
func (d *Device) DriverVersion() string { return d.version }

// OpenChannel implements [hw.Device].
func (d *Device) OpenChannel(kind hw.ChannelKind) (hw.Channel, error) {
	if err := d.Hold(); err != nil {
		return nil, err
	}
	defer d.LetGo()
	return d.channels.Open(kind)
}

// EnsureLocalMemory implements [hw.Device].
func (d *Device) EnsureLocalMemory(ctx context.Context, bytesPerThread uint32) error {
	if err := d.Hold(); err != nil {
		return err
	}
	defer d.LetGo()
	return d.channels.EnsureLocalMemory(ctx, bytesPerThread)
}

// Now implements [hw.Device].
func (d *Device) Now() (time.Duration, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.closed {
		return 0, backend.ErrClosed
	}
	for {
		high, low := d.sys.Load(d.timeHigh), d.sys.Load(d.timeLow)
		switch {
		case high == ^uint32(0): // what a read returns when nothing answers on the bus
			return 0, d.lost("its clock reads as all ones")
		case high == d.sys.Load(d.timeHigh):
			return time.Duration(high)<<32 | time.Duration(low), nil
		}
	}
}

// exclusive runs f, which calls the driver, on a device that is still open.
func (d *Device) exclusive(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return backend.ErrClosed
	}
	err := f()
	if errors.Is(err, rm.ErrGPUIsLost) {
		return errors.Join(err, d.lost("the driver says so"))
	}
	return err
}

// Hold implements [hw.Holder].
func (d *Device) Hold() error { return d.holds.Hold() }

// LetGo implements [hw.Holder].
func (d *Device) LetGo() { d.holds.LetGo() }

// Close implements [hw.Device]. A step that fails is reported and the rest go
// on; closing the descriptors then makes the driver free whatever is left.
func (d *Device) Close() (err error) {
	d.closing.Do(func() { err = d.shutDown() })
	return err
}

func (d *Device) shutDown() error {
	d.holds.End(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.closed = true
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	errs := []error{d.waker.stop()}
	for _, g := range d.groups {
		errs = append(errs, g.undo.all())
	}
	for _, m := range d.addresses.Mappings() {
		errs = append(errs, m.undo.all())
	}
	for _, r := range d.addresses.Reservations() {
		errs = append(errs, d.unclaim(r))
	}
	return errors.Join(append(errs, d.undo.all())...)
}
