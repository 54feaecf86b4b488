package kmod

import (
	"encoding/binary"
	"slices"

	"github.com/doorbell/doorbell/internal/rm"
)

// A target is the object that a control is sent to.
type target struct {
	*call
	*object
	owner *client
}

type controlRule struct {
	kind kind
	run  func(t *target, p *rm.ControlParams) error
}

// on makes the rule of a control with parameters T. Their size must be exact (control.c).
func on[T any](k kind, handle func(*target, *T) error) controlRule {
	return controlRule{k, func(t *target, p *rm.ControlParams) error {
		if want := t.abi.Size(new(T)); int(p.ParamsSize) != want {
			return refuse(rm.ErrInvalidParamStruct,
				"paramsSize is %d, and driver %s takes %d", p.ParamsSize, t.config.Version, want)
		}
		return withBlock(t.call, p.Params, func(params *T) error { return handle(t, params) })
	}}
}

// accept is the handler of a control that changes nothing which the simulator models.
func accept[T any](*target, *T) error { return nil }

var controls = map[rm.Control]controlRule{
	rm.CtrlBuildVersion: on(kindClient, func(t *target, p *rm.BuildVersionParams) error {
		copy(p.DriverVersionBuffer[:], t.config.Version+"\x00")
		copy(p.VersionBuffer[:], t.config.Version+"\x00")
		return nil
	}),
	rm.CtrlIDInfo:    on(kindClient, idInfo),
	rm.CtrlClassList: on(kindDevice, classList),
	rm.CtrlClassListV2: on(kindDevice, func(t *target, p *rm.ClassListV2Params) error {
		p.NumClasses = uint32(copy(p.ClassList[:], t.card.classes()))
		return nil
	}),
	rm.CtrlName: on(kindSubdevice, func(t *target, p *rm.NameParams) error {
		const asciiBytes = 64
		clear(p.GPUNameString[:])
		copy(p.GPUNameString[:asciiBytes-1], t.card.info.Name)
		return nil
	}),
	rm.CtrlGID:     on(kindSubdevice, gid),
	rm.CtrlEngines: on(kindSubdevice, engines),
	rm.CtrlPartitions: on(kindSubdevice, func(t *target, p *rm.PartitionsParams) error {
		if !t.card.MIG {
			return rm.ErrNotSupported
		}
		p.PartitionCount = 1
		return nil
	}),
	rm.CtrlConfidentialCaps: on(kindConfidential, func(t *target, p *rm.ConfidentialCapsParams) error {
		const hopperFeature = 2
		*p = rm.ConfidentialCapsParams{}
		if t.findCard(func(c *card) bool { return c.Confidential }) != nil {
			p.CCFeature = hopperFeature
		}
		return nil
	}),
	rm.CtrlTime: on(kindSubdevice, func(t *target, p *rm.TimeParams) error {
		p.TimeNsec = uint64(t.now(t.card))
		return nil
	}),
	rm.CtrlGRInfo: on(kindSubdevice, grInfo),
	rm.CtrlGPCMask: on(kindSubdevice, func(t *target, p *rm.GPCMaskParams) error {
		p.GPCMask = uint32(1<<t.card.info.GPCs - 1)
		return nil
	}),
	rm.CtrlPreemption:      on(kindSubdevice, setPreemption),
	rm.CtrlTPCMask:         on(kindSubdevice, tpcMask),
	rm.CtrlFBInfo:          on(kindSubdevice, fbInfo),
	rm.CtrlCopyEngineCaps:  on(kindSubdevice, copyEngineCaps),
	rm.CtrlSetNotification: on(kindSubdevice, accept[rm.SetNotificationParams]),
	rm.CtrlPerfBoost:       on(kindSubdevice, accept[rm.PerfBoostParams]),
	rm.CtrlFlushCache:      on(kindSubdevice, accept[rm.FlushCacheParams]),
	rm.CtrlScheduleGroup: on(kindGroup, func(t *target, p *rm.ScheduleParams) error {
		return t.schedule(t.group.channels, p.BEnable != 0)
	}),
	rm.CtrlScheduleChannel: on(kindChannel, func(t *target, p *rm.ScheduleParams) error {
		return t.schedule([]*channel{t.channel}, p.BEnable != 0)
	}),
	rm.CtrlBindChannel: on(kindChannel, func(t *target, p *rm.BindParams) error {
		if p.EngineType != t.channel.group.engine {
			return refuse(rm.ErrInvalidArgument, "the channel is on engine %#x", t.channel.group.engine)
		}
		return nil
	}),
	rm.CtrlSubmitToken: on(kindChannel, func(t *target, p *rm.SubmitTokenParams) error {
		p.WorkSubmitToken = t.channel.token
		t.channel.notify(tokenNotification, rm.Notification{Info32: p.WorkSubmitToken})
		return nil
	}),
	rm.CtrlExceptionMask: on(kindDebugger, func(t *target, p *rm.ExceptionMaskParams) error {
		t.debugger.mask = p.ExceptionMask
		return nil
	}),
	rm.CtrlSMErrors:  on(kindDebugger, smErrors),
	rm.CtrlMMUFaults: on(kindDebugger, mmuFaults),
}

func (c *call) control(p *rm.ControlParams) error {
	c.name = p.Cmd.String()
	owner, o, err := c.find(p.HClient, p.HObject)
	rule, known := controls[p.Cmd]
	switch {
	case err != nil:
		return err
	case !known:
		return refuse(rm.ErrNotSupported, "not supported")
	case c.config.GVisor && slices.Contains(gvisorControls, p.Cmd):
		return refuse(rm.ErrNotSupported, "gVisor does not pass it")
	case o.kind != rule.kind:
		return refuse(rm.ErrNotSupported, "it is for a %v, not a %v", rule.kind, o.kind)
	case o.card != nil && o.card.lost:
		return refuse(rm.ErrGPUIsLost, "the GPU is lost")
	}
	return rule.run(&target{c, o, owner}, p)
}

func idInfo(t *target, p *rm.IDInfoParams) error {
	c := t.findCard(func(c *card) bool { return c.id == p.GPUID })
	if c == nil || len(c.files) == 0 {
		return refuse(rm.ErrInvalidArgument, "GPU %#x is not attached; open its node first", p.GPUID)
	}
	*p = rm.IDInfoParams{GPUID: c.id, DeviceInstance: c.instance, GPUInstance: c.instance, BoardID: c.id, NumaID: -1}
	return nil
}

func classList(t *target, p *rm.ClassListParams) error {
	classes := t.card.classes()
	if p.ClassList != 0 {
		if int(p.NumClasses) < len(classes) {
			return refuse(rm.ErrInvalidParamStruct, "the list has room for %d of %d classes", p.NumClasses, len(classes))
		}
		list, _ := binary.Append(nil, binary.LittleEndian, classes)
		if err := t.writeOut(p.ClassList, list); err != nil {
			return err
		}
	}
	p.NumClasses = uint32(len(classes))
	return nil
}

func gid(t *target, p *rm.GIDParams) error {
	data := t.card.uuid[:]
	if p.Flags&rm.GIDBinary == 0 {
		data = []byte(t.card.uuid.String() + "\x00")
	}
	p.Length = uint32(copy(p.Data[:], data))
	return nil
}

func engines(_ *target, p *rm.EnginesParams) error {
	*p = rm.EnginesParams{}
	for e := range rm.EngineCopy0 + copyEngines {
		if hasEngine(e) {
			p.EngineList[p.EngineCount] = e
			p.EngineCount++
		}
	}
	return nil
}

func copyEngineCaps(_ *target, p *rm.CopyEngineCapsParams) error {
	if !p.CEEngineType.IsCopy() || !hasEngine(p.CEEngineType) {
		return refuse(rm.ErrNotSupported, "%#x is not a copy engine of this GPU", p.CEEngineType)
	}
	p.CapsTbl = [2]uint8{0xe0, 0x03} // An H100 gave these.
	if isGraphicsCopyEngine(p.CEEngineType) {
		p.CapsTbl[0] |= rm.CopyCapsGraphics
	}
	return nil
}

func answer(entry *rm.InfoEntry, known map[uint32]int) error {
	value, ok := known[entry.Index]
	if !ok {
		return refuse(rm.ErrNotSupported, "index %#x is not supported", entry.Index)
	}
	entry.Data = uint32(value)
	return nil
}

func grInfo(t *target, p *rm.GRInfoParams) error {
	g := &t.card.info
	known := map[uint32]int{
		rm.GRInfoSMVersion: int(g.SASSVersion>>4)<<8 | int(g.SASSVersion&0xf), rm.GRInfoWarpsPerSM: g.WarpsPerSM,
		rm.GRInfoGPCs: g.GPCs, rm.GRInfoTPCsPerGPC: g.TPCsPerGPC, rm.GRInfoSMsPerTPC: g.SMsPerTPC,
	}
	const longestList = 128
	if p.GRInfoListSize == 0 || p.GRInfoListSize > longestList {
		return refuse(rm.ErrInvalidArgument, "the list has %d entries", p.GRInfoListSize)
	}
	for i := range rm.Pointer(p.GRInfoListSize) {
		at := p.GRInfoList + i*rm.Pointer(t.abi.Size(&rm.InfoEntry{}))
		if err := withBlock(t.call, at, func(e *rm.InfoEntry) error { return answer(e, known) }); err != nil {
			return err
		}
	}
	return nil
}

// tpcMask deals the enabled TPCs out to the GPCs in turn.
func tpcMask(t *target, p *rm.TPCMaskParams) error {
	g := &t.card.info
	if int(p.GPCID) >= g.GPCs {
		return refuse(rm.ErrInvalidArgument, "there is no GPC %d", p.GPCID)
	}
	tpcs := (g.SMs/g.SMsPerTPC + g.GPCs - 1 - int(p.GPCID)) / g.GPCs
	p.TPCMask = uint32(1<<tpcs - 1)
	return nil
}

func fbInfo(t *target, p *rm.FBInfoParams) error {
	if p.FBInfoListSize == 0 || int(p.FBInfoListSize) > len(p.FBInfoList) {
		return refuse(rm.ErrInvalidArgument, "the list has %d entries", p.FBInfoListSize)
	}
	kib := int(t.card.info.MemoryBytes >> 10)
	for i := range p.FBInfoListSize {
		if err := answer(&p.FBInfoList[i], map[uint32]int{rm.FBInfoHeapKiB: kib, rm.FBInfoBAR1KiB: kib}); err != nil {
			return err
		}
	}
	return nil
}
