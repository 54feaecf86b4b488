//go:build !purego && !ios

package jit

import (
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// On Apple silicon, memory for code is mapped with MAP_JIT, and each thread may either write it or run it.
// The hardened runtime allows one such mapping to a program that has the entitlement, and none to others.
// So a mapping holds many chunks, and is never given up. Pages that nothing has touched cost nothing.
const regionChunks = 32

var spare struct {
	sync.Mutex
	chunks [][]byte
}

func mapChunk() (*chunk, error) {
	spare.Lock()
	defer spare.Unlock()
	if len(spare.chunks) == 0 {
		const protection = unix.PROT_READ | unix.PROT_WRITE | unix.PROT_EXEC
		region, err := unix.Mmap(-1, 0, regionChunks*chunkBytes, protection, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_JIT)
		if err != nil {
			return nil, err
		}
		for i := range regionChunks {
			spare.chunks = append(spare.chunks, region[i*chunkBytes:][:chunkBytes])
		}
	}
	last := len(spare.chunks) - 1
	mem := spare.chunks[last]
	spare.chunks = spare.chunks[:last]
	return &chunk{writable: mem, executable: mem}, nil
}

func (ch *chunk) unmap() error {
	_ = unix.Madvise(ch.writable, unix.MADV_FREE) // If the system declines, the next user has the pages.
	spare.Lock()
	defer spare.Unlock()
	spare.chunks = append(spare.chunks, ch.writable)
	return nil
}

// beginWriting keeps other goroutines off the thread, since it cannot run code until endWriting.
func beginWriting() {
	runtime.LockOSThread()
	_, _, _ = callLibrary(writeProtect, 0, 0, 0)
}

func endWriting(code []byte) {
	_, _, _ = callLibrary(writeProtect, 1, 0, 0)
	_, _, _ = callLibrary(invalidateCache, uintptr(unsafe.Pointer(&code[0])), uintptr(len(code)), 0)
	runtime.UnlockOSThread()
	atomic.AddUint64(&published, 1)
}

// The system's library is reached as package unix reaches it, with no cgo. Neither function returns anything.

//go:linkname callLibrary syscall.rawSyscall
func callLibrary(function, a1, a2, a3 uintptr) (r1, r2 uintptr, err syscall.Errno)

// The assembly file sets these.
var writeProtect, invalidateCache uintptr

//go:cgo_import_dynamic libc_pthread_jit_write_protect_np pthread_jit_write_protect_np "/usr/lib/libSystem.B.dylib"
//go:cgo_import_dynamic libc_sys_icache_invalidate sys_icache_invalidate "/usr/lib/libSystem.B.dylib"
