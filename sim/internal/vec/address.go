package vec

// An address is one way to write those of an access: base + index*scale + high<<32. A part that is zero is absent.
type address struct {
	// baseLo and baseHi are uniform.
	baseLo, baseHi ID
	index, high    ID
	// scale is a value that may turn out to be constant. Where there is none, the index is shifted instead.
	scale  ID
	shift  uint32
	signed bool
}

// plain reports whether a call is an ordinary load or store.
func (c *CallSite) plain() bool {
	return c.Access != nil && !c.Access.Ordered && !c.Access.Probe && c.Access.Update == NoUpdate
}

// addresses gives the ways to write an access's addresses, the one with the least work for each lane first.
func (p *Program) addresses(site *CallSite) []address {
	lo := &p.Ops[site.In[0]]
	if !site.Access.Wide {
		// Addresses of 32 bits wrap, so either extension gives the same place in a window.
		const widestElement = 4
		if n := &p.Ops[lo.Args[1]]; lo.Kind == Shl && n.Kind == Const && n.Imm <= widestElement {
			return []address{{index: lo.Args[0], shift: n.Imm, signed: true}}
		}
		return []address{{index: site.In[0], signed: true}}
	}
	pair := address{index: site.In[0], high: site.In[1]}
	hi, sum := &p.Ops[site.In[1]], &p.Ops[lo.Args[0]]
	if lo.Kind != UnzipEven || hi.Kind != UnzipOdd || lo.Args != hi.Args || sum.Kind != Add64 {
		return []address{pair}
	}
	product, base := &p.Ops[sum.Args[0]], &p.Ops[sum.Args[1]]
	if product.Kind != MulWideS && product.Kind != MulWideU || base.Kind != ZipLow || !base.Uniform {
		return []address{pair}
	}
	element := address{baseLo: base.Args[0], baseHi: base.Args[1], signed: product.Kind == MulWideS}
	element.index, element.scale = p.lowWord(product.Args[0]), p.lowWord(product.Args[1])
	if element.index == 0 || element.scale == 0 {
		return []address{pair}
	}
	return []address{element, pair}
}

// lowWord is the row whose words are the low ones of a 64-bit value, or zero.
func (p *Program) lowWord(id ID) ID {
	switch op := &p.Ops[id]; op.Kind {
	case Const:
		return id
	case ZipLow:
		return op.Args[0]
	}
	return 0
}

// root looks through what keeps a row's lanes in step. The row is the root times the factor, plus something uniform.
// Addresses with one root thus need only one check of their lanes.
func (p *Program) root(id ID) (root ID, factor uint32) {
	for factor = 1; ; {
		op := &p.Ops[id]
		x, y := &p.Ops[op.Args[0]], &p.Ops[op.Args[1]]
		switch {
		case op.Kind == Add && x.Uniform:
			id = op.Args[1]
			continue
		case (op.Kind == Add || op.Kind == Sub) && y.Uniform:
		case op.Kind == Shl && y.Kind == Const:
			factor <<= y.Imm
		case op.Kind == Mul && y.Kind == Const:
			factor *= y.Imm
		default:
			return id, factor
		}
		id = op.Args[0]
	}
}
