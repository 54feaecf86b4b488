// Package texunit is an SM's texture unit. It finds the descriptors behind a handle,
// picks the texels that a fetch needs, and filters them. It also finds the addresses of surfaces.
//
// The arithmetic follows the rules that the authors of meta-pytorch/ptxv measured on a GB300.
// That of sRGB is fitted to an H100.
// docs/textures.md says which rules those are, and which are inferred.
package texunit

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/texel"
	"github.com/doorbell/doorbell/internal/wire"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Memory is the address space, as package exec describes it.
type Memory interface {
	Lookup(addr hw.VA) (base hw.VA, data []byte, ok bool)
	Explain(addr hw.VA) (hw.FaultKind, string)
	Fetch(addr hw.VA) []byte
}

// Pools is where a launch finds its descriptors. The zero value has none.
type Pools struct {
	Headers, Samplers wire.Pool
	// Refusal, if set, is the error of any use of them.
	Refusal error
	// OwnSamplers has a handle's upper bits number its sampler. Otherwise that has the header's number.
	OwnSamplers bool
	// The GPU reads both kinds through a cache.
	HeaderCache, SamplerCache *Cache
}

// A Cache keeps the descriptors that have been read, stale or not, until it is cleared. Any worker may use it.
type Cache struct {
	mu   sync.Mutex
	kept map[hw.VA]texel.Descriptor
}

// Clear makes later launches see what memory holds.
func (c *Cache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.kept)
}

func (c *Cache) read(memory Memory, pool wire.Pool, index uint32) (texel.Descriptor, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	addr := pool.Base + hw.VA(index)*wire.DescriptorBytes
	if d, ok := c.kept[addr]; ok {
		return d, nil
	}
	data := memory.Fetch(addr)
	if len(data) < wire.DescriptorBytes {
		kind, why := memory.Explain(addr)
		return texel.Descriptor{}, &hw.Fault{Kind: kind, Addr: addr, Detail: "a texture's descriptor lies at " + why}
	}
	if c.kept == nil {
		c.kept = map[hw.VA]texel.Descriptor{}
	}
	c.kept[addr] = texel.Descriptor(data)
	return c.kept[addr], nil
}

// A Unit is one worker's. It remembers the objects that it has met, until it is reset.
type Unit struct {
	// Footprint has the texels that the latest fetch read, if the unit keeps them.
	Footprint []Tap

	arch    hw.Arch
	memory  Memory
	pools   *Pools
	keeps   bool
	objects map[uint32]*object
	stencil *stencil // Few kernels need one.
}

// A Host is the executor's worker, as a [vec.Call] gives it.
type Host interface {
	Textures() *Unit
	// Located gives an error the call's kernel, instruction and thread.
	Located(c *vec.Call, lane int, err error) error
}

// Of returns the unit of the worker that made a call.
func Of(c *vec.Call) *Unit { return c.Host.(Host).Textures() }

// Attach readies the unit for a launch, and says whether to keep footprints.
func (u *Unit) Attach(arch hw.Arch, memory Memory, pools *Pools, keep bool) {
	u.arch, u.memory = arch, memory
	u.pools, u.keeps = pools, keep
	u.Forget()
}

// Forget is needed whenever memory may have been mapped or freed.
func (u *Unit) Forget() { clear(u.objects) }

// eachObject calls use for each group of a call's lanes that share a handle, which is the call's first input.
// An error of use names a lane.
func (u *Unit) eachObject(c *vec.Call, use func(o *object, lanes uint32) (int, error)) error {
	handles := c.In(0)
	for rest := c.Lanes; rest != 0; {
		lane := bits.TrailingZeros32(rest)
		var lanes uint32
		for i, handle := range handles {
			if handle == handles[lane] {
				lanes |= 1 << i
			}
		}
		o, err := u.object(handles[lane])
		if err == nil {
			lane, err = use(o, lanes&rest)
		}
		if err != nil {
			return c.Host.(Host).Located(c, lane, err)
		}
		rest &^= lanes
	}
	return nil
}

func (u *Unit) object(handle uint32) (*object, error) {
	if o := u.objects[handle]; o != nil {
		return o, nil
	}
	header, sampler, err := u.descriptors(handle)
	if err != nil {
		return nil, err
	}
	o, err := u.newObject(handle, header, sampler)
	if err != nil {
		return nil, fmt.Errorf("handle %#x: %w", handle, err)
	}
	if u.objects == nil {
		u.objects = map[uint32]*object{}
	}
	u.objects[handle] = o
	return o, nil
}

// descriptors refuses a header of zeros. A card would quietly fetch zeros through it.
func (u *Unit) descriptors(handle uint32) (header, sampler texel.Descriptor, err error) {
	p := u.pools
	if p.Refusal != nil {
		return header, sampler, p.Refusal
	}
	index := handle & texel.IndexMask
	samplerIndex := index
	if p.OwnSamplers {
		samplerIndex = handle / (texel.IndexMask + 1)
	}
	var headerErr, samplerErr error
	if p.Headers.Base != 0 && index <= p.Headers.Last {
		header, headerErr = p.HeaderCache.read(u.memory, p.Headers, index)
	}
	if p.Samplers.Base != 0 && samplerIndex <= p.Samplers.Last {
		sampler, samplerErr = p.SamplerCache.read(u.memory, p.Samplers, samplerIndex)
	}
	switch err = errors.Join(headerErr, samplerErr); {
	case err != nil || header != texel.Descriptor{}:
	case sampler == texel.Destroyed():
		detail := fmt.Sprintf("handle %#x is of a texture or surface that has been destroyed", handle)
		err = &hw.Fault{Kind: hw.ErrUseAfterFree, Detail: detail}
	default:
		err = misuse("%#x is not the handle of any texture or surface", handle)
	}
	return header, sampler, err
}

func misuse(format string, args ...any) error {
	return &hw.Fault{Kind: hw.ErrTexture, Detail: fmt.Sprintf(format, args...)}
}
