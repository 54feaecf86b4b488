package timing

// A lastStore is a warp's latest store of parts of sectors: its first span, and when it had its turn in L1.
type lastStore struct {
	span record
	at   Cycle
}

// joinsLastStore reports whether a store fills in more of the sectors that its warp has just written in part, as when
// each lane stores the fields of a structure. On an H100 such stores reach L2 as one, unless they have many lines.
func (x *transaction) joinsLastStore(spans []record) bool {
	const mostLines, longestWait = 8, 256
	if !x.demand.has(writingPart) || len(spans) > mostLines {
		return false
	}
	last := &x.warp.lastStore
	if last.span == spans[0] && x.start < last.at+longestWait {
		return true
	}
	*last = lastStore{spans[0], x.start}
	return false
}

// linkTicks is how long a request for some sectors holds the SM's link to L2.
func (c *costs) linkTicks(d demand, sectors uint64) tick {
	if d.has(reading) {
		return sectors * c.link
	}
	return max(sectors, c.leastStore) * c.storeLink
}

// mirror makes room for the copy of a written line in the other half of a split L2, and returns when there is.
func (f *fabric) mirror(g *Grid, number uint64, t Cycle) Cycle {
	const unusedBit = 1 << (lineNumberBits - 1)
	return f.allocate(g, &request{number: number ^ unusedBit}, t).at(t)
}
