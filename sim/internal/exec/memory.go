package exec

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	arrays "github.com/doorbell/doorbell/internal/layout"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// An extent is memory that may be accessed.
type extent struct {
	base uint64
	data []byte
}

func (e *extent) holds(addr uint64, size uint32) bool {
	offset := addr - e.base
	return offset <= uint64(len(e.data)) && uint64(size) <= uint64(len(e.data))-offset
}

// space returns the whole of shared, local or constant memory.
func (w *worker) space(s warp.Space, warpIndex int) extent {
	switch s {
	case warp.Shared:
		return extent{data: w.block.shared}
	case warp.Local:
		return extent{data: w.block.localOf(warpIndex)}
	}
	return extent{data: w.grid.constants}
}

// request is one lane's use of memory, as a fault describes it.
type request struct {
	space       warp.Space
	verb        string
	addr        uint64
	size, align uint32
}

// find gives the extent that holds a request.
func (w *worker) find(c *vec.Call, lane int, r request) (extent, error) {
	e := w.extent
	if r.space == warp.Cluster {
		e = w.block.peerMemory(r.addr)
	} else if r.space != warp.Global {
		e = w.space(r.space, c.Warp)
	} else if !e.holds(r.addr, r.size) {
		base, data, _ := w.executor.Memory.Lookup(hw.VA(r.addr))
		e = extent{uint64(base), data}
		w.extent = e
	}
	fits := e.holds(r.addr, r.size)
	if fits && r.addr%uint64(r.align) == 0 {
		return e, nil
	}
	f := &hw.Fault{Kind: hw.ErrMisaligned, Addr: hw.VA(r.addr)}
	why := fmt.Sprintf("not a multiple of %d", r.align)
	switch {
	case fits:
	case r.space == warp.Local:
		size := w.grid.layout.localBytes
		r.addr = uint64(warp.LocalAddress(r.addr, w.grid.localFloor()))
		f.Kind, f.Addr = hw.ErrOutOfBounds, hw.VA(r.addr)
		why = fmt.Sprintf("outside the thread's %d bytes of local memory (a stack overflow, or a bad index; ", size)
		why += arrays.RaiseStack + ")"
	case r.space == warp.Cluster:
		f.Kind, why = w.block.explainPeer(r.addr)
	case r.space != warp.Global:
		f.Kind, why = hw.ErrOutOfBounds, fmt.Sprintf("the block has %d bytes", len(e.data))
	case e.holds(r.addr, 1):
		f.Kind, why = w.executor.Memory.Explain(hw.VA(e.base + uint64(len(e.data))))
	default:
		f.Kind, why = w.executor.Memory.Explain(f.Addr)
	}
	if r.space == warp.Global {
		f.Parameter = w.executor.Memory.Parameter(w.grid.Program, w.grid.Banks[0], f.Addr)
	}
	f.Detail = fmt.Sprintf("%d-byte %s at %v address %#x: %s", r.size, r.verb, r.space, r.addr, why)
	return e, w.block.located(f, c.Warp, lane, w.pc(c))
}

// A cover is some lanes of an access whose bytes lie in one extent.
type cover struct {
	lanes   uint32
	data    []byte
	size    uint64
	offsets [vec.Lanes]uint64
}

func (v *cover) bytes(lane int) []byte { return v.data[v.offsets[lane]:][:v.size] }

// resolve covers the first of the lanes, and all others that are good in the same extent.
func (w *worker) resolve(c *vec.Call, a *warp.Access, lanes uint32) (*cover, error) {
	v, first := &w.cover, firstOf(lanes)
	addr, size := a.Address(c, first), uint64(a.Size)
	e, err := w.find(c, first, request{a.Space, a.Kind.String(), addr, uint32(size), uint32(size)})
	if err != nil {
		return nil, err
	}
	lo, hi := c.In(0), &noRow
	addressMask := uint64(1<<32 - 1)
	if a.Wide {
		hi, addressMask = c.In(1), 1<<64-1
	}
	start, last := uint64(int64(a.Offset))-e.base, uint64(len(e.data))-size
	for l := range vec.Lanes { // Including the idle lanes is quicker than skipping them.
		offset := (uint64(hi[l])<<32 + uint64(lo[l]) + start) & addressMask
		v.offsets[l] = offset
		if offset > last || (offset+e.base)&(size-1) != 0 {
			lanes &^= 1 << l
		}
	}
	v.lanes = lanes
	v.data, v.size = e.data, size
	if w.grid.Limiter != nil {
		w.limit(c, a, e, v)
	} else if a.Wide {
		w.openWindow(a.Window.Index, e, addr, vec.WindowAlign)
	}
	return v, nil
}

// perform does an access in Go, an extent at a time.
func (w *worker) perform(c *vec.Call, a *warp.Access) error {
	if a.Space == warp.Constant && w.grid.OnConstantLoad != nil {
		w.grid.OnConstantLoad(&Access{Where: w.where(c), Access: a, call: c})
	}
	for todo := c.Lanes; todo != 0; {
		v, err := w.resolve(c, a, todo)
		if err != nil {
			return err
		}
		todo &^= v.lanes
		switch {
		case a.Kind >= warp.Atomic && a.Space == warp.Global && w.grid.draft != nil:
			if err := w.putOff(c, a, v); err != nil {
				return err
			}
		case a.Kind >= warp.Atomic:
			w.atomic(c, a, v)
		case a.Store:
			store(c, a, v)
		default:
			load(c, a, v)
		}
	}
	return nil
}

// openWindow lets machine code reach the part of an extent around addr, with accesses of up to align bytes.
func (w *worker) openWindow(index uint16, e extent, addr, align uint64) {
	offset := addr - e.base
	start := offset - min(offset, vec.MaxWindow/2)
	start += -(e.base + start) % align
	end := min(start+vec.MaxWindow, uint64(len(e.data)))
	if start >= end {
		return
	}
	if w.Windows[index].Size == 0 {
		w.opened = append(w.opened, index)
	}
	w.Windows[index].Window = vec.NewWindow(e.base+start, e.data[start:end])
}

func (w *worker) closeWindows() {
	for _, index := range w.opened {
		w.Windows[index].Window = vec.Window{}
	}
	w.opened, w.extent = w.opened[:0], extent{}
}

func strong(a *warp.Access) bool {
	return a.Scope != warp.Weak && a.Space == warp.Global && a.Size >= 4
}

// word points to one of a lane's words. It needs no checks, since resolve has made them.
func (v *cover) word(lane, i int) *uint32 {
	return (*uint32)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(v.data)), v.offsets[lane]+4*uint64(i)))
}

func load(c *vec.Call, a *warp.Access, v *cover) {
	switch {
	case strong(a):
		for l := range vec.EachLane(v.lanes) {
			words := readStrong(v.bytes(l))
			for i := range a.Words() {
				c.Out(i)[l] = words[i]
			}
		}
	case a.Size >= 4:
		for i := range a.Words() {
			out := c.Out(i)
			for l := range vec.EachLane(v.lanes) {
				out[l] = *v.word(l, i)
			}
		}
	default:
		out, unusedBits := c.Out(0), 32-8*a.Size
		for l := range vec.EachLane(v.lanes) {
			out[l] = uint32(read(v.bytes(l)))
			if a.Signed {
				out[l] = uint32(int32(out[l]<<unusedBits) >> unusedBits)
			}
		}
	}
}

func store(c *vec.Call, a *warp.Access, v *cover) {
	data := func(word int) *vec.Row { return c.In(a.AddressWords() + word) }
	switch {
	case strong(a):
		for l := range vec.EachLane(v.lanes) {
			var words [4]uint32
			for i := range a.Words() {
				words[i] = data(i)[l]
			}
			writeStrong(v.bytes(l), words)
		}
	case a.Size >= 4:
		for i := range a.Words() {
			in := data(i)
			for l := range vec.EachLane(v.lanes) {
				*v.word(l, i) = in[l]
			}
		}
	default:
		for l := range vec.EachLane(v.lanes) {
			write(v.bytes(l), uint64(data(0)[l]))
		}
	}
}

// read gives a value of up to 8 bytes.
func read(b []byte) uint64 {
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(b))
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	}
	return binary.LittleEndian.Uint64(b)
}

func write(b []byte, x uint64) {
	switch len(b) {
	case 1:
		b[0] = byte(x)
	case 2:
		binary.LittleEndian.PutUint16(b, uint16(x))
	case 4:
		binary.LittleEndian.PutUint32(b, uint32(x))
	default:
		binary.LittleEndian.PutUint64(b, x)
	}
}

// SharedBytes implements [vec.Host].
func (w *worker) SharedBytes(c *vec.Call, lane int, addr, size, align uint32, use vec.Use) ([]byte, error) {
	return w.bulk(c, lane, request{warp.Shared, "access", uint64(addr), size, align}, use)
}

// GlobalBytes implements [vec.Host].
func (w *worker) GlobalBytes(c *vec.Call, lane int, addr uint64, size, align uint32, use vec.Use) ([]byte, error) {
	if use != vec.Reading {
		w.noteChange()
	}
	return w.bulk(c, lane, request{warp.Global, "access", addr, size, align}, use)
}

// view returns the bytes of a request, and the extent that holds them.
func (w *worker) view(c *vec.Call, lane int, r request) ([]byte, extent, error) {
	e, err := w.find(c, lane, r)
	if err != nil {
		return nil, e, err
	}
	return e.data[r.addr-e.base:][:r.size], e, nil
}

// announce returns the bytes of a request, of which it tells the limiter and the hooks.
func (w *worker) announce(c *vec.Call, lane int, r request, use vec.Use) ([]byte, error) {
	data, e, err := w.view(c, lane, r)
	if err != nil {
		return nil, err
	}
	if w.grid.Limiter != nil {
		w.grid.Limiter.Check(w.bulkUse(c, lane, r, e, use))
	}
	at := w.whereLane(c, lane)
	w.grid.accesses.Bulk(at, r.space, r.addr, r.size, use)
	return data, w.grid.showBulk(at, r, data, use)
}

// bulk is announce for bytes that a copy leaves in their order, so that their undefined values can follow.
func (w *worker) bulk(c *vec.Call, lane int, r request, use vec.Use) ([]byte, error) {
	data, err := w.announce(c, lane, r, use)
	if err == nil && w.grid.Values != nil {
		w.noteBulk(w.whereLane(c, lane), r.space, r.addr, data, use)
	}
	return data, err
}
