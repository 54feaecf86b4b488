package timing

import (
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A record is one word of a warp's trace, which says what the warp did and not when.
// Its lowest byte is its kind, and the others are fields. A trace is read once, soon after it is written.
type record uint64

type recordKind uint8

const (
	// A step is a run of instructions. The records of their accesses follow it.
	stepRecord recordKind = iota
	// An arrival at the block's barrier, or the warp's exit, comes between two steps.
	arrivalRecord
	exitRecord

	// The rest are accesses. That of global memory is followed by the spans that it touches.
	sharedRecord
	peerRecord
	globalRecord
	invalidateRecord
	indexedRecord
)

func (r record) kind() recordKind { return recordKind(r & kindMask) }

// A field is the place of a byte in a record.
type field uint8

const (
	lanesField field = 8
	// sizeField has the bytes of one lane's access.
	sizeField field = 32
	// passesField counts the trips through the banks.
	passesField field = 40
	// conflictsField counts those of them, in shared memory, that a better layout would avoid.
	conflictsField field = 48
	// spansField counts the spans that follow, or the sectors of an indexed access.
	// turnsField is how many of an atomic's lanes meet on a word.
	spansField field = 48
	turnsField field = 56
)

func (f field) holding(n uint64) record { return record(n) << f }

func (r record) get(f field) uint64 { return uint64(r>>f) & 0xff }

// The byte of an access's kind also has the [warp.AccessKind] and some flags.
const (
	kindMask        = 7
	accessKindShift = 3
	// farFlag marks an access that is strong beyond its block.
	farFlag record = 1 << 5
	// fetchFlag marks a load of texels, and tapFlag one whose offset is no later than that of the access before.
	fetchFlag record = 1 << 6
	tapFlag   record = 1 << 7
)

func (r record) access() warp.AccessKind { return warp.AccessKind(r >> accessKindShift & 3) }

func (r record) bytes() uint64 { return r.get(lanesField) * r.get(sizeField) }

const leftShift, opShift = 16, 32

// left is how many instructions of the step follow its first, or follow the one that makes an access.
func (r record) left() uint16 { return uint16(r >> leftShift) }

// op is the number of a step's first instruction.
func (r record) op() int { return int(r >> opShift) }

// spanOf is the record of some sectors of a line.
func spanOf(line uint64, sectors sectorSet) record {
	return record(line<<sectorsPerLine) | record(sectors)
}

func (r record) line() uint64 { return uint64(r >> sectorsPerLine) }

func (r record) sectors() sectorSet { return sectorSet(r) & allSectors }

// address is that of a span's first sector.
func (r record) address() uint64 {
	return r.line()*lineBytes + uint64(bits.TrailingZeros8(uint8(r.sectors()))%sectorsPerLine)*hw.SectorBytes
}

func countSectors(spans []record) (sectors uint64) {
	for _, span := range spans {
		sectors += span.sectors().count()
	}
	return sectors
}
