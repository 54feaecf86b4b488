package sass

import (
	"strconv"

	"github.com/doorbell/doorbell/hw"
)

// SpecialReg is the number of a special register, as S2R, S2UR and CS2R read them.
type SpecialReg uint8

// The special registers that compute kernels read.
const (
	SRLaneID        SpecialReg = 0
	SRVirtID        SpecialReg = 3
	SRTid           SpecialReg = 32
	SRTidX          SpecialReg = 33
	SRTidY          SpecialReg = 34
	SRTidZ          SpecialReg = 35
	SRCtaIDX        SpecialReg = 37
	SRCtaIDY        SpecialReg = 38
	SRCtaIDZ        SpecialReg = 39
	SRSWinHi        SpecialReg = 47
	SRSWinLo        SpecialReg = 48
	SRSMemSize      SpecialReg = 50
	SREqMask        SpecialReg = 56
	SRLtMask        SpecialReg = 57
	SRLeMask        SpecialReg = 58
	SRGtMask        SpecialReg = 59
	SRGeMask        SpecialReg = 60
	SRVirtualSMID   SpecialReg = 67
	SRClockLo       SpecialReg = 80
	SRClockHi       SpecialReg = 81
	SRGlobalTimerLo SpecialReg = 82
	SRGlobalTimerHi SpecialReg = 83
	SRCgaCtaID      SpecialReg = 136
	SRCgaSize       SpecialReg = 138
	SRZero          SpecialReg = 255
)

func (r SpecialReg) String() string {
	if name := specialNames[r]; name != "" {
		return name
	}
	return "SR" + strconv.Itoa(int(r))
}

// name is String for one target, where a register that came later, or went, has only its number.
func (r SpecialReg) name(arch hw.Arch) string {
	first, last := hw.SM80, hw.SM120
	switch r {
	case 134, 135:
		first, last = hw.SM90, hw.SM90
	case 65, SRCgaCtaID, 137, 139:
		first = hw.SM90
	case SRCgaSize, 141, 142, 143:
		first = hw.SM120
	}
	if arch < first || arch > last {
		return "SR" + strconv.Itoa(int(r))
	}
	return r.String()
}

var specialNames = [256]string{
	0: "SR_LANEID", 1: "SR_CLOCK", 2: "SR_VIRTCFG", 3: "SR_VIRTID", 15: "SR_ORDERING_TICKET", 16: "SR_PRIM_TYPE",
	17: "SR_INVOCATION_ID", 18: "SR_Y_DIRECTION", 19: "SR_THREAD_KILL", 20: "SM_SHADER_TYPE",
	21: "SR_DIRECTCBEWRITEADDRESSLOW", 22: "SR_DIRECTCBEWRITEADDRESSHIGH", 23: "SR_DIRECTCBEWRITEENABLED",
	24: "SR_SW_SCRATCH", 25: "SR_MACHINE_ID_1", 26: "SR_MACHINE_ID_2", 27: "SR_MACHINE_ID_3", 28: "SR_AFFINITY",
	29: "SR_INVOCATION_INFO", 30: "SR_WSCALEFACTOR_XY", 31: "SR_WSCALEFACTOR_Z", 32: "SR_TID", 33: "SR_TID.X",
	34: "SR_TID.Y", 35: "SR_TID.Z", 37: "SR_CTAID.X", 38: "SR_CTAID.Y", 39: "SR_CTAID.Z", 40: "SR_NTID",
	41: "SR_CirQueueIncrMinusOne", 42: "SR_NLATC", 44: "SR_SM_SPA_VERSION", 45: "SR_MULTIPASSSHADERINFO",
	46: "SR_LWINHI", 47: "SR_SWINHI", 48: "SR_SWINLO", 49: "SR_SWINSZ", 50: "SR_SMEMSZ", 51: "SR_SMEMBANKS",
	52: "SR_LWINLO", 53: "SR_LWINSZ", 54: "SR_LMEMLOSZ", 55: "SR_LMEMHIOFF", 56: "SR_EQMASK", 57: "SR_LTMASK",
	58: "SR_LEMASK", 59: "SR_GTMASK", 60: "SR_GEMASK", 61: "SR_REGALLOC", 62: "SR_BARRIERALLOC",
	64: "SR_GLOBALERRORSTATUS", 65: "SR_CGAERRORSTATUS", 66: "SR_WARPERRORSTATUS", 67: "SR_VIRTUALSMID",
	68: "SR_VIRTUALENGINEID", 80: "SR_CLOCKLO", 81: "SR_CLOCKHI", 82: "SR_GLOBALTIMERLO", 83: "SR_GLOBALTIMERHI",
	84: "SR_ESR_PC", 85: "SR_ESR_PC_HI", 96: "SR_HWTASKID", 97: "SR_CIRCULARQUEUEENTRYINDEX",
	98: "SR_CIRCULARQUEUEENTRYADDRESSLOW", 99: "SR_CIRCULARQUEUEENTRYADDRESSHIGH", 100: "SR_PM0", 101: "SR_PM_HI0",
	102: "SR_PM1", 103: "SR_PM_HI1", 104: "SR_PM2", 105: "SR_PM_HI2", 106: "SR_PM3", 107: "SR_PM_HI3", 108: "SR_PM4",
	109: "SR_PM_HI4", 110: "SR_PM5", 111: "SR_PM_HI5", 112: "SR_PM6", 113: "SR_PM_HI6", 114: "SR_PM7",
	115: "SR_PM_HI7", 116: "SR_SNAP_PM0", 117: "SR_SNAP_PM_HI0", 118: "SR_SNAP_PM1", 119: "SR_SNAP_PM_HI1",
	120: "SR_SNAP_PM2", 121: "SR_SNAP_PM_HI2", 122: "SR_SNAP_PM3", 123: "SR_SNAP_PM_HI3", 124: "SR_SNAP_PM4",
	125: "SR_SNAP_PM_HI4", 126: "SR_SNAP_PM5", 127: "SR_SNAP_PM_HI5", 128: "SR_SNAP_PM6", 129: "SR_SNAP_PM_HI6",
	130: "SR_SNAP_PM7", 131: "SR_SNAP_PM_HI7", 132: "SR_VARIABLE_RATE", 133: "__HIR0X000", 134: "SR_WARPGROUP_INFO",
	135: "SR_WARPGROUPID", 136: "SR_CgaCtaId", 137: "SR_GpcLocalCgaId", 138: "SR_CgaSize", 139: "SR_CTARegPoolSz",
	141: "SR_TMemSz", 142: "SR_CONTEXT_SAVE_ADDR_LO", 143: "SR_CONTEXT_SAVE_ADDR_HI", 255: "SRZ",
}

// warpStateNames are the Barrier operands past the convergence barriers.
var warpStateNames = [...]string{
	"THREAD_STATE_ENUM.0", "THREAD_STATE_ENUM.1", "THREAD_STATE_ENUM.2", "THREAD_STATE_ENUM.3", "THREAD_STATE_ENUM.4",
	"TRAP_RETURN_PC.LO", "TRAP_RETURN_PC.HI", "TRAP_RETURN_MASK", "MEXITED", "MKILL", "MACTIVE", "MATEXIT",
	"OPT_STACK", "API_CALL_DEPTH", "ATEXIT_PC.LO", "ATEXIT_PC.HI",
}
