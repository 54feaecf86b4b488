package exec

import (
	"sync/atomic"
	"unsafe"

	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Global memory is shared with other workers and with the host, so strong
// accesses to it are the host's own atomics. A block's shared memory has one worker.

func pointer[T uint32 | uint64](b []byte) *T { return (*T)(unsafe.Pointer(&b[0])) }

func readStrong(b []byte) (words [4]uint32) {
	if len(b) == 16 {
		warp.QuadLock(b).Lock()
		defer warp.QuadLock(b).Unlock()
	}
	for at := 0; at < len(b); at += 8 {
		x := readAtomically(b[at:min(at+8, len(b))])
		words[at/4], words[at/4+1] = uint32(x), uint32(x>>32)
	}
	return words
}

func writeStrong(b []byte, words [4]uint32) {
	if len(b) == 4 {
		atomic.StoreUint32(pointer[uint32](b), words[0])
		return
	}
	if len(b) == 16 {
		warp.QuadLock(b).Lock()
		defer warp.QuadLock(b).Unlock()
	}
	for at := 0; at < len(b); at += 8 {
		atomic.StoreUint64(pointer[uint64](b[at:]), uint64(words[at/4+1])<<32|uint64(words[at/4]))
	}
}

// readAtomically reads 4 or 8 bytes that other threads may be updating.
func readAtomically(b []byte) uint64 {
	if len(b) == 4 {
		return uint64(atomic.LoadUint32(pointer[uint32](b)))
	}
	return atomic.LoadUint64(pointer[uint64](b))
}

func compareAndSwap(b []byte, old, x uint64) bool {
	if len(b) == 4 {
		return atomic.CompareAndSwapUint32(pointer[uint32](b), uint32(old), uint32(x))
	}
	return atomic.CompareAndSwapUint64(pointer[uint64](b), old, x)
}

// operand is a lane's value in one row or two.
type operand struct{ lo, hi *vec.Row }

var noRow vec.Row

// operandOf returns an atomic's first or second operand, which is zero if it has none.
func operandOf(c *vec.Call, a *warp.Access, n int) operand {
	first := a.AddressWords() + n*a.Words()
	switch {
	case n >= a.Update.Operands():
		return operand{&noRow, &noRow}
	case a.Size == 8:
		return operand{c.In(first), c.In(first + 1)}
	}
	return operand{c.In(first), &noRow}
}

func (o operand) at(lane int) uint64 { return uint64(o.hi[lane])<<32 | uint64(o.lo[lane]) }

func (w *worker) atomic(c *vec.Call, a *warp.Access, v *cover) {
	x, y := operandOf(c, a, 0), operandOf(c, a, 1)
	sizeMask := ^uint64(0) >> (64 - 8*a.Size)
	out := operand{c.Out(0), &w.discard}
	if a.Size == 8 {
		out.hi = c.Out(1)
	}
	global := a.Space == warp.Global
	for todo := v.lanes; todo != 0; {
		// Neighbours at one address become one update, which saves most of the host's locked instructions.
		offset, b := v.offsets[firstOf(todo)], v.bytes(firstOf(todo))
		var old uint64
		if global {
			old = readAtomically(b)
		} else {
			old = read(b)
		}
		value, rest := old, todo
		for ; rest != 0 && v.offsets[firstOf(rest)] == offset; rest &= rest - 1 {
			l := firstOf(rest)
			out.hi[l], out.lo[l] = uint32(value>>32), uint32(value)
			value = a.NewValue(value, x.at(l), y.at(l)) & sizeMask
		}
		switch {
		case !global:
			write(b, value)
		case value == old:
		case compareAndSwap(b, old, value):
			w.noteChange()
		default:
			continue
		}
		todo = rest
	}
}
