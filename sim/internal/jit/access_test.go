package jit

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

var errOutside = errors.New("outside the window")

// plainAccess is what the routines must equal.
func plainAccess(a vec.Access, base uint64, mem []byte, calls *int) vec.Func {
	return func(c *vec.Call) error {
		*calls++
		size, data := int(a.Size), 1
		for l := range vec.EachLane(c.Lanes) {
			offset := uint64(c.In(0)[l] + uint32(a.Offset) - uint32(base))
			if a.Wide {
				offset, data = uint64(c.In(1)[l])<<32+uint64(c.In(0)[l])+uint64(int64(a.Offset))-base, 2
			}
			if offset > uint64(len(mem)-size) || offset%uint64(size) != 0 {
				return errOutside
			}
			if a.Update != vec.NoUpdate {
				plainUpdate(c, &a, l, mem[offset:][:size])
				continue
			}
			for w := 0; w < size; w += 4 {
				var bytes [4]byte
				if a.Store {
					binary.LittleEndian.PutUint32(bytes[:], c.In(data + w/4)[l])
					copy(mem[int(offset)+w:], bytes[:min(size, 4)])
					continue
				}
				copy(bytes[:min(size, 4)], mem[int(offset)+w:])
				x, spare := binary.LittleEndian.Uint32(bytes[:]), max(0, 32-8*size)
				if a.Signed {
					x = uint32(int32(x<<spare) >> spare)
				}
				c.Out(w / 4)[l] = x
			}
		}
		return nil
	}
}

func plainUpdate(c *vec.Call, a *vec.Access, lane int, mem []byte) {
	var bytes [8]byte
	var operands [2]uint64
	copy(bytes[:], mem)
	old := binary.LittleEndian.Uint64(bytes[:])
	for w := range a.Words() {
		c.Out(w)[lane] = uint32(old >> (32 * w))
		for n := range a.Update.Operands() {
			operands[n] |= uint64(c.In(a.AddressWords() + n*a.Words() + w)[lane]) << (32 * w)
		}
	}
	binary.LittleEndian.PutUint64(bytes[:], a.Update.Func(a.Size)(old, operands[0], operands[1]))
	copy(mem, bytes[:])
}

func TestAccessesEqualPlainOnes(t *testing.T) {
	eachLevel(t, func(t *testing.T, c *Compiler) {
		m := vec.NewMachine(nil)
		for seed := range uint64(10000) {
			if seed%4 != 0 && testing.Short() {
				continue
			}
			if err := drawCase(rand.New(rand.NewPCG(seed, 1))).compare(m, c); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	})
}

// An accessCase is a few accesses by one warp, from one address and at offsets close enough to make a family.
type accessCase struct {
	accesses []vec.Access
	base     uint64
	// memory has the window's bytes and the slack. The frame has the address in rows 1 and 2, and then the data.
	memory        []byte
	frame         []vec.Row
	alone, unread bool
}

const firstDataRow, firstResultRow = 3, 7

func pick[T int | uint64](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func drawCase(r *rand.Rand) *accessCase {
	coin := func() bool { return r.IntN(2) == 0 }
	a := vec.Access{Store: coin(), Wide: coin(), Signed: coin(), Size: 1 << r.IntN(5), Offset: r.Int32N(8192) - 4096}
	a.Ordered = a.Size <= 4 && r.IntN(8) == 0
	if r.IntN(3) == 0 {
		a.Store = false
		a.Update = 1 + vec.Update(r.IntN(int(vec.Updates-1)))
		a.WithHost = coin()
		a.Size = 4
		if a.Update <= vec.AtomicFloatAdd {
			a.Size <<= r.IntN(2)
		}
	}
	a.Apart = a.Update == vec.NoUpdate && r.IntN(4) == 0
	const drawn = 4099
	k := &accessCase{
		base: pick[uint64](r, 0, 7<<32, 8<<32-2048, 1<<40+1<<31-1024), memory: make([]byte, drawn+vec.Slack),
		frame: randomFrame(r, false), alone: coin(), unread: r.IntN(4) == 0,
	}
	if r.IntN(8) == 0 {
		a.Offset = 0
	}
	k.drawAddresses(r, &a)
	for i := 0; i < drawn; i += 4 {
		x := word(r)
		if a.Update == vec.AtomicCompareSwap { // few values, so that some compare equal
			x = r.Uint32N(4) / 3
			k.frame[firstDataRow], k.frame[firstDataRow+a.Words()-1] = vec.Row{}, vec.Row{5: 1}
		}
		binary.LittleEndian.PutUint32(k.memory[i:], x)
	}
	if r.IntN(50) == 0 {
		k.memory = append(k.memory, make([]byte, vec.SmallWindow)...)
	}
	for _, step := range []int32{0, (r.Int32N(9) - 4) * int32(a.Size), int32(a.Size), r.Int32N(20)}[:1+r.IntN(4)] {
		next := a
		next.Offset += step
		next.Store = a.Store || a.Update == vec.NoUpdate && r.IntN(5) == 0 // which later loads must not pass
		k.accesses = append(k.accesses, next)
	}
	return k
}

// drawAddresses gives contiguous, broadcast, strided and tiled patterns, and now and then a lane a bad address.
func (k *accessCase) drawAddresses(r *rand.Rand, a *vec.Access) {
	size := uint64(len(k.memory) - vec.Slack)
	count := int(size) / int(a.Size)
	start := pick(r, r.IntN(count), 2048/int(a.Size)-r.IntN(40))
	stride := pick(r, 1, 1, 1, 0, 2, 3, -1, 17)
	group := pick(r, 1, 1, 1, 2, 4)
	width, pitch := pick(r, 4, 8, 16), pick(r, 0, 0, r.IntN(100))
	if r.IntN(4) == 0 { // a whole warp in a row has code of its own for every kind of access
		stride = 1
		group = 1
		pitch = 0
		k.frame[0][0] = vec.AllLanes
	}
	for l := range vec.Lanes {
		offset := uint64((start+count+l/group*stride+l/width*pitch)%count) * uint64(a.Size)
		if r.IntN(200) == 0 {
			offset += pick(r, 1, 2, 4, size-offset, -offset-uint64(a.Size), 1<<32, 1<<64-1<<32)
		}
		addr := k.base + offset - uint64(int64(a.Offset))
		k.frame[1][l], k.frame[2][l] = uint32(addr), uint32(addr>>32)
	}
	if r.IntN(8) == 0 { // as if the low words had wrapped with no carry
		k.frame[2] = vec.Row(slices.Repeat(k.frame[2][:1], vec.Lanes))
	}
}

// program makes the accesses on mem, and counts those that Go has to perform.
func (k *accessCase) program(mem []byte, calls *int) *vec.Program {
	b := vec.NewBuilder(false)
	for i, a := range k.accesses {
		var in []vec.V
		read := func(first, rows int) {
			for row := range rows {
				in = append(in, b.Row(vec.Slot(first+row)*vec.RowBytes))
			}
		}
		read(1, a.AddressWords())
		if a.Store || a.Update != vec.NoUpdate {
			read(firstDataRow, a.Update.Operands()*a.Words())
		}
		for w, v := range b.Access(b.True(), a, plainAccess(a, k.base, mem, calls), in...) {
			if !k.unread {
				b.SetRow(vec.Slot(firstResultRow+4*i+w)*vec.RowBytes, v)
			}
		}
	}
	return b.Finish()
}

func (k *accessCase) compare(m *vec.Machine, c *Compiler) error {
	attempt := func(c *Compiler) (mem []byte, rows []vec.Row, calls int, err error) {
		mem, rows = slices.Clone(k.memory), slices.Clone(k.frame)
		window := mem[:len(mem)-vec.Slack]
		m.Frames = vec.FrameAt(rows)
		m.Windows[0].Window = vec.NewWindow(k.base, window)
		m.Alone = k.alone
		m.Changes = 0
		err = c.Compile(k.program(window, &calls), false).Run(m, 1)
		return mem, rows, calls, err
	}
	wantMem, wantRows, _, wantErr := attempt(New(Portable))
	mem, rows, calls, err := attempt(c)
	switch a := k.accesses[0]; {
	case !errors.Is(err, wantErr):
		return fmt.Errorf("%+v: error %q, want %q", k.accesses, fmt.Sprint(err), fmt.Sprint(wantErr))
	case err == nil && calls != 0:
		return fmt.Errorf("%+v: called Go though the window covers every lane", k.accesses)
	case err == nil && a.Wide && a.Update != vec.NoUpdate && m.Changes == 0 && !slices.Equal(mem, k.memory):
		return fmt.Errorf("%+v: a change went unnoted", k.accesses)
	case !slices.Equal(mem, wantMem), err == nil && !slices.Equal(rows, wantRows):
		return fmt.Errorf("%+v:\n%s%s", k.accesses, cmp.Diff(wantMem, mem), cmp.Diff(wantRows, rows))
	}
	return nil
}

func TestMachinesLoseNoUpdate(t *testing.T) {
	const machines, rounds = 3, 2000
	eachLevel(t, func(t *testing.T, c *Compiler) {
		k := &accessCase{
			accesses: []vec.Access{{Wide: true, Size: 4, Update: vec.AtomicFlushedAdd}}, memory: make([]byte, 8+vec.Slack),
			frame: make([]vec.Row, frameRows),
		}
		k.frame[0][0] = vec.AllLanes
		for l := range vec.Lanes {
			k.frame[1][l], k.frame[firstDataRow][l] = uint32(l/2%2*4), math.Float32bits(1)
		}
		code := c.Compile(k.program(k.memory, new(int)), false)
		var all sync.WaitGroup
		for range machines {
			all.Go(func() {
				m := vec.NewMachine(nil)
				m.Frames, m.Windows[0].Window = vec.FrameAt(slices.Clone(k.frame)), vec.NewWindow(0, k.memory[:8])
				for range rounds {
					if err := code.Run(m, 1); err != nil {
						t.Error(err)
					}
				}
			})
		}
		all.Wait()
		if got := math.Float32frombits(binary.LittleEndian.Uint32(k.memory)); got != machines*rounds*vec.Lanes/2 {
			t.Errorf("the sum is %v, want %v", got, machines*rounds*vec.Lanes/2)
		}
	})
}
