package jit

import (
	"math/bits"
	"sync"

	"github.com/doorbell/doorbell/sim/internal/fp"
)

// curveTable is a curve in the form that machine code reads, with two words for each piece.
type curveTable struct {
	*fp.CurveFacts
	// bases has C0, in the curve's unit. Slopes has C1 above the magnitude of C2, which takes bendBits.
	bases, slopes []uint32
	bendBits      uint32
}

var curveTables = sync.OnceValue(func() (tables [fp.Curves]*curveTable) {
	for c := range fp.Curves {
		t := &curveTable{CurveFacts: c.Facts()}
		for _, p := range t.Pieces {
			t.bendBits = max(t.bendBits, uint32(bits.Len32(uint32(max(p.C2, -p.C2)))))
		}
		for _, p := range t.Pieces {
			t.bases = append(t.bases, uint32(p.C0)<<(t.Weight-t.Unit()))
			t.slopes = append(t.slopes, uint32(p.C1<<t.bendBits|max(p.C2, -p.C2)))
		}
		tables[c] = t
	}
	return tables
})
