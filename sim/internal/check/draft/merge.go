package draft

import "sync/atomic"

// An openPage is one of which a worker has a bitmap.
type openPage struct {
	*page
	common *[uses]commonBitmap
	use    use
}

// OpenPages counts the bitmaps that Merge has to look at.
func (d *Desk) OpenPages() int { return len(d.open) }

// Merge adds the desk's footprint to the launch's, and reports false if they conflict. All desks may merge at once.
// Each adds its bytes before it looks for the others', so one of any two sees their conflict.
func (d *Desk) Merge() bool {
	var conflicts uint64
	for _, o := range d.open {
		// A block may read what it writes. The write stands for both.
		if written := o.used[writing]; o.use == reading && written != nil {
			for i := range written {
				o.used[reading][i] &^= written[i]
			}
		}
	}
	for _, o := range d.open {
		own := o.used[o.use]
		o.used[o.use] = nil
		// Once a bitmap is common, other workers may add to it.
		mine := *own
		if o.common[o.use].CompareAndSwap(nil, own) {
			d.shown = append(d.shown, &o.common[o.use])
		} else {
			if again := o.common[o.use].Load().add(own); o.use == writing {
				conflicts |= again
			}
			d.spareBitmaps = append(d.spareBitmaps, own)
		}
		for other := range uses {
			if theirs := o.common[other].Load(); theirs != nil && other != o.use {
				conflicts |= theirs.meets(&mine)
			}
		}
	}
	d.open = d.open[:0]
	return conflicts == 0
}

// add sets some bits of a common bitmap. Its result is not 0 if any was set already.
func (b *bitmap) add(own *bitmap) (again uint64) {
	for i, bytes := range own {
		old := atomic.LoadUint64(&b[i])
		if bytes&^old != 0 {
			old = atomic.OrUint64(&b[i], bytes)
		}
		again |= old & bytes
	}
	return again
}

// meets is not 0 if a common bitmap has any of some bits.
func (b *bitmap) meets(own *bitmap) (both uint64) {
	for i, bytes := range own {
		both |= atomic.LoadUint64(&b[i]) & bytes
	}
	return both
}

// dropFootprint forgets what has not been merged.
func (d *Desk) dropFootprint() {
	for _, o := range d.open {
		d.spareBitmaps = append(d.spareBitmaps, o.used[o.use])
		o.used[o.use] = nil
	}
	d.open = d.open[:0]
}

// withdraw takes the desk's bitmaps out of the launch's footprint.
func (d *Desk) withdraw() {
	for _, common := range d.shown {
		common.Store(nil)
	}
	d.shown, d.spareBitmaps = d.shown[:0], d.spareBitmaps[:0]
	d.bitmaps.reset()
}
