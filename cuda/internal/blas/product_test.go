package blas

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/doorbell/doorbell/hw"
)

// A trial is a product on the device, with its value before any epilogue.
type trial struct {
	Product
	a, b, d *stored
	want    values
}

type size struct{ m, n, k int64 }

// newTrial fills with NaNs whatever a factor of zero keeps from being read.
func (r *rig) newTrial(types productTypes, s size, opA, opB Op) *trial {
	t := &trial{Product: Product{Compute: ComputeIn(types.sum), Scale: types.scale, Batch: pick[int64](r, 1, 1, 2)}}
	var alpha, beta complex128
	t.Alpha, alpha = r.factor(types.scale, pick(r, 1, 1, 1, -1, -1, 2+1i, 2+1i, 0))
	t.Beta, beta = r.factor(types.scale, pick(r, 0, 1, -3+2i))
	unless := func(factor complex128) values {
		if factor == 0 && !types.in.isInteger() {
			return nans
		}
		return r.small
	}
	t.a = r.store(r.layout(opA, types.in, s.m, s.k), t.Batch, unless(alpha))
	t.b = r.store(r.layout(opB, types.in, s.k, s.n), t.Batch, unless(alpha))
	c := r.store(r.layout(pick(r, Plain, Plain, Transpose), types.out, s.m, s.n), t.Batch, unless(beta))
	t.d = c
	if r.IntN(2) == 0 {
		t.d = r.store(r.layout(pick(r, Plain, Transpose), types.out, s.m, s.n), t.Batch, constant(9))
	}
	t.A, t.B = t.a.Matrix, t.b.Matrix
	t.C, t.D = c.Matrix, t.d.Matrix
	t.want = func(e element) (x complex128) {
		if alpha != 0 {
			x = alpha * times(t.a.at, t.b.at, s.k)(e)
		}
		if beta != 0 {
			x += beta * c.at(e)
		}
		if types.out == Int8 {
			return complex(min(max(real(x), -128), 127), 0)
		}
		return x
	}
	return t
}

func everyProductType() []productTypes {
	return slices.SortedFunc(maps.Keys(products), func(a, b productTypes) int {
		return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
	})
}

func TestProductsOfEveryTypeAndShape(t *testing.T) {
	sizes := []size{{1, 1, 170}, {37, 1, 9}, {3, 51, 33}, {16, 9, 0}, {300, 1, 1}, {33, 17, 35}, {7, 9, 3}, {0, 5, 5}}
	onEachFamily(t, func(r *rig) {
		for _, types := range everyProductType() {
			for _, s := range sizes {
				p := r.newTrial(types, s, Op(r.IntN(3)), Op(r.IntN(3)))
				r.run(p)
				r.expect(p.Product, p.d, p.want, 0)
			}
		}
	})
}

func TestProductsOfSeveralTilesInEachOrientation(t *testing.T) {
	onEachFamily(t, func(r *rig) {
		for _, in := range []Type{Float32, Float64} {
			for orientation := range Op(4) {
				s := pick(r, size{131, 18, 34}, size{9, 145, 34}, size{130, 129, 2})
				p := r.newTrial(productTypes{in, in, in, in}, s, orientation/2, orientation%2)
				r.run(p)
				r.expect(p.Product, p.d, p.want, 0)
			}
		}
	})
}

func TestOnlyFastComputeTypesRoundToTF32(t *testing.T) {
	r := newRig(t, "rtx3090", "checked")
	// TF32 has ten bits after the point, and its ties round away from zero.
	const x = 1 + 0x1p-11
	for compute, want := range map[Compute]complex128{Compute32F: 2 * x, Compute32FFastTF32: 2 + 0x1p-9} {
		for _, n := range []int64{1, 12} {
			a := r.store(r.layout(Plain, Float32, n, 1), 1, constant(x))
			b := r.store(r.layout(Plain, Float32, 1, n), 1, constant(2))
			d := r.store(r.layout(Plain, Float32, n, n), 1, nans)
			p := Product{A: a.Matrix, B: b.Matrix, C: d.Matrix, D: d.Matrix, Alpha: One, Batch: 1, Compute: compute}
			r.run(p)
			r.expect(p, d, constant(want), 0)
		}
	}
}

func TestVectorsRunBothWaysAndFactorsMayVary(t *testing.T) {
	onEachFamily(t, func(r *rig) {
		for _, n := range []int64{1, 29} {
			const m, k = 5, 40
			a := r.store(r.layout(Plain, Float32, m, k), 1, r.small)
			x := r.store(Vector(0, Float32, k, -2), 1, r.small)
			x.Columns = n // Each column is the same vector.
			y := r.store(r.layout(Plain, Float32, m, n), 1, nans)
			alpha := r.store(Vector(0, Float32, m, 1), 1, func(e element) complex128 { return complex(float64(e.i), 0) })
			p := Product{
				A: a.Matrix, B: Vector(x.extent.At.Base, Float32, k, -2), C: y.Matrix, D: y.Matrix,
				Alpha: Factor{Device: alpha.Matrix}, Batch: 1, Compute: Compute32F,
			}
			p.B.Columns = n
			r.run(p)
			r.expect(p, y, func(e element) complex128 { return alpha.at(e) * times(a.at, x.at, k)(e) }, 0)
		}
	})
}

// Factors on the host let the tiled kernel store its results in a quicker way.
func TestWhereTheFactorsLieChangesNoBit(t *testing.T) {
	const m, n, k, alpha = 45, 19, 3, 0.3
	onEachFamily(t, func(r *rig) {
		for _, in := range []Type{Float32, Float64} {
			for _, beta := range []complex128{0, 0.7} {
				random := func(m Matrix) *stored { return r.store(m, 1, r.normal) }
				onDevice := func(x complex128) Factor {
					return Factor{Device: r.store(Vector(0, in, 1, 0), 1, constant(in.Decode(encode(in, x)))).Matrix}
				}
				d := random(r.layout(Plain, in, m, n))
				p := Product{
					A: random(r.layout(Plain, in, m, k)).Matrix, B: random(r.layout(Plain, in, k, n)).Matrix,
					C: random(r.layout(Transpose, in, m, n)).Matrix, D: d.Matrix, Batch: 1, Compute: ComputeIn(in), Scale: in,
					Epilogue: Epilogue{BiasUse: AddBias, Bias: random(Vector(0, in, m, 1)).side()},
					Alpha:    Factor{Value: alpha}, Beta: Factor{Value: beta},
				}
				r.run(p)
				quick := r.download(d.extent)
				p.Alpha, p.Beta = onDevice(alpha), onDevice(beta)
				r.run(p)
				if !slices.Equal(quick, r.download(d.extent)) {
					r.Errorf("%v with a beta of %v differs", in, beta)
				}
			}
		}
	})
}

func gelu(x float64) float64 { return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) }

func TestEpilogues(t *testing.T) {
	epilogues := []Epilogue{
		{BiasUse: AddBias}, {BiasUse: SumA}, {BiasUse: SumB},
		{Activation: ReLU}, {Activation: ReLU, BiasUse: AddBias, SavesAux: true},
		{Activation: GELU}, {Activation: GELU, BiasUse: AddBias, SavesAux: true},
		{Activation: ReLUGradient, BiasUse: SumResult}, {Activation: GELUGradient, BiasUse: SumResult},
	}
	onEachFamily(t, func(r *rig) {
		for _, e := range epilogues {
			for _, s := range []size{{2, 7, 3}, {67, 6, 3}} {
				in := pick(r, Float16, BFloat16, Float32, Float64)
				r.testEpilogue(r.newTrial(productTypes{in.Working(), in.Working(), in, in}, s, Plain, Transpose), e)
			}
		}
	})
}

func (s *stored) side() Side { return Side{At: s.At, Type: s.Type, BatchStride: s.BatchStride} }

func (r *rig) testEpilogue(p *trial, e Epilogue) {
	m, n := p.D.Rows, p.D.Columns
	biasLayout := Vector(0, p.D.Type, m, 1)
	if e.BiasUse == SumB {
		biasLayout.Rows = n
	}
	biasLayout.BatchStride = biasLayout.Rows + 1
	bias := r.store(biasLayout, p.Batch, r.small)
	auxLayout := ColumnMajor(0, p.D.Type, m, n, 72)
	if e.usesMask() {
		auxLayout = ColumnMajor(0, Int8, cover(m, 8), n, 16)
	}
	auxLayout.BatchStride = auxLayout.ColumnStride * n
	aux := r.store(auxLayout, p.Batch, r.small)
	e.Bias, e.Aux = bias.side(), aux.side()
	e.AuxLead = aux.ColumnStride
	if e.usesMask() {
		e.AuxLead *= 8
		e.Aux.BatchStride *= 8
	}
	p.Epilogue = e
	r.run(p)

	input := func(at element) complex128 {
		if e.BiasUse == AddBias {
			return p.want(at) + bias.at(at)
		}
		return p.want(at)
	}
	r.expect(p.Product, p.d, func(at element) complex128 {
		return complex(activate(e.Activation, real(input(at)), aux, at), 0)
	}, max(100*rounding[p.Scale], 1e-8))
	if e.SavesAux && e.usesMask() {
		input = maskOf(input, m)
	}
	if e.SavesAux {
		r.expect(p.Product, aux, input, 0)
	}
	switch e.BiasUse {
	case SumResult:
		r.expect(p.Product, bias, times(r.refresh(p.d).at, constant(1), n), 100*rounding[p.Scale])
	case SumA:
		r.expect(p.Product, bias, times(p.a.at, constant(1), p.A.Columns), 0)
	case SumB:
		sums := times(constant(1), p.b.at, p.A.Columns)
		r.expect(p.Product, bias, func(at element) complex128 { return sums(element{at.batch, 0, at.i}) }, 0)
	}
}

func activate(a Activation, x float64, aux *stored, at element) float64 {
	switch a {
	case ReLU:
		return max(x, 0)
	case GELU:
		return gelu(x)
	case ReLUGradient:
		bits := int8(real(aux.at(element{at.batch, at.i / 8, at.j})))
		return x * float64(bits>>(at.i%8)&1)
	case GELUGradient:
		const step = 1e-5
		saved := real(aux.at(at))
		return x * (gelu(saved+step) - gelu(saved-step)) / (2 * step)
	}
	return x
}

// maskOf has a bit for each positive input.
func maskOf(input values, rows int64) values {
	return func(at element) complex128 {
		var bits int8
		for bit := range min(8, rows-8*at.i) {
			if real(input(element{at.batch, 8*at.i + bit, at.j})) > 0 {
				bits |= 1 << bit
			}
		}
		return complex(float64(bits), 0)
	}
}

func TestBadProductsAreRefused(t *testing.T) {
	const somewhere hw.VA = 0x1000
	for name, c := range map[string]struct {
		spoil func(*Product)
		want  error
	}{
		"nothing":          {func(*Product) {}, nil},
		"an unread null C": {func(p *Product) { p.C.At = 0 }, nil},
		"a null A":         {func(p *Product) { p.A.At = 0 }, ErrInvalid},
		"a short lead":     {func(p *Product) { p.A = Operand(Transpose, somewhere, Float32, 8, 8, 7) }, ErrInvalid},
		"a negative side":  {func(p *Product) { p.D.Rows = -1 }, ErrInvalid},
		"sides that clash": {func(p *Product) { p.B.Rows = 7 }, ErrInvalid},
		"an operation":     {func(p *Product) { p.B = p.B.Apply(3) }, ErrInvalid},
		"a negative batch": {func(p *Product) { p.Batch = -1 }, ErrInvalid},
		"a compute type":   {func(p *Product) { p.Compute = 1 }, ErrInvalid},
		"mixed types":      {func(p *Product) { p.B.Type = Float16 }, ErrUnsupported},
		"FP8":              {func(p *Product) { p.A.Type = 28 }, ErrMissing},
		"a huge batch":     {func(p *Product) { p.Batch = 1 << 62 }, ErrMissing},
		"a null bias":      {func(p *Product) { p.Epilogue.BiasUse = AddBias }, ErrInvalid},
		"a mask's lead": {func(p *Product) {
			p.Epilogue = Epilogue{Activation: ReLUGradient, Aux: Side{At: somewhere}, AuxLead: 64}
		}, ErrInvalid},
	} {
		m := ColumnMajor(somewhere, Float32, 8, 8, 8)
		p := Product{A: m, B: m, C: m, D: m, Alpha: One, Batch: 1, Compute: Compute32F}
		c.spoil(&p)
		if _, err := p.Launches(); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

// BenchmarkProduct gives the multiply-adds that the simulator does in a nanosecond.
func BenchmarkProduct(b *testing.B) {
	for _, mode := range []string{"fast", "checked"} {
		for _, c := range []struct {
			size
			in       Type
			opA, opB Op
		}{
			{size{512, 512, 512}, Float32, Plain, Plain},
			{size{512, 512, 512}, Float32, Transpose, Plain},
			{size{512, 512, 512}, Float32, Plain, Transpose},
			{size{512, 512, 512}, Float16, Transpose, Plain},
			{size{256, 256, 256}, Float64, Plain, Plain},
			{size{128, 128, 128}, Complex64, Plain, Plain},
			{size{512, 128, 128}, Float32, Transpose, Plain},
			{size{128, 512, 128}, Float32, Plain, Transpose},
			{size{512, 128, 128}, Float16, Transpose, Plain},
			{size{512, 512, 16}, Float32, Plain, Plain},
			{size{16, 9, 1024}, Float32, Transpose, Plain},
			{size{1024, 4, 1024}, Float32, Transpose, Plain},
			{size{1024, 1, 1024}, Float32, Transpose, Plain},
			{size{1024, 1, 1024}, Float32, Plain, Plain},
		} {
			b.Run(fmt.Sprintf("%v/%v/%dx%dx%d/%d%d", mode, c.in, c.m, c.n, c.k, c.opA, c.opB), func(b *testing.B) {
				r := newRig(b, "rtx3090", mode)
				packed := func(op Op, rows, columns int64) Matrix {
					return r.store(Operand(op, 0, c.in, rows, columns, []int64{rows, columns}[op]), 1, r.small).Matrix
				}
				p := Product{
					A: packed(c.opA, c.m, c.k), B: packed(c.opB, c.k, c.n), D: packed(Plain, c.m, c.n),
					Alpha: One, Batch: 1, Compute: ComputeIn(c.in.Working()), Scale: c.in.Working(),
				}
				p.C = p.D
				r.run(p)
				for b.Loop() {
					r.run(p)
				}
				b.ReportMetric(float64(c.m*c.n*c.k)*float64(b.N)/float64(b.Elapsed()), "FMA/ns")
			})
		}
	}
}
