package nvdev

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/rm"
)

// gpu is one card as a client sees it. Its objects go with the client.
type gpu struct {
	*client
	minor             uint32
	device, subdevice rm.Handle
	chip              rm.Chip
	uuid              rm.UUID
	info              hw.GPU
}

// describe attaches to the GPU, whose node is open, and reads what it is.
func (g *gpu) describe(id uint32) error {
	ids := rm.IDInfoParams{GPUID: id}
	err := g.control(g.root, rm.CtrlIDInfo, &ids)
	if err != nil {
		return err
	}
	device := rm.DeviceParams{DeviceID: ids.DeviceInstance, HClientShare: g.root}
	g.device, err = g.alloc(g.root, rm.ClassDevice, &device)
	if err != nil {
		return err
	}
	g.subdevice, err = g.alloc(g.device, rm.ClassSubdevice, &rm.SubdeviceParams{})
	if err != nil {
		return err
	}
	gid := rm.GIDParams{Flags: rm.GIDBinary}
	if err := g.control(g.subdevice, rm.CtrlGID, &gid); err != nil {
		return err
	}
	g.uuid = rm.UUID(gid.Data[:len(g.uuid)])

	name := "NVIDIA GPU"
	var named rm.NameParams
	if g.control(g.subdevice, rm.CtrlName, &named) == nil {
		name = rm.CString(named.GPUNameString[:])
	}
	g.info.Name = name
	if err := g.identify(); err != nil {
		return err
	}
	info, err := hw.NewGPU(g.chip.Arch)
	if err != nil {
		return err
	}
	info.Name = name
	if err := g.measure(&info); err != nil {
		return err
	}
	g.info = info
	return nil
}

// identify finds the chip, and refuses one that cannot be driven this way.
func (g *gpu) identify() error {
	// The second version of this control changes size with almost every branch.
	var list rm.ClassListParams
	if err := g.control(g.device, rm.CtrlClassList, &list); err != nil {
		return err
	}
	classes := make([]hw.Class, list.NumClasses)
	raw := make([]byte, binary.Size(classes))
	list.ClassList = rm.PointerTo(raw)
	if err := g.control(g.device, rm.CtrlClassList, &list, raw); err != nil {
		return err
	}
	if _, err := binary.Decode(raw, binary.LittleEndian, classes); err != nil {
		return err
	}
	unsupported := func(why string) error {
		return &OpenError{ErrUnsupportedCard, fmt.Errorf("%s %s", g.info.Name, why)}
	}
	var ok bool
	g.chip, ok = rm.FindChip(classes...)
	if !ok {
		return unsupported("has no compute class that doorbell knows")
	}
	// The driver answers this only in MIG mode.
	var partitions rm.PartitionsParams
	if g.control(g.subdevice, rm.CtrlPartitions, &partitions) == nil && partitions.PartitionCount > 0 {
		return unsupported("is in MIG mode")
	}
	if confidential, err := g.alloc(g.root, rm.ClassConfidentialCompute, nil); err == nil {
		var caps rm.ConfidentialCapsParams
		if g.control(confidential, rm.CtrlConfidentialCaps, &caps) == nil && caps.CCFeature != 0 {
			return unsupported("is in confidential-computing mode")
		}
	}
	return nil
}

// measure fills in the counts that differ between cards of one architecture.
func (g *gpu) measure(info *hw.GPU) error {
	entries := [...]rm.InfoEntry{
		{Index: rm.GRInfoSMVersion}, {Index: rm.GRInfoGPCs}, {Index: rm.GRInfoTPCsPerGPC},
		{Index: rm.GRInfoSMsPerTPC}, {Index: rm.GRInfoWarpsPerSM},
	}
	raw := g.abi.Encode(&entries)
	query := rm.GRInfoParams{GRInfoListSize: uint32(len(entries)), GRInfoList: rm.PointerTo(raw)}
	if err := g.control(g.subdevice, rm.CtrlGRInfo, &query, raw); err != nil {
		return err
	}
	g.abi.Decode(raw, &entries)
	info.SASSVersion = sassVersion(entries[0].Data)
	for i, count := range []*int{&info.GPCs, &info.TPCsPerGPC, &info.SMsPerTPC, &info.WarpsPerSM} {
		*count = int(entries[i+1].Data)
	}

	// Those are the chip's maxima. The masks say what this card has enabled.
	var gpcs rm.GPCMaskParams
	if err := g.control(g.subdevice, rm.CtrlGPCMask, &gpcs); err != nil {
		return err
	}
	for mask := gpcs.GPCMask; mask != 0; mask &= mask - 1 {
		tpcs := rm.TPCMaskParams{GPCID: uint32(bits.TrailingZeros32(mask))}
		if err := g.control(g.subdevice, rm.CtrlTPCMask, &tpcs); err != nil {
			return err
		}
		info.SMs += bits.OnesCount32(tpcs.TPCMask) * info.SMsPerTPC
	}

	memory := rm.FBInfoParams{FBInfoListSize: 1}
	memory.FBInfoList[0].Index = rm.FBInfoHeapKiB
	if err := g.control(g.subdevice, rm.CtrlFBInfo, &memory); err != nil {
		return err
	}
	info.MemoryBytes = uint64(memory.FBInfoList[0].Data) << 10
	if err := info.Check(); err != nil {
		return &OpenError{ErrUnsupportedCard, err}
	}
	return nil
}

// sassVersion turns the driver's SM version, such as 0x809, into the QMD's, 0x89.
func sassVersion(smVersion uint32) uint8 { return uint8(smVersion>>4&0xf0 | smVersion&0xf) }

// copyEngines lists the copy engines that can have a channel group of their own and reach host memory.
func (g *gpu) copyEngines() ([]rm.Engine, error) {
	var all rm.EnginesParams
	if err := g.control(g.subdevice, rm.CtrlEngines, &all); err != nil {
		return nil, err
	}
	var engines, shared []rm.Engine
	for _, engine := range all.EngineList[:min(int(all.EngineCount), len(all.EngineList))] {
		caps := rm.CopyEngineCapsParams{CEEngineType: engine}
		if !engine.IsCopy() || g.control(g.subdevice, rm.CtrlCopyEngineCaps, &caps) != nil {
			continue
		}
		// A graphics copy engine shares the graphics runlist, and UVM refuses its channel.
		ownRunlist := caps.CapsTbl[0]&rm.CopyCapsGraphics == 0
		reachesHost := caps.CapsTbl[0]&rm.CopyCapsSysmem != 0
		switch {
		case !ownRunlist || !reachesHost:
		case caps.CapsTbl[0]&rm.CopyCapsShared != 0:
			shared = append(shared, engine)
		default:
			engines = append(engines, engine)
		}
	}
	// On an H100, an engine that shares its hardware with another copies within the card at a sixth of the speed.
	engines = append(engines, shared...)
	if len(engines) == 0 {
		return nil, errors.New("the card has no copy engine to spare")
	}
	return engines, nil
}
