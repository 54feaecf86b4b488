package checkup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/internal/probe"
	"github.com/doorbell/doorbell/internal/witness"
)

// A step is a task for one worker, with a line of its own in the report.
type step struct {
	name  string
	work  func(*worker, context.Context) error
	needs need
	// weight is the step's share of the time, and least is the shortest time that is of any use to it.
	weight int
	least  time.Duration
	quiet  bool // It reports no progress.
}

// A need is what a step cannot do without.
type need uint8

const (
	needsBackend need = iota
	needsLibCUDA
	needsEither
)

// These two steps come before the probe, because they decide how the time is shared.
var (
	surveyStep  = step{name: "survey", work: (*worker).survey}
	libCUDAStep = step{name: "libcuda", work: (*worker).meetLibCUDA}
)

// steps follow the probe, with the most valuable first.
var steps = []step{
	{name: "laws", work: (*worker).laws, weight: 3},
	{name: "recorded conformance", work: (*worker).recordedConformance, weight: 4},
	{name: "MUFU sweeps on libcuda", work: throughLibCUDA(witness.Sweeps), needs: needsLibCUDA, weight: 2},
	{name: "instruction forms on libcuda", work: throughLibCUDA(witness.Forms), needs: needsLibCUDA, weight: 5},
	{name: "MUFU sweeps", work: throughBackend(witness.Sweeps), weight: 1},
	{name: "instruction forms", work: throughBackend(witness.Forms), weight: 4},
	{name: "texture rules", work: (*worker).textureRules, weight: 2},
	{name: "benchmarks", work: (*worker).benchmarks, weight: 3},
	{name: "calibration", work: (*worker).calibration, weight: 3, least: 8 * time.Second, quiet: true},
	{name: "kernel times", work: (*worker).backendTimes, weight: 2},
	{name: "kernel times on libcuda", work: (*worker).libCUDATimes, needs: needsLibCUDA, weight: 2},
	{name: "predicted kernel times", work: (*worker).predictedTimes, needs: needsEither, weight: 4, quiet: true},
	{name: "random conformance", work: (*worker).randomConformance, weight: 3},
	// A wrong guess at the fields of clusters could stop the card, so this comes last.
	{name: "cluster rules", work: (*worker).clusterRules, weight: 2},
}

const (
	// shortestStep is about what a worker needs to start and to do one thing.
	shortestStep = 500 * time.Millisecond
	longestStep  = 2 * time.Minute
)

// probeName stands for the rungs that later steps do not depend on. The others are always climbed.
const probeName = "probe"

// StepNames lists what [Options.Only] may name.
func StepNames() []string {
	names := []string{probeName}
	for _, s := range steps {
		names = append(names, s.name)
	}
	return names
}

func (v *visit) wants(name string) bool { return len(v.Only) == 0 || slices.Contains(v.Only, name) }

// lacks says what keeps a step from running, or returns "".
func (r *Report) lacks(n need) string {
	switch {
	case n == needsBackend && !r.usable:
		return "doorbell's backend has launched no kernel"
	case n == needsLibCUDA && r.LibCUDA == nil:
		return "there is no libcuda"
	case n == needsEither && !r.usable && r.LibCUDA == nil:
		return "no kernel has run"
	}
	return ""
}

// allowance is how long the first of some steps may take, or 0 if it is not worth starting.
// It may take twice its share, since it is worth more than the rest and most steps end early.
func allowance(left time.Duration, waiting []step) time.Duration {
	total := 0
	for _, s := range waiting {
		total += s.weight
	}
	least := max(waiting[0].least, shortestStep)
	if left < least {
		return 0
	}
	share := left / time.Duration(total) * time.Duration(waiting[0].weight)
	return min(max(2*share, least), left, longestStep)
}

func (v *visit) takeSteps(ctx context.Context) {
	lacking := func(s step) bool { return v.report.lacks(s.needs) != "" }
	steps := slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return !v.wants(s.name) })
	for i, s := range steps {
		if lacking(s) {
			skipped := StepResult{Name: s.name, Outcome: probe.Skipped, Output: v.report.lacks(s.needs)}
			v.report.Steps = append(v.report.Steps, skipped)
			continue
		}
		waiting := slices.DeleteFunc(slices.Clone(steps[i:]), lacking)
		v.take(ctx, s, allowance(v.timeLeft(), waiting), "")
	}
}

// take runs a step, unless it has no time.
func (v *visit) take(ctx context.Context, s step, limit time.Duration, logName string) {
	// This row stands in the archive while the step runs, in case nothing is saved after it.
	v.report.Steps = append(v.report.Steps, StepResult{Name: s.name, Outcome: probe.Unfinished})
	result := &v.report.Steps[len(v.report.Steps)-1]
	if limit <= 0 || ctx.Err() != nil {
		result.Output = "it was not started"
		return
	}
	start := time.Now()
	evidence := v.supervise(ctx, assignment{
		task: task{Step: s.name, Limit: limit}, switches: v.report.Switches, logName: logName, quiet: s.quiet,
	})
	*result = StepResult{
		Name: s.name, Outcome: evidence.Outcome, Seconds: seconds(time.Since(start)),
		Output: evidence.Output, KernelLog: evidence.KernelLog,
	}
	v.save()
	fmt.Fprintf(v.Progress, "    %-10s  %s (%.1f s)\n", result.Outcome, result.Name, result.Seconds)
	v.printIndented(result.Output, result.Outcome == probe.Passed)
}

// printIndented shows a task's output. The report has all of it, so long lines of a task that passed are cut.
func (v *visit) printIndented(output string, passed bool) {
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if passed && len(line) > 200 {
			line = line[:60] + "..."
		}
		fmt.Fprintf(v.Progress, "        %s\n", line)
	}
}
