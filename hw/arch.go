package hw

import (
	"errors"
	"fmt"
	"slices"
)

// Backends place the two windows in the 8 GiB from WindowZoneBase, and give out no memory there.
const (
	SharedWindowBytes = 4 << 30 // from Hopper a register holds only the upper 32 bits
	LocalWindowBytes  = 16 << 20

	WindowZoneBase VA = CommandLimit - 2*SharedWindowBytes
)

// archFacts is what every chip of one compute capability shares. Classes are
// from g_gpu_class_list.c; limits are from CUDA's table of compute capabilities.
type archFacts struct {
	arch          Arch
	sassVersion   uint8
	compute, copy Class
	qmd           QMDVersion
	warps, blocks int
	sharedKiB     uint32
}

var architectures = []archFacts{
	{SM80, 0x80, 0xc6c0, 0xc6b5, QMDV03, 64, 32, 164},
	{SM86, 0x86, 0xc7c0, 0xc7b5, QMDV03, 48, 16, 100},
	{SM89, 0x89, 0xc9c0, 0xc7b5, QMDV03, 48, 24, 100},
	{SM90, 0x90, 0xcbc0, 0xc8b5, QMDV04, 64, 32, 228},
	{SM100, 0xa0, 0xcdc0, 0xc9b5, QMDV05, 64, 32, 228},
	{SM120, 0xa4, 0xcec0, 0xcab5, QMDV05, 48, 24, 100},
}

// Architectures lists those that doorbell knows, oldest first.
func Architectures() []Arch {
	var list []Arch
	for _, a := range architectures {
		list = append(list, a.arch)
	}
	return list
}

// NewGPU returns what follows from the architecture alone, with default
// windows. The caller adds Name, MemoryBytes, GPCs, TPCsPerGPC and SMs.
func NewGPU(arch Arch) (GPU, error) {
	i := slices.IndexFunc(architectures, func(a archFacts) bool { return a.arch == arch })
	if i < 0 {
		return GPU{}, fmt.Errorf("%w: architecture %v; known are %v", errors.ErrUnsupported, arch, Architectures())
	}
	a := architectures[i]
	return GPU{
		Arch: arch, SASSVersion: a.sassVersion, ComputeClass: a.compute, CopyClass: a.copy,
		SMsPerTPC: 2, WarpsPerSM: a.warps, BlocksPerSM: a.blocks,
		SharedPerSM: a.sharedKiB << 10, SharedPerBlock: a.sharedKiB<<10 - ReservedSharedBytes,
		SharedWindow: Range{Base: WindowZoneBase, Size: SharedWindowBytes},
		LocalWindow:  Range{Base: WindowZoneBase + SharedWindowBytes, Size: LocalWindowBytes},
	}, nil
}

// ArchOfClass returns the architecture whose compute class is c.
func ArchOfClass(c Class) (Arch, bool) {
	for _, a := range architectures {
		if a.compute == c {
			return a.arch, true
		}
	}
	return 0, false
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

// SASSVersion turns the driver's SM version, such as 0x809, into the QMD's, 0x89.
func SASSVersion(smVersion uint32) uint8 { return uint8(smVersion>>4&0xf0 | smVersion&0xf) }

// Check refuses a description that commands cannot be built from.
func (g *GPU) Check() error {
	if g.ComputeClass.QMDVersion() == 0 {
		return fmt.Errorf("%w: compute class %v", errors.ErrUnsupported, g.ComputeClass)
	}
	for _, c := range []struct {
		name    string
		n, most int
	}{
		{"GPCs", g.GPCs, 64}, {"TPCs per GPC", g.TPCsPerGPC, 64}, {"SMs per TPC", g.SMsPerTPC, 4},
		{"SMs", g.SMs, g.GPCs * g.TPCsPerGPC * g.SMsPerTPC},
		{"warps per SM", g.WarpsPerSM, 128}, {"blocks per SM", g.BlocksPerSM, 128},
	} {
		if c.n < 1 || c.n > c.most {
			return fmt.Errorf("the number of %s must be 1 to %d, not %d", c.name, c.most, c.n)
		}
	}
	if g.SharedPerBlock+ReservedSharedBytes > g.SharedPerSM {
		return fmt.Errorf("%d bytes of shared memory for a block do not fit an SM's %d", g.SharedPerBlock, g.SharedPerSM)
	}
	if g.SharedWindow.Size == 0 || g.LocalWindow.Size == 0 || g.SharedWindow.Overlaps(g.LocalWindow) {
		return errors.New("the shared and local windows must be set, and apart")
	}
	return nil
}
