package cuda

import (
	"errors"
	"slices"

	"github.com/doorbell/doorbell/cuda/internal/link"
	"github.com/doorbell/doorbell/internal/core"
	"github.com/doorbell/doorbell/internal/ptx"
	"github.com/doorbell/doorbell/sass/cubin"
)

// A code is an image that any context can load: a registered fatbin, or what CUDA calls a library or a module.
type code struct {
	// at is where a registered fatbin lies, until cubins have been made of it.
	at     link.Address
	cubins []*cubin.Module
	// split is set if the kernels are compiled one at a time. Then cubins has only the variables.
	split *ptx.Split
	self  handle[code]
	// kernels has those that the program has asked for by name.
	kernels  map[string]*kernel
	managed  []*variable
	unloaded bool
}

// A module is a code that one context has loaded.
type module struct {
	*core.Module
	functions map[*kernel]*function
	// hasManaged says that its kernels can reach the program's memory by name, with no argument that leads there.
	hasManaged bool
}

// compile turns an image into code for the device.
func (c *call) compile(image []byte, options ptx.Options) ([]*cubin.Module, error) {
	cubins, err := ptx.Load(c.ctx, image, c.device.gpu.Arch, options)
	return cubins, explainCode(err)
}

// explainCode gives the failure of compiling or linking its status.
func explainCode(err error) error {
	failure, isKnown := errors.AsType[*ptx.Error](err)
	switch {
	case err == nil || errors.Is(err, errors.ErrUnsupported) && !isKnown:
		return err
	case !isKnown:
		return explained{errInvalidImage, err}
	case errors.Is(err, ptx.ErrNoCompiler) || errors.Is(err, ptx.ErrTooNew) || errors.Is(err, ptx.ErrNoImage):
		// The program may be right, but has not been checked, and many never look at a launch's status.
		return explained{codeErrors[failure.Kind], lack(err.Error())}
	}
	return explained{codeErrors[failure.Kind], errors.New(err.Error())}
}

func (c *call) cubinsOf(k *code) ([]*cubin.Module, error) {
	if k.cubins != nil {
		return k.cubins, nil
	}
	err := c.compileRegistered(k)
	return k.cubins, err
}

// load gives the context its own copy of a code, the first time that it needs one.
func (c gpuCall) load(k *code) (*module, error) {
	if m := c.modules[k]; m != nil {
		return m, nil
	}
	if k.unloaded {
		return nil, errInvalidHandle
	}
	cubins, err := c.cubinsOf(k)
	if err != nil {
		return nil, err
	}
	m := &module{functions: map[*kernel]*function{}}
	ctx := core.WithManaged(c.ctx, func(size uint64, name string) (*core.Allocation, error) {
		m.hasManaged = true
		return c.placeManaged(size, name)
	})
	if k.split != nil {
		m.Module, err = c.runtime.LoadSplit(ctx, k.split)
	} else {
		m.Module, err = c.runtime.LoadModule(ctx, cubins)
	}
	if err != nil {
		return nil, err
	}
	c.modules[k] = m
	return m, nil
}

// unload takes a code from every context, once the work in flight is done.
func (c *call) unload(k *code) {
	k.unloaded = true
	k.cubins, k.split = nil, nil
	for _, g := range c.contexts() {
		if m := g.modules[k]; m != nil {
			c.server.sayFailure(m.Close())
			delete(g.modules, k)
		}
	}
	for _, entry := range k.kernels {
		entry.self.drop(c)
	}
	k.self.drop(c)
	c.link.ForgetLaunches()
}

// variableNamed takes only a symbol's exact name, as a driver does.
func (c gpuCall) variableNamed(k *code, name string) (core.Extent, error) {
	m, err := c.load(k)
	if err != nil {
		return core.Extent{}, err
	}
	for _, unit := range k.cubins {
		if slices.ContainsFunc(unit.Variables, func(v *cubin.Symbol) bool { return v.Name == name }) {
			return m.Variable(name)
		}
	}
	return core.Extent{}, errNotFound
}

// variableAt finds the variable that a symbol of the runtime API stands for.
func (c gpuCall) variableAt(standIn link.Address) (core.Extent, error) {
	v := c.variables[standIn]
	if v == nil || v.code.unloaded {
		return core.Extent{}, errInvalidSymbol
	}
	name, err := v.name.get(c.call)
	if err != nil {
		return core.Extent{}, err
	}
	extent, err := c.variableNamed(v.code, name)
	if errors.Is(err, errNotFound) {
		return extent, errInvalidSymbol
	}
	return extent, err
}
