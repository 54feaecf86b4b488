package vec

import "unsafe"

// A Program is a straight line of operations, run once for each warp of a gang.
type Program struct {
	Ops []Op // indexed by ID
	// Loop is the first operation that depends on the warp. Those before it need run only once for the gang.
	Loop   ID
	Calls  []CallSite
	Tables []*Row
	// Only a tailored program has reaches and spreads.
	Reaches []Reach
	Spreads []Spread
	// Counters point to the first machine's copy of each [Counter].
	Counters []unsafe.Pointer
	// LastUse is, for each value, the last operation that reads it.
	LastUse []ID
}

// A Func is Go code that a program calls. An error ends the program.
type Func func(c *Call) error

// CallSite is a call of Go code from a program.
type CallSite struct {
	Func    Func
	In, Out []ID   // an output that nothing reads is zero
	Tag     uint32 // the Builder's, when the call was added
	// Rare calls are usually skipped for want of lanes.
	Rare bool
	// Inner calls run a program of their own: see [Call.Inner].
	Inner bool
	// Access, if set, says that Func does no more than this access
	// wherever the window covers it, so that machine code may do it instead.
	Access *Access
	// Spread is set for a Write, which is no call but has as many inputs.
	Spread *Spread
}

// Inputs calls visit for each value that the operation reads.
func (p *Program) Inputs(op *Op, visit func(ID)) {
	for _, a := range op.Args {
		if a != 0 {
			visit(a)
		}
	}
	if op.Kind == Invoke || op.Kind == Write {
		for _, a := range p.Calls[op.Imm].In {
			visit(a)
		}
	}
}
