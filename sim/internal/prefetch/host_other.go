//go:build purego || !(amd64 || arm64)

package prefetch

import "unsafe"

func toRead(unsafe.Pointer, uintptr)  {}
func toWrite(unsafe.Pointer, uintptr) {}
