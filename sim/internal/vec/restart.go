package vec

import "slices"

// A call may abandon a program, for another that does the same instructions more slowly. That one starts
// again from the latest checkpoint, so the frame must still hold what the program has read since then.

// MayAbandon says that one of the calls so far may abandon the program.
func (b *Builder) MayAbandon() { b.lastExit = ID(b.Len()) }

// Checkpoint makes the writes so far take effect, except those of slots that nothing will read.
func (b *Builder) Checkpoint(dead func(Slot) bool) {
	b.delayWrites()
	for i := range b.slots.states {
		st := &b.slots.states[i]
		st.settled = st.settled || st.store != 0 && !dead(st.slot)
		st.needed = false
	}
	b.checkpoint = ID(b.Len())
}

// delayWrites moves the writes that would spoil a restart past the calls that may abandon the program.
func (b *Builder) delayWrites() {
	if b.lastExit <= b.checkpoint {
		return
	}
	var early []ID
	for _, st := range b.slots.states {
		if st.needed && st.store >= b.checkpoint && st.store < b.lastExit && b.op(st.store).Kind != 0 {
			early = append(early, st.store)
		}
	}
	slices.Sort(early)
	for _, id := range early {
		store := *b.op(id)
		*b.op(id) = Op{}
		b.slots.at(Slot(store.Imm)).store = b.push(store)
	}
}

// Calls counts the calls so far. A call's number is the count just before it was added.
func (b *Builder) Calls() int { return len(b.prog.Calls) }

// withdrawWrite drops a slot's latest write, unless a checkpoint depends on it.
func (b *Builder) withdrawWrite(st slotState) {
	if st.settled {
		b.op(st.store).ForRestart = true
	} else {
		*b.op(st.store) = Op{}
	}
}
