package vec

import "github.com/doorbell/doorbell/sim/internal/fp"

// An Update is the primitive by which an atomic makes its new value.
type Update uint8

// The updates, from the old value and the operands x and y. All take 4 or 8 bytes unless said otherwise.
const (
	NoUpdate Update = iota
	AtomicAdd
	AtomicAnd
	AtomicOr
	AtomicXor
	AtomicMinS
	AtomicMaxS
	AtomicMinU
	AtomicMaxU
	AtomicInc         // old + 1, or 0 once old has reached x
	AtomicDec         // old - 1, or x if old is 0 or above x
	AtomicExchange    // x
	AtomicCompareSwap // y if old is x

	AtomicFloatAdd
	AtomicFlushedAdd // 4 bytes: denormals count as zero
	AtomicHalfAdd    // 4 bytes: a pair of FP16
	AtomicBFloatAdd  // 4 bytes: a pair of BF16

	// Updates bounds them.
	Updates
)

// Operands counts those that the update takes.
func (u Update) Operands() int {
	if u == AtomicCompareSwap {
		return 2
	}
	return 1
}

// An UpdateFunc gives an atomic's new value. Words come zero-extended, and the result is cut to size.
type UpdateFunc func(old, x, y uint64) uint64

// Func is the portable definition of the update, on so many bytes.
func (u Update) Func(size uint8) UpdateFunc {
	sign := uint64(1) << (8*size - 1)
	switch {
	case u == AtomicMinS:
		return func(old, x, _ uint64) uint64 { return min(old^sign, x^sign) ^ sign }
	case u == AtomicMaxS:
		return func(old, x, _ uint64) uint64 { return max(old^sign, x^sign) ^ sign }
	case u == AtomicFloatAdd && size == 8:
		return addDoubles
	}
	return updates[u]
}

var updates = [Updates]UpdateFunc{
	AtomicAdd:      func(old, x, _ uint64) uint64 { return old + x },
	AtomicAnd:      func(old, x, _ uint64) uint64 { return old & x },
	AtomicOr:       func(old, x, _ uint64) uint64 { return old | x },
	AtomicXor:      func(old, x, _ uint64) uint64 { return old ^ x },
	AtomicMinU:     func(old, x, _ uint64) uint64 { return min(old, x) },
	AtomicMaxU:     func(old, x, _ uint64) uint64 { return max(old, x) },
	AtomicDec:      func(old, limit, _ uint64) uint64 { return min(old-1, limit) },
	AtomicExchange: func(_, x, _ uint64) uint64 { return x },
	AtomicInc: func(old, limit, _ uint64) uint64 {
		if old >= limit {
			return 0
		}
		return old + 1
	},
	AtomicCompareSwap: func(old, expected, swap uint64) uint64 {
		if old == expected {
			return swap
		}
		return old
	},
	AtomicFloatAdd: func(old, x, _ uint64) uint64 { return uint64(fp.Add32(uint32(old), uint32(x), fp.Nearest)) },
	AtomicFlushedAdd: func(old, x, _ uint64) uint64 {
		return uint64(flush(fp.Add32(flush(uint32(old)), flush(uint32(x)), fp.Nearest)))
	},
	AtomicHalfAdd:   addPairs(fp.F16),
	AtomicBFloatAdd: addPairs(fp.BF16),
}

// addDoubles passes a NaN on as it is, where DADD would quiet it.
func addDoubles(old, x, _ uint64) uint64 {
	switch {
	case fp.F64.IsNaN(x):
		return x
	case fp.F64.IsNaN(old):
		return old
	}
	return fp.Add64(old, x, fp.Nearest)
}

// Pairwise applies f to the low halves of two words, and to the high ones.
func Pairwise(f func(a, b uint64) uint64) UpdateFunc {
	return func(old, x, _ uint64) uint64 { return f(old>>16, x>>16)<<16 | f(old&0xffff, x&0xffff) }
}

func addPairs(f fp.Format) UpdateFunc {
	return Pairwise(func(a, b uint64) uint64 { return f.FromFloat(f.Value(a)+f.Value(b), fp.Nearest) })
}
