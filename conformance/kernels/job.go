package kernels

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/tensormap"
	"github.com/doorbell/doorbell/plan"
)

// A Job is a workload at one size. It is plain data, so that programs other
// than doorbell can be given the same work.
type Job struct {
	Module   string // It is the name that [Fatbin] takes.
	Buffers  []*Buffer
	Launches []Launch

	rand *rand.Rand
}

// A Buffer is one of a job's arrays.
type Buffer struct {
	Name string
	Size int
	Data []byte // It is the contents before a run, or nil if the buffer starts unwritten.
	// Open says that the buffer has no reference, but that all devices must leave the same bits in it.
	Open bool

	// check is nil for scratch space. It lets up to allowed elements differ.
	check func(got []byte, allowed int) error
	// chaotic counts the elements that may differ when other operations are fused.
	chaotic int
}

// Check compares what the buffer holds after one run with the reference.
func (b *Buffer) Check(got []byte) error { return b.compare(got, 0) }

// CheckPeer is like Check, for code from another compiler, which may round a
// chaotic iteration differently.
func (b *Buffer) CheckPeer(got []byte) error { return b.compare(got, b.chaotic) }

func (b *Buffer) compare(got []byte, allowed int) error {
	if len(got) != b.Size {
		return fmt.Errorf("buffer %s has %d bytes, want %d", b.Name, len(got), b.Size)
	}
	if b.check == nil {
		return nil
	}
	if err := b.check(got, allowed); err != nil {
		return fmt.Errorf("%w: buffer %s%w", ErrMismatch, b.Name, err)
	}
	return nil
}

// ErrMismatch is the kind of a result that differs from its reference.
const ErrMismatch hw.FaultKind = "mismatch"

// A Launch is one call of a kernel.
type Launch struct {
	Kernel string
	Shape  plan.Shape
	Args   []Arg
}

// An Arg is a buffer's address or a tensor map of it, or else the bytes of a value.
type Arg struct {
	Buffer *Buffer
	Map    *tensormap.Map
	Bytes  []byte
}

func (a Arg) String() string {
	switch {
	case a.Map != nil && a.Map.Im2col != nil:
		return fmt.Sprintf("a map of %s: %+v with %+v", a.Buffer.Name, *a.Map, *a.Map.Im2col)
	case a.Map != nil:
		return fmt.Sprintf("a map of %s: %+v", a.Buffer.Name, *a.Map)
	case a.Buffer != nil:
		return a.Buffer.Name
	}
	return fmt.Sprintf("%x", a.Bytes)
}

type number interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float32 | float64
}

func val[T number](v T) Arg { return Arg{Bytes: plan.AsBytes([]T{v})} }

func i32(v int) Arg { return val(int32(v)) }

func (j *Job) launch(kernel string, shape plan.Shape, args ...Arg) {
	j.Launches = append(j.Launches, Launch{kernel, shape, args})
}

func (j *Job) add(b *Buffer) Arg {
	j.Buffers = append(j.Buffers, b)
	return Arg{Buffer: b}
}

// scratch adds zeroed space whose final contents do not matter.
func (j *Job) scratch(name string, size int) Arg {
	return j.add(&Buffer{Name: name, Size: size, Data: make([]byte, size)})
}

// open adds a buffer whose final contents only a card can settle.
func (j *Job) open(name string, size int, data []byte) Arg {
	return j.add(&Buffer{Name: name, Size: size, Data: data, Open: true})
}

// in adds a buffer that the kernels must leave as it is.
func in[T number](j *Job, name string, data []T) Arg { return inout(j, name, data, data) }

// out adds a buffer that starts unwritten and must end as want, bit for bit.
func out[T number](j *Job, name string, want []T) Arg { return inout(j, name, nil, want) }

func inout[T number](j *Job, name string, data, want []T) Arg {
	b := &Buffer{Name: name, Size: len(plan.AsBytes(want))}
	if data != nil {
		b.Data = plan.AsBytes(data)
	}
	b.check = checker(want, func(got, want T) bool {
		return bytes.Equal(plan.AsBytes([]T{got}), plan.AsBytes([]T{want}))
	})
	return j.add(b)
}

// near is like out, but allows an error of tolerance times the larger of 1 and the wanted magnitude.
func near[T float32 | float64](j *Job, name string, want []T, tolerance float64) Arg {
	arg := out(j, name, want)
	arg.Buffer.check = checker(want, func(got, want T) bool {
		return math.Abs(float64(got-want)) <= tolerance*max(1, math.Abs(float64(want)))
	})
	return arg
}

func checker[T number](want []T, agree func(got, want T) bool) func([]byte, int) error {
	return func(raw []byte, allowed int) error {
		if bytes.Equal(raw, plan.AsBytes(want)) {
			return nil
		}
		got := make([]T, len(want))
		copy(plan.AsBytes(got), raw)
		first, wrong := 0, 0
		for i := len(want) - 1; i >= 0; i-- {
			if !agree(got[i], want[i]) {
				first = i
				wrong++
			}
		}
		if wrong <= allowed {
			return nil
		}
		return fmt.Errorf("[%d] is %v, want %v (%d of %d elements differ)",
			first, got[first], want[first], wrong, len(want))
	}
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func dim(x, y int) hw.Dim3 { return hw.Dim3{X: uint32(x), Y: uint32(y), Z: 1} }

func blocks(count, threads int) plan.Shape {
	return plan.Shape{Grid: dim(count, 1), Block: dim(threads, 1)}
}

// cover gives each of n elements a thread.
func cover(n, threads int) plan.Shape { return blocks(ceilDiv(n, threads), threads) }

// tiles gives each tile of an n by n square a block of the given shape.
func tiles(n, tile int, block hw.Dim3) plan.Shape {
	return plan.Shape{Grid: dim(ceilDiv(n, tile), ceilDiv(n, tile)), Block: block}
}

func table[T any](n int, f func(i int) T) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = f(i)
	}
	return s
}

func each[T, U any](s []T, f func(T) U) []U {
	return table(len(s), func(i int) U { return f(s[i]) })
}

func sum[T number](s []T) (total T) {
	for _, v := range s {
		total += v
	}
	return total
}

func (j *Job) words(n int) []uint32 { return table(n, func(int) uint32 { return j.rand.Uint32() }) }

// eighths returns multiples of 1/8 from -1 to 1. Their sums and products are
// exact, so every order of evaluation gives the same bits.
func (j *Job) eighths(n int) []float32 {
	return table(n, func(int) float32 { return float32(j.rand.IntN(17)-8) / 8 })
}

func between[T float32 | float64](j *Job, n int, lo, hi float64) []T {
	return table(n, func(int) T { return T(lo + (hi-lo)*j.rand.Float64()) })
}
