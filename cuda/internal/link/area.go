// Package link is the server's end of its connection to a CUDA program.
//
// Each process shares an area of memory with the server. Its threads put their calls in one ring, so the server
// sees them in the order in which they were made. A thread then waits on its own slot for an answer, or for an
// order to run some function first. A posted call is one that the thread does not wait for.
// Everything else, such as what a pointer argument points to, the server reads and writes in the process's own memory.
//
// The program can scribble on the area, so nothing that is read from it is trusted.
package link

import "sync/atomic"

// These and the structs below are those of the stub's area.h.
const (
	// RegisterWords of a call's arguments come in registers, and the rest of its CallWords from the stack.
	RegisterWords = 6
	CallWords     = 26

	orderWords    = 7
	slots         = 4096
	scratchBytes  = 3968
	constantBytes = 16 << 20
	ringBytes     = 16 << 20
)

const (
	replyAnswer = 1
	replyOrder  = 2
)

// A Kind says how the stub handles a call. It is the low byte of the call's number.
type Kind uint8

// The stub answers all but the first by itself, always or when it can.
const (
	Ask Kind = iota
	Register
	PushConfiguration
	PopConfiguration
	GetLastError
	PeekAtLastError
	GetDevice
	RuntimeLaunch
	DriverLaunch
)

// An Address is a place in the program's memory.
type Address uint64

type slot struct {
	reply, sleeps, ordersDone, lastError atomic.Uint32

	result      uint64
	function    Address
	arguments   [orderWords]uint64
	orderResult uint64
	remember    Address
	epoch       uint32
	_           [5]uint32
	scratch     [scratchBytes]byte
}

// Callers are the address that a call returns to, and perhaps those that its own callers do.
type Callers [3]Address

type header struct {
	words, payloadBytes uint32
	call, posted        uint32
	slot, thread        uint32
	registrations       uint64
	callers             Callers
}

// A Registration is a call of the kind [Register].
type Registration struct {
	Call  uint64
	Words [RegisterWords + 1]uint64
}

type area struct {
	// Each side's position in the ring has a cache line of its own.
	written atomic.Uint32
	_       [60]byte
	read    atomic.Uint32
	_       [60]byte

	serverSleeps, wantsRoom, epoch, initialised, stickyError, spins, exiting, wantsLastCall atomic.Uint32

	watchedStart, watchedEnd atomic.Uint64
	_                        [16]byte

	// The stub sets these before its first call.
	self, registrations                             Address
	systemCall, print, resolve, startThread, getenv Address
	file                                            int64
	_                                               [4096 - 3*64 - 8*8]byte

	slots     [slots]slot
	constants [constantBytes]byte
	ring      [ringBytes]byte
}
