package timing

import (
	"encoding/binary"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
)

// An estimate leaves buffers wrong. That matters to a later launch's time only
// if their contents steer it, so the first block of each launch is followed to
// see which buffers reach its branches and addresses.

type bufferState uint8

const (
	written bufferState = 1 << iota
	incomplete
)

// buffers has the state of each buffer, by its address.
type buffers struct {
	memory Memory
	states map[hw.VA]bufferState
}

// A bufferSet has a bit for each of a launch's buffers. The last bit stands for all that are left over.
type bufferSet uint64

const allBuffers = ^bufferSet(0)

func bufferBit(i int) bufferSet { return 1 << min(i, 63) }

// uses is what a launch does with its buffers.
type uses struct {
	memory Memory
	bases  []hw.VA
	// polled buffers are read by atomics or strong loads, as those are that blocks communicate through.
	loaded, stored, polled, steering bufferSet
}

func (b *buffers) usesOf(arguments []byte) *uses {
	u := &uses{memory: b.memory}
	for ; len(arguments) >= 8; arguments = arguments[8:] {
		u.at(hw.VA(binary.LittleEndian.Uint64(arguments)))
	}
	return u
}

func (u *uses) at(addr hw.VA) bufferSet {
	base, _, ok := u.memory.Lookup(addr)
	if !ok {
		return 0
	}
	i := slices.Index(u.bases, base)
	if i < 0 {
		i, u.bases = len(u.bases), append(u.bases, base)
	}
	return bufferBit(i)
}

// anyIs reports whether one of some buffers is in a state.
func (b *buffers) anyIs(u *uses, set bufferSet, state bufferState) bool {
	for i, base := range u.bases {
		if set&bufferBit(i) != 0 && b.states[base]&state != 0 {
			return true
		}
	}
	return false
}

// ran marks a launch's outputs: all that it was not seen only to read.
func (b *buffers) ran(u *uses, inPart bool) {
	state := written
	if inPart || b.anyIs(u, u.loaded, incomplete) {
		state |= incomplete
	}
	for i, base := range u.bases {
		if (u.stored|^u.loaded)&bufferBit(i) != 0 {
			b.states[base] |= state
		}
	}
}

func (b *buffers) copied(c Copy) {
	dst, _, _ := b.memory.Lookup(c.Dst.Base)
	if src, _, ok := b.memory.Lookup(c.Src.Base); ok {
		b.states[dst] |= b.states[src]
	}
}

// influence says from which buffers each value of a block comes.
type influence struct {
	*uses
	registers [][hazard.NumSlots]bufferSet // by warp
	// private covers shared and local memory.
	private bufferSet
	left    int
}

func newInfluence(u *uses, warps int) *influence {
	const instructions = 1 << 17 // enough to see what a kernel does, and little of an estimate's time
	return &influence{uses: u, registers: make([][hazard.NumSlots]bufferSet, warps), left: instructions}
}

// follow is told of each instruction that has run, and reports whether to go on.
func (f *influence) follow(w *warpState, o *op, x *transaction) bool {
	registers, in := &f.registers[w.index], o.in
	var from bufferSet
	for _, a := range in.Hazard.Uses() {
		from |= registers[a.Slot]
	}
	switch {
	case in.Hazard.Unit == trait.Branch:
		f.steering |= from
	case o.effect == multiplies:
		from |= f.private
	case o.unit != memoryUnit, in.Op == sass.SHFL:
	case x.address == 0:
		if len(in.Dst()) == 0 {
			f.private |= from
		}
		from |= f.private
	default:
		for _, src := range in.Src() {
			if src.Kind == sass.Mem && src.Reg != sass.Zero {
				f.steering |= registers[src.Reg]
			}
		}
		buffer := f.at(x.address)
		if x.demand.has(reading) {
			from |= buffer
			f.loaded |= buffer
		}
		if x.demand.has(writing) {
			f.stored |= buffer
		}
		if x.demand.has(polling) {
			f.polled |= buffer
		}
		if o.effect == copiesAsync {
			f.private |= from
		}
	}
	for _, a := range in.Hazard.Defs() {
		if in.Guard.IsTrue() {
			registers[a.Slot] = 0
		}
		registers[a.Slot] |= from
	}
	f.left--
	return f.left > 0
}
