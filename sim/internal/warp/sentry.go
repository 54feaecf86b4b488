package warp

import "github.com/doorbell/doorbell/sim/internal/vec"

// A Sentry sees the places where a value comes from outside a lane's own registers, and may add primitives there.
type Sentry interface {
	// Transfer must add an access, and return its results.
	Transfer(t Transfer) []vec.V
	// Shuffled returns x, which each lane has taken from the lane that from names.
	Shuffled(x, from vec.V) vec.V
	// Product must call add, which adds a matrix product, and return its results.
	Product(add func() []vec.V) []vec.V
	// LoadTiles must call add, which reads wgmma's operands from shared memory, and return its results.
	LoadTiles(t *Tiles, descriptors []vec.V, add func() []vec.V) []vec.V
	// Fetch must call add with f, or with a function that runs f, and return its results. See [Builder.Fetch].
	Fetch(f vec.Func, add func(vec.Func) []vec.V) []vec.V
	// Locate must call add, and return its results. See [Builder.Locate].
	Locate(add func() []vec.V) []vec.V
}

// A Transfer is an access that is about to be added to a program.
type Transfer struct {
	When   vec.M
	Access *Access
	In     []vec.V
	// Func performs the access where machine code does not.
	Func    vec.Func
	builder *Builder
}

// Add adds the access, with f in the place of Func. Generated code moves the data where it can, and otherwise f does.
func (t Transfer) Add(f vec.Func) []vec.V {
	a, b := t.Access, t.builder
	// Machine code loads and stores a word at a time, which would tear a strong pair.
	tears := a.Scope != Weak && a.Size > 4 && a.Space == Global
	switch {
	case a.Space != Cluster && (a.Update != vec.NoUpdate || a.Kind < Atomic && !tears):
		return b.Access(t.When, a.Access, f, t.In...)
	case a.Store:
		return b.Call(t.When, f, 0, t.In...)
	}
	return b.Call(t.When, f, a.Words(), t.In...)
}

// Address is a lane's address in a call of the access. Outside global memory that is an offset.
func (a *Access) Address(c *vec.Call, lane int) uint64 {
	if a.Wide {
		return uint64(c.In(1)[lane])<<32 + uint64(c.In(0)[lane]) + uint64(int64(a.Offset))
	}
	return uint64(c.In(0)[lane] + uint32(a.Offset))
}

// ShuffleLanes gives each lane the x of the lane that from names, which should be one that passes the guard.
func (b *Builder) ShuffleLanes(x, from vec.V) vec.V {
	x = b.Shuffle(x, from)
	if b.Sentry == nil {
		return x
	}
	return b.Sentry.Shuffled(x, from)
}

// Product has f compute the words of a matrix product.
func (b *Builder) Product(f vec.Func, outputs int, in ...vec.V) []vec.V {
	return b.product(func() []vec.V { return b.Call(b.Guard, f, outputs, in...) })
}

// InnerProduct is Product for an f that uses [vec.Call.Inner].
func (b *Builder) InnerProduct(f vec.Func, outputs int, in ...vec.V) []vec.V {
	return b.product(func() []vec.V { return b.CallInner(b.Guard, f, outputs, in...) })
}

func (b *Builder) product(add func() []vec.V) []vec.V {
	if b.Sentry == nil {
		return add()
	}
	return b.Sentry.Product(add)
}
