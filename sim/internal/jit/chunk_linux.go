//go:build !purego && (amd64 || arm64)

package jit

import (
	"errors"

	"golang.org/x/sys/unix"
)

// mapChunk maps the same pages twice, so that none is both writable and executable.
func mapChunk() (*chunk, error) {
	fd, err := unix.MemfdCreate("doorbell-jit", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if err := unix.Ftruncate(fd, chunkBytes); err != nil {
		return nil, err
	}
	ch := new(chunk)
	ch.writable, err = unix.Mmap(fd, 0, chunkBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	ch.executable, err = unix.Mmap(fd, 0, chunkBytes, unix.PROT_READ|unix.PROT_EXEC, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(err, unix.Munmap(ch.writable))
	}
	return ch, nil
}

func (ch *chunk) unmap() error {
	return errors.Join(unix.Munmap(ch.writable), unix.Munmap(ch.executable))
}
