package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/recording"
	"github.com/doorbell/doorbell/internal/core"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

// casesPerOpen makes local memory grow, and caches fill, again and again.
const casesPerOpen = 512

// programsPerOpen is for cases with long programs. A simulator keeps the code of each, which never runs again
// and only slows the collector. The cases of single instructions fill its caches just as well.
const programsPerOpen = 64

// A subject is a device under test. It is opened again after a failure, since a fault is sticky.
type subject struct {
	name     string
	config   doorbell.Config
	timeout  time.Duration
	hardware bool
	recorded bool
	device   hw.Device // It is nil while the subject is closed.
	// runtime lasts from case to case, as a user's does from plan to plan. It is nil before the first.
	runtime *core.Runtime
}

func (u *subject) String() string {
	if u.hardware {
		return u.name
	}
	return fmt.Sprintf("%s (%s)", u.name, u.config.Mode)
}

// open returns another device of the same name.
func (u *subject) open() (hw.Device, error) {
	b, err := doorbell.OpenBackend(u.name, u.config)
	if err != nil {
		return nil, err
	}
	return b.Device, nil
}

// use runs f on the device within the timeout, and names the device in its error.
func (u *subject) use(ctx context.Context, f func(context.Context, hw.Device) error) (err error) {
	if u.device == nil {
		u.device, err = u.open()
		if err != nil {
			return err
		}
	}
	if u.runtime == nil {
		u.runtime = core.Attach(u.device)
	}
	timeout := &hw.Fault{Kind: hw.ErrTimeout, Detail: fmt.Sprint("still running after ", u.timeout)}
	ctx, cancel := context.WithTimeoutCause(ctx, u.timeout, timeout)
	defer cancel()
	if err = f(ctx, u.device); err != nil {
		return fmt.Errorf("%v: %w", u, errors.Join(err, u.close()))
	}
	return nil
}

// spare is the same device, not yet open, for work that would spoil u or its recording.
func (u *subject) spare() *subject {
	return &subject{name: u.name, config: u.config, timeout: u.timeout, hardware: u.hardware}
}

func (u *subject) close() error {
	device, runtime := u.device, u.runtime
	u.device, u.runtime = nil, nil
	u.recorded = false
	switch {
	case runtime != nil:
		return runtime.CloseDevice()
	case device != nil:
		return device.Close()
	}
	return nil
}

// A session is the devices that take one case after another.
type session struct {
	Config
	gpu hw.GPU
	// subjects take each case in this order. Before any card comes the checked simulator.
	subjects []*subject
	tried    int
	// halted says that a device has failed in a way after which it should get no more cases.
	halted bool
	// simulator runs nothing; it says which instructions are executable.
	simulator *sim.Device

	generators generators
	coverage   coverage
	report     *Report
}

func newSession(config Config) (_ *session, err error) {
	s := &session{Config: config, coverage: newCoverage()}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	// A plain "sim" is opened second, to fit the other.
	names, modes := []string{s.Device, s.Against}, []doorbell.Mode{s.Mode, s.AgainstMode}
	first := 0
	if s.Device == "sim" {
		first = 1
	}
	for _, i := range []int{first, 1 - first} {
		u, err := s.openFitting(names[i], modes[i])
		if err != nil {
			return nil, err
		}
		s.subjects = append(s.subjects, u)
	}
	if first == 0 {
		slices.Reverse(s.subjects)
	}
	against, device := s.subjects[0], s.subjects[1]
	if a, b := device.device.GPU().Arch, against.device.GPU().Arch; a != b {
		return nil, fmt.Errorf("%s is %v and %s is %v, so they cannot run the same machine code",
			device.name, a, against.name, b)
	}
	s.report = &Report{
		Device: device.String(), Against: against.String(), Arch: s.gpu.Arch.String(), GPU: device.device.GPU().Name,
		Seed: s.Seed, Checks: s.Checks, ForSeconds: s.For.Seconds(), Shard: s.Shard, Shards: s.Shards,
		Version: version(), Hardware: device.hardware || against.hardware,
	}
	if s.report.Hardware && (against.hardware || against.config.Mode != doorbell.Checked) {
		gate, err := s.openFitting("sim", doorbell.Checked)
		if err != nil {
			return nil, err
		}
		s.subjects = slices.Insert(s.subjects, 0, gate)
	}
	if s.Record != nil {
		origin := recording.Origin{Device: device.name, Tool: "doorbell conform"}
		device.device = recording.Record(device.device, s.Record, origin)
		device.recorded = true
	}
	s.simulator, err = sim.Open(sim.Options{GPU: &s.gpu, Mode: sim.Fast})
	if err != nil {
		return nil, err
	}
	s.generators = newGenerators(s.gpu, s.simulator, s.report.Hardware)
	return s, nil
}

// openFitting gives a plain "sim" the model that is closest to the first device opened.
func (s *session) openFitting(name string, mode doorbell.Mode) (*subject, error) {
	config := doorbell.Config{Mode: mode, Workers: s.Workers, Seed: s.Seed}
	if name == "sim" && s.gpu.Arch != 0 {
		name = "sim:" + sim.ModelLike(s.gpu).Name
	}
	b, err := doorbell.OpenBackend(name, config)
	if err != nil {
		return nil, err
	}
	if s.gpu.Arch == 0 {
		s.gpu = b.Device.GPU()
	}
	return &subject{name: b.Name, config: config, timeout: s.Timeout, hardware: b.Hardware(), device: b.Device}, nil
}

// device is the subject that Config.Device names.
func (s *session) device() *subject { return s.subjects[len(s.subjects)-1] }

// refresh is called before each case, and closes the devices now and then, or if fresh ones are needed.
func (s *session) refresh(p property, index int) (err error) {
	s.tried++
	if index >= p.freshCases && s.tried%cmp.Or(p.perOpen, casesPerOpen) != 0 {
		return nil
	}
	for _, u := range s.subjects {
		if !u.recorded {
			err = errors.Join(err, u.close())
		}
	}
	return err
}

func (s *session) close() (err error) {
	if s.simulator != nil {
		err = s.simulator.Close()
	}
	for _, u := range s.subjects {
		err = errors.Join(err, u.close())
	}
	return err
}

// run runs c on u. Any error is a disagreement.
func (s *session) run(
	ctx context.Context, u *subject, c *testcase.Case, profile bool, inspect func(*plan.Plan) error,
) (got testcase.Memory, err error) {
	err = u.use(ctx, func(ctx context.Context, dev hw.Device) error {
		got, err = c.Run(ctx, dev, profile, inspect)
		return err
	})
	if err != nil {
		return nil, disagreement{err, c}
	}
	return got, nil
}

// agree runs c on every subject, and holds each to the model, or to the first if there is none.
// inspect, if not nil, is shown the plan on the device under test.
func (s *session) agree(ctx context.Context, c *testcase.Case, inspect func(*plan.Plan) error) error {
	want, witness := c.Want, "the model"
	for _, u := range s.subjects {
		var shown func(*plan.Plan) error
		if u == s.device() {
			shown = inspect
		}
		got, err := s.run(ctx, u, c, false, shown)
		if err != nil {
			return err
		}
		if want == nil {
			want = got
			witness = u.String()
		} else if diff := c.Diff(want, got); diff != "" {
			return disagreement{fmt.Errorf("%v against %s: %s", u, witness, diff), c}
		}
	}
	return nil
}
