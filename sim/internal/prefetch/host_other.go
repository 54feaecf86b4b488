//go:build purego || !(amd64 || arm64)

package prefetch

import "unsafe"

func bytes(unsafe.Pointer, uintptr) {}
