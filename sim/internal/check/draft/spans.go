package draft

import "math/bits"

// A span is some bytes of one unit, which has this number.
type span struct{ unit, bytes uint64 }

// spansOf lists the bytes that an entry uses. Two lanes that use the same are in two spans, unless all lanes do.
// The list lasts until the next call.
func (d *Desk) spansOf(e *entry) []span {
	start, size := e.start, uint64(e.Size)
	spans, lanes := d.spans[:0], e.Lanes>>lowest(e.Lanes)
	isRun := e.Pattern == broadcast || e.Pattern == contiguous && lanes&(lanes+1) == 0
	if e.Pattern == contiguous {
		size *= uint64(bits.Len32(lanes))
	}
	if isRun && (e.warps == 1 || e.offset(1) == size) {
		d.spans = appendRun(spans, start, size*uint64(e.warps))
		return d.spans
	}
	for n := range e.warps {
		switch offset := e.offset(n); {
		case n > 0 && e.pitch%unitBytes == 0:
			for _, s := range spans[:len(spans)/int(n)] {
				spans = append(spans, span{s.unit + uint64(int64(offset)/unitBytes), s.bytes})
			}
		case isRun:
			spans = appendRun(spans, start+offset, size)
		default:
			spans = d.appendLanes(spans, e, e.base+offset)
		}
	}
	d.spans = spans
	return spans
}

func appendRun(spans []span, start, size uint64) []span {
	end := start + size
	spans = append(spans, span{start / unitBytes, bitsFrom(start, size)})
	for at := start&^(unitBytes-1) + unitBytes; at < end; at += unitBytes {
		spans = append(spans, span{at / unitBytes, bitsFrom(0, end-at)})
	}
	return spans
}

func (d *Desk) appendLanes(spans []span, e *entry, base uint64) []span {
	places, one := d.global.places(e), bitsFrom(0, uint64(e.Size))
	lanes := e.Lanes
	unit, bytes := (base+uint64(places[lowest(lanes)]))/unitBytes, uint64(0)
	for lane, place := range places {
		if lanes>>lane&1 == 0 {
			continue
		}
		at := base + uint64(place)
		mine := one << (at % unitBytes)
		if (at/unitBytes^unit)|bytes&mine != 0 {
			spans = append(spans, span{unit, bytes})
			unit, bytes = at/unitBytes, 0
		}
		bytes |= mine
	}
	return append(spans, span{unit, bytes})
}
