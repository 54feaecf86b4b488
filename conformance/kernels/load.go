package kernels

import (
	"context"
	"errors"
	"sync"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
)

var modules struct {
	sync.Mutex
	byName map[string]*plan.Module
}

// Module returns the parsed form of [Fatbin](name), which all callers share.
func Module(name string) (*plan.Module, error) {
	modules.Lock()
	defer modules.Unlock()
	if m := modules.byName[name]; m != nil {
		return m, nil
	}
	code, err := Fatbin(name)
	if err != nil {
		return nil, err
	}
	m, err := plan.ParseModule(name+".fatbin", code)
	if err != nil {
		return nil, err
	}
	if modules.byName == nil {
		modules.byName = map[string]*plan.Module{}
	}
	modules.byName[name] = m
	return m, nil
}

// Loaded is a job compiled for one device.
type Loaded struct {
	*plan.Plan
	job     *Job
	buffers map[*Buffer]plan.Buffer
}

// Load compiles the job's plan and writes its inputs.
func (j *Job) Load(ctx context.Context, dev hw.Device, opts plan.Options) (*Loaded, error) {
	m, err := Module(j.Module)
	if err != nil {
		return nil, err
	}
	return j.LoadWith(ctx, dev, m, opts)
}

// LoadWith is Load with another build of the job's module.
func (j *Job) LoadWith(ctx context.Context, dev hw.Device, m *plan.Module, opts plan.Options) (_ *Loaded, err error) {
	b := plan.New(m)
	l := &Loaded{job: j, buffers: map[*Buffer]plan.Buffer{}}
	for _, buf := range j.Buffers {
		l.buffers[buf] = b.Buffer(buf.Name, uint64(buf.Size))
	}
	for _, launch := range j.Launches {
		args := make([]plan.Arg, len(launch.Args))
		for i, a := range launch.Args {
			args[i], err = l.arg(a)
			if err != nil {
				return nil, err
			}
		}
		b.Launch(launch.Kernel, launch.Shape, args...)
	}
	l.Plan, err = b.Compile(ctx, dev, opts)
	if err != nil {
		return nil, err
	}
	if err := l.Reset(ctx); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Loaded) arg(a Arg) (plan.Arg, error) {
	switch {
	case a.Map != nil:
		return plan.TensorMap(l.buffers[a.Buffer].Arg(), *a.Map)
	case a.Buffer != nil:
		return l.buffers[a.Buffer].Arg(), nil
	}
	return plan.Bytes(a.Bytes), nil
}

// Reset writes the inputs again, since a run may change them.
func (l *Loaded) Reset(ctx context.Context) error {
	for _, buf := range l.job.Buffers {
		if buf.Data == nil {
			continue
		}
		if err := l.Write(ctx, l.buffers[buf], buf.Data); err != nil {
			return err
		}
	}
	return nil
}

// Contents reads the job's buffers, in their order.
func (l *Loaded) Contents(ctx context.Context) ([][]byte, error) {
	contents := make([][]byte, len(l.job.Buffers))
	for i, buf := range l.job.Buffers {
		contents[i] = make([]byte, buf.Size)
		if err := l.Read(ctx, l.buffers[buf], contents[i]); err != nil {
			return nil, err
		}
	}
	return contents, nil
}

// Check holds every buffer against the reference, after one run from the inputs.
func (l *Loaded) Check(ctx context.Context) error {
	contents, err := l.Contents(ctx)
	for i, got := range contents {
		err = errors.Join(err, l.job.Buffers[i].Check(got))
	}
	return err
}
