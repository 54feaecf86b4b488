package sass

import "math/rand/v2"

// Random draws an instruction of the form, with [DefaultControl]. It can be encoded, but a card may refuse it.
// Zero registers, PT and small or extreme numbers come often.
func (f *Form) Random(r *rand.Rand) Inst {
	var in Inst
	for {
		w := f.value
		for fl := range f.explained {
			fl.set(&w, randomValue(r, fl))
		}
		for _, m := range f.mods {
			v := r.IntN(len(m.values))
			for !m.values[v].valid {
				v = r.IntN(len(m.values))
			}
			m.set(&w, uint64(v))
		}
		if f.decode(w, &in) {
			in.Control = DefaultControl
			return in
		}
	}
}

func randomValue(r *rand.Rand, f field) uint64 {
	switch r.IntN(8) {
	case 0:
		return 0
	case 1:
		return f.max()
	case 2:
		return 1 << r.IntN(int(f.width())+1)
	case 3, 4:
		if f.width() > 3 {
			return r.Uint64() &^ 3 // A run of registers must be aligned.
		}
	}
	return r.Uint64()
}
