package nvdev

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/rm"
)

// A channel's share of a block of rings is the ring, then USERD.
const (
	ringEntries = backend.RingEntries
	userdOffset = ringEntries * hw.RingEntryBytes
	ringStride  = userdOffset + 4096
)

// GP_GET lags, and Blackwell has none, so a ring learns which slots are free
// from markers: segments of its own that release the number of entries so far.
// A channel's share of the marker memory is that semaphore, then the segments.
const (
	markerEvery = ringEntries / 4
	markerSlots = 2 * ringEntries / markerEvery // twice what can be in the ring
	markerBytes = 64
	// A submission longer than maxBatch gets markers between its segments.
	maxBatch     = ringEntries / 2
	markerStride = (1 + markerSlots) * markerBytes
)

type ring struct {
	dev    *Device
	group  *group
	handle rm.Handle
	token  uint32

	slots      []byte
	gpPut      *uint32
	gpGet      *uint32
	markerAddr hw.VA
	markerMem  []byte
	notifier   []byte

	turn    backend.Lock
	put     uint64 // entries written
	marked  uint64 // entries up to the last marker
	fetched uint64 // entries known to have been read
	markers int
}

func (r *ring) Submit(ctx context.Context, entries []hw.RingEntry) error {
	if err := r.turn.Lock(ctx); err != nil {
		return err
	}
	defer r.turn.Unlock()
	for {
		batch := entries[:min(len(entries), maxBatch)]
		// One slot stays empty, or a full ring would look like an empty one.
		if end := r.put + uint64(len(batch)) + 1; end-r.fetched >= ringEntries {
			if err := r.dev.Wait(ctx, r.markerAddr, end-ringEntries+1); err != nil {
				return err
			}
		}
		if err := r.publish(batch); err != nil {
			return err
		}
		entries = entries[len(batch):]
		if len(entries) == 0 {
			return nil
		}
	}
}

func (r *ring) publish(batch []hw.RingEntry) error {
	d := r.dev
	d.mu.RLock()
	if err := d.usable(); err != nil || len(batch) == 0 {
		d.mu.RUnlock()
		return err
	}
	if r.dead() {
		d.mu.RUnlock()
		return d.diagnose(r)
	}
	defer d.mu.RUnlock()
	for _, e := range batch {
		r.write(e)
	}
	if r.put-r.marked >= markerEvery {
		if err := r.mark(); err != nil {
			return err
		}
	}
	r.fetched = atomic.LoadUint64((*uint64)(unsafe.Pointer(&r.markerMem[0])))
	if d.barWord != nil {
		// A GP_PUT in host memory could overtake writes to video memory (uvm_volta_host.c).
		d.sys.Load(d.barWord)
	}
	// The doorbell carries no work: it gets the channel scheduled, and the GPU then reads
	// GP_PUT and the ring. Each store is fenced, so that none of the three overtakes another.
	d.sys.Store(r.gpPut, uint32(r.put%ringEntries))
	d.sys.Store(d.doorbell, r.token)
	return nil
}

func (r *ring) write(e hw.RingEntry) {
	binary.LittleEndian.PutUint64(r.slots[r.put%ringEntries*hw.RingEntryBytes:], uint64(e))
	r.put++
}

func (r *ring) mark() error {
	at := (1 + r.markers%markerSlots) * markerBytes
	var p hw.Push
	p.Reset(r.markerMem[at : at+markerBytes])
	// It does not wait for idle: it only says that the entries before it have been read.
	p.Semaphore(hw.Semaphore{Op: hw.Release, Addr: r.markerAddr, Value: r.put + 1})
	p.Interrupt()
	entry, err := hw.NewRingEntry(hw.Range{Base: r.markerAddr + hw.VA(at), Size: uint64(p.Len())})
	if err != nil {
		return err
	}
	r.write(entry)
	r.marked = r.put
	r.markers++
	return nil
}

// dead reports whether the driver has written the channel's error notification.
func (r *ring) dead() bool {
	var n rm.Notification
	return atomic.LoadUint32(rm.Word(r.notifier, int(unsafe.Offsetof(n.Info16))))>>16 != 0
}
