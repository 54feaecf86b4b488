// Package loader lays modules out in GPU memory and links them.
package loader

import (
	"context"
	"slices"
	"sync"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core/console"
	"github.com/doorbell/doorbell/internal/core/loader/arrays"
	"github.com/doorbell/doorbell/internal/core/malloc"
	"github.com/doorbell/doorbell/internal/core/mapping"
	"github.com/doorbell/doorbell/internal/core/timeline"
	"github.com/doorbell/doorbell/internal/intent"
	"github.com/doorbell/doorbell/internal/layout"
	"github.com/doorbell/doorbell/internal/texel"
	"github.com/doorbell/doorbell/sass/cubin"
)

// An Image is modules laid out for one GPU. Code and constant banks lie in one
// program window; each section of __device__ data lies where the caller likes.
type Image struct {
	// ProgramBytes is the size of the program window, a multiple of [hw.BankAlign].
	ProgramBytes uint64
	// Globals are the sections that [Image.Load] needs addresses for.
	Globals []*cubin.Section

	inspector  hw.Inspector    // or nil
	bounds     layout.Listener // or nil
	modules    []*cubin.Module
	libraries  map[*library]*cubin.Module // those that the modules call
	offsets    map[*cubin.Section]uint64  // in the program window
	base       hw.VA
	attributes hw.VA
	globals    map[*cubin.Section]hw.VA
	externs    map[*cubin.Module][]string
	constants  map[constantOwner][]*cubin.Section

	// code describes the functions at the addresses of the latest Load. The simulator knows that a kernel's arrays
	// are where they were only by being given the same description.
	code []hw.Code

	mu      sync.Mutex
	kernels map[*cubin.Function]*Kernel
}

// A constantOwner is a function, or with no function all those of a module.
type constantOwner struct {
	module   *cubin.Module
	function *cubin.Function
}

// New lays out modules that all run on device.
func New(device hw.Device, modules []*cubin.Module) (*Image, error) {
	im := &Image{
		modules: slices.Clone(modules),
		offsets: map[*cubin.Section]uint64{}, globals: map[*cubin.Section]hw.VA{}, kernels: map[*cubin.Function]*Kernel{},
		externs: map[*cubin.Module][]string{}, constants: map[constantOwner][]*cubin.Section{},
	}
	im.inspector, _ = device.(hw.Inspector)
	im.bounds = intent.BoundsOf(device)
	im.libraries = map[*library]*cubin.Module{}
	if err := im.addLibraries(device.GPU().Arch); err != nil {
		return nil, err
	}
	for _, m := range im.modules {
		im.externs[m] = m.Externs()
		for _, s := range m.Sections {
			if owner := (constantOwner{m, s.Owner}); s.Kind == cubin.Constant {
				im.constants[owner] = append(im.constants[owner], s)
			}
			if s.Kind == cubin.Global {
				im.Globals = append(im.Globals, s)
				continue
			}
			im.offsets[s] = hw.RoundUp(im.ProgramBytes, max(s.Align, hw.CodeAlign, hw.BankAlign))
			im.ProgramBytes = im.offsets[s] + s.Size
		}
	}
	im.ProgramBytes = hw.RoundUp(im.ProgramBytes, hw.BankAlign) + hw.CodePrefetchBytes
	return im, nil
}

// banks is m.Banks(f), with no search through the sections of every other kernel.
func (im *Image) banks(m *cubin.Module, f *cubin.Function) [cubin.Banks]*cubin.Section {
	part := cubin.Module{Sections: slices.Concat(im.constants[constantOwner{m, nil}], im.constants[constantOwner{m, f}])}
	return part.Banks(f)
}

// Placement says where an image goes.
type Placement struct {
	Program mapping.Window // zeroed
	Globals []hw.VA        // one for each of Image.Globals
	Log     hw.VA
	Heap    hw.VA
	// Attributes is the table that answers kernels' queries about textures and surfaces.
	Attributes hw.VA
	// Borrowed says that Globals are another image's, which has given them their values.
	Borrowed bool
}

// A Writer submits a copy of data to device memory.
type Writer func(ctx context.Context, dst hw.VA, data []byte) error

// Load links the image, writes it to memory, and submits what makes it ready
// to run. The caller waits for t before launching on any other channel.
// It may be called again, once the memory of the last call has been unmapped.
func (im *Image) Load(ctx context.Context, at Placement, t *timeline.Timeline, write Writer) error {
	im.moveTo(at)
	// A kernel that calls anything else is refused by Kernel, and must not hold up its neighbours.
	extern := func(name string) (hw.VA, bool) {
		if f := im.libraryFunction(name); f != nil {
			return im.address(f.Section), true
		}
		if cubin.IsAttributeSize(name) {
			return texel.AttributeBytes, true
		}
		switch name {
		case console.LogSymbol:
			return at.Log, true
		case malloc.HeapSymbol:
			return at.Heap, true
		}
		return 0, true
	}
	for _, m := range im.modules {
		for _, s := range m.Sections {
			data, err := s.Link(im.address, extern)
			switch {
			case err != nil:
			case s.Kind != cubin.Global:
				copy(at.Program.View[im.offsets[s]:], data)
			case at.Borrowed:
			case len(data) > 0:
				err = write(ctx, im.address(s), data)
			default:
				err = t.Fill(ctx, hw.Range{Base: im.address(s), Size: s.Size}, 0, 1)
			}
			if err != nil {
				return err
			}
		}
	}
	im.nameCode()
	// Other code may have run at these addresses.
	return t.Do(ctx, hw.ComputeChannel, func(p *hw.Push) { p.Invalidate(hw.AllCaches) })
}

func (im *Image) moveTo(at Placement) {
	moved := im.base != at.Program.Base
	im.base, im.attributes = at.Program.Base, at.Attributes
	for i, s := range im.Globals {
		moved = moved || im.globals[s] != at.Globals[i]
		im.globals[s] = at.Globals[i]
	}
	if moved {
		im.code = nil
	}
}

func (im *Image) nameCode() {
	if im.inspector == nil {
		return
	}
	if im.code == nil {
		for _, m := range im.modules {
			im.describe(m)
		}
	}
	for _, code := range im.code {
		im.inspector.NameCode(code)
	}
}

func (im *Image) describe(m *cubin.Module) {
	calleeUsesReserved := slices.ContainsFunc(m.Functions, func(f *cubin.Function) bool {
		return !f.Kernel && f.UsesReservedShared()
	})
	described := arrays.New(m, im.address)
	for _, f := range m.Functions {
		function := described.Function(f)
		if m == im.libraries[mallocLibrary] {
			function.Role = malloc.Roles[f.Name]
		}
		im.code = append(im.code, hw.Code{
			Range: hw.Range{Base: im.address(f.Section), Size: f.Section.Size}, Name: f.PlainName(),
			Registers: f.Registers, SharedBytes: f.SharedBytes, StackBytes: f.StackBytes, Source: f.Source,
			OwnSharedOnly: !calleeUsesReserved && !f.UsesReservedShared(), Layout: function, Symbols: sourceOf{f},
		})
	}
}

func (im *Image) address(s *cubin.Section) hw.VA {
	if s.Kind == cubin.Global {
		return im.globals[s]
	}
	return im.base + hw.VA(im.offsets[s])
}

// Variable is where a variable of the loaded image lies.
func (im *Image) Variable(v *cubin.Symbol) hw.Range {
	return hw.Range{Base: im.address(v.Section) + hw.VA(v.Offset), Size: v.Size}
}

// HasManaged reports whether a section of [Image.Globals] has a __managed__ variable.
func (im *Image) HasManaged(s *cubin.Section) bool {
	isManaged := func(v *cubin.Symbol) bool { return v.Managed && v.Section == s }
	hasOne := func(m *cubin.Module) bool { return slices.ContainsFunc(m.Variables, isManaged) }
	return slices.ContainsFunc(im.modules, hasOne)
}

// GlobalsName describes a section of [Image.Globals] in messages.
func GlobalsName(s *cubin.Section) string {
	if s.Data == nil {
		return "zeroed __device__ data"
	}
	return "initialised __device__ data"
}
