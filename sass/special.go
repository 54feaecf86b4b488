package sass

import "strconv"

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

func (r SpecialReg) String() string { return "SR" + strconv.Itoa(int(r)) }
