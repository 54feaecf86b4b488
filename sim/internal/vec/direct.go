package vec

import "errors"

// This file describes the primitives of a tailored program, which only some hosts' machine code has.
// They reach memory directly, through pointers that are found before the program has any effect.

// HalfLanes is half a warp. Each half may have a pointer of its own, as the rows of a tile 16 wide need.
const HalfLanes = Lanes / 2

// A Reach is the memory that some accesses touch. A lane's address is a base, plus its index times Scale.
type Reach struct {
	Window WindowRef
	// Size divides every address.
	Size  uint8
	Scale int32
	// Signed says how an index is extended, or in a Gather an element.
	// Where addresses are Wide, no index may wrap between lanes.
	Signed, Wide bool
	// The other lanes' indices differ from the first's by LeastStep to MostStep.
	LeastStep, MostStep int32
	// The accesses touch the bytes from Start to before End, counted from the first lane's address.
	Start, End int32
	// Lines are the offsets that are worth prefetching.
	Lines []int32
	// Guess is what a [Miss] names if the window does not cover the reach.
	Guess uint32
}

// A Spread says where each lane's element lies, counted from the pointer of its half.
type Spread struct {
	Offsets [Lanes]int32
	Size    uint8
	Signed  bool
	// Word is the one of each element that a Read gives.
	Word int
}

// Stride is the distance between the elements of each lane and the next, from first to before end, if it is constant.
func (s *Spread) Stride(first, end int) (stride int32, constant bool) {
	stride = s.Offsets[first+1] - s.Offsets[first]
	for l := first + 1; l < end; l++ {
		if s.Offsets[l]-s.Offsets[l-1] != stride {
			return 0, false
		}
	}
	return stride, true
}

// Contiguous reports whether the elements of the lanes from first to before end follow one another.
func (s *Spread) Contiguous(first, end int) bool {
	stride, _ := s.Stride(first, end)
	return stride == int32(s.Size)
}

// ErrMiss ends a tailored program whose guess is wrong for a warp. The program has then done nothing for
// that warp, so the general one can run [Machine.Pending] instead.
var ErrMiss = errors.New("a tailored program has guessed wrong")

// Miss is the call that ends a program with [ErrMiss].
func Miss(guess uint32) Bound { return Bound{Func: miss, Tag: guess} }

func miss(*Call) error { return ErrMiss }
