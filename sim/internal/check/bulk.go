package check

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/tensormap"
	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/idiom"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A landing is some shared memory that a copy reads or writes until its mbarrier's phase ends.
type landing struct {
	owner *block
	bytes hw.Range
	use   vec.Use
}

// Bulk implements [exec.Hook]. A bulk copy reports its source, its destination, and then any mbarrier.
func (w *Work) Bulk(at exec.Where, space warp.Space, addr uint64, size uint32, use vec.Use) {
	b := w.block(at.Block)
	v, idioms := &b.visit, w.kernel.At(at.PC)
	v.start(&at, space)
	if space == warp.Cluster {
		v.owner = b.peer(warp.RankOf(uint32(addr)))
		addr %= warp.WindowBytes
	}
	bytes := hw.Range{Base: hw.VA(addr), Size: uint64(size)}
	isCopy := idioms.Has(idiom.BulkCopy | idiom.FromRegisters)
	switch {
	case !isCopy && v.shared:
		v.useMbarrier(bytes, use, idioms)
		return
	case v.shared && use == vec.Synchronising:
		v.deliver(bytes, idioms)
		return
	case v.shared && (use == vec.Writing || idioms.Has(idiom.WithinCluster)):
		b.landings = append(b.landings, landing{v.owner, bytes, use}) // Their stamp depends on the mbarrier.
		return
	case v.shared:
		v.SetStamp(b.order.CopyStamp(v.warp))
	case isCopy && use == vec.Writing:
		v.SetStamp(b.order.StoreStamp(v.warp))
	}
	v.addCopied(bytes, use, idioms)
}

// deliver adds the landings of the copy in hand, which an mbarrier counts.
func (v *visit) deliver(mbarrier hw.Range, idioms idiom.Set) {
	b, receiver := v.block, v.owner
	at, tags := receiver.mbarrierAt(uint64(mbarrier.Base)), v.Tags
	v.SetStamp(receiver.order.Deliver(at))
	if receiver != b {
		tags |= fromPeer
		// The other block must have set its mbarrier up by now.
		v.Tags = tags
		v.addArrival(mbarrier)
		b.order.SignalPeer(v.warp, &receiver.order, at)
	}
	for _, l := range b.landings {
		v.owner, v.Tags = l.owner, tags
		v.addCopied(l.bytes, l.use, idioms)
	}
	if n := len(b.landings); receiver != b && n > 0 {
		v.callOn(b.landings[n-1].bytes.Base)
	}
	b.landings = b.landings[:0]
}

// addCopied adds some bytes that a call reads or writes.
func (v *visit) addCopied(bytes hw.Range, use vec.Use, idioms idiom.Set) {
	if idioms.Has(idiom.BulkCopy) {
		v.Tags |= bulk
	}
	v.owner.copying = v.owner.copying || v.shared
	switch {
	case use == vec.Reading:
		v.Class = shadow.Read
	case use == vec.Synchronising:
		v.Class = shadow.StrongWrite
		v.Tags |= strong | atomic
	case idioms.Has(idiom.BulkReduction):
		v.Class = shadow.StrongWrite
		v.Tags |= strong | atomic | blind
	default:
		v.Class = shadow.Write
	}
	v.addRange(bytes)
}

// TensorMap implements [exec.Hook].
func (w *Work) TensorMap(at exec.Where, addr uint64, use vec.Use) {
	b := w.block(at.Block)
	if use == vec.Synchronising {
		b.order.AcquireMap(at.Warp, addr)
		return
	}
	v := &b.visit
	v.start(&at, warp.Global)
	v.tensorMap = addr
	v.Tags |= bulk
	v.addRange(hw.Range{Base: hw.VA(addr), Size: tensormap.UsedBytes})
}

// useMbarrier handles an instruction of sm_90 or later. A test of a phase reports a read only if it passes.
func (v *visit) useMbarrier(bytes hw.Range, use vec.Use, idioms idiom.Set) {
	b := v.block
	at := v.owner.mbarrierAt(uint64(bytes.Base))
	if v.owner != b {
		defer v.callOn(bytes.Base)
	}
	switch {
	case idioms.Has(idiom.Exchange): // It sets the mbarrier up, which no other thread may use meanwhile.
		v.Class = shadow.Write
		v.addRange(bytes)
	case use == vec.Reading:
		b.order.Await(v.warp, at)
	case idioms.Has(idiom.PhaseTest):
		v.Class = shadow.StrongRead
		v.Tags |= strong
		v.addRange(bytes)
	default:
		v.addArrival(bytes)
		v.arrive(at, idioms)
	}
}

// An arrival is one lane's, at an mbarrier.
type arrival struct {
	owner    *block
	pc, addr hw.VA
	stamp    causality.Stamp
	lane     int
}

// addArrival lets one record stand for the lanes of an instruction that arrive at the same mbarrier.
func (v *visit) addArrival(mbarrier hw.Range) {
	next := v.arrived
	next.lane++
	v.arrived = arrival{v.owner, v.pc, mbarrier.Base, v.Stamp(), lowest(v.Active)}
	if v.arrived == next {
		return
	}
	v.Class, v.arrives = shadow.StrongWrite, true
	v.Tags |= strong | atomic
	v.addRange(mbarrier)
	v.arrives = false
}

func (b *block) mbarrierAt(addr uint64) causality.Mbarrier {
	word := binary.LittleEndian.Uint64(b.source.Shared()[addr:])
	return causality.Mbarrier{Addr: addr, Parity: word>>63 != 0, Phased: true}
}

func (v *visit) addRange(bytes hw.Range) {
	b := v.owner
	if !v.shared {
		v.checkRivalsAt(bytes, lowest(v.Active))
		if f := v.launch.fork; f != nil {
			f.addRange(v, bytes)
		} else {
			v.launch.c.history().AddRange(&v.Access, bytes)
		}
		return
	}
	if v.launch.sifts() {
		v.launch.fork.needsJudge()
		return
	}
	if len(b.clashes.byWord) > 0 {
		v.settleClashesAt(bytes)
	}
	b.addDeferred()
	b.shared.AddRange(&v.Access, bytes)
}
