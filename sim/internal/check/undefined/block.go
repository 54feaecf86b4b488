package undefined

import (
	"bytes"
	"cmp"
	"slices"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A Host is the executor's worker, as a [vec.Call] gives it.
type Host interface {
	// Values is the state of the block that is running.
	Values() *Block
	// Window is one of the machine's windows on global memory, which SetWindow sets.
	Window(index uint16) vec.Window
	SetWindow(index uint16, w vec.Window)
	// CloseWindows is needed whenever global memory has become undefined.
	CloseWindows()
	// Locate finds what a wgmma reads.
	Locate(t *warp.Tiles, c *vec.Call) warp.Operands
}

func hostOf(c *vec.Call) Host { return c.Host.(Host) }

// A Launch is what all the blocks of a grid have in common.
type Launch struct {
	Checker *Checker
	Kernel  *Kernel
	Shape   hw.Shape
	// SharedBytes is what each block has, of which the first ReservedShared are the driver's.
	SharedBytes, ReservedShared int
	// LocalBytes is what each warp has.
	LocalBytes int
}

// A Block is the undefined values of one resident block. The zero Block is ready for Start.
type Block struct {
	*Checker
	launch *Launch
	index  uint64
	// Tainted has the warps that hold undefined values, and must therefore run traces.
	Tainted uint32
	// Restart is where the warp that has just met [ErrNoticed] must go on.
	Restart hw.VA

	sharedData    []byte
	shared, local shadow
	warps         []warpState
	lastRead      freshRead
	// bulkSource is what the bulk copy in hand has read.
	bulkSource bulkSource
	// gathered are the undefined bytes of the tensor load in hand, by their offset in its packed box.
	gathered []stretch
	// peers is empty unless the block is in a cluster.
	peers []*Block
	// kernel is that of the latest start, and traced says that a trace has run since.
	kernel  *Kernel
	traced  bool
	filling filling
	// badBranches counts the findings at branches.
	badBranches int
	// terms counts those that have been named.
	terms uint64
}

// warpState is what a trace leaves for the next.
type warpState struct {
	frame vec.Frame
	held  heldTaints
	// strays are the lanes that are on a detour.
	strays []stray
	// lastLocalStore is the latest store of an undefined value to local memory, where printf's arguments go.
	lastLocalStore hw.VA
}

type stray struct {
	*detour
	cause taint
	// branches counts the undefined branches on the way.
	branches int
}

// A shadow has a set bit for each undefined bit of shared or local memory, at the same offset.
type shadow struct {
	bits []byte
	// notes has one for each word, once a trace has stored an undefined value.
	notes []wordNote
}

type wordNote struct {
	from origin
	term term
}

var undefinedBytes = bytes.Repeat([]byte{0xff}, 4<<10)

func (s *shadow) reset(size int) {
	if cap(s.bits) < size+vec.Slack {
		s.bits = make([]byte, size, size+vec.Slack)
	}
	s.bits, s.notes = s.bits[:size], s.notes[:0]
	for filled := 0; filled < size; {
		filled += copy(s.bits[filled:], undefinedBytes)
	}
}

func (s *shadow) noteAt(offset uint64) wordNote {
	if len(s.notes) == 0 {
		return wordNote{}
	}
	return s.notes[offset/4]
}

// undefine makes a whole byte undefined.
func (s *shadow) undefine(offset uint64, from origin) {
	s.bits[offset] = 0xff
	s.setNote(offset, wordNote{from: from})
}

func (s *shadow) setNote(offset uint64, note wordNote) {
	if len(s.notes) == 0 {
		s.notes = append(s.notes, make([]wordNote, len(s.bits)/4+1)...)
	}
	s.notes[offset/4] = note
}

// Start makes the shared memory, local memory and registers of a new block undefined.
func (b *Block) Start(l *Launch, index uint64, shared []byte, frame func(warp int) vec.Frame) {
	k, warps := l.Kernel, l.Shape.Warps()
	b.Checker, b.launch = l.Checker, l
	if b.fork != nil {
		b.fork.block = index
	}
	b.index, b.sharedData = index, shared
	b.Tainted, b.badBranches = 0, 0
	b.terms, b.lastRead = 0, freshRead{}
	asBefore := b.kernel == k && !b.traced && len(b.warps) == warps && b.warps[0].frame == frame(0)
	b.filling.start(b.kernel == k, l.canStayFilled())
	b.kernel, b.traced = k, false
	b.warps = slices.Grow(b.warps[:0], warps)[:warps]
	b.shared.reset(l.SharedBytes)
	clear(b.shared.bits[:min(l.ReservedShared, l.SharedBytes)])
	b.local.reset(warps * l.LocalBytes)
	if asBefore && l.LocalBytes == 0 && len(k.suspects) == 0 {
		return
	}
	for w := range warps {
		f := frame(w)
		state := &b.warps[w]
		state.frame, state.held.tainted = f, Registers{}
		state.strays, state.lastLocalStore = state.strays[:0], 0
		*f.Window(k.base) = vec.NewWindow(0, b.local.bits[w*l.LocalBytes:][:l.LocalBytes])
		unwritten := unsafe.Slice(f.Word(k.base+windowBytes), len(k.suspects))
		for i := range unwritten {
			unwritten[i] = vec.AllLanes
		}
	}
}

// Enter readies a machine to run the block.
func (b *Block) Enter(m *vec.Machine) {
	m.Windows[sharedShadowWindow].Window = vec.NewWindow(0, b.shared.bits)
	m.Words[warp.FilledWord] = 0
	if b.filling.filled {
		m.Words[warp.FilledWord] = 1
	}
}

// shadowAt returns the shadow that holds a warp's address outside global memory, and the offset there.
func (b *Block) shadowAt(space warp.Space, w int, addr uint64) (s *shadow, offset uint64) {
	switch space {
	case warp.Shared:
		return &b.shared, addr
	case warp.Cluster:
		if owner, offset := b.ownerOf(addr); owner != nil {
			return &owner.shared, offset
		}
		return new(shadow), 0
	}
	return &b.local, uint64(w*b.launch.LocalBytes) + addr
}

// party is one of the block's threads at an instruction.
func (b *Block) party(action string, pc hw.VA, w, lane int) report.Party {
	if b.launch.Kernel.inLibrary(pc) {
		pc = cmp.Or(b.callerOf(w, lane), pc)
	}
	return report.Thread(action, b.launch.Kernel.entry, pc, b.launch.Shape, b.index, w*vec.Lanes+lane)
}

// callerOf finds the call that has led a thread into a function that has made no call itself, or else gives 0.
func (b *Block) callerOf(w, lane int) hw.VA {
	const returnAddress = 20 // The calling convention passes it in R20 and R21.
	if b.launch.Shape.Registers < returnAddress+2 {
		return 0
	}
	f := b.warps[w].frame
	low, high := f.Row(warp.GPRSlot(returnAddress))[lane], f.Row(warp.GPRSlot(returnAddress + 1))[lane]
	call := hw.VA(high)<<32 + hw.VA(low) - sass.WordSize
	if b.sourceLine(call) == "" {
		return 0
	}
	return call
}

// unwrittenShared is the origin of a byte of shared memory that an instruction reads.
func (b *Block) unwrittenShared(offset uint64, by report.Party) origin {
	return b.read(fromShared, "", offset-uint64(b.launch.ReservedShared), by)
}
