package warp

import (
	"sync"
	"unsafe"
)

// quadLocks each fill a cache line. There are enough that workers seldom meet on one.
var quadLocks [256]struct {
	sync.Mutex
	_ [56]byte
}

// QuadLock keeps the strong accesses and atomics of some 16 bytes whole, since Go has no atomic so wide.
func QuadLock(quad []byte) *sync.Mutex {
	// Another mapping of the same memory lies at the same place in its page.
	const pageBytes = 4096
	place := uint64(uintptr(unsafe.Pointer(&quad[0])) % pageBytes)
	return &quadLocks[place/16].Mutex
}
