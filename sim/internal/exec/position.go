package exec

import "github.com/doorbell/doorbell/hw"

// Position is where one thread of an unfinished grid is, between slices.
// It is false if no block is resident, and no draft has given one up.
func (g *Grid) Position() (hw.Site, bool) {
	if len(g.waiting) == 0 {
		return g.abandoned.site, g.abandoned.work > 0 && g.abandoned.index >= g.started
	}
	return g.waiting[0].unfinished().Position(), true
}

// Position is where a thread of the block is. It picks one that can run, since those at a barrier only wait for it.
func (b *Block) Position() hw.Site {
	w := firstOf(b.alive)
	if b.steppable != 0 {
		w = firstOf(b.steppable)
	}
	at := b.warps[w].at
	for _, gangs := range [][]gang{b.later, b.ready} {
		if n := len(gangs); n > 0 {
			w, at = firstOf(gangs[n-1].warps), gangs[n-1].at
		}
	}
	return b.site(w, firstOf(b.Lanes(w)), at.addr)
}
