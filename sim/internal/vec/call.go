package vec

import "unsafe"

// Host is the executor behind a [Machine], as calls see it. Addresses in
// shared memory are offsets in it. A bad address gives a fault at the lane.
type Host interface {
	// SharedBytes is the view of size bytes of the block's shared memory.
	SharedBytes(c *Call, lane int, addr, size, align uint32, use Use) ([]byte, error)
	// GlobalBytes is the view of size bytes of global memory.
	GlobalBytes(c *Call, lane int, addr uint64, size, align uint32, use Use) ([]byte, error)
	// Fault gives an error the call's kernel, instruction and thread.
	Fault(c *Call, lane int, kind error, detail string) error
}

// Use says what a call will do with bytes that it asks for.
type Use uint8

// The uses of memory.
const (
	Reading Use = iota
	Writing
	// Synchronising is the read and write of a barrier object, which orders other accesses.
	Synchronising
)

// Place is where a row lies: a slot of the frame, or a byte offset in scratch.
type Place struct {
	InFrame bool
	Offset  uint32
}

// Bound is a [CallSite] whose inputs and outputs have been given places.
type Bound struct {
	Func    Func
	In, Out []Place
	Tag     uint32
}

// Call is what a [Func] is given. No output shares a row with an input.
type Call struct {
	Host  Host
	Frame Frame
	Site  *Bound
	// Lanes are the active lanes that asked for the call. There is at least one.
	Lanes uint32
	Warp  int

	scratch unsafe.Pointer
	inner   *Machine
}

// In is an input row. It must not be changed.
func (c *Call) In(i int) *Row { return c.Site.In[i].row(c.Frame, c.scratch) }

// Out is an output row. Lanes that are not written hold anything.
func (c *Call) Out(i int) *Row { return c.Site.Out[i].row(c.Frame, c.scratch) }

func (p Place) row(frame Frame, scratch unsafe.Pointer) *Row {
	if p.InFrame {
		scratch = frame.p
	}
	return (*Row)(unsafe.Add(scratch, p.Offset))
}

// Invoke calls the site for some lanes of a warp.
func (m *Machine) Invoke(site *Bound, warp int, lanes uint32) error {
	return site.Func(m.prepare(site, warp, lanes))
}

func (m *Machine) prepare(site *Bound, warp int, lanes uint32) *Call {
	c := &m.Call
	c.Site, c.Lanes = site, lanes
	c.Warp, c.Frame = warp, m.Frame(warp)
	return c
}

// Call has f run for the active lanes in which when holds, if there are any.
// It returns the given number of outputs, which are defined in those lanes only.
func (b *Builder) Call(when M, f Func, outputs int, in ...V) []V {
	return b.call(CallSite{Func: f}, when, outputs, in)
}

// CallRarely is Call for a when that seldom holds, such as a corner case or a fault.
func (b *Builder) CallRarely(when M, f Func, outputs int, in ...V) []V {
	return b.call(CallSite{Func: f, Rare: true}, when, outputs, in)
}

// Access is Call for an f that does the access a, and may set its window for next time.
func (b *Builder) Access(when M, a Access, f Func, in ...V) []V {
	outputs := 0
	if !a.Store {
		outputs = a.Words()
	}
	return b.call(CallSite{Func: f, Rare: true, Access: &a}, when, outputs, in)
}

func (b *Builder) call(site CallSite, when M, outputs int, in []V) []V {
	out := make([]V, outputs)
	when = b.MaskAnd(when, b.Active())
	if b.isMask(when, 0) {
		for i := range out {
			out[i] = b.Const(0)
		}
		return out
	}
	site.Tag = b.Tag
	if !site.Rare {
		b.firmCalls++
	}
	ids := make([]ID, len(in)+outputs)
	site.In, site.Out = ids[:0:len(in)], ids[len(in):len(in)]
	for _, v := range in {
		site.In = append(site.In, v.id)
	}
	call := b.push(Op{Kind: Invoke, Args: [3]ID{when.id}, Imm: uint32(len(b.prog.Calls))})
	for i := range out {
		out[i] = V{b.push(Op{Kind: Result, Args: [3]ID{call}, Imm: uint32(i)})}
		site.Out = append(site.Out, out[i].id)
	}
	b.prog.Calls = append(b.prog.Calls, site)
	return out
}
