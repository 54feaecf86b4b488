package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/conformance/internal/plans"
	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/programs"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sass"
)

type caseGenerator = *rapid.Generator[*testcase.Case]

// A property is something that holds for every case.
type property struct {
	name string
	// cases is the length of a fixed list, or else the default number to generate.
	cases func(*session) int
	// generator is nil if the check needs to be given no case, as for a fixed list.
	generator func(s *session, index int) caseGenerator
	check     func(ctx context.Context, s *session, index int, c *testcase.Case) error
	// endless says that the check draws its own cases, so that there may be any number of them.
	endless bool
	// freshCases are the first so many, which each get newly opened devices.
	freshCases int
	// perOpen, if not 0, is how many cases a device takes before it is opened again.
	perOpen int
	// skip, if not nil, gives a reason not to run, or "".
	skip func(*session) string
}

func (p property) isFixed() bool { return p.generator == nil && !p.endless }

func count(n int) func(*session) int { return func(*session) int { return n } }

var properties = []property{
	{name: "kernels", cases: count(len(kernels.All())), check: checkKernel},
	{name: "laws", cases: count(2), check: checkLaws},
	{name: "time", cases: count(len(timedWorkloads())), check: checkTime, skip: skipTime},
	// A device that has grown its local memory would hide a plan that asks for too little.
	{name: "plans", cases: count(300), generator: planCases, check: checkPlan, freshCases: 16},
	{name: "schedules", cases: count(600), generator: programCases, check: checkSchedules, perOpen: programsPerOpen},
	{name: "hazards", cases: count(100), generator: programCases, check: checkHazards, perOpen: programsPerOpen},
	{name: "instructions", cases: instructionCount, generator: instructionCases, check: checkInstruction},
	{name: "textures", cases: count(300), check: checkTextures, endless: true},
	{name: "clusters", cases: count(240), check: checkClusters, endless: true, skip: skipClusters},
	{name: "faults", cases: count(len(plans.Faults())), check: checkFault, skip: skipFaults},
}

type generators struct {
	plans    [3]caseGenerator // There is one for each kind of stress.
	programs caseGenerator
	forms    func() []*sass.Form // It lists those that the simulator executes.
	sampler  programs.Sampler
}

// executableForms keeps each architecture's list, which takes thousands of trials to find.
var executableForms sync.Map

type formsKey struct {
	arch    hw.Arch
	forCard bool
}

func newGenerators(gpu hw.GPU, simulator hw.Inspector, forCard bool) (g generators) {
	for stress := range g.plans {
		g.plans[stress] = plans.Generator(gpu, plans.Stress(stress))
	}
	g.programs = programs.Generator(gpu.Arch)
	g.sampler = programs.NewSampler(gpu.Arch, simulator)
	g.sampler.ForCard = forCard
	g.forms = func() []*sass.Form {
		key := formsKey{gpu.Arch, forCard}
		forms, known := executableForms.Load(key)
		if !known {
			forms, _ = executableForms.LoadOrStore(key, g.sampler.Forms())
		}
		return forms.([]*sass.Form)
	}
	return g
}

func programCases(s *session, _ int) caseGenerator { return s.generators.programs }

// planCases puts the long plans at fixed, early numbers, so that a short run has them too.
func planCases(s *session, index int) caseGenerator {
	switch {
	case index%127 == 11:
		return s.generators.plans[plans.Spill]
	case index%1021 == 17:
		return s.generators.plans[plans.EngineSwitches]
	}
	return s.generators.plans[plans.NoStress]
}

func checkPlan(ctx context.Context, s *session, _ int, c *testcase.Case) error {
	var plain, profiled layout
	err := s.agree(ctx, c, func(p *plan.Plan) (err error) {
		plain, err = s.coverage.addPlan(p)
		return err
	})
	if err != nil || !c.Profile {
		return err
	}
	got, err := s.run(ctx, s.device(), c, true, func(p *plan.Plan) (err error) {
		profiled, err = s.coverage.addPlan(p)
		return err
	})
	if err != nil {
		return fmt.Errorf("the profiled build: %w", err)
	}
	if diff := c.Diff(c.Want, got); diff != "" {
		return fmt.Errorf("the profiled build on %v against the model: %s", s.device(), diff)
	}
	if !slices.Equal(plain.Regions, profiled.Regions) || !slices.Equal(plain.QMDs, profiled.QMDs) {
		return fmt.Errorf("the profiled build is laid out differently (-plain +profiled):\n%s", cmp.Diff(plain, profiled))
	}
	return nil
}

func checkKernel(ctx context.Context, s *session, index int, _ *testcase.Case) error {
	w := kernels.All()[index]
	for _, u := range s.subjects {
		err := u.use(ctx, func(ctx context.Context, dev hw.Device) error {
			_, err := w.Run(ctx, dev, w.Test, plan.Options{Exclusive: true})
			return err
		})
		if err != nil {
			return fmt.Errorf("workload %s on %w", w.Name, err)
		}
	}
	return nil
}

func checkLaws(ctx context.Context, s *session, index int, _ *testcase.Case) error {
	laws := []func(context.Context, hw.Device) error{
		plans.Growth,
		func(ctx context.Context, dev hw.Device) error { return TestDevice(ctx, dev, s.Seed) },
	}
	for _, u := range s.subjects {
		// The laws depend on the host's timing, so they stay out of a recording.
		u = u.spare()
		if err := errors.Join(u.use(ctx, laws[index]), u.close()); err != nil {
			return err
		}
	}
	return nil
}

func skipFaults(s *session) string {
	if s.report.Hardware && !s.Faults {
		return "deliberate faults go to a card only when asked for"
	}
	return ""
}

func checkFault(ctx context.Context, s *session, index int, _ *testcase.Case) error {
	fault := plans.Faults()[index]
	for _, u := range s.subjects {
		u = u.spare()
		_, err := s.run(ctx, u, fault.Case, false, nil)
		if err := u.close(); err != nil {
			return err
		}
		if !errors.Is(err, fault.Kind) {
			missed := fmt.Errorf("%v did not stop with a fault of kind %s", u, string(fault.Kind))
			return disagreement{errors.Join(missed, err), fault.Case}
		}
	}
	return nil
}

func timedWorkloads() []kernels.Workload {
	return slices.DeleteFunc(kernels.All(), func(w kernels.Workload) bool { return w.Small == 0 })
}

func skipTime(s *session) string {
	if !s.device().hardware && s.Mode != doorbell.Timed {
		return "the device is neither a card nor in timed mode"
	}
	return ""
}

// checkTime adds a line to the table of errors. Only a wrong result fails it.
func checkTime(ctx context.Context, s *session, index int, _ *testcase.Case) error {
	w, gate := timedWorkloads()[index], s.subjects[0]
	model := gate.spare()
	model.config.Mode = doorbell.Timed
	defer model.close()
	times := map[*subject]float64{}
	for _, u := range []*subject{gate, model, s.device()} {
		err := u.use(ctx, func(ctx context.Context, dev hw.Device) error {
			l, err := w.Job(w.Small).Load(ctx, dev, plan.Options{Profile: true, Exclusive: true})
			if err != nil {
				return err
			}
			res, err := l.Run(ctx)
			if err == nil {
				err = l.Check(ctx)
			}
			for _, launch := range res.Launches {
				times[u] += float64(launch.End - launch.Start)
			}
			return errors.Join(err, l.Close())
		})
		if err != nil {
			return fmt.Errorf("workload %s on %w", w.Name, err)
		}
	}
	row := WorkloadTime{Workload: w.Name, PredictedNS: times[model], MeasuredNS: times[s.device()]}
	s.report.Times = append(s.report.Times, row)
	return nil
}
