//go:build !purego && unix && !linux

package jit

import "golang.org/x/sys/unix"

func mapChunk() (*chunk, error) {
	mem, err := unix.Mmap(-1, 0, chunkBytes, unix.PROT_READ|unix.PROT_WRITE|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANON)
	return &chunk{writable: mem, executable: mem}, err
}

func (ch *chunk) unmap() error { return unix.Munmap(ch.writable) }
