package cuda

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/doorbell/doorbell/cuda/internal/hostmem"
	"github.com/doorbell/doorbell/cuda/internal/link"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core"
	"github.com/doorbell/doorbell/internal/intent"
)

func init() {
	tables = append(tables, table{
		"cudaHostAlloc cuMemHostAlloc":                          gpuCall.allocatePinned,
		"cudaFreeHost cuMemFreeHost":                            gpuCall.freePinned,
		"cudaHostRegister cuMemHostRegister_v2":                 gpuCall.registerHost,
		"cudaHostUnregister cuMemHostUnregister":                gpuCall.unregisterHost,
		"cudaHostGetDevicePointer cuMemHostGetDevicePointer_v2": gpuCall.devicePointer,
		"cudaHostGetFlags cuMemHostGetFlags":                    gpuCall.hostFlags,

		"cudaMallocHost cuMemAllocHost_v2": func(c gpuCall, out pointer[hw.VA], size uint64) error {
			return c.allocatePinned(out, size, 0)
		},
	})
}

const (
	hostPortable      = 1 // CU_MEMHOSTALLOC_PORTABLE
	hostMapped        = 2 // CU_MEMHOSTALLOC_DEVICEMAP
	hostWriteCombined = 4 // CU_MEMHOSTALLOC_WRITECOMBINED
	registerIO        = 4 // CU_MEMHOSTREGISTER_IOMEMORY
	registerReadOnly  = 8 // CU_MEMHOSTREGISTER_READ_ONLY

	errAlreadyRegistered status = 712 // cudaErrorHostMemoryAlreadyRegistered CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
	errNotRegistered     status = 713 // cudaErrorHostMemoryNotRegistered CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED
)

// hostMemory is the part of a context's memory that the program can touch.
type hostMemory struct {
	// pinned is nil until there is any.
	pinned *hostmem.Memory
	// pageable lists the registered buffers that no kernel has needed yet.
	pageable []*buffer
}

// startPinning comes before any memory is pinned.
func (c gpuCall) startPinning() *hostmem.Memory {
	if c.pinned == nil {
		c.pinned = hostmem.New(c.link, c.runtime)
	}
	if c.watchesHost() && c.watcher == nil {
		c.link.WantLastCall()
		c.watchHost()
	}
	return c.pinned
}

func (g *gpuContext) watchesHost() bool { return g.pinned != nil && g.runtime.ChecksOrder() }

// watchHost lets the checker see what the program does to the memory of the work that this call queues.
func (c gpuCall) watchHost() {
	if c.watchesHost() && !c.Posted && c.watcher == nil {
		c.watcher = c.pinned.NewWatcher(c.Thread)
		c.ctx = context.WithValue(c.ctx, intent.WatcherKey{}, c.watcher)
	}
}

// lastLook comes as the process exits, after which nothing could show what it has touched.
func (c *call) lastLook() error {
	for _, g := range c.contexts() {
		if g.watchesHost() {
			g.pinned.Harvest()
		}
	}
	return nil
}

// seeLaunchesOn keeps the program from posting a launch that is given some of its own memory. That may have to be
// pinned or watched before the program goes on.
func (c gpuCall) seeLaunchesOn(r hw.Range) {
	c.link.Watch(link.Span{At: link.Address(r.Base), Size: r.Size})
}

func (c gpuCall) newPinned(kind bufferKind, size uint64, name string) (*buffer, error) {
	host, err := c.startPinning().Allocate(c.Thread, size, name)
	if err != nil {
		return nil, asOutOfMemory(err)
	}
	if c.watchesHost() {
		c.seeLaunchesOn(host.Range)
	}
	return &buffer{Range: host.Range, kind: kind, host: host}, nil
}

func (c gpuCall) allocatePinned(out pointer[hw.VA], size uint64, flags uint32) error {
	if flags&^(hostPortable|hostMapped|hostWriteCombined) != 0 {
		return errInvalidValue
	}
	if size == 0 {
		return out.set(c.call, 0)
	}
	b, err := c.newPinned(pinnedBuffer, size, c.bufferName())
	if err != nil {
		return err
	}
	b.flags = flags
	return c.handOver(out, b)
}

func (c gpuCall) freePinned(at hw.VA) error { return c.freeAfterAll(at, pinnedBuffer, pinnedBuffer) }

func (c gpuCall) registerHost(at hw.VA, size uint64, flags uint32) error {
	r := hw.Range{Base: at, Size: size}
	switch {
	case flags&^(hostPortable|hostMapped|registerIO|registerReadOnly) != 0:
		return errInvalidValue
	case size == 0 || !(hw.Range{Size: uint64(hw.DataLimit)}).Contains(at, size):
		return errInvalidValue
	case flags&registerIO != 0:
		return unsupported("registering another device's memory")
	}
	if other := c.bufferIn(r); other != nil && other.kind == deviceBuffer {
		return errInvalidValue
	} else if other != nil {
		return errAlreadyRegistered
	}
	host, err := c.startPinning().Register(c.Thread, r, c.bufferName())
	if err != nil {
		return err
	}
	b := c.addBuffer(&buffer{Range: r, kind: registeredBuffer, host: host, flags: flags})
	if c.watchesHost() || host.Allocation() == nil {
		c.seeLaunchesOn(r)
	}
	if host.Allocation() != nil {
		return nil
	}
	c.pageable = append(c.pageable, b)
	if flags&hostMapped == 0 {
		return nil
	}
	// Memory that cannot be pinned is refused only if a kernel turns out to need it.
	if err := c.pinAt(at); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// pinAt makes sure that the GPU can reach an address, if that is registered.
func (c gpuCall) pinAt(at hw.VA) error {
	i := slices.IndexFunc(c.pageable, func(b *buffer) bool { return b.Contains(at, 1) })
	if i < 0 {
		return nil
	}
	err := c.pinned.Pin(c.Thread, c.pageable[i].host)
	if err == nil {
		c.pageable = slices.Delete(c.pageable, i, i+1)
	}
	return err
}

// pinArguments does so for whatever may be a pointer among a kernel's arguments.
func (c gpuCall) pinArguments(arguments []byte) error {
	const pointerBytes = 8
	for ; len(c.pageable) > 0 && len(arguments) >= pointerBytes; arguments = arguments[pointerBytes:] {
		if err := c.pinAt(hw.VA(binary.LittleEndian.Uint64(arguments))); err != nil {
			return err
		}
	}
	return nil
}

func (c gpuCall) unregisterHost(at hw.VA) error {
	if err := c.synchronize(); err != nil {
		return err
	}
	b := c.bufferAt(at)
	switch {
	case b == nil:
		return errNotRegistered
	case b.Base != at || b.kind != registeredBuffer:
		return errInvalidValue
	}
	c.removeBuffer(b)
	c.pageable = slices.DeleteFunc(c.pageable, func(other *buffer) bool { return other == b })
	return c.pinned.Unregister(c.Thread, b.host)
}

func (c gpuCall) hostBufferAt(at hw.VA) (*buffer, error) {
	b := c.bufferAt(at)
	if b == nil || b.host == nil {
		return nil, errInvalidValue
	}
	return b, nil
}

func (c gpuCall) devicePointer(out pointer[hw.VA], at hw.VA, flags uint32) error {
	if _, err := c.hostBufferAt(at); err != nil || flags != 0 {
		return errInvalidValue
	}
	if err := c.pinAt(at); err != nil {
		return err
	}
	return out.set(c.call, at)
}

func (c gpuCall) hostFlags(out pointer[uint32], at hw.VA) error {
	b, err := c.hostBufferAt(at)
	if err != nil {
		return err
	}
	return out.set(c.call, b.flags|hostMapped) // With one address space, all pinned memory is mapped.
}

// spansOf returns a function that lists where the next n bytes of a box in the program's memory lie.
func spansOf(b core.Box) func(n int) []link.Span {
	core.Simplify(&b)
	var done uint64
	return func(n int) (spans []link.Span) {
		for end := done + uint64(n); done < end; {
			row, offset := done/b.Width, done%b.Width
			start := uint64(b.Row(row%b.Count).Base) + row/b.Count*b.SlicePitch + offset
			size := min(b.Width-offset, end-done)
			spans = append(spans, link.Span{At: link.Address(start), Size: size})
			done += size
		}
		return spans
	}
}

// gatherer returns a function that reads one piece after another of a box in the program's memory.
func (c *call) gatherer(b core.Box) func([]byte) error {
	next := spansOf(b)
	return func(piece []byte) error { return c.link.Gather(piece, next(len(piece))) }
}

// scatterer is like gatherer, for writing.
func (c *call) scatterer(b core.Box) func([]byte) error {
	next := spansOf(b)
	return func(piece []byte) error { return c.link.Scatter(next(len(piece)), piece) }
}
