package vec

func (b *Builder) read(kind Kind, s Slot, uniform bool) ID {
	st := b.slots.at(s)
	if st.value == 0 {
		st.value = b.push(Op{Kind: kind, Uniform: uniform, Imm: uint32(s)})
	}
	st.needed = st.needed || st.store == 0 || st.store < b.checkpoint
	return st.value
}

func (b *Builder) write(kind Kind, s Slot, value, stored ID) {
	st := b.slots.at(s)
	if st.value == value {
		return
	}
	b.withdrawWrite(*st)
	store := b.push(Op{Kind: kind, Args: [3]ID{stored}, Imm: uint32(s)})
	*st = slotState{slot: s, value: value, store: store, needed: st.needed}
}

// Row is a row of the frame.
func (b *Builder) Row(s Slot) V { return V{b.read(FrameRow, s, false)} }

// WholeRow is a row of the frame, defined in the inactive lanes too.
func (b *Builder) WholeRow(s Slot) V {
	v := b.Row(s)
	if b.whole || b.slots.at(s).store == 0 {
		return v
	}
	return b.Select(b.Active(), v, V{b.push(Op{Kind: FrameRow, Imm: uint32(s)})})
}

// SetRow writes the active lanes of a row.
func (b *Builder) SetRow(s Slot, v V) { b.write(SetRow, s, v.id, v.id) }

// Word is a word of the frame, in every lane.
func (b *Builder) Word(s Slot) V { return V{b.read(FrameWord, s, true)} }

// SetWord writes a word of the frame: the value of the first active lane.
func (b *Builder) SetWord(s Slot, v V) {
	v = b.First(b.Active(), v)
	b.write(SetWord, s, v.id, v.id)
}

// Mask is a word of the frame, a bit for each lane.
func (b *Builder) Mask(s Slot) M { return M{b.read(FrameMask, s, false)} }

// SetMask writes the active lanes' bits of a word.
func (b *Builder) SetMask(s Slot, m M) {
	stored := m
	if !b.whole {
		// Earlier writes kept the inactive bits, so any read of the frame has them.
		old := M{b.share(Op{Kind: FrameMask, Imm: uint32(s)})}
		stored = b.MaskSelect(b.Active(), m, old)
	}
	b.write(SetMask, s, m.id, stored.id)
}

// Flag is a word of the frame that holds the same truth value for all lanes.
func (b *Builder) Flag(s Slot) M { return M{b.read(FrameMask, s, true)} }

// SetFlag writes a flag: whether m holds in any active lane.
func (b *Builder) SetFlag(s Slot, m M) {
	if !b.op(m.id).Uniform {
		m = b.Any(m)
	}
	b.write(SetMask, s, m.id, m.id)
}

// Discard drops the pending write of each slot that nothing will read.
func (b *Builder) Discard(dead func(Slot) bool) {
	for _, st := range b.slots.states {
		if st.store != 0 && dead(st.slot) {
			b.withdrawWrite(st)
		}
	}
}

// Active holds in the lanes that run.
func (b *Builder) Active() M {
	if b.whole {
		return b.True()
	}
	return b.Mask(ActiveSlot)
}
