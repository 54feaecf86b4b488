// Package prefetch asks the host for memory that will be needed soon, and does not wait for it.
package prefetch

import "unsafe"

// ToRead prefetches the elements of s, and lets other cores keep their copies.
func ToRead[T any](s []T) {
	var element T
	toRead(unsafe.Pointer(unsafe.SliceData(s)), uintptr(len(s))*unsafe.Sizeof(element))
}

// Slice prefetches the elements of s, to be written.
func Slice[T any](s []T) {
	var element T
	toWrite(unsafe.Pointer(unsafe.SliceData(s)), uintptr(len(s))*unsafe.Sizeof(element))
}

// Value prefetches what p points to, to be written.
func Value[T any](p *T) { toWrite(unsafe.Pointer(p), unsafe.Sizeof(*p)) }
