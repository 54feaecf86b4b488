package hw

import (
	"fmt"

	"github.com/doorbell/doorbell/internal/feature"
)

// Arch is a compute capability as in sm_NN: 86 is sm_86.
type Arch uint16

// The architectures that doorbell knows.
const (
	SM80  Arch = 80
	SM86  Arch = 86
	SM89  Arch = 89
	SM90  Arch = 90
	SM100 Arch = 100
	SM120 Arch = 120
)

func (a Arch) String() string { return fmt.Sprintf("sm_%d", uint16(a)) }

// Class is the number of an engine's or a driver object's interface.
type Class uint32

// archFacts is what every chip of one compute capability shares. Classes are
// from g_gpu_class_list.c; limits are from CUDA's table of compute capabilities.
type archFacts struct {
	arch          Arch
	sassVersion   uint8
	compute, copy Class
	qmd           QMDVersion
	bank0         *Bank0Layout
	// These are the limits of one SM. Barriers are 0 where they never limit its blocks (cuda_occupancy.h).
	warps, blocks, barriers int
	sharedKiB               uint32
	features                feature.Set
}

// The features of each generation, most of which the next one keeps.
const (
	ga100Features = feature.RingGet | feature.RegistersInSection

	sinceGA10x    = feature.WideUSERDAddress | feature.WideCopyPayload | feature.SecondFP32Pipe | feature.HalfWidening
	ga10xFeatures = sinceGA10x | feature.RingGet | feature.RegistersInSection

	sinceHopper = sinceGA10x | feature.Clusters | feature.ParamPointers | feature.ReservedSharedFirst |
		feature.AlignedSharedWindow | feature.BAR1Doorbell | feature.OrderedConstantLoads | feature.BulkCopies |
		feature.ExplicitDescriptor | feature.VIMNMX | feature.SpecificTarget | feature.WideCallAddress |
		feature.TextureHeadersV2 | feature.WholeIntegerProducts
	hopperFeatures = sinceHopper | feature.RingGet | feature.FixedFP64Latency | feature.WarpGroupProducts |
		feature.LargeClusters

	blackwellFeatures = sinceHopper | feature.ChannelPicksCopyEngine | feature.SplitALU |
		feature.ProductLatencyByType | feature.LDCU | feature.BlackwellELFFlags | feature.PlainFetchIsFinest |
		feature.PackedTensors
)

// architectures is the only place outside the instruction table that tells architectures apart. The oldest is first.
var architectures = []archFacts{
	{SM80, 0x80, 0xc6c0, 0xc6b5, QMDV03, &bank0Ampere, 64, 32, 0, 164, ga100Features},
	{SM86, 0x86, 0xc7c0, 0xc7b5, QMDV03, &bank0Ampere, 48, 16, 0, 100, ga10xFeatures},
	{SM89, 0x89, 0xc9c0, 0xc7b5, QMDV03, &bank0Ampere, 48, 24, 0, 100, ga10xFeatures},
	{SM90, 0x90, 0xcbc0, 0xc8b5, QMDV04, &bank0Hopper, 64, 32, 64, 228, hopperFeatures},
	{SM100, 0xa0, 0xcdc0, 0xc9b5, QMDV05, &bank0Blackwell, 64, 32, 64, 228, blackwellFeatures | feature.LargeClusters},
	{SM120, 0xa4, 0xcec0, 0xcab5, QMDV05, &bank0Blackwell, 48, 24, 24, 100, blackwellFeatures | feature.NarrowGOBs},
}

// facts returns a's row of the table. A cubin may name an architecture that has
// none, such as sm_87, which then gets the closest row before it.
func (a Arch) facts() *archFacts {
	i := len(architectures) - 1
	for i > 0 && architectures[i].arch > a {
		i--
	}
	return &architectures[i]
}

// Has reports whether the architecture has all the given features. It is for doorbell's own packages.
func (a Arch) Has(features feature.Set) bool { return a.facts().features&features == features }

// BarriersPerSM is how many named barriers the blocks on one SM share.
func (g *GPU) BarriersPerSM() int {
	if barriers := g.Arch.facts().barriers; barriers > 0 {
		return barriers
	}
	return g.BlocksPerSM * MaxBarriers
}

// Architectures lists the architectures that doorbell knows, oldest first.
func Architectures() []Arch {
	var list []Arch
	for _, a := range architectures {
		list = append(list, a.arch)
	}
	return list
}

// QMDVersion is the format that the compute class reads, or 0 for an unknown class.
func (c Class) QMDVersion() QMDVersion {
	for _, a := range architectures {
		if a.compute == c {
			return a.qmd
		}
	}
	return 0
}

func (c Class) String() string { return fmt.Sprintf("%#04x", uint32(c)) }
