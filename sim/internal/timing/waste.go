package timing

import (
	"cmp"
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// wastes holds a grid's amount of each kind of waste, by the number of the instruction.
// Sectors count as they are, and all other kinds in cycles of a sub-core.
type wastes [hw.NumWastes][]uint64

func (w *wastes) add(kind hw.WasteKind, number int, amount uint64) {
	byNumber := &w[kind]
	if lack := number + 1 - len(*byNumber); lack > 0 {
		*byNumber = append(*byNumber, make([]uint64, lack)...)
	}
	(*byNumber)[number] += amount
}

func (w *wastes) addAll(more *wastes) {
	for kind, byNumber := range more {
		for number, amount := range byNumber {
			w.add(hw.WasteKind(kind), number, amount)
		}
	}
}

// describeWaste marks the instructions that are waste whatever their operands.
func (o *op) describeWaste() {
	in := o.in
	o.local = o.unit == memoryUnit && in.Traits().Space == trait.Local
	o.convertsDouble = in.Op == sass.F2F && isWide(in)
}

func (x *transaction) blame(kind hw.WasteKind, amount uint64) {
	x.warp.block.ledger.wastes.add(kind, int(x.op.number), amount)
}

// blameGlobal notes an access that touches at least twice the sectors that its bytes fill.
// One that only straddles a boundary is not that.
func (x *transaction) blameGlobal(access record, sectors uint64) {
	needed := ceilDiv(access.bytes(), hw.SectorBytes)
	switch {
	case access.access() >= warp.Atomic:
		x.blame(hw.WasteGlobalAtomics, access.get(lanesField))
	case sectors >= 2*needed && sectors > needed+1 && access&fetchFlag == 0:
		x.blame(hw.WasteSectors, sectors-needed)
	}
}

// blameShared notes an atomic that takes some cycles, or the passes that another access makes beyond the least.
func (x *transaction) blameShared(access record, cycles uint64) {
	if access.access() >= warp.Atomic {
		x.blame(hw.WasteSharedAtomics, cycles*subCores)
	} else {
		x.blame(hw.WasteBanks, access.get(conflictsField)*subCores)
	}
}

// describeWastes fills in a profile's wastes, given the cycles of all the sub-cores that ran the grid.
func (g *Grid) describeWastes(p *hw.LaunchProfile, coreCycles float64) {
	if g.dramWork > 0 {
		moving := (p.DRAMReadSectors + p.DRAMWriteSectors) * g.machine.fabric.dram.port.sector
		p.DRAMLoss = max(1-float64(moving)/float64(g.dramWork), 0)
	}
	for kind, byNumber := range g.wastes {
		if byNumber == nil {
			continue
		}
		total, place := g.kernel.worstPlace(byNumber)
		share := float64(total) / coreCycles
		switch hw.WasteKind(kind) {
		case hw.WasteSectors:
			share = float64(total) / float64(p.Sectors)
		case hw.WasteGlobalAtomics:
			share = p.Busy[hw.ResourceAtomics]
		}
		p.Wastes[kind] = hw.Waste{Share: min(share, 1), Place: place}
	}
}

// worstPlace adds up amounts by instruction, and finds the source line with the most, since a loop may be unrolled.
func (k *kernel) worstPlace(byNumber []uint64) (total uint64, worst string) {
	byPlace := map[string]uint64{}
	for number, amount := range byNumber {
		if amount == 0 {
			continue
		}
		site := &k.sites[number]
		place := cmp.Or(site.Source, fmt.Sprintf("pc %#x `%s`", site.PC, site.Text))
		total += amount
		byPlace[place] += amount
		if byPlace[place] > byPlace[worst] {
			worst = place
		}
	}
	return total, worst
}
