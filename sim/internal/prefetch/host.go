//go:build !purego && (amd64 || arm64)

package prefetch

import "unsafe"

//go:noescape
func bytes(p unsafe.Pointer, n uintptr)
