// Package warp is a warp as an instruction sees it: registers, special
// registers and memory, as values of a [vec.Builder]. Package isa writes each
// instruction's meaning with it, and package exec supplies the state.
package warp

import "github.com/doorbell/doorbell/sim/internal/vec"

// These are the sizes of the register files. A launch chooses the number of general registers.
const (
	Predicates       = 7
	Barriers         = 16
	UniformRegisters = 80
)

// The layout of a warp's frame.
const (
	// LocalWindowSlot is the [vec.Window] on the warp's local memory.
	LocalWindowSlot = vec.FirstSlot
	// LiveSlot has the lanes that have not exited.
	LiveSlot = LocalWindowSlot + 24
	// IndexSlot has the warp's number in its block.
	IndexSlot = LiveSlot + 4
	// OperandSlots are three words that carry a control instruction's operands to the scheduler.
	OperandSlots = IndexSlot + 4
	// ReducedSlot has the result of the last reducing barrier.
	ReducedSlot = OperandSlots + 12
	// RegistersSlot has the number of registers that the warp has, in a kernel that uses setmaxnreg.
	RegistersSlot = ReducedSlot + 4

	predSlots = RegistersSlot + 4
	// UniformSlots to UniformEnd are the uniform predicates and registers.
	UniformSlots = predSlots + 4*Predicates
	urSlots      = UniformSlots + 4*Predicates
	UniformEnd   = urSlots + 4*UniformRegisters

	// ThreadSlots are three rows: each lane's x, y and z in the block.
	ThreadSlots vec.Slot = 4 * vec.RowBytes
	// TargetSlots are two rows that carry each lane's operand to the scheduler.
	TargetSlots = ThreadSlots + 3*vec.RowBytes
	// ReturnSlots are the two rows of Rpc, which ptxas uses as spare registers.
	ReturnSlots  = TargetSlots + 2*vec.RowBytes
	barrierSlots = ReturnSlots + 2*vec.RowBytes
	gprSlots     = barrierSlots + Barriers*vec.RowBytes

	_ = uint(ThreadSlots - UniformEnd) // The words must fit before the rows.
)

// FrameRows is the size of a frame with so many general registers.
func FrameRows(registers int) int { return int(gprSlots)/vec.RowBytes + registers }

// GPRSlot is the row of R<n>.
func GPRSlot(n uint8) vec.Slot { return gprSlots + vec.Slot(n)*vec.RowBytes }

// PredSlot is the mask of P<n>.
func PredSlot(n uint8) vec.Slot { return predSlots + 4*vec.Slot(n) }

// URSlot is the word of UR<n>.
func URSlot(n uint8) vec.Slot { return urSlots + 4*vec.Slot(n) }

// UPredSlot is the flag of UP<n>: no bit or all of them.
func UPredSlot(n uint8) vec.Slot { return UniformSlots + 4*vec.Slot(n) }

// BarrierSlot is the row of the convergence barrier B<n>. Each lane has its own copy of the mask,
// because ptxas gives both arms of a branch the same barriers, and here they may take turns.
func BarrierSlot(n uint8) vec.Slot { return barrierSlots + vec.Slot(n%Barriers)*vec.RowBytes }

// The words of a [vec.Machine], which describe the launch and the block that it runs.
const (
	BlockXWord = iota
	BlockYWord
	BlockZWord
	SMWord
	SharedBytesWord
	SharedBaseLoWord
	SharedBaseHiWord
	LocalBaseLoWord
	LocalBaseHiWord
	// LocalFloorWord is the lowest local address that a thread may use.
	LocalFloorWord
	// RankWord is the block's place in its cluster. The shared base is that of the block's own part.
	RankWord
	// TerseWord is not 0 while the watcher needs neither what stores replace, nor the signal [Converge].
	TerseWord
	// FilledWord is not 0 while all of the block's shared memory is known to be defined.
	FilledWord
)

// The windows of a [vec.Machine]. Global accesses share the rest.
const (
	SharedWindow = iota
	ConstantWindow
	FirstGlobalWindow
)

// The constant banks lie one after another from Machine.Constants.
const (
	Banks     = 8
	BankBytes = 64 << 10
)

// WindowBytes is how much of the generic address space means shared memory,
// and how much local. A thread's local memory ends at this address.
const WindowBytes = 16 << 20
