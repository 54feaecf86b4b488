// Package prefetch asks the host for memory that will be needed soon, and does not wait for it.
package prefetch

import "unsafe"

// Slice prefetches the elements of s.
func Slice[T any](s []T) {
	var element T
	bytes(unsafe.Pointer(unsafe.SliceData(s)), uintptr(len(s))*unsafe.Sizeof(element))
}

// Value prefetches what p points to.
func Value[T any](p *T) { bytes(unsafe.Pointer(p), unsafe.Sizeof(*p)) }
