package timing

import "slices"

// A calendar hands out a shared resource's time. SMs are simulated one after
// another for a quantum each, so they ask out of order: a queue would make the
// later ones wait behind requests from their future.
type calendar struct {
	sector tick // This is how long one sector takes.
	base   Cycle
	// used says how much of each period from base on is booked.
	used []uint32
	// The periods from solid to before open are known to be full.
	solid, open int
}

const (
	periodCycles = 32
	periodTicks  = periodCycles * ticksPerCycle
)

// book finds time for some work from t on, and returns when it starts. Nothing is asked for before horizon again.
func (c *calendar) book(horizon, t Cycle, work tick) Cycle {
	i := int((t - c.base) / periodCycles)
	if c.solid <= i && i < c.open {
		i = c.open
	}
	if i >= len(c.used) || tick(c.used[i])+work >= periodTicks {
		return c.spread(horizon, t, work)
	}
	start := c.base + Cycle(i)*periodCycles + tick(c.used[i])/ticksPerCycle
	c.used[i] += uint32(work)
	return max(start, t)
}

// spread is book for work that may not fit in one period.
func (c *calendar) spread(horizon, t Cycle, work tick) Cycle {
	if past := int((horizon - c.base) / periodCycles); past >= len(c.used) {
		// Starting afresh also makes a launch's cycles independent of when it starts.
		*c = calendar{sector: c.sector, base: horizon, used: c.used[:0]}
	} else if past > 64 && past > len(c.used)/2 {
		c.base, c.used = c.base+Cycle(past)*periodCycles, slices.Delete(c.used, 0, past)
		c.solid, c.open = max(c.solid-past, 0), max(c.open-past, 0)
	}
	first := int((t - c.base) / periodCycles)
	i, start := first, Never
	for {
		if c.solid <= i && i < c.open {
			first, i = min(first, c.solid), c.open
		}
		for i >= len(c.used) {
			c.used = append(c.used, 0)
		}
		used := tick(c.used[i])
		taken := min(work, periodTicks-used)
		if taken > 0 {
			start = min(start, c.base+Cycle(i)*periodCycles+used/ticksPerCycle)
		}
		c.used[i] += uint32(taken)
		work -= taken
		if work == 0 {
			break
		}
		i++
	}
	if i > first && i >= c.open {
		c.solid, c.open = first, i
	}
	return max(start, t)
}

// move books time for some sectors, at least one.
func (c *calendar) move(horizon, t Cycle, sectors uint64) Cycle {
	return c.book(horizon, t, sectors*c.sector)
}
