package jit

import (
	"unsafe"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// reg is a general, vector or mask register; the instruction says which.
type reg uint8

// What the general registers hold throughout. These numbers suit every host.
const (
	frameReg reg = 3
	// decidedReg is Machine.Held, with Machine.Failed in its high half.
	decidedReg   reg = 5
	constantsReg reg = 12
	pendingReg   reg = 13
	machineReg   reg = 15
)

// passingVec is a vector register that holds no value on any host.
const passingVec reg = 1

func machineField(offset uintptr) operand { return at(machineReg, int32(offset)) }

// scratchRow is the row at a byte offset in the machine's scratch.
func scratchRow(offset uint32) operand { return machineField(vec.ScratchOffset + uintptr(offset)) }

// The rows past those of a program's values start with the saved registers.
const (
	offsetsSpare = 32 + iota
	nowhereSpare
	firstOperandSpare
)

func spareRow(n int) operand { return scratchRow(uint32(vec.MaxOps+n) * vec.RowBytes) }

func scratchOffset(row operand) uint32 { return uint32(row.disp) - uint32(vec.ScratchOffset) }

var (
	layout *vec.Machine

	framesField    = machineField(unsafe.Offsetof(layout.Frames))
	strideField    = machineField(unsafe.Offsetof(layout.Stride))
	decidedField   = machineField(unsafe.Offsetof(layout.Held))
	constantsField = machineField(unsafe.Offsetof(layout.Constants))
	resumeField    = machineField(unsafe.Offsetof(layout.Resume))
	pendingField   = machineField(unsafe.Offsetof(layout.Pending))
	calloutField   = machineField(unsafe.Offsetof(layout.Callout))
	stageField     = machineField(unsafe.Offsetof(layout.Stage))
	boundField     = machineField(unsafe.Offsetof(layout.Bound))
	ranksField     = machineField(unsafe.Offsetof(layout.Ranks))
	budgetField    = machineField(unsafe.Offsetof(layout.Budget))
	gangField      = machineField(unsafe.Offsetof(layout.Gang))
	aloneField     = machineField(unsafe.Offsetof(layout.Alone))
	changesField   = machineField(unsafe.Offsetof(layout.Changes))
	counterField   = machineField(unsafe.Offsetof(layout.CounterOffset))
	lanesField     = machineField(unsafe.Offsetof(layout.Call) + unsafe.Offsetof(layout.Call.Lanes))
	wordsField     = machineField(unsafe.Offsetof(layout.Words))
	windowsField   = machineField(unsafe.Offsetof(layout.Windows))

	activeWord  = at(frameReg, int32(vec.ActiveSlot))
	outcomeWord = at(frameReg, int32(vec.OutcomeSlot))
)

const (
	stageEntry = int32(unsafe.Offsetof(vec.Stage{}.Entry))
	stageCost  = int32(unsafe.Offsetof(vec.Stage{}.Cost))
	linkBytes  = int32(unsafe.Sizeof(vec.Link{}))
	// These count from the stage, and are those of its first link.
	linkTo   = int32(unsafe.Offsetof(vec.Stage{}.Links) + unsafe.Offsetof(vec.Link{}.To))
	linkRank = int32(unsafe.Offsetof(vec.Stage{}.Links) + unsafe.Offsetof(vec.Link{}.Rank))

	windowBytes = int32(unsafe.Sizeof(vec.SiteWindow{}))
	windowLast  = int32(unsafe.Offsetof(vec.SiteWindow{}.Last))
	windowBase  = int32(unsafe.Offsetof(vec.Window{}.Base))
	windowSize  = int32(unsafe.Offsetof(vec.Window{}.Size))
	windowHost  = int32(unsafe.Offsetof(vec.Window{}.Host))
)
