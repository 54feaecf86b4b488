//go:build !purego && (amd64 || arm64)

package prefetch

import "unsafe"

//go:noescape
func toRead(p unsafe.Pointer, bytes uintptr)

//go:noescape
func toWrite(p unsafe.Pointer, bytes uintptr)
