package core

import (
	"errors"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core/loader"
	"github.com/doorbell/doorbell/internal/core/mapping"
	"github.com/doorbell/doorbell/sass/cubin"
)

// mostVacantBerths bounds the addresses and the modules that closed plans keep.
const mostVacantBerths = 8

// A Berth is the addresses at which a plan has its modules. It passes to a later plan with the same modules,
// because the simulator compiles a kernel anew for each address. It holds no memory of the device's.
type Berth struct {
	Image *loader.Image

	runtime *Runtime
	cubins  []*cubin.Module
	zones   [hw.DataZone + 1]berthZone
}

// A berthZone is what a berth has reserved in one zone.
type berthZone struct {
	hw.Range
	owner mapping.Set
}

// TakeBerth returns a berth for some modules, which is the caller's until [Berth.Leave].
func (r *Runtime) TakeBerth(cubins []*cubin.Module) (*Berth, error) {
	if b := r.vacantBerth(cubins); b != nil {
		return b, nil
	}
	image, err := loader.New(r.Device, cubins)
	if err != nil {
		return nil, err
	}
	return &Berth{Image: image, runtime: r, cubins: cubins}, nil
}

func (r *Runtime) vacantBerth(cubins []*cubin.Module) *Berth {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, b := range slices.Backward(r.berths) {
		if slices.Equal(b.cubins, cubins) {
			r.berths = slices.Delete(r.berths, i, i+1)
			return b
		}
	}
	return nil
}

// Reserve returns the start of at least size bytes of addresses. Each holder may ask once for each zone.
func (b *Berth) Reserve(size uint64, zone hw.Zone) (_ hw.VA, err error) {
	held := &b.zones[zone]
	if size <= held.Size {
		return held.Base, nil
	}
	if err := held.owner.Free(); err != nil {
		return 0, err
	}
	*held = berthZone{owner: mapping.Set{Device: b.runtime.Device}}
	r, err := held.owner.Reserve(size, zone)
	if err == nil {
		held.Range = r
	}
	return held.Base, err
}

// Leave follows the unmapping of all that was at the berth's addresses. A nil berth does nothing.
func (b *Berth) Leave() error {
	if b == nil {
		return nil
	}
	r := b.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	r.berths = append(r.berths, b)
	return r.trimBerths(mostVacantBerths)
}

// trimBerths releases all but the latest that were left. The caller has the runtime's mutex.
func (r *Runtime) trimBerths(keep int) (err error) {
	for len(r.berths) > keep {
		for zone := range r.berths[0].zones {
			err = errors.Join(err, r.berths[0].zones[zone].owner.Free())
		}
		r.berths = slices.Delete(r.berths, 0, 1)
	}
	return err
}
