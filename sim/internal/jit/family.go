package jit

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A family is a set of loads that differ only in their offsets, as those of an unrolled loop
// over a tile do. Their lanes are scouted once. If each piece reads close together,
// every load is then one permutation, with no call and no check.
type family struct {
	least, most int32 // offsets
	members     []*member
	unread      int // loads still to come
	// distances and spans are what the scout leaves.
	distances, spans operand
}

type member struct {
	*family
	*vec.Access
	// epoch counts the calls before it that a load must not pass.
	epoch int
	run   *run
}

// A run is a group of members whose bytes lie so close that one gather reads for all, as with the fields of a struct.
type run struct {
	start, end int32
	rows       []operand
	unread     int
}

type familyKey struct {
	lanes, lo, hi vec.ID
	size          uint8
	skew          int32
	window        vec.WindowRef
}

const (
	// maxSpread keeps a family's offsets close enough to lie in one buffer.
	maxSpread = 1 << 20
	runBytes  = 16
	// gatherBaseAt is where in the spans row the scout leaves the window's memory.
	gatherBaseAt = 8 * maxPieces
)

// findFamilies gives each call that is in a family its place there.
func findFamilies(p *vec.Program, groups func(*vec.Access) bool) []*member {
	members := make([]*member, len(p.Calls))
	if len(p.Calls) < 2 {
		return members
	}
	open, epoch := map[familyKey]*family{}, 0
	for i := range p.Ops {
		op := &p.Ops[i]
		if op.Kind == vec.Write {
			epoch++
		}
		if op.Kind != vec.Invoke {
			continue
		}
		site := &p.Calls[op.Imm]
		a := site.Access
		loads := a != nil && groups(a) && !a.Store && a.Update == vec.NoUpdate
		if loads {
			skew := a.Offset & int32(a.Size-1)
			key := familyKey{lanes: op.Args[0], lo: site.In[0], size: a.Size, skew: skew, window: a.Window}
			if a.Wide { // the first load's window serves for all
				key.hi, key.window = site.In[1], vec.WindowRef{}
			}
			f := open[key]
			if f == nil || int64(max(f.most, a.Offset))-int64(min(f.least, a.Offset)) > maxSpread {
				f = &family{least: a.Offset, most: a.Offset}
				open[key] = f
			}
			if a.Ordered {
				epoch++
			}
			members[op.Imm] = &member{family: f, Access: a, epoch: epoch}
			f.least, f.most = min(f.least, a.Offset), max(f.most, a.Offset)
			f.members = append(f.members, members[op.Imm])
		}
		if !loads || a.Ordered {
			epoch++
		}
	}
	for i, m := range members {
		if m != nil && len(m.members) == 1 {
			members[i] = nil
		} else if m != nil && m.run == nil {
			m.findRuns()
		}
	}
	return members
}

func (f *family) findRuns() {
	slices.SortFunc(f.members, func(a, b *member) int { return cmp.Or(a.epoch-b.epoch, cmp.Compare(a.Offset, b.Offset)) })
	for i, m := range f.members {
		end := m.Offset + int32(m.Size)
		if before := f.members[max(i-1, 0)]; i > 0 && before.epoch == m.epoch && end-before.run.start <= runBytes {
			m.run = before.run
		} else {
			m.run = &run{start: m.Offset}
		}
		m.run.end = end
		m.run.unread++
	}
	f.unread = len(f.members)
}

// size is what the run's gather reads: 4, 8 or 16 bytes.
func (r *run) size() int {
	size := 4
	for size < int(r.end-r.start) {
		size *= 2
	}
	return size
}

// loadInFamily emits a load whose address is in the rows, and which falls back on alone.
func (g *generator) loadInFamily(m *member, results []vec.ID, lanes operand, address, out []operand, alone func()) {
	if m.unread == len(m.members) {
		m.distances, m.spans = g.takeRow(), g.takeRow()
		g.host.scout(m, lanes, address)
	}
	leads := m.run.rows == nil
	for len(m.run.rows) < m.run.size()/4 {
		m.run.rows = append(m.run.rows, g.takeRow())
	}
	// A result goes straight to registers if a few are enough.
	var regs [4][maxPieces]reg
	inRegisters := len(out)*g.pieces() <= 2*maxPieces
	each := func(fetch func(dst reg, word, piece int)) {
		for piece := range g.pieces() {
			for word, id := range results {
				if id == 0 {
					continue
				}
				if !inRegisters {
					fetch(passingVec, word, piece)
					g.host.store(g.piece(out[word], piece), passingVec)
					continue
				}
				if regs[word][piece] == 0 {
					regs[word][piece] = g.claim(id, piece)
					g.values[id].stored = 0
				}
				fetch(regs[word][piece], word, piece)
			}
		}
	}
	if inRegisters {
		each(func(reg, int, int) {}) // Claiming may spill, so it must come before the code branches.
	}
	done, size := g.newLabel(), int(m.Size)
	g.host.seldomIfApart(m, done, func() {
		g.host.seldomIfOutside(m, done, func() {
			alone()
			if inRegisters {
				each(func(dst reg, word, piece int) { g.host.move(dst, g.piece(out[word], piece)) })
			}
		})
		if leads {
			g.host.gatherRun(m, lanes)
		}
		distance := int(m.Offset - m.run.start)
		each(func(dst reg, word, piece int) {
			g.host.move(dst, g.piece(m.run.rows[distance/4+word], piece))
			g.host.extendAt(dst, distance, size, m.Signed)
		})
	})
	current := -1
	each(func(dst reg, word, piece int) {
		if piece != current {
			current = piece
			g.host.findNear(m, piece)
		}
		g.host.loadNear(m, dst, word)
	})
	g.host.bind(done)
	m.run.unread--
	if m.run.unread == 0 {
		g.giveRows(m.run.rows...)
	}
	m.unread--
	if m.unread == 0 {
		g.giveRows(m.distances, m.spans)
	}
}
