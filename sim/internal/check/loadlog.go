package check

import (
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A loadLog packs each global load as a header and its addresses, less
// the base: one for each lane if they are scattered, and otherwise the first.
type loadLog struct {
	chunks [][]uint32
	used   int
}

const (
	loggedAgent = iota
	loggedTick
	loggedForm // site, size<<16, pattern<<24
	loggedLanes
	loggedBaseLo
	loggedBaseHi
	loggedHeader

	loggedWords   = loggedHeader + hw.WarpSize
	logChunkWords = 1 << 12
)

func (l *loadLog) add(agent, tick, form, lanes uint32, base uint64, lo *vec.Row) {
	if l.used == 0 || len(l.chunks[l.used-1])+loggedWords > logChunkWords {
		if l.used == len(l.chunks) {
			l.chunks = append(l.chunks, make([]uint32, 0, logChunkWords))
		}
		l.chunks[l.used] = l.chunks[l.used][:0]
		l.used++
	}
	chunk := &l.chunks[l.used-1]
	at, n := len(*chunk), 1
	e := (*[loggedWords]uint32)((*chunk)[at : at+loggedWords])
	e[loggedAgent], e[loggedTick], e[loggedForm], e[loggedLanes] = agent, tick, form, lanes
	e[loggedBaseLo], e[loggedBaseHi] = uint32(base), uint32(base>>32)
	switch addresses := (*vec.Row)(e[loggedHeader:]); {
	case warp.Pattern(form>>24) != warp.Scattered:
		addresses[0] = lo[lowest(lanes)]
	case lanes == vec.AllLanes:
		*addresses, n = *lo, hw.WarpSize
	default:
		for n = 0; lanes != 0; lanes, n = lanes&(lanes-1), n+1 {
			addresses[n%hw.WarpSize] = lo[lowest(lanes)]
		}
	}
	*chunk = (*chunk)[:at+loggedHeader+n]
}

// each unpacks the loads, all but their PC and Warp.
func (l *loadLog) each(visit func(agent, tick uint32, site uint16, a *access)) {
	a := &access{Space: warp.Global, Kind: warp.Load, Lo: new(vec.Row), Hi: new(vec.Row)}
	for _, words := range l.chunks[:l.used] {
		for len(words) > 0 {
			form, base, addresses := words[loggedForm], wide(words[loggedBaseHi], words[loggedBaseLo]), words[loggedHeader:]
			a.Size, a.Pattern, a.Lanes = uint8(form>>16), warp.Pattern(form>>24), words[loggedLanes]
			for lane := range vec.EachLane(a.Lanes) {
				addr := base + uint64(addresses[0])
				switch a.Pattern {
				case warp.Scattered:
					addresses = addresses[1:]
				case warp.Contiguous:
					addr += uint64(lane-lowest(a.Lanes)) * uint64(a.Size)
				}
				a.Lo[lane], a.Hi[lane] = uint32(addr), uint32(addr>>32)
			}
			visit(words[loggedAgent], words[loggedTick], uint16(form), a)
			if words = words[loggedHeader+1:]; a.Pattern == warp.Scattered {
				words = words[bits.OnesCount32(a.Lanes)-1:]
			}
		}
	}
}
