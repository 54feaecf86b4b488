//go:build !linux

package mem

const noReserve = 0

func preferHugePages([]byte) {}

// wipe cannot tell which pages have been touched, so no object is pooled.
func wipe([]byte) bool { return false }
