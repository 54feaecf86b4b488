package mem

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"
)

const noReserve = unix.MAP_NORESERVE

// preferHugePages is advice, which a kernel without huge pages refuses harmlessly.
func preferHugePages(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }

// mostWipedBytes take about as long to clear as to unmap and map again.
const mostWipedBytes = 256 << 10

// wipe zeroes a pooled object and reports true, unless too much of it has been touched.
func wipe(whole []byte) bool {
	const leastPageBytes = 4 << 10
	var room [1<<pooledBits/leastPageBytes + 1]byte
	pageBytes := unix.Getpagesize()
	resident := room[:(len(whole)+pageBytes-1)/pageBytes]
	_, _, errno := unix.Syscall(unix.SYS_MINCORE,
		uintptr(unsafe.Pointer(&whole[0])), uintptr(len(whole)), uintptr(unsafe.Pointer(&resident[0])))
	if errno != 0 || (len(resident)-bytes.Count(resident, []byte{0}))*pageBytes > mostWipedBytes {
		return false
	}
	for from, to := 0, 0; from < len(resident); from = to {
		for to < len(resident) && resident[to] == resident[from] {
			to++
		}
		run := whole[from*pageBytes : min(to*pageBytes, len(whole))]
		if resident[from] != 0 {
			clear(run)
		} else if unix.Madvise(run, unix.MADV_DONTNEED) != nil { // A page that is not resident may be in swap.
			return false
		}
	}
	return true
}
