//go:build !linux

package mem

const noReserve = 0

func preferHugePages([]byte) {}
