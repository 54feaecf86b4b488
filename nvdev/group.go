package nvdev

import (
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/rm"
)

const (
	// contextBytes of addresses are lent to UVM for each compute channel's context buffers.
	contextBytes = 256 << 20
	// firstChannels are made before their group starts, since adding one waits for the blocks that are running.
	firstChannels = 8
)

// A group is channels that the GPU schedules as one, on one engine.
type group struct {
	engine   rm.Engine
	handle   rm.Handle
	share    rm.Handle
	debugger rm.Handle // 0 if there is none
	rings    []*ring
	undo     undo
}

// newRing hands out a channel that has never been used.
func (d *Device) newRing(kind hw.ChannelKind) (r backend.Ring, err error) {
	err = d.exclusive(func() (err error) {
		if kind == hw.CopyChannel && !d.switches.NoCopyEngine {
			// Where this fails, a compute channel copies just as correctly.
			r, err = d.addCopyChannel()
			if err == nil || errors.Is(err, rm.ErrGPUIsLost) {
				return err
			}
		}
		if len(d.spare) > 0 {
			r, d.spare = d.spare[0], d.spare[1:]
			return nil
		}
		r, err = d.addChannel(rm.EngineGraphics)
		return err
	})
	return r, err
}

// addCopyChannel deals channels to the copy engines in turn, and gives up an engine that refuses one.
func (d *Device) addCopyChannel() (r *ring, err error) {
	if d.engines == nil {
		d.engines, err = d.copyEngines()
		if err != nil {
			d.engines = []rm.Engine{}
			return nil, err
		}
	}
	if len(d.engines) == 0 {
		return nil, errors.New("no copy engine takes a channel")
	}
	engine := d.engines[0]
	d.engines = d.engines[1:]
	r, err = d.addChannel(engine)
	if err == nil {
		d.engines = append(d.engines, engine)
	}
	return r, err
}

// addChannel fills one group before it makes another, since kernels in different groups never run at once.
func (d *Device) addChannel(engine rm.Engine) (*ring, error) {
	hasRoom := func(g *group) bool { return g.engine == engine && len(g.rings) < backend.GroupChannels }
	if i := slices.IndexFunc(d.groups, hasRoom); i >= 0 {
		// Where a running group takes no more, a new one still serves all but resident kernels.
		g := d.groups[i]
		if err := d.grow(g, 1); err == nil || errors.Is(err, rm.ErrGPUIsLost) {
			return g.rings[len(g.rings)-1], err
		}
	}
	rings, err := d.addGroup(engine, 1)
	if err != nil {
		return nil, err
	}
	return rings[0], nil
}

// addGroup makes a group, and returns its channels.
func (d *Device) addGroup(engine rm.Engine, channels int) ([]*ring, error) {
	g := &group{engine: engine}
	err := d.allocGroup(g)
	if err == nil {
		err = d.grow(g, channels)
	}
	if err != nil {
		return nil, errors.Join(err, g.undo.all())
	}
	d.groups = append(d.groups, g)
	return slices.Clone(g.rings), nil
}

// grow adds channels to a group, which may be running. A failure leaves the group as it was.
func (d *Device) grow(g *group, channels int) error {
	had := len(g.rings)
	var steps undo
	if err := d.startChannels(g, channels, &steps); err != nil {
		g.rings = g.rings[:had]
		return errors.Join(err, steps.all())
	}
	g.undo = append(g.undo, steps...)
	return nil
}

// startChannels makes channels, and then has the GPU schedule them.
func (d *Device) startChannels(g *group, channels int, steps *undo) error {
	isNew := len(g.rings) == 0
	for range channels {
		r := &ring{dev: d, group: g, turn: backend.NewLock()}
		if err := d.buildChannel(r, steps); err != nil {
			return err
		}
		g.rings = append(g.rings, r)
	}
	if isNew && g.engine == rm.EngineGraphics && !d.switches.NoPreemption {
		if err := d.allowPreemption(g); err != nil {
			return err
		}
	}
	return d.control(g.handle, rm.CtrlScheduleGroup, &rm.ScheduleParams{BEnable: 1})
}

// buildChannel makes a channel's memory and objects.
func (d *Device) buildChannel(r *ring, steps *undo) error {
	params, err := d.furnish(r, steps)
	if err != nil {
		return err
	}
	var lent hw.Range
	if r.group.engine == rm.EngineGraphics {
		lent, err = d.addresses.Reserve(contextBytes, hw.CommandZone)
		if err != nil {
			return err
		}
		steps.push(func() error { return d.release(lent) })
	}
	return d.allocChannel(r, &params, lent, steps)
}

func (d *Device) allocGroup(g *group) (err error) {
	// A compute group gets its address space from its context share.
	params := rm.ChannelGroupParams{EngineType: g.engine}
	if g.engine != rm.EngineGraphics {
		params.HVASpace = d.vaspace
	}
	g.handle, err = d.alloc(d.device, rm.ClassChannelGroup, &params)
	if err != nil {
		return err
	}
	g.undo.push(func() error { return d.free(d.device, g.handle) })
	if g.engine == rm.EngineGraphics {
		share := rm.ContextShareParams{HVASpace: d.vaspace, Flags: rm.SubcontextAsync}
		g.share, err = d.alloc(g.handle, rm.ClassContextShare, &share)
	}
	return err
}

// allowPreemption lets the GPU end the group's turn between blocks, and not only between kernels.
// libcuda asks for turns that end at any instruction. With that mode and none of libcuda's device code,
// an H100 did not stop a kernel, and the driver killed the group with Xid 109.
func (d *Device) allowPreemption(g *group) error {
	mode := rm.PreemptionParams{
		Flags: rm.PreemptionSetCompute, HChannel: g.handle, CILPPreemptMode: rm.PreemptBlocks,
	}
	err := d.control(d.subdevice, rm.CtrlPreemption, &mode)
	// A card on which the mode cannot be changed says so (ctrl2080gr.h), and still runs kernels.
	if err != nil && !errors.Is(err, rm.ErrNotSupported) {
		return fmt.Errorf("%w; %s=no-preemption leaves this call out", err, SwitchesEnv)
	}
	return nil
}

// allocChannel makes r's channel and its objects. UVM may put the group's context buffers at lent.
func (d *Device) allocChannel(r *ring, params *rm.ChannelParams, lent hw.Range, steps *undo) (err error) {
	g := r.group
	// GB20x has a second class of its own, but the first is the one known to run there.
	class := d.chip.Channels[0]
	if class == rm.ClassBlackwellChannelB {
		class = rm.ClassBlackwellChannelA
	}
	params.HContextShare = g.share
	r.handle, err = d.alloc(g.handle, class, params)
	if err != nil {
		return err
	}
	steps.push(func() error { return d.free(g.handle, r.handle) })
	if err := d.allocEngineObjects(r, steps); err != nil {
		return err
	}
	var token rm.SubmitTokenParams
	if err := d.control(r.handle, rm.CtrlSubmitToken, &token); err != nil {
		return err
	}
	r.token = token.WorkSubmitToken
	register := rm.UVMRegisterChannelParams{
		GPUUUID: d.uuid, RMCtrlFD: d.ctl, HClient: d.root, HChannel: r.handle, Base: lent.Base, Length: lent.Size,
	}
	if err := d.uvm(d.uvmFD, rm.UVMRegisterChannel, &register); err != nil {
		return err
	}
	unregister := rm.UVMUnregisterChannelParams{GPUUUID: d.uuid, HClient: d.root, HChannel: r.handle}
	steps.push(func() error { return d.uvm(d.uvmFD, rm.UVMUnregisterChannel, &unregister) })
	return nil
}

// allocEngineObjects gives a channel a copy object, and a compute object too if it is on the graphics engine.
func (d *Device) allocEngineObjects(r *ring, steps *undo) error {
	g := r.group
	if g.engine != rm.EngineGraphics {
		engine := rm.CopyEngineParams{Version: rm.CopyParamsByEngine, EngineType: g.engine}
		_, err := d.alloc(r.handle, d.info.CopyClass, &engine)
		return err
	}
	compute, err := d.alloc(r.handle, d.info.ComputeClass, nil)
	if err != nil {
		return err
	}
	if len(g.rings) == 0 && !d.switches.NoDebugger {
		if err := d.attachDebugger(g, compute, steps); err != nil {
			return err
		}
	}
	// With no parameters the driver picks the first copy engine, which shares the graphics engine's
	// runlist. libcuda names the second, which a card refuses if that one does not (chandesConstruct).
	var engine any
	if d.switches.CopyParams {
		engine = &rm.CopyEngineParams{EngineType: 1}
	}
	_, err = d.alloc(r.handle, d.info.CopyClass, engine)
	return err
}

// attachDebugger gets, if it can, the object that holds the details of a fault.
func (d *Device) attachDebugger(g *group, compute rm.Handle, steps *undo) error {
	debugger, err := d.alloc(d.device, rm.ClassDebugger, &rm.DebuggerParams{HAppClient: d.root, HClass3dObject: compute})
	if err != nil {
		return nil
	}
	// A new debugger claims fatal exceptions, and the driver then leaves the
	// channel hanging with its notifier unwritten (ctrl83dedebug.h).
	if d.control(debugger, rm.CtrlExceptionMask, &rm.ExceptionMaskParams{}) != nil {
		return d.free(d.device, debugger)
	}
	g.debugger = debugger
	steps.push(func() error { return d.free(d.device, debugger) })
	return nil
}
