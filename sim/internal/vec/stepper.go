package vec

// A Stepper runs a program in plain Go, one operation at a time, and keeps each value in a row of its own.
type Stepper struct {
	*Program
	code portable
}

func placeOf(id ID) Place { return Place{Offset: uint32(id) * RowBytes} }

// NewStepper keeps the program, whose builder must therefore not be released.
func NewStepper(p *Program) *Stepper {
	s := &Stepper{Program: p, code: portable{tables: p.Tables, counters: p.Counters}}
	for id, op := range p.Ops {
		args := [3]spot{placeOf(op.Args[0]).spot(), placeOf(op.Args[1]).spot(), placeOf(op.Args[2]).spot()}
		s.code.steps = append(s.code.steps, step{kind: op.Kind, imm: op.Imm, out: placeOf(ID(id)).spot(), args: args})
	}
	for _, site := range p.Calls {
		bound := Bound{Func: site.Func, Tag: site.Tag}
		for _, id := range site.In {
			bound.In = append(bound.In, placeOf(id))
		}
		for _, id := range site.Out {
			bound.Out = append(bound.Out, placeOf(id))
		}
		s.code.calls = append(s.code.calls, bound)
	}
	return s
}

// Step runs one operation for a warp. A Result needs no step, since its call gives it.
func (s *Stepper) Step(m *Machine, id ID, warp int) error {
	return s.code.run(m, warp, s.code.steps[id:id+1])
}

// Value is the row of an operation that has run.
func (s *Stepper) Value(m *Machine, id ID) *Row { return placeOf(id).row(Frame{}, m.Call.scratch) }

// Call is what the function of an Invoke will be given.
func (s *Stepper) Call(m *Machine, id ID, warp int, lanes uint32) *Call {
	return m.prepare(&s.code.calls[s.Ops[id].Imm], warp, lanes)
}
