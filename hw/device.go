// Package hw describes an NVIDIA GPU at the hardware's own boundary: the
// [Device] that both backends implement, and the bytes that a card consumes.
package hw

import (
	"context"
	"fmt"
	"time"
)

// VA is an address in the GPU's address space. It is never a Go pointer.
type VA uint64

func (a VA) String() string { return fmt.Sprintf("%#x", uint64(a)) }

// Range is Size bytes of address space from Base.
type Range struct {
	Base VA
	Size uint64
}

// End is the first address past r.
func (r Range) End() VA { return r.Base + VA(r.Size) }

// Contains reports whether the size bytes from a all lie in r.
func (r Range) Contains(a VA, size uint64) bool {
	return a >= r.Base && size <= r.Size && uint64(a-r.Base) <= r.Size-size
}

// Overlaps reports whether r and o share a byte.
func (r Range) Overlaps(o Range) bool {
	return r.Size > 0 && o.Size > 0 && r.Base < o.End() && o.Base < r.End()
}

// Zone says where in the address space a reservation may lie.
type Zone uint8

const (
	// CommandZone lies below [CommandLimit], as ring segments, QMDs and semaphores must.
	CommandZone Zone = iota
	// DataZone may lie anywhere below [DataLimit].
	DataZone
)

// The narrowest address fields of any generation set these limits.
const (
	CommandLimit VA = 1 << 40
	DataLimit    VA = 1 << 47
)

// MemoryKind says where a mapping's pages live and whether the host sees them.
type MemoryKind uint8

const (
	// DeviceMemory is video memory with no host view; the copy engine reaches it.
	DeviceMemory MemoryKind = iota
	// BARMemory is video memory with a host view that is scarce and slow to read.
	BARMemory
	// HostMemory is pinned system memory, coherent between host and GPU.
	HostMemory
)

// PageSize is the multiple that a mapping's address and size must be.
func (k MemoryKind) PageSize() uint64 {
	if k == HostMemory {
		return 4 << 10
	}
	return 2 << 20
}

// ChannelKind says which engines a channel reaches.
type ChannelKind uint8

const (
	// ComputeChannel takes launches and copies.
	ComputeChannel ChannelKind = iota
	// CopyChannel takes copies only, on a copy engine of its own where there is one.
	CopyChannel
)

// A Device is one GPU context. Any goroutine may call any method. After a
// [Fault], Wait and Submit return it for ever; Unmap, Release and Close still work.
type Device interface {
	// GPU describes the card.
	GPU() GPU
	// Reserve sets aside size bytes of addresses, aligned to 2 MiB, with no memory behind them.
	Reserve(size uint64, zone Zone) (Range, error)
	// Release gives back a whole reservation that holds no mapping.
	Release(r Range) error
	// Map puts new memory at r, which lies in a reservation, and returns the
	// host's view of it: nil for DeviceMemory. Host-visible memory starts zeroed.
	Map(r Range, kind MemoryKind) ([]byte, error)
	// Unmap frees a whole mapping. The caller has waited for the work that uses it.
	Unmap(r Range) error
	// EnsureLocalMemory makes work submitted after the call, on any channel,
	// able to use bytesPerThread of local memory.
	EnsureLocalMemory(ctx context.Context, bytesPerThread uint32) error
	// OpenChannel returns a channel with its engine objects and windows set.
	OpenChannel(kind ChannelKind) (Channel, error)
	// Wait returns once the 64-bit semaphore at addr, in host-visible memory, is at least value.
	Wait(ctx context.Context, addr VA, value uint64) error
	// Now reads the clock that semaphore timestamps and %globaltimer use.
	Now() (time.Duration, error)
	// Close stops all work and frees everything. Host views are invalid afterwards.
	Close() error
}

// A Channel is a ring of pushbuffer segments that the GPU fetches in order.
type Channel interface {
	// Submit copies entries, however many, into the ring and rings the
	// doorbell. It blocks only while the ring is full. The entries of one call
	// are not interleaved with those of another.
	Submit(ctx context.Context, entries []RingEntry) error
	// Close gives the channel back. Work already submitted still runs.
	Close() error
}

// RingEntry is one GPFIFO entry: the address and length of a pushbuffer segment.
type RingEntry uint64

// Arch is a compute capability as in sm_NN: 86 is sm_86.
type Arch uint16

// The architectures that doorbell knows.
const (
	SM80  Arch = 80
	SM86  Arch = 86
	SM89  Arch = 89
	SM90  Arch = 90
	SM100 Arch = 100
	SM120 Arch = 120
)

func (a Arch) String() string { return fmt.Sprintf("sm_%d", uint16(a)) }

// Class is the number of an engine's or a driver object's interface.
type Class uint32

// Dim3 is the shape of a grid or a block, or a position in one.
type Dim3 struct{ X, Y, Z uint32 }

// Count is the number of positions in a shape.
func (d Dim3) Count() uint64 { return uint64(d.X) * uint64(d.Y) * uint64(d.Z) }

func (d Dim3) String() string { return fmt.Sprintf("(%d,%d,%d)", d.X, d.Y, d.Z) }

// GPU describes a card: everything that building its commands depends on.
type GPU struct {
	Name         string
	Arch         Arch
	SASSVersion  uint8
	ComputeClass Class // selects the QMD version
	CopyClass    Class
	MemoryBytes  uint64

	// Maxima of the chip, which size local memory. SMs counts the enabled ones.
	GPCs, TPCsPerGPC, SMsPerTPC, WarpsPerSM int
	SMs, BlocksPerSM                        int

	// SharedPerSM is the largest carve-out; SharedPerBlock is what a kernel may ask for.
	SharedPerSM, SharedPerBlock uint32

	// Generic addresses in the windows mean shared and local memory.
	SharedWindow, LocalWindow Range
}
