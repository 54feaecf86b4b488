package exec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/tensormap"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/sim/internal/box"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A copier is a worker's room for the tensor copy in hand.
type copier struct {
	// tensors are the maps that have been decoded, by their bytes.
	tensors map[[tensormap.UsedBytes]byte]*warp.Tensor
	box     box.Box
	packed  []byte
}

const maxTensors = 1 << 10

// ReadTensorMap implements [warp.Copier].
func (w *worker) ReadTensorMap(c *vec.Call, lane int, addr uint64) (*warp.Tensor, error) {
	r := request{warp.Global, "read of a tensor map", addr, tensormap.UsedBytes, tensormap.Align}
	data, _, err := w.view(c, lane, r)
	if err != nil {
		return nil, err
	}
	at := w.whereLane(c, lane)
	w.grid.accesses.TensorMap(at, addr, vec.Reading)
	if w.grid.Values != nil {
		w.block.values.UseAsAddress(bulkAccess(at, warp.Global, addr, data, vec.Reading))
	}
	key := [tensormap.UsedBytes]byte(data)
	if t := w.copier.tensors[key]; t != nil {
		return t, nil
	}
	t := new(warp.Tensor)
	t.Map, t.Base, err = tensormap.Decode(new(key))
	if arch := w.grid.program.arch; err == nil && t.Type.IsPacked() && !arch.Has(feature.PackedTensors) {
		err = fmt.Errorf("%v has no tensors of %v", arch, t.Type)
	}
	if err != nil {
		return nil, w.refuseTensor(c, lane, fmt.Errorf("%w (the map is at %#x)", err, addr))
	}
	if w.copier.tensors == nil || len(w.copier.tensors) == maxTensors {
		w.copier.tensors = map[[tensormap.UsedBytes]byte]*warp.Tensor{}
	}
	w.copier.tensors[key] = t
	return t, nil
}

func (w *worker) refuseTensor(c *vec.Call, lane int, why error) error {
	if errors.Is(why, errors.ErrUnsupported) {
		return w.block.located(why, c.Warp, lane, w.pc(c))
	}
	return w.Fault(c, lane, hw.ErrBadCommand, why.Error())
}

// AcquireTensorMap implements [warp.Copier].
func (w *worker) AcquireTensorMap(c *vec.Call, addr uint64) {
	w.reportBarriers()
	w.grid.accesses.TensorMap(w.where(c), addr, vec.Synchronising)
}

// locate finds the box of a request, and makes room for its packed bytes.
func (w *worker) locate(c *vec.Call, lane int, t *warp.Tensor, r *box.Request) (*box.Box, error) {
	b := &w.copier.box
	if err := b.Locate(&t.Map, t.Base, r); err != nil {
		return nil, w.refuseTensor(c, lane, err)
	}
	for i := 0; i < len(b.Runs); i++ {
		run := b.Runs[i]
		if n := vec.BeforeSeam(run.Global, run.Size); n < run.Size {
			b.Runs[i].Size, b.Runs[i].Overhang = n, 0
			rest := box.Run{Global: run.Global + uint64(n), Offset: run.Offset + n, Size: run.Size - n}
			rest.Overhang = run.Overhang
			b.Runs = slices.Insert(b.Runs, i+1, rest)
		}
	}
	w.copier.packed = slices.Grow(w.copier.packed[:0], int(b.Bytes))[:b.Bytes]
	return b, nil
}

// runBytes returns the global memory of one run of a box, and tells the limiter and the hooks.
func (w *worker) runBytes(c *vec.Call, at Where, t *warp.Tensor, run box.Run, use vec.Use) ([]byte, error) {
	lane := firstOf(at.Lanes)
	r := request{warp.Global, "row of a tensor copy", run.Global, run.Size, 1}
	if run.Overhang > 0 {
		r = request{warp.Global, "row of a tensor store, rounded up to 16 bytes,", run.Global, run.Size, 1}
	}
	data, e, err := w.view(c, lane, r)
	if err != nil {
		return nil, err
	}
	if w.grid.Limiter != nil {
		u := w.bulkUse(c, lane, r, e, use)
		u.Tensor = t.Base
		w.grid.Limiter.Check(u)
	}
	w.grid.accesses.Bulk(at, warp.Global, run.Global, run.Size, use)
	return data, w.grid.showBulk(at, r, data, use)
}

// Gather implements [warp.Copier].
func (w *worker) Gather(c *vec.Call, lane int, t *warp.Tensor, r *box.Request, fill uint16) ([]byte, error) {
	b, err := w.locate(c, lane, t, r)
	if err != nil {
		return nil, err
	}
	packed, at := w.copier.packed, w.whereLane(c, lane)
	w.block.values.BeginBox()
	var filled uint32
	for _, run := range b.Runs {
		data, err := w.runBytes(c, at, t, run, vec.Reading)
		if err != nil {
			return nil, err
		}
		fillHalves(packed[filled:run.Offset], fill)
		filled = run.Offset + uint32(copy(packed[run.Offset:], data))
		if t.Type.IsTF32() { // The fill is not rounded.
			roundToTF32(packed[run.Offset:filled])
		}
		if w.grid.Values != nil {
			w.block.values.GatherRun(bulkAccess(at, warp.Global, run.Global, data, vec.Reading), run.Offset)
		}
	}
	fillHalves(packed[filled:], fill)
	return packed, nil
}

// roundToTF32 rounds floats to the nearest even TF32 value. An H100 keeps subnormals, even of the type that
// has FTZ in its name, and has one NaN.
func roundToTF32(words []byte) {
	const dropped, nan = 13, 0x7fffe000
	for ; len(words) > 0; words = words[4:] {
		x := uint64(binary.LittleEndian.Uint32(words))
		if fp.F32.IsNaN(x) {
			x = nan
		} else {
			x = (x + 1<<(dropped-1) - 1 + x>>dropped&1) >> dropped << dropped
		}
		binary.LittleEndian.PutUint32(words, uint32(x))
	}
}

func fillHalves(data []byte, half uint16) {
	clear(data)
	for ; half != 0 && len(data) >= 2; data = data[2:] {
		binary.LittleEndian.PutUint16(data, half)
	}
}

// eachPiece asks for the shared memory that the box in hand takes from an address of the cluster.
func (w *worker) eachPiece(c *vec.Call, lane int, start uint32, use vec.Use) error {
	if start%box.Align != 0 {
		const format = "a tensor copy's box at shared address %#x is not at a multiple of %d"
		return w.Fault(c, lane, hw.ErrMisaligned, fmt.Sprintf(format, start, box.Align))
	}
	for addr, size := range w.copier.box.Pieces(start) {
		if _, err := w.announce(c, lane, w.inCluster(addr, size, box.ChunkBytes), use); err != nil {
			return err
		}
	}
	return nil
}

// Place implements [warp.Copier].
func (w *worker) Place(c *vec.Call, lane int, addr uint32) error {
	if err := w.eachPiece(c, lane, addr, vec.Writing); err != nil {
		return err
	}
	owner, start := w.block.Peer(warp.RankOf(addr)), addr%warp.WindowBytes
	w.copier.box.Unpack(owner.shared, start, w.copier.packed)
	if w.grid.Values != nil {
		w.block.values.PlaceBox(&owner.values, &w.copier.box, start)
	}
	return nil
}

// Scatter implements [warp.Copier].
func (w *worker) Scatter(c *vec.Call, lane int, t *warp.Tensor, r *box.Request, offset uint32, move warp.Move) error {
	b, err := w.locate(c, lane, t, r)
	if err != nil {
		return err
	}
	if offset >= warp.WindowBytes {
		_, err := w.SharedBytes(c, lane, offset, b.Bytes, box.Align, vec.Reading) // This faults.
		return err
	}
	if err := w.eachPiece(c, lane, warp.InRank(offset, w.block.rank), vec.Reading); err != nil {
		return err
	}
	packed, at := w.copier.packed, w.whereLane(c, lane)
	b.Pack(packed, w.block.shared, offset)
	w.noteChange()
	for _, run := range b.Runs {
		data, err := w.runBytes(c, at, t, run, vec.Writing)
		if err != nil {
			return err
		}
		source := packed[run.Offset:][:run.Size]
		if run.Overhang > 0 && w.grid.Limiter != nil {
			w.checkOverhang(at, run, data, source, move)
		}
		if w.grid.Values != nil {
			w.block.values.ReadRun(bulkAccess(at, warp.Shared, uint64(offset), source, vec.Reading), b, run.Offset)
			w.noteBulk(at, warp.Global, run.Global, data, vec.Writing)
		}
		move(data, source)
	}
	return nil
}

// checkOverhang tells the limiter if a run is about to change data past its row. Unwritten padding does not count.
func (w *worker) checkOverhang(at Where, run box.Run, data, source []byte, move warp.Move) {
	lastChunk, inside := run.Size-box.ChunkBytes, run.Size-run.Overhang
	after := slices.Clone(data[lastChunk:])
	move(after, source[lastChunk:])
	if bytes.HasSuffix(after, data[inside:]) {
		return
	}
	overhang := hw.Range{Base: hw.VA(run.Global + uint64(inside)), Size: uint64(run.Overhang)}
	if w.grid.Values == nil || w.block.values.AnyDefined(overhang) {
		w.grid.Limiter.Overhang(at, overhang)
	}
}

func bulkAccess(at Where, space warp.Space, addr uint64, data []byte, use vec.Use) undefined.BulkAccess {
	return undefined.BulkAccess{
		PC: at.PC, Warp: at.Warp, Lane: firstOf(at.Lanes), Space: space, Addr: addr, Data: data, Use: use,
	}
}
