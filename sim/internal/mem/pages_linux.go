package mem

import "golang.org/x/sys/unix"

const noReserve = unix.MAP_NORESERVE

// preferHugePages is advice, which a kernel without huge pages refuses harmlessly.
func preferHugePages(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }
