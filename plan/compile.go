package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core"
	"github.com/doorbell/doorbell/internal/core/cmdlist"
	"github.com/doorbell/doorbell/internal/core/loader"
	"github.com/doorbell/doorbell/internal/core/lower"
	"github.com/doorbell/doorbell/internal/core/mapping"
	"github.com/doorbell/doorbell/sass/cubin"
)

// Options choose how a plan is built.
type Options struct {
	// Profile has the result give the GPU's time of every step. It changes the pushbuffer and nothing else.
	Profile bool
	// Chain has each launch's QMD start the next one, with no method between them.
	Chain bool
	// Exclusive promises that while the plan runs, the host submits nothing else and
	// writes to no host buffer. Only then can the simulator call an endless wait a deadlock.
	Exclusive bool
	// SemaphoreBase is what the plan's semaphores hold when a run starts; a release writes one more.
	// It changes no result. Give 1<<32 - 1 to see that a device carries into a payload's high word.
	SemaphoreBase uint64
	// KernelHeapBytes is the size of the plan's own heap, which serves malloc and new in kernels. 0 means 8 MiB.
	KernelHeapBytes uint64
	// Output takes what kernels print, at the end of each run. Nil means standard output.
	Output io.Writer
}

// A compiler holds what Compile needs and a Plan does not.
type compiler struct {
	*Plan
	program   *cmdlist.Program
	image     *loader.Image
	placement loader.Placement
	variables map[*storage]*cubin.Symbol
	// templates has one for each kernel and shape, and launchTemplates one for each launch.
	templates, launchTemplates []*lower.Template
}

// Compile lays the program out on device, loads its modules and encodes its
// commands. The builder stays as it is, and may be compiled again for another device.
func (b *Builder) Compile(ctx context.Context, device hw.Device, options Options) (*Plan, error) {
	if b.err != nil {
		return nil, b.err
	}
	if options.SemaphoreBase > MaxSemaphoreBase {
		return nil, fmt.Errorf("a semaphore base of %d is past the limit of %d",
			options.SemaphoreBase, uint64(MaxSemaphoreBase))
	}
	if err := b.program.CheckWaits(); err != nil {
		return nil, err
	}
	runtime := core.Attach(device)
	queue, err := runtime.TakeQueue()
	if err != nil {
		return nil, errors.Join(err, runtime.Detach())
	}
	queue.MakePrivate()
	p := &Plan{builder: b, runtime: runtime, queue: queue, exclusive: options.Exclusive}
	p.memory.Device = device
	p.job.Console = runtime.NewConsole(cmp.Or[io.Writer](options.Output, os.Stdout))
	p.heap = runtime.NewKernelHeap(options.KernelHeapBytes)
	c := &compiler{Plan: p, program: b.program.Snapshot(), variables: map[*storage]*cubin.Symbol{}}
	if err := queue.DoAndWait(ctx, func() error { return c.compile(ctx, options) }); err != nil {
		return nil, errors.Join(runtime.Blame(err), p.Close())
	}
	return p, nil
}

func (c *compiler) compile(ctx context.Context, options Options) error {
	if err := c.resolve(); err != nil {
		return err
	}
	encoding := cmdlist.Options{Profile: options.Profile, Chain: options.Chain, SemaphoreBase: options.SemaphoreBase}
	list := cmdlist.New(&c.runtime.GPU, c.program, c.launchTemplates, (*resolver)(c.Plan), encoding)
	c.job = core.NewJob(list, c.job.Console)
	if err := c.placeData(); err != nil {
		return err
	}
	c.describeTypes()
	if err := c.placeControl(); err != nil {
		return err
	}
	if err := c.load(ctx); err != nil {
		return err
	}
	if err := c.makeObjects(); err != nil {
		return err
	}
	return c.encode(ctx)
}

// A kernelEntry is where a kernel's name leads.
type kernelEntry struct {
	module   *cubin.Module
	function *cubin.Function
}

// resolve finds every kernel and global, and checks every launch, before the plan takes any memory.
func (c *compiler) resolve() error {
	modules, err := newCatalogue(c.builder.modules, c.runtime.GPU.Arch)
	if err != nil {
		return err
	}
	used := map[*cubin.Module]bool{}
	entries, err := c.findKernels(modules, used)
	if err != nil {
		return err
	}
	if err := c.findVariables(modules, used); err != nil {
		return err
	}
	needed := slices.DeleteFunc(slices.Clone(modules.cubins), func(m *cubin.Module) bool {
		keep := used[m]
		delete(used, m) // A module may be listed twice.
		return !keep
	})
	c.berth, err = c.runtime.TakeBerth(needed)
	if err != nil {
		return err
	}
	c.image = c.berth.Image
	return c.checkLaunches(entries)
}

func (c *compiler) findKernels(modules *catalogue, used map[*cubin.Module]bool) (map[string]kernelEntry, error) {
	entries := map[string]kernelEntry{}
	for i, l := range c.builder.launches {
		if _, known := entries[l.name]; known {
			continue
		}
		m, f, err := lookUp(modules, l.name, (*loader.Symbols).Kernel)
		if err != nil {
			return nil, c.program.Launches[i].Origin.Locate(err)
		}
		entries[l.name] = kernelEntry{m, f}
		used[m] = true
	}
	return entries, nil
}

// findVariables takes a variable that several modules define from one whose kernels run.
func (c *compiler) findVariables(modules *catalogue, used map[*cubin.Module]bool) error {
	modules.prefer(used)
	for _, s := range c.builder.storage {
		if s.kind != inModule {
			continue
		}
		m, v, err := lookUp(modules, s.name, (*loader.Symbols).Variable)
		if err != nil {
			return err
		}
		if v.Size != s.size {
			return fmt.Errorf("global %q has %d bytes on %v, and %d in another module or architecture",
				s.name, v.Size, c.runtime.GPU.Arch, s.size)
		}
		c.variables[s] = v
		used[m] = true
	}
	return nil
}

// checkLaunches gives each launch its template, which is encoded once its kernel has an address.
func (c *compiler) checkLaunches(entries map[string]kernelEntry) error {
	type kernelAndShape struct {
		name  string
		shape Shape
	}
	templates := map[kernelAndShape]*lower.Template{}
	c.launchTemplates = make([]*lower.Template, len(c.builder.launches))
	for i, l := range c.builder.launches {
		step := &c.program.Launches[i]
		key := kernelAndShape{l.name, l.shape}
		t := templates[key]
		if t == nil {
			checked, err := c.checkShape(entries[l.name], l.shape)
			if err != nil {
				return step.Origin.Locate(err)
			}
			t = &lower.Template{Launch: checked}
			templates[key] = t
			c.templates = append(c.templates, t)
		}
		if err := t.CheckArgs(step.Args); err != nil {
			return step.Origin.Locate(err)
		}
		c.launchTemplates[i] = t
	}
	return nil
}

func (c *compiler) checkShape(e kernelEntry, shape Shape) (lower.Launch, error) {
	kernel, err := c.image.Kernel(e.module, e.function)
	if err != nil {
		return lower.Launch{}, err
	}
	return lower.Check(&c.runtime.GPU, kernel, shape)
}

// load puts the modules on the device, and readies what launches rely on.
func (c *compiler) load(ctx context.Context) error {
	if err := c.runtime.EnsureLocalMemory(ctx, c.job.LocalBytes); err != nil {
		return err
	}
	for _, workspace := range c.job.Workspaces {
		if workspace == 0 {
			continue
		}
		if err := c.queue.ZeroWorkspace(ctx, workspace); err != nil {
			return err
		}
	}
	if err := c.queue.Load(ctx, c.image, c.placement, c.job.Console, c.heap, c.stager.Write); err != nil {
		return err
	}
	for s, v := range c.variables {
		c.buffers[s.index] = mapping.Window{Range: c.image.Variable(v)}
	}
	return nil
}

// encode writes the commands, has them certified, and opens the channels that they go to.
func (c *compiler) encode(ctx context.Context) error {
	for _, t := range c.templates {
		launch := t.Launch
		if err := t.Encode(&c.runtime.GPU, &launch); err != nil {
			return fmt.Errorf("kernel %s: %w", launch.Kernel.Name, err)
		}
	}
	if err := c.job.Encode(ctx, c.placePushbuffer); err != nil {
		return err
	}
	counts, err := c.job.Certify(c.regions)
	if err != nil {
		return err
	}
	c.certificate = Certificate(counts)
	for i, part := range c.job.Parts {
		if err := c.queue.Timeline().OpenChannel(part.Pair, part.Kind); err != nil {
			return fmt.Errorf("opening a channel for queue %q: %w", c.job.PartNames[i], err)
		}
	}
	for _, launch := range c.program.Issued {
		c.blocks += float64(c.launchTemplates[launch].Blocks())
	}
	return nil
}
