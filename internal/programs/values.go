package programs

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"

	"github.com/doorbell/doorbell/hw"
)

// A floatLayout is a floating-point type, by the widths of its fields.
type floatLayout struct{ exponentBits, fractionBits int }

var (
	floatLayouts = []floatLayout{{8, 23}, {8, 23}, {5, 10}, {8, 7}, {11, 52}, {11, 52}}
)

func (f floatLayout) bits() int { return 1 + f.exponentBits + f.fractionBits }

// draw favours zeros, subnormals, infinities, NaNs, ties and the limits of integers. A tame number is near 1.
func (f floatLayout) draw(r *rand.Rand, tame bool) uint64 {
	top, ones := uint64(1)<<f.exponentBits-1, uint64(1)<<f.fractionBits-1
	bias := top / 2
	exponent := bias - 3 + r.Uint64N(7)
	if !tame {
		limits := [...]uint64{7, 8, 15, 16, 31, 32, 63, 64, 127}
		nearLimit := limits[r.IntN(len(limits))] - r.Uint64N(2)
		exponents := [...]uint64{
			0, 0, 1, top, top, top - 1, bias, bias - 1, exponent, r.Uint64N(top), min(bias+nearLimit, top-1),
			bias - min(nearLimit+r.Uint64N(12), bias),
		}
		exponent = exponents[r.IntN(len(exponents))]
	}
	random := r.Uint64() & ones
	short := r.IntN(f.fractionBits + 1)
	fractions := [...]uint64{0, 1, ones, random, random, random, random >> short << short, ones >> short << short}
	return (r.Uint64N(2)<<f.exponentBits|exponent)<<f.fractionBits | fractions[r.IntN(len(fractions))]
}

// fillAlike gives words values of one type, so that an instruction often finds that type in all its sources.
func fillAlike(words []uint32, r *rand.Rand, tame bool, kind int) {
	for i := 0; i < len(words); i += 2 {
		pair := uint64(value(r))<<32 | uint64(value(r))
		if kind < len(floatLayouts) {
			layout := floatLayouts[kind]
			for range 64 / layout.bits() {
				pair = pair<<layout.bits() | layout.draw(r, tame)
			}
		}
		words[i], words[i+1] = uint32(pair), uint32(pair>>32)
	}
	// Equal and opposite values make comparisons tie and sums cancel.
	for range r.IntN(3) * len(words) / 4 {
		to, from := r.IntN(len(words)), r.IntN(len(words))
		words[to] = words[from] ^ r.Uint32N(2)<<31
	}
}

// valueKinds counts the kinds of [fillAlike]: each type of float, and two of integers.
var valueKinds = len(floatLayouts) + 2

// exampleBlocks is the grid of an example's case. Each kind of value gets a tame warp, and a wild one.
var exampleBlocks = valueKinds

// exampleThreads is the state from which every example starts. A warp has one kind, since a product mixes its lanes.
var exampleThreads = sync.OnceValue(func() []record {
	r := rand.New(rand.NewPCG(0, 0))
	threads := make([]record, exampleBlocks*maxThreads)
	for i := range threads {
		var words [poolRegs + cellBytes/4]uint32
		warp := i / hw.WarpSize
		fillAlike(words[:], r, warp%2 == 0, warp/2)
		threads[i].index = uint32(i % maxThreads)
		copy(threads[i].r[:], words[:])
		for j, word := range words[poolRegs:] {
			binary.LittleEndian.PutUint32(threads[i].cells[global][4*j:], word)
		}
	}
	return threads
})
