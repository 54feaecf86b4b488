package rm

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
)

// Chip is a family of GPUs as the driver lists it (g_gpu_class_list.c).
type Chip struct {
	Name          string
	Compute, Copy hw.Class
	// Channels and Usermodes hold the chip's own class first, then the older ones that it keeps.
	Channels, Usermodes []hw.Class
	// Since is the first supported driver branch that knows the chip.
	Since Branch
}

var (
	ampereChannels    = []hw.Class{ClassAmpereChannel}
	hopperChannels    = []hw.Class{ClassHopperChannel, ClassAmpereChannel}
	blackwellChannels = []hw.Class{ClassBlackwellChannelA, ClassHopperChannel, ClassAmpereChannel}
	ampereUsermodes   = []hw.Class{ClassAmpereUsermode, ClassTuringUsermode}
	hopperUsermodes   = []hw.Class{ClassHopperUsermode, ClassAmpereUsermode, ClassTuringUsermode}
)

var chips = []Chip{
	{"GA100", 0xc6c0, 0xc6b5, ampereChannels, ampereUsermodes, 535},
	{"GA10x", 0xc7c0, 0xc7b5, ampereChannels, ampereUsermodes, 535},
	{"AD10x", 0xc9c0, 0xc7b5, ampereChannels, ampereUsermodes, 535},
	{"GH100", 0xcbc0, 0xc8b5, hopperChannels, hopperUsermodes, 535},
	{"GB10x", 0xcdc0, 0xc9b5, blackwellChannels, hopperUsermodes, 570},
	{
		"GB20x", 0xcec0, 0xcab5,
		append([]hw.Class{ClassBlackwellChannelB}, blackwellChannels...),
		append([]hw.Class{ClassBlackwellUsermode}, hopperUsermodes...), 570,
	},
}

// FindChip returns the chip whose compute class is among classes. Each chip lists exactly one.
func FindChip(classes ...hw.Class) (Chip, bool) {
	for _, c := range chips {
		if slices.Contains(classes, c.Compute) {
			return c, true
		}
	}
	return Chip{}, false
}

// SMVersion is what [GRInfoSMVersion] reports: 0x806 for sm_86, but 0xa04 for sm_120.
type SMVersion uint32

// Arch is the compiler's target for v.
func (v SMVersion) Arch() hw.Arch {
	if v == 0xa04 {
		return hw.SM120
	}
	return hw.Arch(v>>8*10 + v&0xf)
}

// SASS is v as a QMD holds it.
func (v SMVersion) SASS() uint8 { return uint8(v>>4&0xf0 | v&0xf) }

// SMVersionOf is the inverse of [SMVersion.SASS].
func SMVersionOf(sass uint8) SMVersion { return SMVersion(sass>>4)<<8 | SMVersion(sass&0xf) }
