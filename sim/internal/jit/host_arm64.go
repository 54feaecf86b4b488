//go:build !purego && (linux || (darwin && !ios))

package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

// Best is the fastest level that the host has. Go itself needs NEON on arm64.
func Best() Level { return NEON }

// published counts the writes of code. A core may have fetched from an address before code was written there, and
// only an ISB of its own makes it fetch again. So enter has one, and a link has one if the count has changed since.
// Only atomic operations may touch it.
var published uint64

// enter runs machine code from pc, for the lowest pending warp.
//
//go:noescape
func enter(m *vec.Machine, pc uintptr)
