package exec

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
)

// isFunction reports whether a call through a pointer may lead to a segment.
func (w *worker) isFunction(s *segment) bool {
	if !s.callable.Load() && w.grid.mayCall(s.addr) {
		s.callable.Store(true)
	}
	return s.callable.Load()
}

// mayCall reports whether a function starts at an address.
func (g *Grid) mayCall(addr hw.VA) bool {
	m := g.executor.Memory
	code := m.Fetch(addr)
	// ptxas counts pointers from the start of the kernel, so a null one leads there.
	callable := addr%sass.WordSize == 0 && len(code) >= sass.WordSize && addr != g.Program
	function, named := m.Code(addr)
	kernel, _ := m.Code(g.Program)
	switch {
	case !callable:
	case !named:
		// Where the loader has described the kernel, it has described all the code that the kernel can call.
		callable = kernel.Layout == nil && sass.ReadWord(code) != sass.Word{}
	case function.Layout != nil:
		// Code from an assembler may call labels that have no symbol.
		entries := function.Layout.Entries
		unlabelled := function.Base == g.Program && len(entries) == 0
		callable = unlabelled || slices.Contains(entries, uint32(addr-function.Base))
	}
	return callable
}

// badCall blames the call that ends a segment for leading some lanes to no function.
func (b *Block) badCall(from, to *segment, w int, lanes uint32) error {
	pointer := uint64(to.addr - from.exit.target)
	detail := fmt.Sprintf("call through a bad function pointer, %#x: no function starts at %v", pointer, to.addr)
	f := &hw.Fault{Kind: hw.ErrOutOfBounds, Addr: to.addr, Detail: detail}
	return b.located(f, w, firstOf(lanes), from.last())
}
