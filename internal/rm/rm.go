// Package rm is the ABI of NVIDIA's Linux kernel driver: the resource manager
// behind /dev/nvidiactl and /dev/nvidiaN, and the address-space manager behind
// /dev/nvidia-uvm. The real backend speaks it and the simulated driver answers it.
//
// Names and numbers come from NVIDIA's open-gpu-kernel-modules, and struct
// fields keep the names that they have there.
package rm

import (
	"fmt"
	"strings"

	"github.com/doorbell/doorbell/hw"
)

// The driver's device nodes.
const (
	ControlPath = "/dev/nvidiactl"
	UVMPath     = "/dev/nvidia-uvm"
)

// GPUPath is the node of the GPU with the given minor number.
func GPUPath(minor uint32) string { return fmt.Sprintf("/dev/nvidia%d", minor) }

// Handle names an object within a client, or the client itself.
type Handle uint32

func (h Handle) String() string { return fmt.Sprintf("%#x", uint32(h)) }

// UUID identifies a GPU across clients, containers and reboots.
type UUID [16]byte

func (u UUID) String() string {
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// Escape is the number of an ioctl on the control node or a GPU's node.
type Escape uint8

// The escapes, from nv_escape.h and nv-ioctl-numbers.h.
const (
	EscAllocMemory  Escape = 0x27
	EscFree         Escape = 0x29
	EscControl      Escape = 0x2a
	EscAlloc        Escape = 0x2b
	EscMapMemory    Escape = 0x4e
	EscUnmapMemory  Escape = 0x4f
	EscMapMemoryDMA Escape = 0x57
	EscCardInfo     Escape = 0xc8
	EscRegisterFD   Escape = 0xc9
	EscAllocOSEvent Escape = 0xce
	EscFreeOSEvent  Escape = 0xcf
	EscCheckVersion Escape = 0xd2
)

// Request is the second argument of ioctl.
type Request uint32

// Magic is the type byte of every [Escape]'s request.
const Magic = 'F'

// Request is the read-write ioctl number of e with an argument of size bytes.
func (e Escape) Request(size int) Request {
	return 3<<30 | Request(size)<<16 | Magic<<8 | Request(e)
}

// Escape splits a request that is not for the UVM node.
func (r Request) Escape() (e Escape, size int) { return Escape(r), int(r >> 16 & 0x3fff) }

// UVMCommand is an ioctl on the UVM node. Its request is the bare number.
type UVMCommand uint32

// The UVM commands, from uvm_ioctl.h and uvm_linux_ioctl.h.
const (
	UVMRegisterVASpace     UVMCommand = 25
	UVMUnregisterVASpace   UVMCommand = 26
	UVMRegisterChannel     UVMCommand = 27
	UVMUnregisterChannel   UVMCommand = 28
	UVMMapExternal         UVMCommand = 33
	UVMFree                UVMCommand = 34
	UVMRegisterGPU         UVMCommand = 37
	UVMUnregisterGPU       UVMCommand = 38
	UVMCreateExternalRange UVMCommand = 73
	UVMMMInitialize        UVMCommand = 75
	UVMInitialize          UVMCommand = 0x30000001
)

// The classes of the driver's own objects. The engines' classes depend on the [Chip].
const (
	ClassRoot                hw.Class = 0x0
	ClassRootNonPriv         hw.Class = 0x1
	ClassSystemMemory        hw.Class = 0x3e
	ClassVideoMemory         hw.Class = 0x40
	ClassClient              hw.Class = 0x41
	ClassVirtualMemory       hw.Class = 0x70
	ClassPinnedMemory        hw.Class = 0x71
	ClassOSEvent             hw.Class = 0x79
	ClassDevice              hw.Class = 0x80
	ClassSubdevice           hw.Class = 0x2080
	ClassDebugger            hw.Class = 0x83de
	ClassContextShare        hw.Class = 0x9067
	ClassVASpace             hw.Class = 0x90f1
	ClassChannelGroup        hw.Class = 0xa06c
	ClassConfidentialCompute hw.Class = 0xcb33

	ClassTuringUsermode    hw.Class = 0xc461
	ClassAmpereUsermode    hw.Class = 0xc561
	ClassHopperUsermode    hw.Class = 0xc661
	ClassBlackwellUsermode hw.Class = 0xc761

	ClassAmpereChannel     hw.Class = 0xc56f
	ClassHopperChannel     hw.Class = 0xc86f
	ClassBlackwellChannelA hw.Class = 0xc96f
	ClassBlackwellChannelB hw.Class = 0xca6f
)

// Control is a command to an object. Its upper half is that object's class.
type Control uint32

// The controls, from the ctrl/ headers.
const (
	CtrlBuildVersion     Control = 0x13e
	CtrlIDInfo           Control = 0x205
	CtrlClassList        Control = 0x800201
	CtrlClassListV2      Control = 0x800292
	CtrlName             Control = 0x20800110
	CtrlGID              Control = 0x2080014a
	CtrlEngines          Control = 0x20800170
	CtrlPartitions       Control = 0x2080018b
	CtrlSetNotification  Control = 0x20800301
	CtrlTime             Control = 0x20800403
	CtrlGRInfo           Control = 0x20801201
	CtrlPreemption       Control = 0x20801210
	CtrlGPCMask          Control = 0x2080122a
	CtrlTPCMask          Control = 0x2080122b
	CtrlFBInfo           Control = 0x20801303
	CtrlFlushCache       Control = 0x2080130e
	CtrlPerfBoost        Control = 0x2080200a
	CtrlCopyEngineCaps   Control = 0x20802a03
	CtrlExceptionMask    Control = 0x83de0309
	CtrlSMErrors         Control = 0x83de030c
	CtrlMMUFaults        Control = 0x83de0328
	CtrlScheduleGroup    Control = 0xa06c0101
	CtrlScheduleChannel  Control = 0xa06f0103
	CtrlBindChannel      Control = 0xa06f0104
	CtrlSubmitToken      Control = 0xc36f0108
	CtrlConfidentialCaps Control = 0xcb330101
)

// Engine is an NV2080_ENGINE_TYPE.
type Engine uint32

// The graphics engine, which runs kernels, and the first of ten consecutive copy engines.
const (
	EngineGraphics Engine = 1
	EngineCopy0    Engine = 9
)

// IsCopy reports whether e is one of the twenty copy engines.
func (e Engine) IsCopy() bool { return e >= EngineCopy0 && e < EngineCopy0+10 || e >= 0x34 && e < 0x3e }

// Values of parameter fields.
const (
	VersionQuery = '2' // VersionParams.Cmd

	VASpaceExternallyOwned = 0x08 // VASpaceParams.Flags
	VASpacePageFaulting    = 0x40

	SubcontextAsync = 1 // ContextShareParams.Flags

	PreemptionSetCompute  = 1 // PreemptionParams.Flags
	PreemptionSetGraphics = 2
	PreemptBlocks         = 1 // PreemptionParams.CILPPreemptMode
	PreemptInstructions   = 2 // the finest PreemptionParams.CILPPreemptMode
	PreemptGraphicsPool   = 2 // the last PreemptionParams.GFXPPreemptMode

	MemoryTypeNotifier = 13 // MemoryParams.Type

	AllocIgnoreBankPlacement = 0x1 // MemoryParams.Flags
	AllocForceAlignment      = 0x100
	AllocHandleProvided      = 0x4000
	AllocMapNotRequired      = 0x8000
	AllocPersistent          = 0x10000

	AttrLocationMask  = 3 << 25 // MemoryParams.Attr
	AttrLocationHost  = 1 << 25
	AttrAnyContiguity = 3 << 27
	AttrCPUCached     = 1 << 29

	PinLocationMask = 0xf << 8 // AllocMemoryParams.Flags
	PinScattered    = 1 << 4
	PinCPUCached    = 1 << 12
	PinMappingMask  = 3 << 30
	PinNoMap        = 1 << 30

	GIDBinary = 2 // GIDParams.Flags

	CopyParamsByEngine = 1 // CopyEngineParams.Version

	CopyCapsGraphics = 0x01 // CopyEngineCapsParams.CapsTbl[0]
	CopyCapsShared   = 0x02
	CopyCapsSysmem   = 0x20

	NotifierFIFOEvent = 35 // EventParams.NotifyIndex
	EventNonStall     = 0x08000000
	EventWithoutData  = 0x10000000
	NotifyRepeat      = 2 // SetNotificationParams.Action

	ExceptionFatal = 0x1 // ExceptionMaskParams.ExceptionMask
	ExceptionAll   = 0xffff

	UVMDisableHMM      = 1 // UVMInitializeParams.Flags
	UVMSharingMode     = 2
	UVMReadWriteAtomic = 1 // UVMMappingAttributes.GPUMappingType
)

// Indices of [InfoEntry] for [CtrlGRInfo] and [CtrlFBInfo].
const (
	GRInfoSMVersion  = 0x0c
	GRInfoWarpsPerSM = 0x0d
	GRInfoGPCs       = 0x14
	GRInfoTPCsPerGPC = 0x17
	GRInfoSMsPerTPC  = 0x20

	FBInfoBAR1KiB = 0x05
	FBInfoHeapKiB = 0x09
)

// The user-mode register page (dev_usermode.ref.txt).
const (
	UsermodeSize     = 0x10000
	UsermodeTimeLow  = 0x80
	UsermodeTimeHigh = 0x84
	UsermodeDoorbell = 0x90
)

// CString returns the text in b before its first NUL.
func CString(b []byte) string {
	s, _, _ := strings.Cut(string(b), "\x00")
	return s
}
