package isa

import (
	"sync"

	"github.com/doorbell/doorbell/sim/internal/jit"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A routine is a meaning too long to repeat at each instruction. It is a program of its
// own, made at its first call, that works on all 32 lanes of its inputs.
type routine struct {
	code func() vec.Code
}

// newRoutine describes a routine. Its body may decide that its results are not to be used: see [routine.try].
func newRoutine(inputs int, body func(l *lowering, in []vec.V) []vec.V) *routine {
	return &routine{sync.OnceValue(func() vec.Code {
		l := &lowering{Builder: warp.NewBuilder(0, true, nil)}
		slot := func(row int) vec.Slot { return vec.Slot(1+row) * vec.RowBytes }
		in := make([]vec.V, inputs)
		for i := range in {
			in[i] = l.Row(slot(i))
		}
		for i, v := range body(l, in) {
			l.SetRow(slot(inputs+i), v)
		}
		return jit.Lasting(l.Finish())
	})}
}

// run is a [vec.Func].
func (r *routine) run(c *vec.Call) error {
	_, err := r.try(c)
	return err
}

// try runs the routine, and reports whether its decision held in no lane.
func (r *routine) try(c *vec.Call) (bool, error) {
	m := c.Inner()
	m.Held = 0
	err := r.code().Run(m, 1)
	c.TakeInner()
	return m.Held == 0, err
}
