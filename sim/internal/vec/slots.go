package vec

// slotState is what a program has done with a slot so far.
type slotState struct {
	slot  Slot
	value ID
	store ID // This is the latest write, which a later one makes needless.
	// settled says that a checkpoint depends on that write, and needed that the slot has been read since.
	settled, needed bool
}

// A slotTable has the state of each slot that a program names. A Go map is too slow for this.
type slotTable struct {
	states []slotState
	// numbers has one more than the place of each word's state, or zero.
	numbers []uint16
}

// at gives a slot's state, which stays in place until another slot is first named.
func (t *slotTable) at(s Slot) *slotState {
	word := int(s / 4)
	if word >= len(t.numbers) {
		t.numbers = append(t.numbers, make([]uint16, word+1-len(t.numbers))...)
	}
	if t.numbers[word] == 0 {
		t.states = append(t.states, slotState{slot: s})
		t.numbers[word] = uint16(len(t.states))
	}
	return &t.states[t.numbers[word]-1]
}

func (t *slotTable) clear() {
	for _, st := range t.states {
		t.numbers[st.slot/4] = 0
	}
	t.states = t.states[:0]
}
