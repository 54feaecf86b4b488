package exec

import (
	"bytes"
	"sort"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/joins"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

type programKey struct {
	entry               hw.VA
	registers, barriers uint32
	stepped, batched    bool
	reportsIssues       bool
	reportsTeamwork     bool
	followsValues       bool
	limiterKey          LimiterKey
	instruments         *Instruments
	clustered           bool
	followed            bool
	reportsIndices      bool
}

// A program is the cached code of one kernel. Its segments are built as warps first reach them.
type program struct {
	programKey
	survey
	heat
	arch     hw.Arch
	entry    *segment
	segments map[hw.VA]*segment
	reached  []*segment // These have been built, in this order.
	// fetched are the bytes that the program was made from. The first proved spans are sorted, and have no hazard.
	fetched []span
	proved  int
	live    *liveness  // nil unless known
	joins   *joins.Map // nil unless it reports teamwork
	traits  traits
	drafts  programDrafts
	epoch   uint64
	// values is nil unless the program follows undefined values.
	values *undefined.Kernel
	// decoded has the instructions of a stepped or tracked program.
	decoded map[hw.VA]*Instruction
	// frameRegisters is how many registers a frame has room for. It passes the launch's if the kernel resizes its warps.
	frameRegisters uint32
	resizes        bool
	// opsLimit is the size from which a segment takes no more instructions.
	opsLimit   int
	readsClock bool
	// independent says that its blocks cannot wait for each other, and lookedForWaits that this has been looked into.
	independent, lookedForWaits bool
	// tracked code has no proof against hazards, so each warp is followed instead.
	tracked bool
	// windows gives each global access a window of its own, since most keep to one buffer.
	windows map[hw.VA]uint16
	// limiter is nil unless accesses are held to their arrays. Its rows come last in each frame.
	limiter     LimiterPlan
	limiterRows int
	// instrumentRows come before those.
	instrumentRows int
	// limitedWindows and probeWindows take the place of windows in a limited program.
	limitedWindows, probeWindows windowSet
	windowGroups                 map[groupKey]uint32
	// unwatched are the instructions that each partly watched flavour leaves out.
	unwatched [flavours - partlyWatched][]hw.VA
}

// A CodeID is equal for two grids only if they run the same code.
type CodeID struct{ program *program }

// CodeID lets a hook keep what it has found out about the grid's code.
func (g *Grid) CodeID() CodeID { return CodeID{g.program} }

type span struct {
	addr  hw.VA
	bytes []byte
}

// Limits of the instruction cache and of a segment.
const (
	maxPrograms     = 4096
	maxMachineCode  = 256 << 20
	maxSegment      = 512
	segmentOpsLimit = vec.MaxOps / 2
	// productOpsLimit leaves room for a wgmma, which names over a hundred registers.
	productOpsLimit = vec.MaxOps / 4
)

func newProgram(key programKey, arch hw.Arch) *program {
	p := &program{
		programKey: key, arch: arch, frameRegisters: key.registers, opsLimit: segmentOpsLimit,
		segments: map[hw.VA]*segment{}, windows: map[hw.VA]uint16{}, decoded: map[hw.VA]*Instruction{},
	}
	p.entry = p.at(key.entry)
	return p
}

// program returns the cached code of a grid's kernel. Stale code stays in use until the cache is invalidated.
func (e *Executor) program(g *Grid) *program {
	key := programKey{
		g.Program, g.Registers, g.Barriers, g.Stepped, g.Batched,
		len(g.issueHooks) > 0, len(g.teamworkHooks) > 0, g.Values != nil, g.limiterKey(), g.Instruments,
		g.ClusterBlocks() > 1, g.Follower != nil, g.wantsIndices(),
	}
	if p := e.programs[key]; p != nil && (p.epoch == e.epoch || p.current(e.Memory)) {
		p.epoch = e.epoch
		return p
	}
	if e.liveGrids == 0 && (len(e.programs) >= maxPrograms || e.compiler.Bytes() > maxMachineCode) {
		clear(e.programs)
		_ = e.compiler.Reset() // If the host cannot unmap the code, it only leaks.
	}
	p := newProgram(key, e.GPU.Arch)
	p.epoch = e.epoch
	p.prove(g)
	p.equip()
	p.findJoins(g)
	p.planLimiter(g)
	e.programs[key] = p
	return p
}

// current reports whether memory still holds the program's code.
func (p *program) current(m Memory) bool {
	for _, s := range p.fetched {
		if !bytes.HasPrefix(m.Fetch(s.addr), s.bytes) {
			return false
		}
	}
	return true
}

// fetch gives the code from addr on: that of the proof, if it covers addr, and else what memory holds.
func (p *program) fetch(m Memory, addr hw.VA) (code []byte, cached bool) {
	i := sort.Search(p.proved, func(i int) bool { return p.fetched[i].addr > addr }) - 1
	if i >= 0 && addr-p.fetched[i].addr < hw.VA(len(p.fetched[i].bytes)) {
		return p.fetched[i].bytes[addr-p.fetched[i].addr:], true
	}
	return m.Fetch(addr), false
}

// StaleCode reports whether the grid runs cached code that memory no longer holds.
func (g *Grid) StaleCode() bool { return !g.program.current(g.executor.Memory) }

// Reached gives run number i of the code that warps have reached since it was cached, or nil if there are fewer.
func (g *Grid) Reached(i int) (addr hw.VA, code []byte) {
	if i >= len(g.program.reached) {
		return 0, nil
	}
	s := g.program.reached[i]
	return s.addr, s.words
}

func (p *program) at(addr hw.VA) *segment {
	s := p.segments[addr]
	if s == nil {
		s = &segment{addr: addr}
		p.segments[addr] = s
	}
	return s
}

// singly reports whether each segment is one instruction.
func (p *program) singly() bool { return p.tracked || p.stepped && !p.batched }
