//go:build !purego && (unix || windows)

package jit

import (
	"golang.org/x/sys/cpu"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Best is the fastest level that the host has. GODEBUG=cpu.avx512f=off lowers it.
func Best() Level {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasFMA || !x.HasBMI1 || !x.HasBMI2: // every such CPU has F16C too
		return Portable
	case x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL:
		return AVX512
	}
	return AVX2
}

// enter runs machine code from pc, for the lowest pending warp.
//
//go:noescape
func enter(m *vec.Machine, pc uintptr)

// An x86 host keeps what it fetches in step with what is written.
func beginWriting()     {}
func endWriting([]byte) {}
