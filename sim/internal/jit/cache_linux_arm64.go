//go:build !purego

package jit

import (
	"sync"
	"sync/atomic"
	"unsafe"
)

// The fields of CTR_EL0. A line's size is a power of two of words.
const (
	fetchLineShift = 0
	dataLineShift  = 16
	needsNoClean   = 1 << 28
	needsNoDiscard = 1 << 29
)

// cacheType is read once, since Linux may emulate the register. Where cores differ, it gives the smallest lines.
var cacheType = sync.OnceValue(readCacheType)

func readCacheType() uint64

// clean writes lines of the data cache to where instructions are fetched from, and discard drops lines
// of every core's instruction cache. Each then waits for that, and for all earlier stores.
func clean(from, to, line uintptr)
func discard(from, to, line uintptr)

func beginWriting() {}

// endWriting makes new code visible to every core. The data cache knows that both mappings have the same bytes.
func endWriting(code []byte) {
	start := uintptr(unsafe.Pointer(&code[0]))
	lines := func(shift int, needless uint64) (from, to, line uintptr) {
		if cacheType()&needless != 0 {
			return 0, 0, 0
		}
		line = 4 << (cacheType() >> shift & 15)
		return start &^ (line - 1), start + uintptr(len(code)), line
	}
	clean(lines(dataLineShift, needsNoClean))
	discard(lines(fetchLineShift, needsNoDiscard))
	atomic.AddUint64(&published, 1)
}
