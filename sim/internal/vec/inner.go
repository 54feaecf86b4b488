package vec

import "unsafe"

// A call may run a program of its own, on an inner machine. That program's frame has a row for the executor's words,
// then the call's inputs, and then its outputs. Machine code lines up a call's rows just so, and nothing is copied.

// The inner frame lies in the last rows of the outer machine's scratch.
const (
	innerRows = 48
	// InnerOffset is the byte offset in scratch of the inner frame's first input.
	InnerOffset = (ScratchRows - innerRows + 1) * RowBytes
)

// CallInner is Call for an f that uses [Call.Inner].
func (b *Builder) CallInner(when M, f Func, outputs int, in ...V) []V {
	return b.call(CallSite{Func: f, Inner: true}, when, outputs, in)
}

func (c *Call) linedUp() bool { return c.Site.In[0] == Place{Offset: InnerOffset} }

func (c *Call) innerRow(i int) *Row { return (*Row)(unsafe.Add(c.scratch, InnerOffset+i*RowBytes)) }

// Inner returns a machine whose one warp is whole, and has the call's inputs.
func (c *Call) Inner() *Machine {
	if c.inner == nil {
		c.inner = NewMachine(nil)
		c.inner.Frames = Frame{unsafe.Pointer(c.innerRow(-1))}
		*c.inner.Frames.Word(ActiveSlot) = AllLanes
	}
	for i := 0; i < len(c.Site.In) && !c.linedUp(); i++ {
		*c.innerRow(i) = *c.In(i)
	}
	return c.inner
}

// TakeInner makes what the inner machine has left the call's outputs.
func (c *Call) TakeInner() {
	for i := 0; i < len(c.Site.Out) && !c.linedUp(); i++ {
		*c.Out(i) = *c.innerRow(len(c.Site.In) + i)
	}
}
