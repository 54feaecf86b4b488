package undefined

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// The actions that findings name.
const (
	reading       = "read"
	usedByBranch  = "branch"
	usedByGuard   = "condition"
	usedByAddress = "address"
	usedByAtomic  = "atomic"
	usedByPrintf  = "printf"
	usedAsResult  = "result"
)

// undefinedAt gives the undefined bits of each word that one lane's access reaches.
func (b *Block) undefinedAt(c *vec.Call, a *warp.Access, lane int) (words [4]uint32) {
	if a.Space != warp.Global {
		return wordsOf(b.shadowBytes(c, a, lane))
	}
	for i := range vec.EachLane(b.global.bytesAt(a.Address(c, lane), a.Size)) {
		words[i/4] |= 0xff << (i % 4 * 8)
	}
	return words
}

// originAt is the origin of an undefined byte that an instruction reads.
func (b *Block) originAt(space warp.Space, addr uint64, pc hw.VA, w, lane int) origin {
	var from origin
	if space == warp.Global {
		from = b.global.page(addr).originAt(addr)
		b.reloaded(from)
	} else {
		s, offset := b.shadowAt(space, w, addr)
		from = s.noteAt(offset).from
	}
	if space == warp.Cluster {
		space, addr = warp.Shared, addr%warp.WindowBytes
	}
	if from.source != 0 {
		return from
	}
	r := &b.lastRead
	if r.pc != pc || r.space != space || !r.Contains(hw.VA(addr), 1) {
		*r = b.firstRead(space, addr, b.party(reading, pc, w, lane))
		r.pc = pc
	}
	return r.from.plus(addr - uint64(r.Base))
}

// A freshRead remembers the source that an instruction reads, since finding it again for each lane would be slow.
type freshRead struct {
	pc    hw.VA
	space warp.Space
	hw.Range
	from origin // of the range's first byte
}

func (b *Block) firstRead(space warp.Space, addr uint64, by report.Party) freshRead {
	const sourceBytes = 1 << 32
	r := freshRead{space: space, Range: hw.Range{Size: sourceBytes}}
	switch space {
	case warp.Global:
		buffer, _, _ := b.space.Buffer(hw.VA(addr))
		skipped := (addr - uint64(buffer.Base)) &^ (sourceBytes - 1)
		r.Range = hw.Range{Base: buffer.Base + hw.VA(skipped), Size: min(buffer.Size-skipped, sourceBytes)}
		r.from = b.inBuffer(r.Base, by)
	case warp.Shared:
		r.Base = hw.VA(b.launch.ReservedShared)
		r.from = b.unwrittenShared(uint64(r.Base), by)
	default:
		r.from = b.read(fromLocal, "", 0, by)
	}
	return r
}

// beforeAtomic reports the lanes among suspects that update undefined memory, and leaves garbage there.
// A word that is partly defined is the neighbourhood of a half or a byte, so updating it is silent.
func (b *Block) beforeAtomic(c *vec.Call, a *warp.Access, pc hw.VA, suspects uint32) {
	definedPage := ^uint64(0)
	for lane := range vec.EachLane(c.Lanes) {
		addr := a.Address(c, lane)
		if a.Space == warp.Global && addr/pageBytes == definedPage {
			continue
		}
		if a.Space == warp.Global && b.global.page(addr) == nil {
			definedPage = addr / pageBytes
			continue
		}
		words := b.undefinedAt(c, a, lane)
		if words == [4]uint32{} {
			continue
		}
		if a.Space == warp.Global && b.spoils() {
			return
		}
		b.leaveGarbage(a, addr, words)
		left := leftUndefined(c, a, lane, words)
		whollyUndefined := words[0] == allBits && (a.Size == 4 || words[1] == allBits)
		initialises := a.Update == vec.AtomicExchange || a.Update == vec.AtomicAnd && a.Kind == warp.Reduction
		if whollyUndefined && !initialises {
			left = [4]uint32{}
			if suspects>>lane&1 != 0 {
				from := b.originAt(a.Space, addr, pc, c.Warp, lane)
				b.report(b.party(usedByAtomic, pc, c.Warp, lane), from, hw.VA(addr))
			}
		}
		for i := range int(a.Size) {
			bits := byte(left[i/4] >> (i % 4 * 8))
			if a.Space != warp.Global {
				b.shadowBytes(c, a, lane)[i] = bits
			} else if bits != 0xff {
				b.global.define(hw.Range{Base: hw.VA(addr) + hw.VA(i), Size: 1})
			}
		}
	}
}

// leftUndefined gives those of the undefined bits that an atomic does not set or clear outright.
func leftUndefined(c *vec.Call, a *warp.Access, lane int, undefined [4]uint32) [4]uint32 {
	for i := range a.Words() {
		switch operand := c.In(a.AddressWords() + i)[lane]; a.Update {
		case vec.AtomicExchange:
			undefined[i] = 0
		case vec.AtomicAnd:
			undefined[i] &= operand
		case vec.AtomicOr:
			undefined[i] &^= operand
		}
	}
	return undefined
}

// leaveGarbage makes the undefined bits at addr hold what a load would give for them.
func (b *Block) leaveGarbage(a *warp.Access, addr uint64, undefined [4]uint32) {
	var data []byte
	if a.Space == warp.Shared {
		data = b.sharedData[addr:]
	} else if a.Space == warp.Cluster {
		owner, offset := b.ownerOf(addr)
		data = owner.sharedData[offset:]
	} else if b.loud(hw.VA(addr)) {
		data = b.space.Fetch(hw.VA(addr))
	}
	for i := range min(len(data), int(a.Size)) {
		bits := byte(undefined[i/4] >> (i % 4 * 8))
		data[i] = data[i]&^bits | garbageAt(addr+uint64(i))&bits
	}
}

// access follows a load, a store or an atomic.
func (t *Tracer) access(site *vec.CallSite, a *warp.Access, lanes uint32) error {
	for _, id := range site.In[:a.AddressWords()] {
		t.use(usedByAddress, t.taints[id], lanes)
	}
	operands := site.In[a.AddressWords():]
	if a.Kind >= warp.Atomic && lanes != 0 {
		t.atomic(a, operands, lanes)
	}
	err := t.step()
	switch {
	case err != nil || lanes == 0 || a.Space == warp.Constant:
	case a.Kind == warp.Load:
		t.load(a, site.Out, lanes)
	case a.Kind == warp.Store && a.Space == warp.Global:
		t.storeToGlobal(a, operands, lanes)
	case a.Kind == warp.Store:
		t.storeToShadow(a, operands, lanes)
	}
	return err
}

// atomic reports undefined operands, but not the undefined neighbours that the loop for a half or a byte passes along.
func (t *Tracer) atomic(a *warp.Access, operands []vec.ID, lanes uint32) {
	c := t.trace.code.Call(t.machine, t.id, t.warp, lanes)
	var reported uint32
	for _, id := range operands {
		taint := t.taints[id]
		var used uint32
		for lane := range vec.EachLane(taint.lanes() & lanes) {
			if taint.bits[lane]&^t.block.undefinedAt(c, a, lane)[0] != 0 || taint.bits[lane] == allBits {
				used |= 1 << lane
			}
		}
		t.use(usedByAtomic, taint, used)
		reported |= used
	}
	t.block.beforeAtomic(c, a, t.pc, lanes&^reported)
}

// load taints the results, and puts garbage in their undefined bits.
func (t *Tracer) load(a *warp.Access, results []vec.ID, lanes uint32) {
	c := &t.machine.Call
	loud := a.Space != warp.Global || t.block.loud(hw.VA(a.Address(c, firstOf(lanes))))
	for lane := range vec.EachLane(lanes) {
		words := t.block.undefinedAt(c, a, lane)
		for i, bits := range words[:len(results)] {
			if bits == 0 || results[i] == 0 {
				continue
			}
			addr := a.Address(c, lane) + 4*uint64(i)
			value := &c.Out(i)[lane]
			if loud {
				*value = *value&^bits | Garbage>>(addr%4*8)&bits
			}
			from := t.block.originAt(a.Space, addr+uint64(firstOf(bits)/8), t.pc, t.warp, lane)
			if a.Signed && a.Size < 4 {
				unused := 32 - 8*a.Size
				*value = uint32(int32(*value<<unused) >> unused)
				bits = uint32(int32(bits<<unused) >> unused)
			}
			taint := t.own(results[i])
			taint.set(lane, bits, from)
			if a.Space != warp.Global && a.Size >= 4 && bits == allBits {
				s, offset := t.block.shadowAt(a.Space, t.warp, addr)
				taint.terms[lane] = uint32(s.noteAt(offset).term)
			}
		}
	}
}

func (t *Tracer) storeToShadow(a *warp.Access, words []vec.ID, lanes uint32) {
	c := &t.machine.Call
	var undefined bool
	for lane := range vec.EachLane(lanes) {
		s, offset := t.block.shadowAt(a.Space, t.warp, a.Address(c, lane))
		shadow := s.bits[offset:][:a.Size]
		clear(shadow)
		for i, id := range words {
			taint := t.taints[id]
			if taint == nil || taint.bits[lane]<<(32-8*min(a.Size, 4)) == 0 {
				continue
			}
			var word [4]byte
			binary.LittleEndian.PutUint32(word[:], taint.bits[lane])
			copy(shadow[4*i:], word[:])
			note := wordNote{from: taint.origin(lane)}
			if a.Size >= 4 {
				note.term = term(taint.terms[lane])
			}
			s.setNote(offset+4*uint64(i), note)
			undefined = true
		}
	}
	if undefined && a.Space != warp.Local {
		t.block.filling.filled = false
		t.block.Enter(t.machine)
	}
	if undefined && a.Space == warp.Local && !t.inPrintf() {
		t.state.lastLocalStore = t.pc
	}
}
