// Package mem is the simulated GPU's memory: objects that hold bytes, and the
// address space that maps them.
package mem

import (
	"fmt"
	"math"
)

// Slack is the number of readable bytes that follow every object, so that a
// vector load near its end needs no special case.
const Slack = 512

// An Object is zeroed memory outside the Go heap. Pages that are never touched cost nothing.
type Object struct {
	Bytes []byte
	whole []byte
}

// New returns a private object.
func New(size uint64) (*Object, error) {
	if size == 0 || size > math.MaxInt-Slack {
		return nil, fmt.Errorf("cannot allocate %d bytes", size)
	}
	return newObject(size, size)
}

// newObject makes one that could grow to room bytes.
func newObject(size, room uint64) (*Object, error) {
	whole, err := allocate(int(room) + Slack)
	if err != nil {
		return nil, fmt.Errorf("cannot allocate %d bytes of host memory: %w", size, err)
	}
	// Huge pages make dense use several times cheaper to fault in. A small
	// object would not fill one, and a vast one is likely to be used sparsely.
	if size >= 4<<20 && size <= 4<<30 {
		preferHugePages(whole)
	}
	return &Object{Bytes: whole[:size], whole: whole}, nil
}

// Free gives the memory back. Bytes must not be used afterwards.
func (o *Object) Free() error {
	whole := o.whole
	if whole == nil {
		return nil
	}
	*o = Object{}
	return free(whole)
}
