package nvdev

import (
	"errors"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/rm"
	"github.com/doorbell/doorbell/internal/wire"
)

// A ringPlace is one channel's share of a block of rings, and of the markers that go with it.
type ringPlace struct {
	block      *mapping
	blockBase  hw.VA
	offset     int
	markerAddr hw.VA
	markerMem  []byte
}

// addRingPlaces maps a block of rings, which lasts as long as the device. BAR1 is scarce, so they fill a page.
func (d *Device) addRingPlaces() error {
	// A GA100's runlist holds only 40 bits of USERD's address, so that stays in video memory.
	kind := hw.BARMemory
	if d.switches.HostRing {
		kind = hw.HostMemory
	}
	count := hw.BARMemory.PageSize() / ringStride
	block, blockMap, err := d.place(count*ringStride, kind, d.memory(kind))
	if err != nil {
		return err
	}
	markers, markerMap, err := d.place(count*markerStride, hw.HostMemory, d.memory(hw.HostMemory))
	if err != nil {
		return errors.Join(err, d.discard(block))
	}
	for i := range int(count) {
		markerAt := i * markerStride
		d.ringPlaces = append(d.ringPlaces, ringPlace{
			block: blockMap, blockBase: block.Base, offset: i * ringStride,
			markerAddr: markers.Base + hw.VA(markerAt), markerMem: markerMap.view[markerAt:],
		})
	}
	return nil
}

// furnish gives a ring its memory, and returns the parameters that tell the driver where that lies.
func (d *Device) furnish(r *ring, steps *undo) (params rm.ChannelParams, err error) {
	if len(d.ringPlaces) == 0 {
		if err := d.addRingPlaces(); err != nil {
			return params, err
		}
	}
	notifierAt, notifier, err := d.place(1, hw.HostMemory, d.notifier)
	if err != nil {
		return params, err
	}
	place := d.ringPlaces[0]
	d.ringPlaces = d.ringPlaces[1:]
	steps.push(func() error {
		d.ringPlaces = append(d.ringPlaces, place)
		return d.discard(notifierAt)
	})

	view := place.block.view[place.offset:]
	r.slots = view[:userdOffset]
	r.gpPut = rm.Word(view, userdOffset+wire.USERDPut)
	r.gpGet = rm.Word(view, userdOffset+wire.USERDGet)
	r.markerAddr, r.markerMem = place.markerAddr, place.markerMem
	r.notifier = notifier.view
	// Video memory does not start zeroed.
	for offset := 0; offset < wire.USERDBytes; offset += 4 {
		d.sys.Store(rm.Word(view, userdOffset+offset), 0)
	}
	params = rm.ChannelParams{
		HObjectError: notifier.handle, HObjectBuffer: place.block.handle,
		GPFifoOffset: place.blockBase + hw.VA(place.offset), GPFifoEntries: ringEntries,
	}
	params.HUserdMemory[0] = place.block.handle
	params.UserdOffset[0] = uint64(place.offset + userdOffset)
	return params, nil
}
