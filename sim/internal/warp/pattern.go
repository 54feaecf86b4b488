package warp

import (
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Pattern says how the addresses of a warp's access lie.
type Pattern uint32

// The patterns. A single lane is Contiguous.
const (
	Scattered  Pattern = iota
	Contiguous         // each lane's is that of the lane before plus the size, idle lanes counted
	Broadcast          // all are the same
)

// Pattern gives the [Pattern] of an access.
func (b *Builder) Pattern(when vec.M, size uint8, address []vec.V) vec.V {
	first := b.First(when, address[0])
	// Lanes that wrap the low word under one high word lie 4 GiB apart, so the top bit must agree too.
	far := b.And(b.Xor(address[0], first), b.Const(1<<31))
	if len(address) > 1 {
		far = b.Or(far, b.Xor(address[1], b.First(when, address[1])))
	}
	unless := func(bad vec.V, p Pattern, otherwise vec.V) vec.V {
		return b.Select(b.Any(b.MaskAnd(when, b.NonZero(b.Or(far, bad)))), otherwise, b.Const(uint32(p)))
	}
	distance, place := b.Sub(address[0], first), b.Mul(b.Lane(), b.Const(uint32(size)))
	apart := b.Xor(distance, b.Sub(place, b.First(when, place)))
	return unless(apart, Contiguous, unless(distance, Broadcast, b.Const(uint32(Scattered))))
}
