//go:build purego || !((amd64 && (unix || windows)) || (arm64 && (linux || (darwin && !ios))))

package jit

import (
	"errors"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Best is the fastest level that the host has.
func Best() Level { return Portable }

func enter(*vec.Machine, uintptr) { panic("jit: machine code on a portable host") }

func mapChunk() (*chunk, error) { return nil, errors.ErrUnsupported }

func beginWriting()     {}
func endWriting([]byte) {}

func (*chunk) unmap() error { return nil }
