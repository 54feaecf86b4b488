package texunit

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/doorbell/doorbell/hw/texture"
	"github.com/doorbell/doorbell/internal/texel"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// The inputs of a fetch's call. The gradients come last: each coordinate's change along the screen's x and then its y.
const (
	InHandle = iota
	InX
	InY
	InZ
	InLayer
	InLevel
	InOffsets
	InGradients
	Inputs = InGradients + 4
)

// Method says how a fetch picks its texels.
type Method uint8

// The methods.
const (
	Sample Method = iota // It filters around a place.
	Load                 // It takes one texel by whole indices, and gives zeros outside the image.
	Gather               // It gives one channel of each of the four texels around a place.
)

// LevelSource says where a fetch's level comes from.
type LevelSource uint8

// The sources.
const (
	GivenLevel     LevelSource = iota
	GivenGradients             // The level follows from the inputs' gradients.
	QuadGradients              // It follows from how the coordinates differ within each group of four lanes.
)

// A Fetch is what a texture instruction asks for.
type Fetch struct {
	Method Method
	Class  texel.Class
	// Axes counts the coordinates, of which a cube has three.
	Axes  int
	Level LevelSource
	// Channel is the one that a gather takes.
	Channel int
	// Mask has a bit for each of the four results that is wanted. The call has an output for each.
	Mask uint8
	// Offsets says that the fetch adds whole texels to its coordinates, and Clamps that a load clamps its layer.
	Offsets, Clamps bool
}

// Outputs counts those of the fetch's call.
func (f *Fetch) Outputs() int { return bits.OnesCount8(f.Mask) }

// A Tap is one texel for each of some lanes.
type Tap struct {
	Lanes  uint32
	Lo, Hi vec.Row
	// Channels counts a texel's, each of ChannelBytes.
	Channels, ChannelBytes uint8
	// Feeds has the channel that goes into each output, or [Unread].
	Feeds [4]uint8
}

// Unread stands for the channel of an output that a tap has no part in.
const Unread = 0xff

// Bytes has a bit for each byte of the texel that goes into an output.
func (t *Tap) Bytes(output int) uint32 {
	if t.Feeds[output] == Unread {
		return 0
	}
	return (1<<t.ChannelBytes - 1) << (t.Feeds[output] * t.ChannelBytes)
}

// Address is where a lane's texel lies.
func (t *Tap) Address(lane int) uint64 { return uint64(t.Hi[lane])<<32 | uint64(t.Lo[lane]) }

// A request is a fetch's call for the lanes that share an object.
type request struct {
	*Fetch
	*object
	call  *vec.Call
	in    [InGradients]*vec.Row
	lanes uint32
}

// A pass computes some outputs from one stencil. A gather takes a pass for each corner.
type pass struct {
	corner int
	feeds  [4]uint8
	out    [4]*vec.Row
}

// Run is a [vec.Func].
func (f *Fetch) Run(c *vec.Call) error {
	u := Of(c)
	u.Footprint = u.Footprint[:0]
	if u.stencil == nil {
		u.stencil = new(stencil)
	}
	r := request{Fetch: f, call: c}
	for i := range r.in {
		r.in[i] = c.In(i)
	}
	return u.eachObject(c, func(o *object, lanes uint32) (int, error) {
		r.object, r.lanes = o, lanes
		if err := r.check(); err != nil {
			return bits.TrailingZeros32(lanes), err
		}
		return u.serve(&r)
	})
}

// check refuses what CUDA leaves undefined.
func (r *request) check() error {
	readsBuffer := r.Method == Load && r.Class == texel.FlatClass && r.Axes == 1
	switch {
	case r.Class != r.class && (r.class != texel.BufferClass || !readsBuffer):
		return misuse("the instruction needs a %s texture, and handle %#x is of a %s one", r.Class, r.handle, r.class)
	case r.Method == Load:
		return nil
	case r.unsampled == nil && r.sampler.Anisotropy > 0 && r.Level != GivenLevel:
		return fmt.Errorf("anisotropic filtering: %w", errors.ErrUnsupported)
	case r.unsampled == nil && r.Kind.IsInteger() && max(r.sampler.Filter, r.sampler.LevelFilter) == texture.Linear:
		return misuse("handle %#x has a linear filter on texels of %v", r.handle, r.Format)
	}
	return r.unsampled
}

func (u *Unit) serve(r *request) (lane int, err error) {
	blank := pass{feeds: [4]uint8{Unread, Unread, Unread, Unread}}
	p, output := blank, 0
	for result := range vec.EachLane(uint32(r.Mask)) {
		channel := result
		if r.Method == Gather {
			p, channel = blank, r.Channel
			p.corner = result
		}
		if channel < r.Channels {
			p.feeds[output], p.out[output] = uint8(channel), r.call.Out(output)
		} else {
			clearLanes(r.call.Out(output), r.lanes)
		}
		output++
		if r.Method == Gather || output == r.Outputs() {
			lane, err = u.run(r, &p)
		}
		if err != nil {
			return lane, err
		}
	}
	return 0, nil
}

func clearLanes(row *vec.Row, lanes uint32) { setLanes(row, new(vec.Row), lanes) }

func setLanes(row, values *vec.Row, lanes uint32) {
	if lanes == vec.AllLanes {
		*row = *values
		return
	}
	for lane := range vec.EachLane(lanes) {
		row[lane] = values[lane]
	}
}

func (u *Unit) run(r *request, p *pass) (int, error) {
	s := u.stencil
	r.locate(s, p.corner)
	if u.keeps {
		u.keep(r.object, p)
	}
	filters := r.Method == Gather && !r.Kind.IsInteger() ||
		r.Method == Sample && max(r.sampler.Filter, r.sampler.LevelFilter) == texture.Linear
	held := int64(-1)
	for i, out := range &p.out {
		if out == nil {
			continue
		}
		channel := int64(p.feeds[i])
		if word := channel * r.channelBytes / 4; word != held {
			held = word
			if lane, err := u.read(r, word, filters); err != nil {
				return lane, err
			}
		}
		var results vec.Row
		if filters {
			r.filter(&results, s, channel)
		} else {
			r.convert(&results, &s.planes[0][0].words, channel)
		}
		if filters && r.isSRGB(channel) {
			held = -1 // The filter has overwritten the words.
		}
		setLanes(out, &results, r.lanes)
	}
	return 0, nil
}

// read gives each tap one word of its texels. For a filter, it gives the lanes that a tap lacks a word that counts
// for nothing.
func (u *Unit) read(r *request, word int64, filters bool) (int, error) {
	s := u.stencil
	if !filters {
		return u.readTap(r, &s.planes[0][0], word)
	}
	for i := range s.planes {
		for j := 0; j < len(s.planes[i]) && s.planes[i].inUse(); j++ {
			t := &s.planes[i][j]
			for lane := range vec.EachLane(^t.lanes) {
				t.words[lane], t.weights[lane] = r.negativeZeros(), 0
			}
			if lane, err := u.readTap(r, t, word); err != nil {
				return lane, err
			}
		}
	}
	return 0, nil
}

func (u *Unit) readTap(r *request, t *tap, word int64) (int, error) {
	// A word may reach past a narrow texel. Those bytes are never looked at.
	reach := max(r.texelBytes, 4)
	data, within := r.data, uint64(max(int64(len(r.data))-reach+1, 0))
	for rest := t.lanes; rest != 0; rest &= rest - 1 {
		lane := bits.TrailingZeros32(rest) % vec.Lanes
		if offset := t.offsets[lane]; uint64(offset) < within {
			t.words[lane] = binary.LittleEndian.Uint32(data[offset+4*word:])
			continue
		}
		texel, err := u.unusualTexel(r, t.offsets[lane])
		if err != nil {
			return lane, err
		}
		t.words[lane] = binary.LittleEndian.Uint32(texel[4*word:])
	}
	return 0, nil
}

// unusualTexel finds one in the border, or at the end of the image's buffer or past it. A load's border is zero.
func (u *Unit) unusualTexel(r *request, offset int64) (texel [16]byte, err error) {
	switch {
	case offset >= 0:
		data, err := u.distantBytes(r.object, offset, r.texelBytes)
		copy(texel[:r.texelBytes], data)
		return texel, err
	case r.Method == Load:
		return texel, nil
	}
	return r.border, nil
}

// keep adds the stencil to the footprint.
func (u *Unit) keep(o *object, p *pass) {
	for i := range u.stencil.planes {
		for j := range u.stencil.planes[i] {
			t := &u.stencil.planes[i][j]
			if t.lanes == 0 {
				continue
			}
			u.Footprint = append(u.Footprint, Tap{})
			kept := &u.Footprint[len(u.Footprint)-1]
			kept.Channels, kept.ChannelBytes = uint8(o.Channels), uint8(o.channelBytes)
			kept.Feeds, kept.Lanes = p.feeds, t.lanes
			for lane, offset := range &t.offsets {
				addr := uint64(o.Address) + uint64(offset)
				kept.Lo[lane], kept.Hi[lane] = uint32(addr), uint32(addr>>32)
				kept.Lanes &^= uint32(uint64(offset)>>63) << lane
			}
		}
	}
}

// Measure is the [vec.Func] of a query of a texture's size. Its inputs are a handle and a level.
// Its outputs are the level's width, its height, its depth or layers (0 if it has neither), and the number of levels.
func Measure(c *vec.Call) error {
	return Of(c).eachObject(c, func(o *object, lanes uint32) (int, error) {
		for lane := range vec.EachLane(lanes) {
			size := o.levels[min(int64(c.In(1)[lane]), int64(len(o.levels)-1))].size
			c.Out(0)[lane], c.Out(1)[lane] = uint32(size[0]), uint32(size[1])
			c.Out(2)[lane], c.Out(3)[lane] = uint32(size[2]*o.layers), uint32(len(o.levels))
			if o.class == texel.FlatClass {
				c.Out(2)[lane] = 0
			}
		}
		return 0, nil
	})
}
