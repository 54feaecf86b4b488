// Package flow finds where control can go in SASS: the blocks that are
// reachable from an entry, and the places that hold a code offset.
package flow

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
)

// Memory is code at its addresses.
type Memory struct {
	Arch hw.Arch
	// Fetch returns the bytes from an address on, or nil where there is no code.
	Fetch func(hw.VA) []byte
	// Banks, where given, resolve jump tables and calls through a constant.
	Banks [hw.ConstantBanks][]byte
	// Targets, where given, lists where the indirect branch or call at an address can go.
	Targets map[hw.VA][]hw.VA
	// MayCall, where given, tells functions from the data that a bank also points to. A call of anything else must fault.
	MayCall func(hw.VA) bool
	// Expected is about how many instructions will be reached, or zero. It only saves growing some lists.
	Expected int
}

// Transfer is the way that an instruction passes control on.
type Transfer uint8

// The transfers. One with a condition also falls through.
const (
	FallThrough Transfer = iota
	Jump
	Call
	Return
	Exit
)

// TransferOf classifies in, and reports whether some threads may go on to the next instruction instead.
func TransferOf(in *sass.Inst) (t Transfer, conditional bool) {
	switch effect := in.Traits().Effect; {
	case effect == trait.Jump:
		t = Jump
	case effect == trait.Call:
		t = Call
	case effect == trait.Return:
		t = Return
	case effect == trait.Exit, in.Op == sass.BPT && in.Has(mod.TRAP):
		t = Exit
	}
	if t == FallThrough || in.Guard.IsFalse() {
		return FallThrough, true
	}
	conditional = !in.Guard.IsTrue() || in.Op == sass.BRA && in.Which("DIV", "CONV") != ""
	for _, o := range in.Src() {
		conditional = conditional || (o.Kind == sass.Pred || o.Kind == sass.UPred) && !o.IsTrue()
	}
	return t, conditional
}

// None stands for a block where there is none.
const None = -1

// A Block is a run of instructions that control enters only at the top.
type Block struct {
	Address    hw.VA
	Start, End int // its instructions' numbers, End excluded
	// Transfer and Conditional describe the last instruction.
	Transfer    Transfer
	Conditional bool
	// Next is the block that control falls into or a call returns to, or None.
	Next int
	// Targets are the blocks jumped to or called.
	Targets []int
	// Open says that control can also go where the graph cannot follow:
	// through a register, or to a word that is missing or does not decode.
	Open bool
}

// A Graph is the code that is reachable from some entries.
type Graph struct {
	Blocks  []Block // by rising address
	Entries []int   // the block of each entry, or None
	// Unknown lists the reachable words that do not decode.
	Unknown []hw.VA
}

// pageWords is how many instructions share one entry of the map from addresses to numbers.
const pageWords = 256

type ending struct {
	transfer    Transfer
	conditional bool
	targets     []hw.VA
	open        bool
	// The targets were worked out from the instructions from here on.
	derivedFrom hw.VA
	// The register that picks a target keeps its value after this instruction.
	loadedAt hw.VA
}

// sources are the first and last instructions that jump to a label. An entry has one at address 0.
type sources struct{ first, last hw.VA }

type builder struct {
	*Memory
	visit     func(hw.VA, sass.Word, *sass.Inst)
	addresses []hw.VA
	pages     map[hw.VA]*[pageWords]int32 // an instruction's number plus one
	endings   map[int]*ending
	labels    map[hw.VA]sources
	work      []hw.VA
	unknown   []hw.VA
}

// Build decodes what is reachable from the entries. It calls visit once for
// each instruction, and numbers them from 0 in that order; visit must not keep in.
func Build(m *Memory, entries []hw.VA, visit func(pc hw.VA, w sass.Word, in *sass.Inst)) *Graph {
	b := &builder{Memory: m, visit: visit,
		pages: map[hw.VA]*[pageWords]int32{}, endings: map[int]*ending{}, labels: map[hw.VA]sources{}}
	b.addresses = make([]hw.VA, 0, m.Expected)
	for _, entry := range entries {
		b.label(entry, 0)
		for len(b.work) > 0 {
			pc := b.work[len(b.work)-1]
			b.work = b.work[:len(b.work)-1]
			b.run(pc)
		}
	}
	return b.graph(entries)
}

func (b *builder) label(pc, source hw.VA) {
	known, seen := b.labels[pc]
	if !seen {
		known = sources{source, source}
		b.work = append(b.work, pc)
	}
	b.labels[pc] = sources{min(known.first, source), max(known.last, source)}
}

// enteredFromTheSide reports whether control can reach the indirect jump at pc with another value in its register
// than the one that its targets were worked out from. Branches between the register's load and the jump keep it.
func (b *builder) enteredFromTheSide(e *ending, pc hw.VA) bool {
	for at := pc; at > e.derivedFrom; at -= sass.WordSize {
		from, isLabel := b.labels[at]
		if isLabel && (at <= e.loadedAt || from.first <= e.loadedAt || from.last > pc) {
			return true
		}
	}
	return false
}

// run decodes from pc until control cannot go on, or meets code already seen.
func (b *builder) run(pc hw.VA) {
	if pc%sass.WordSize != 0 {
		return
	}
	var in sass.Inst
	var page *[pageWords]int32
	for code := b.Fetch(pc); len(code) >= sass.WordSize; code, pc = code[sass.WordSize:], pc+sass.WordSize {
		slot := pc / sass.WordSize % pageWords
		if page == nil || slot == 0 {
			key := pc / sass.WordSize / pageWords
			page = b.pages[key]
			if page == nil {
				page = new([pageWords]int32)
				b.pages[key] = page
			}
		}
		if page[slot] != 0 {
			return
		}
		w := sass.ReadWord(code)
		if in.Decode(b.Arch, w) != nil {
			b.unknown = append(b.unknown, pc)
			return
		}
		b.addresses = append(b.addresses, pc)
		page[slot] = int32(len(b.addresses))
		b.visit(pc, w, &in)
		if t, conditional := TransferOf(&in); t != FallThrough {
			e := &ending{transfer: t, conditional: conditional, derivedFrom: pc}
			b.endings[len(b.addresses)-1] = e
			if t == Jump || t == Call {
				b.resolve(e, pc, &in)
			}
			for _, target := range e.targets {
				b.label(target, pc)
			}
			if !conditional && t != Call {
				return
			}
		}
	}
}

func (b *builder) number(pc hw.VA) int {
	if page := b.pages[pc/sass.WordSize/pageWords]; page != nil && pc%sass.WordSize == 0 {
		return int(page[pc/sass.WordSize%pageWords]) - 1
	}
	return None
}

func (b *builder) graph(entries []hw.VA) *Graph {
	slices.Sort(b.unknown)
	g := &Graph{Unknown: slices.Compact(b.unknown)}
	leads := make([]bool, len(b.addresses)+1)
	for pc := range b.labels {
		if i := b.number(pc); i != None {
			leads[i] = true
		}
	}
	for i := range b.endings {
		leads[i+1] = true
	}
	g.Blocks = make([]Block, 0, len(b.labels)+len(b.endings))
	for i, pc := range b.addresses {
		if i == 0 || leads[i] || pc != b.addresses[i-1]+sass.WordSize {
			g.Blocks = append(g.Blocks, Block{Address: pc, Start: i})
		}
		g.Blocks[len(g.Blocks)-1].End = i + 1
	}
	slices.SortFunc(g.Blocks, func(x, y Block) int { return cmp.Compare(x.Address, y.Address) })
	blockOf := make([]int32, len(b.addresses))
	for i := range g.Blocks {
		blockOf[g.Blocks[i].Start] = int32(i)
	}
	at := func(pc hw.VA) int {
		if i := b.number(pc); i != None {
			return int(blockOf[i])
		}
		return None
	}
	for i := range g.Blocks {
		block := &g.Blocks[i]
		last := b.addresses[block.End-1]
		if e := b.endings[block.End-1]; e != nil {
			block.Transfer = e.transfer
			block.Conditional = e.conditional
			block.Open = e.open
			for _, pc := range e.targets {
				if target := at(pc); target != None {
					block.Targets = append(block.Targets, target)
				} else {
					block.Open = true
				}
			}
			slices.Sort(block.Targets)
			block.Targets = slices.Compact(block.Targets)
			block.Open = block.Open || b.enteredFromTheSide(e, last)
		}
		block.Next = None
		if block.Conditional || block.Transfer == FallThrough || block.Transfer == Call {
			block.Next = at(last + sass.WordSize)
			block.Open = block.Open || block.Next == None
		}
	}
	for _, entry := range entries {
		g.Entries = append(g.Entries, at(entry))
	}
	return g
}

// Returns lists the blocks that end in a return and belong to the function that starts at block entry.
func (g *Graph) Returns(entry int) (returns []int) {
	Walk([]int{entry}, func(i int, next func(...int)) bool {
		if i == None {
			return true
		}
		block := &g.Blocks[i]
		next(block.Next)
		switch block.Transfer {
		case Return:
			returns = append(returns, i)
		case Jump:
			next(block.Targets...)
		}
		return true
	})
	return returns
}
