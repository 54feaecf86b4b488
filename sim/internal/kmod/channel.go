package kmod

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/internal/rm"
	"github.com/doorbell/doorbell/internal/wire"
	"github.com/doorbell/doorbell/sim/internal/gpu"
)

// Every model has five copy engines, of which the first two serve the graphics engine.
const (
	copyEngines = 5
	maxChannels = 2048
)

func isGraphicsCopyEngine(e rm.Engine) bool { return e < rm.EngineCopy0+2 }

func hasEngine(e rm.Engine) bool {
	return e == rm.EngineGraphics || e >= rm.EngineCopy0 && e < rm.EngineCopy0+copyEngines
}

type group struct {
	subcontext     gpu.Subcontext // It serves the channels that name no context share.
	engine         rm.Engine
	space          *gpuSpace // nil for the device's default one
	notifier       rm.Handle
	channels       []*channel
	shared         bool // its channels name context shares
	turns          gpu.Group
	computeObjects int
	registered     int
	buffers        *vaRange
	debuggers      map[*debugger]bool
	fault          *hw.Fault
}

type channel struct {
	subcontext     *gpu.Subcontext
	client, handle rm.Handle
	card           *card
	group          *group
	space          *gpuSpace
	token          uint32
	ring           hw.Range
	userd          []byte
	notifier       []byte // nil if it has none
	hasCompute     bool

	context   *Context // while UVM has it registered
	scheduled bool
	rung      bool // the doorbell came before it could run
	running   *gpu.Channel
	taken     uint64 // ring entries handed to the simulator
}

// newGroup follows kernel_channel_group_api.c.
func newGroup(a *allocation, p *rm.ChannelGroupParams) (err error) {
	a.object.group, err = a.makeGroup(p)
	return err
}

func (a *allocation) makeGroup(p *rm.ChannelGroupParams) (*group, error) {
	if !hasEngine(p.EngineType) {
		return nil, refuse(rm.ErrInvalidArgument, "engineType %#x is not an engine of this GPU", p.EngineType)
	}
	g := &group{engine: p.EngineType, notifier: p.HObjectError, debuggers: map[*debugger]bool{}}
	g.subcontext.Group = &g.turns
	if p.HVASpace != 0 {
		space, err := a.owner.find(p.HVASpace, kindVASpace)
		if err != nil {
			return nil, err
		}
		a.object.dependOn(space)
		g.space = space.space
	}
	return g, nil
}

// newShare follows kernel_ctxshare.c.
func newShare(a *allocation, p *rm.ContextShareParams) error {
	a.object.subcontext = &gpu.Subcontext{Group: &a.object.parent.group.turns}
	a.object.space = a.object.parent.group.space
	if p.HVASpace == 0 {
		return nil
	}
	space, err := a.owner.find(p.HVASpace, kindVASpace)
	if err == nil {
		a.object.dependOn(space)
		a.object.space = space.space
	}
	return err
}

// newChannel follows kchannelConstruct in kernel_channel.c.
func newChannel(a *allocation, p *rm.ChannelParams) error {
	o, c := a.object, a.object.card
	ring := hw.Range{Base: p.GPFifoOffset, Size: uint64(p.GPFifoEntries) * hw.RingEntryBytes}
	ch := &channel{client: a.owner.handle, handle: o.handle, card: c, ring: ring}
	if err := a.joinGroup(ch, p); err != nil {
		return err
	}
	g := ch.group
	switch {
	case c.MIG || c.Confidential:
		return refuse(rm.ErrInvalidState, "no channel can be made in this mode")
	case len(c.channels) == maxChannels:
		return refuse(rm.ErrInsufficientResources, "all %d channels are in use", maxChannels)
	case len(g.channels) == backend.GroupChannels:
		return refuse(rm.ErrInsufficientResources, "a group holds at most %d channels", backend.GroupChannels)
	case p.EngineType != 0 && p.EngineType != g.engine:
		return refuse(rm.ErrInvalidArgument, "engineType %#x is not the group's, %#x", p.EngineType, g.engine)
	case p.GPFifoEntries < 2 || p.GPFifoEntries&(p.GPFifoEntries-1) != 0:
		return refuse(rm.ErrInvalidArgument, "gpFifoEntries %d is not a power of two", p.GPFifoEntries)
	case ring.Base%hw.RingEntryBytes != 0 || !(hw.Range{Size: uint64(hw.CommandLimit)}).Contains(ring.Base, ring.Size):
		return refuse(rm.ErrInvalidArgument, "the ring at %v must be aligned, and below %v", ring.Base, hw.CommandLimit)
	case ch.space == nil || !ch.space.external:
		return refuse(rm.ErrNotSupported, "only channels in an address space that UVM manages are simulated")
	}
	userd, err := a.owner.find(p.HUserdMemory[0], kindMemory)
	if err != nil {
		return err
	}
	offset := p.UserdOffset[0]
	switch {
	case offset%wire.USERDBytes != 0 || userd.memory.checkSpan(offset, wire.USERDBytes) != nil:
		return refuse(rm.ErrInvalidAddress,
			"USERD at offset %#x must be aligned to %d bytes, inside its object", offset, wire.USERDBytes)
	case !c.info.Arch.Has(feature.WideUSERDAddress) && userd.memory.place != inVideo:
		return refuse(rm.ErrInvalidAddress,
			"a GA100's runlist holds only 40 bits of USERD's address, so keep it in video memory")
	}
	held := []*memory{userd.memory}
	ch.userd = userd.memory.pages.Bytes()[offset:][:wire.USERDBytes]
	if p.HObjectError == 0 {
		p.HObjectError = g.notifier
	}
	if p.HObjectError != 0 {
		notifier, err := a.owner.find(p.HObjectError, kindMemory)
		if err != nil {
			return err
		}
		held = append(held, notifier.memory)
		ch.notifier = notifier.memory.pages.Bytes()
	}

	for _, m := range held {
		m.refs++
	}
	clear(ch.userd)
	// Like a real one, a token is opaque: it is not the channel's number.
	c.lastToken++
	ch.token = uint32(g.engine)<<24 | c.lastToken&0xffffff
	p.CID = c.lastToken
	o.channel = ch
	c.channels[ch.token] = ch
	g.channels = append(g.channels, ch)
	o.onFree = func() {
		if ch.context != nil {
			ch.context.detach(ch)
		}
		delete(c.channels, ch.token)
		g.channels = slices.DeleteFunc(g.channels, func(other *channel) bool { return other == ch })
		for _, m := range held {
			m.release()
		}
	}
	return nil
}

// joinGroup finds a new channel's group and address space.
func (a *allocation) joinGroup(ch *channel, p *rm.ChannelParams) (err error) {
	parent := a.object.parent
	shared := p.HContextShare != 0
	ch.group = parent.group
	switch {
	case ch.group == nil && shared:
		return refuse(rm.ErrInvalidArgument, "a channel outside a group cannot name a context share")
	case ch.group == nil:
		ch.group, err = a.makeGroup(&rm.ChannelGroupParams{HVASpace: p.HVASpace, EngineType: p.EngineType})
		if err != nil {
			return err
		}
	case p.HVASpace != 0:
		return refuse(rm.ErrInvalidArgument, "a channel in a group cannot name an address space")
	case len(ch.group.channels) > 0 && ch.group.shared != shared:
		return refuse(rm.ErrInvalidArgument, "all of a group's channels must name a context share, or none")
	}
	ch.group.shared = shared
	ch.space = ch.group.space
	ch.subcontext = &ch.group.subcontext
	if !shared {
		return nil
	}
	share, err := a.owner.find(p.HContextShare, kindShare)
	if err != nil {
		return err
	}
	if share.parent != parent {
		return refuse(rm.ErrInvalidObjectParent, "the context share is another group's")
	}
	a.object.dependOn(share)
	ch.space = share.space
	ch.subcontext = share.subcontext
	return nil
}

// newCompute follows channel_descendant.c, where the channel's engine decides.
func newCompute(a *allocation, _ *rm.GraphicsParams) error {
	ch := a.object.parent.channel
	if ch.group.engine != rm.EngineGraphics {
		return refuse(rm.ErrInvalidClass, "the channel is on a copy engine")
	}
	ch.hasCompute = true
	ch.group.computeObjects++
	a.object.onFree = func() { ch.group.computeObjects-- }
	return nil
}

// newCopy follows chandesConstruct and kceGetEngineDescFromAllocParams. Without parameters the
// object goes to the first copy engine, which is also what zeroed parameters name.
func newCopy(a *allocation, p *rm.CopyEngineParams) error {
	ch := a.object.parent.channel
	if ch.card.info.Arch.Has(feature.ChannelPicksCopyEngine) {
		return nil
	}
	engine := p.EngineType
	switch {
	case p.Version > rm.CopyParamsByEngine:
		return refuse(rm.ErrInvalidClass, "the parameters have the unknown version %d", p.Version)
	case p.Version != rm.CopyParamsByEngine: // It holds an index.
		engine = rm.EngineCopy0 + min(engine, copyEngines)
	}
	switch {
	case !engine.IsCopy() || !hasEngine(engine):
		return refuse(rm.ErrInvalidClass, "engineType %#x names no copy engine of this GPU", p.EngineType)
	case runlistOf(engine) != runlistOf(ch.group.engine):
		return refuse(rm.ErrInvalidState, "engine %#x is not on the runlist of the channel's, %#x", engine, ch.group.engine)
	}
	return nil
}

// runlistOf names an engine's runlist by the first engine on it.
func runlistOf(e rm.Engine) rm.Engine {
	if isGraphicsCopyEngine(e) {
		return rm.EngineGraphics
	}
	return e
}

// setPreemption follows ctrl2080gr.h, since the module hands this control to the GPU's closed firmware.
func setPreemption(t *target, p *rm.PreemptionParams) error {
	o, err := t.owner.find(p.HChannel, kindGroup, kindChannel)
	if err != nil {
		return err
	}
	g := o.group
	if o.kind == kindChannel {
		g = o.channel.group
	}
	compute := p.Flags&rm.PreemptionSetCompute != 0
	graphics := p.Flags&rm.PreemptionSetGraphics != 0
	switch {
	case t.card.NoPreemption:
		return rm.ErrNotSupported
	case o.card != t.card:
		return refuse(rm.ErrInvalidArgument, "%v is on another GPU", p.HChannel)
	case g.engine != rm.EngineGraphics:
		return refuse(rm.ErrNotSupported, "a copy engine has no preemption mode")
	case compute && p.CILPPreemptMode > rm.PreemptInstructions:
		return refuse(rm.ErrInvalidArgument, "there is no compute preemption mode %d", p.CILPPreemptMode)
	case graphics && p.GFXPPreemptMode > rm.PreemptGraphicsPool:
		return refuse(rm.ErrInvalidArgument, "there is no graphics preemption mode %d", p.GFXPPreemptMode)
	}
	return nil
}

// schedule follows kchangrpapiCtrlCmdGpFifoSchedule and kchannelIsSchedulable.
func (d *Driver) schedule(channels []*channel, enable bool) error {
	for _, ch := range channels {
		if ch.group.engine == rm.EngineGraphics && ch.context == nil {
			return refuse(rm.ErrInvalidState, "%v has not been called for channel %v", rm.UVMRegisterChannel, ch.handle)
		}
	}
	for _, ch := range channels {
		ch.scheduled = enable
		if enable && ch.rung {
			d.ring(ch)
		}
	}
	return nil
}

func (ch *channel) String() string { return fmt.Sprintf("channel %v", ch.handle) }
