package sass

import (
	"encoding/binary"
	"fmt"
)

// WordSize is the size of every instruction, in bytes.
const WordSize = 16

// Word is one encoded instruction. Bit 0 is the low bit of Lo.
type Word struct{ Lo, Hi uint64 }

// ReadWord returns the Word in the first [WordSize] bytes of b.
func ReadWord(b []byte) Word {
	return Word{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:])}
}

// Put stores w in the first [WordSize] bytes of b.
func (w Word) Put(b []byte) {
	binary.LittleEndian.PutUint64(b[8:], w.Hi)
	binary.LittleEndian.PutUint64(b, w.Lo)
}

// Append appends w's bytes to b.
func (w Word) Append(b []byte) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, w.Lo), w.Hi)
}

// String gives w as one 128-bit number.
func (w Word) String() string { return fmt.Sprintf("0x%016x%016x", w.Hi, w.Lo) }

func (w Word) or(v Word) Word     { return Word{w.Lo | v.Lo, w.Hi | v.Hi} }
func (w Word) and(v Word) Word    { return Word{w.Lo & v.Lo, w.Hi & v.Hi} }
func (w Word) andNot(v Word) Word { return Word{w.Lo &^ v.Lo, w.Hi &^ v.Hi} }

// A span is a run of at most 64 bits in a Word.
type span struct{ lo, width uint8 }

func (s span) get(w Word) uint64 {
	v := w.Hi >> (s.lo & 63)
	if s.lo < 64 {
		v = w.Lo>>s.lo | w.Hi<<(64-s.lo)
	}
	return v & (1<<s.width - 1)
}

// place returns the Word that has the low bits of v in s and zero elsewhere.
func (s span) place(v uint64) Word {
	v &= 1<<s.width - 1
	if s.lo >= 64 {
		return Word{Hi: v << (s.lo - 64)}
	}
	return Word{v << s.lo, v >> (64 - s.lo)}
}

// A field is a value stored in one span, or split over two. The zero field
// holds no bits and reads as zero.
type field struct{ low, high span }

func bit(n uint8) field          { return bits(n, 1) }
func bits(lo, width uint8) field { return field{low: span{lo, width}} }

// then continues f's value in the bits of g.
func (f field) then(g field) field { return field{f.low, g.low} }

func (f field) width() uint8  { return f.low.width + f.high.width }
func (f field) present() bool { return f.low.width != 0 }
func (f field) max() uint64   { return 1<<f.width() - 1 }
func (f field) mask() Word    { return f.place(f.max()) }

func (f field) get(w Word) uint64 {
	if f.high.width == 0 {
		return f.low.get(w)
	}
	return f.low.get(w) | f.high.get(w)<<f.low.width
}

func (f field) place(v uint64) Word { return f.low.place(v).or(f.high.place(v >> f.low.width)) }

func (f field) set(w *Word, v uint64) { *w = w.andNot(f.mask()).or(f.place(v)) }

func b2u(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
