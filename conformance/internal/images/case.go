// Package images makes cases of textures and surfaces, and judges their results by the formulas of
// CUDA's programming guide. That reference shares no code with the simulator, and allows for 8-bit weights.
package images

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/texture"
	"github.com/doorbell/doorbell/plan"
)

// A request is one thread's. It and the three enumerations below mirror those of textures.cu.
type request struct {
	at     [3]float32 // A load or a surface takes the bits as integers.
	layer  int32
	level  float32
	dx, dy [3]float32
	object int32
	data   Result
}

// idle is the object of a thread that does nothing.
const idle = -1

type geometry int32

const (
	line geometry = iota
	plane
	volume
	layeredLine
	layeredPlane
	cube
	layeredCube
	buffer
)

// An action is a Method of textures.cu, or from read on an Access.
type action int32

const (
	plain action = iota
	atLevel
	withGradients
	gather
	load
	withOffset
	measure
	eitherTexture
	read
	write
	add
	minimum
	convert
)

var actionNames = [...]string{
	"fetches", "fetches at a level", "fetches with gradients", "gathers", "loads", "fetches with offsets", "queries",
	"fetches from either of two textures", "reads", "writes", "additions", "minima", "converting writes",
}

// A boundary is a cudaSurfaceBoundaryMode.
type boundary int32

const (
	zero boundary = iota
	clamp
	trap
)

// Result is the four words that one request gives.
type Result [4]uint32

// A Case is one launch, in which each thread makes a request of one image.
type Case struct {
	// Rule names the inferred rule that the case was made for, if any.
	Rule string

	action   action
	geometry geometry
	format   texture.Format
	shape    texture.Shape
	// pitch is 0 for an array.
	pitch int
	// view, unless 0, is the one level of a mipmap that a surface shows.
	view     int
	samplers [2]texture.Sampler
	size     int // A surface's accesses have so many bytes.
	boundary boundary
	levels   [][]byte
	requests []request
	// extreme says that the reference has no opinion of the results. Devices must still agree on them.
	extreme bool
}

func (c *Case) String() string {
	text := fmt.Sprintf("%s of %v texels, in the shape %+v", actionNames[c.action], c.format, c.shape)
	if c.Rule != "" {
		text = fmt.Sprintf("the rule for %s: %s", c.Rule, text)
	}
	if c.extreme {
		text = "extreme " + text
	}
	if c.action >= read {
		mode := [...]string{"zero", "clamp", "trap"}[c.boundary]
		return fmt.Sprintf("%s, at level %d, of %d bytes in mode %s", text, c.view, c.size, mode)
	}
	return fmt.Sprintf("%s, with pitch %d and the sampler %+v", text, c.pitch, c.samplers[0])
}

// An Outcome is what a device has made of a case.
type Outcome struct {
	Results []Result
	// Levels are the array's texels afterwards.
	Levels [][]byte
}

var module = sync.OnceValues(func() (*plan.Module, error) {
	code, err := kernels.Fatbin("textures")
	if err != nil {
		return nil, err
	}
	return plan.ParseModule("textures.fatbin", code)
})

// A program is a case's plan, and its buffers.
type program struct {
	*plan.Builder
	requests, results plan.Buffer
	before, after     []plan.Buffer
}

func (c *Case) build(m *plan.Module) *program {
	p := &program{Builder: plan.New(m)}
	p.requests = p.Buffer("requests", uint64(len(plan.AsBytes(c.requests))))
	p.results = p.Buffer("results", uint64(16*len(c.requests)))
	p.Fill(p.results, plan.Value(uint32(0)))
	for i, texels := range c.levels {
		p.before = append(p.before, p.Buffer(fmt.Sprint("level ", i), uint64(len(texels))))
	}
	if c.geometry == buffer {
		texels := p.LinearTexture("texture", p.before[0], c.format)
		c.launch(p, texels, texels)
		return p
	}
	if c.pitch > 0 {
		rows := func(how texture.Sampler) plan.Object {
			return p.PitchedTexture("texture", p.before[0], c.format, c.shape.Width, c.pitch, how)
		}
		c.launch(p, rows(c.samplers[0]), rows(c.samplers[1]))
		return p
	}
	array := p.Array("array", c.format, c.shape)
	for i, texels := range p.before {
		p.CopyToArray(array.Level(i), texels)
	}
	if c.action >= read {
		c.launch(p, p.Surface("surface", array.Level(c.view)), plan.Object{})
	} else {
		c.launch(p, p.Texture("texture", array, c.samplers[0]), p.Texture("other", array, c.samplers[1]))
	}
	for i, texels := range p.before {
		p.after = append(p.after, p.Buffer(fmt.Sprint("level ", i, " afterwards"), texels.Size()))
		p.CopyFromArray(p.after[i], array.Level(i))
	}
	return p
}

// Kernel names the one that the case launches, in the module "textures".
func (c *Case) Kernel() string {
	if c.action >= read {
		return "touch"
	}
	return "fetch"
}

func (c *Case) launch(p *program, object, other plan.Object) {
	shape := plan.Cover(len(c.requests), len(c.requests))
	if c.action >= read {
		p.Launch(c.Kernel(), shape, plan.Value(c.action-read), plan.Value(c.geometry), plan.Value(int32(c.size)),
			plan.Value(c.boundary), object.Arg(), p.requests.Arg(), p.results.Arg())
		return
	}
	p.Launch(c.Kernel(), shape, plan.Value(c.action), plan.Value(c.geometry),
		object.Arg(), other.Arg(), p.requests.Arg(), p.results.Arg())
}

// Run runs the case once.
func (c *Case) Run(ctx context.Context, device hw.Device) (o Outcome, err error) {
	m, err := module()
	if err != nil {
		return o, err
	}
	built := c.build(m)
	p, err := built.Compile(ctx, device, plan.Options{Exclusive: true})
	if err != nil {
		return o, err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	err = p.Write(ctx, built.requests, plan.AsBytes(c.requests))
	for i, texels := range built.before {
		err = errors.Join(err, p.Write(ctx, texels, c.levels[i]))
	}
	if err != nil {
		return o, err
	}
	if _, err := p.Run(ctx); err != nil {
		return o, err
	}
	o.Results = make([]Result, len(c.requests))
	err = p.Read(ctx, built.results, plan.AsBytes(o.Results))
	for i, texels := range built.after {
		o.Levels = append(o.Levels, make([]byte, texels.Size()))
		err = errors.Join(err, p.Read(ctx, texels, o.Levels[i]))
	}
	return o, err
}

// Files gives the case's inputs and two outcomes as raw bytes. It leaves out levels that neither has changed.
func (c *Case) Files(want, got Outcome) map[string][]byte {
	files := map[string][]byte{
		"samplers.txt": fmt.Appendf(nil, "%+v\n", c.samplers),
		"requests.in":  plan.AsBytes(c.requests),
		"results.want": plan.AsBytes(want.Results),
		"results.got":  plan.AsBytes(got.Results),
	}
	for i, texels := range c.levels {
		name := fmt.Sprint("level", i)
		files[name+".in"] = texels
		if i < len(got.Levels) && (!bytes.Equal(want.Levels[i], texels) || !bytes.Equal(got.Levels[i], texels)) {
			files[name+".want"], files[name+".got"] = want.Levels[i], got.Levels[i]
		}
	}
	return files
}

// mostShown keeps a message short.
const mostShown = 3

// Diff describes where two outcomes differ in any bit, or returns nil.
func (c *Case) Diff(want, got Outcome) error {
	return c.diff(got, want.Levels, func(i int) error {
		if got.Results[i] == want.Results[i] {
			return nil
		}
		return fmt.Errorf("want %08x", want.Results[i])
	})
}

func (c *Case) diff(got Outcome, levels [][]byte, judge func(request int) error) error {
	var problems []error
	for i, result := range got.Results {
		if err := judge(i); err != nil {
			problems = append(problems, fmt.Errorf("request %d, %s: got %08x, %w", i, c.describe(i), result, err))
		}
	}
	for level, texels := range got.Levels {
		for i, b := range texels {
			if want := levels[level][i]; b != want {
				problems = append(problems, fmt.Errorf("byte %d of level %d: got %#02x, want %#02x", i, level, b, want))
			}
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return fmt.Errorf("%d differences\n%w", len(problems), errors.Join(problems[:min(len(problems), mostShown)]...))
}

func (c *Case) describe(i int) string {
	r := &c.requests[i]
	if c.action == load || c.action >= read {
		return fmt.Sprintf("at %d in layer %d with %x", r.indices(), r.layer, r.data)
	}
	return fmt.Sprintf("%+v", *r)
}
