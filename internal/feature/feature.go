// Package feature names the ways in which architectures differ. Package hw's table
// says which architecture has which, and code asks with hw.Arch.Has, so that a new
// architecture is one new row and not a search for comparisons of numbers.
package feature

// A Set holds any number of features. Each constant is a set of one.
type Set uint32

const (
	// Launches and shared memory.

	// Clusters are groups of blocks. Bank 0 describes the cluster even where a launch has none.
	Clusters Set = 1 << iota
	// LargeClusters may have 16 blocks, and not only the portable 8.
	LargeClusters
	// PackedTensors are tensor maps of 4-bit and 6-bit types, and copies that gather four rows.
	PackedTensors
	// ParamPointers puts the addresses of the parameters' start and end in bank 0.
	// Without it, bank 0 holds its own address and the offset of their end.
	ParamPointers
	// ReservedSharedFirst puts a block's reserved KiB before the kernel's own shared memory,
	// and counts it in the kernel's section. Without it, the KiB comes last.
	ReservedSharedFirst
	// AlignedSharedWindow needs the shared window on a multiple of 4 GiB, since a register holds only its upper half.
	AlignedSharedWindow

	// Channels and the kernel driver.

	// BAR1Doorbell is a user-mode class whose doorbell can also be mapped through BAR1.
	BAR1Doorbell
	// RingGet has the GPU write its position in the ring, GP_GET, to USERD.
	RingGet
	// WideUSERDAddress lets USERD lie in host memory. Without it, a runlist holds only 40 bits of the address.
	WideUSERDAddress
	// WideCopyPayload lets the copy engine release 64-bit semaphores.
	WideCopyPayload
	// ChannelPicksCopyEngine runs a copy object on its channel's engine, whatever its parameters say.
	// It follows from channel RAM for each runlist (g_kernel_fifo_nvoc.c).
	ChannelPicksCopyEngine

	// Execution units.

	// SecondFP32Pipe lets an SM start a float instruction in every cycle.
	SecondFP32Pipe
	// HalfWidening makes HADD2.F32 a conversion from half to float. Without it, that is also a sum.
	HalfWidening
	// WholeIntegerProducts saturate once for each instruction, and not after each half of a long row.
	WholeIntegerProducts
	// FixedFP64Latency covers FP64 arithmetic by stall counts alone, with no scoreboard.
	FixedFP64Latency
	// OrderedConstantLoads complete in the order of their issue.
	OrderedConstantLoads
	// WarpGroupProducts are matrix products that four warps issue together.
	WarpGroupProducts
	// BulkCopies move memory for a kernel through a proxy, which a barrier does not order.
	BulkCopies
	// SplitALU gives moves and comparisons latencies of their own.
	SplitALU
	// ProductLatencyByType makes a matrix product's latency depend on its type, and not on its size.
	ProductLatencyByType

	// Textures.

	// TextureHeadersV2 is the second layout of a texture header, which a method selects.
	TextureHeadersV2
	// NarrowGOBs order the bytes of arrays in other ways where a texel has one byte, or two.
	NarrowGOBs
	// PlainFetchIsFinest has a fetch that names no level read the first. Without it, ptxas names a level of -32.
	PlainFetchIsFinest

	// The text of instructions.

	// ExplicitDescriptor shows the memory descriptor in the text of a global access.
	ExplicitDescriptor
	// VIMNMX takes the place of IMNMX.
	VIMNMX
	// LDCU takes the place of ULDC.
	LDCU

	// Cubins.

	// SpecificTarget is a second target, such as sm_90a, whose code runs on no later chip.
	SpecificTarget
	// WideCallAddress gives an absolute call 55 bits of address, and not 47.
	WideCallAddress
	// RegistersInSection repeats a function's register count in the header of its section.
	RegistersInSection
	// BlackwellELFFlags has ptxas set bit 1 of the ELF header's flags, and not bit 2.
	BlackwellELFFlags
)
