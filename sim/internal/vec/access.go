package vec

import "unsafe"

// Access is a load, a store or an atomic. Its call's inputs are the low word of
// the address, the high word if Wide, and then the words to store or the operands.
type Access struct {
	Store bool
	// Update makes it an atomic on 4 or 8 bytes, which gives the old values. Only Wide memory has other threads.
	Update Update
	// Ordered says that other loads may not move across it.
	Ordered bool
	// Apart is a hint that the lanes usually lie too far apart for whole vectors to serve them.
	Apart bool
	// WithHost says that the host's own threads may update the same bytes.
	WithHost bool
	// Probe makes a store that takes no data and writes nothing. It only calls Go if its window misses.
	Probe  bool
	Wide   bool
	Signed bool  // a load of 1 or 2 bytes extends its sign
	Size   uint8 // 1, 2, 4, 8 or 16 bytes, naturally aligned
	Offset int32 // added to the address
	Window WindowRef
}

// AddressWords counts the inputs that hold the address.
func (a *Access) AddressWords() int {
	if a.Wide {
		return 2
	}
	return 1
}

// Words counts the words of one value.
func (a *Access) Words() int { return Words(a.Size) }

// Words counts the words that hold so many bytes.
func Words(size uint8) int { return (int(size) + 3) / 4 }

// WindowRef says where an access finds its [Window].
type WindowRef struct {
	InFrame bool
	Index   uint16 // in Machine.Windows, or a byte offset in the frame
	// Group is equal for the windows on Wide memory that may stand in for each other.
	Group uint32
}

// A Window lets machine code reach a stretch of memory with no call to Go.
// The zero Window covers nothing. It does not keep its memory alive.
type Window struct {
	Base uint64
	Size uint64
	Host uintptr
}

// A SiteWindow is the window of an access, with what machine code remembers of it.
type SiteWindow struct {
	Window
	// Last is the low word of where each warp was, from which to guess where it will be.
	Last [Lanes]uint32
}

// Limits of a [Window].
const (
	// Slack is how many bytes past a window must be readable.
	Slack = 512
	// MaxWindow keeps offsets within a signed 32-bit index.
	MaxWindow = 1 << 30
	// WindowAlign divides a window's base, so that offsets are aligned as addresses are.
	WindowAlign = 16
)

// NewWindow covers data, whose first byte has the address base.
func NewWindow(base uint64, data []byte) Window {
	return Window{Base: base, Size: uint64(len(data)), Host: uintptr(unsafe.Pointer(unsafe.SliceData(data)))}
}
