// Package probe is first contact with a card. It climbs a ladder of
// experiments, from the most basic to the most refined, each in a process of
// its own. Where one fails it tries the known alternatives, and it keeps
// everything that is needed to put the failure right without the card.
package probe

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// An Attempt is a trial and how it went.
type Attempt struct {
	Trial
	Passed bool   `json:"passed"`
	Output string `json:"output"`
	// Refused lists the system calls that failed, including those that the backend can do without.
	Refused   []string `json:"refused,omitempty"`
	KernelLog []string `json:"kernel_log,omitempty"`
	NS        int64    `json:"ns"`
}

// Outcome is how a rung went.
type Outcome string

// The outcomes. The strings are those of the JSON output.
const (
	Passed     Outcome = "passed"
	Fallback   Outcome = "fallback" // It passed, but only with an alternative.
	Failed     Outcome = "failed"
	Unfinished Outcome = "unfinished" // A signal or the deadline came first.
	Skipped    Outcome = "skipped"
)

// A Result is all the attempts at one rung.
type Result struct {
	Rung     int       `json:"rung"`
	Name     string    `json:"name"`
	Outcome  Outcome   `json:"outcome"`
	Attempts []Attempt `json:"attempts"`
}

// Evidence is what a trial's process left.
type Evidence struct {
	// Output ends with the reason for a failure.
	Output    string
	Log       []byte
	KernelLog []string
	// Recording is the name under which the recording was kept, if there is one.
	Recording string
	Outcome   Outcome // It is Passed, Failed or Unfinished.
}

// A Ladder climbs the rungs.
type Ladder struct {
	// Try calls [Trial.Run] in a new process, and stops it at the given time unless that is zero.
	Try func(ctx context.Context, t Trial, until time.Time) Evidence
	// The names of logs and of recordings start with these.
	LogPrefix, RecordingPrefix string
	// Fault adds the rung that faults on purpose. Set it only for a card that nobody else uses.
	Fault bool
	// BasicOnly leaves out the rungs that nothing else depends on.
	BasicOnly bool
	// RungTime, unless 0, is how long a rung may go on starting alternatives.
	RungTime time.Duration
	// Until, unless zero, is when to stop or leave out the rungs that nothing else depends on.
	Until time.Time
	// Changed is called after every attempt, and Done after every rung.
	Changed func()
	Done    func(Result)

	// Switches are used on every rung. A switch that rescues one is added for the rest.
	Switches string
	Results  []Result
}

// Climb tries the rungs, and reports whether the device can launch kernels at all.
func (l *Ladder) Climb(ctx context.Context) (usable bool) {
	usable = true
	for _, r := range rungs {
		if r.faults && !l.Fault || l.BasicOnly && !r.basic {
			continue
		}
		l.Results = append(l.Results, Result{Rung: r.number, Name: r.name, Outcome: Skipped, Attempts: []Attempt{}})
		result := &l.Results[len(l.Results)-1]
		late := !l.until(r).IsZero() && time.Now().After(l.Until)
		works := false
		if usable {
			result.Outcome = Unfinished
		}
		if usable && !late && ctx.Err() == nil {
			works = l.try(ctx, r, result)
		}
		// Every later rung would only repeat the failure of a basic one, and slowly.
		usable = usable && (works || !r.basic)
		l.Done(*result)
	}
	return usable
}

// until is when a rung must stop, or zero.
func (l *Ladder) until(r rung) time.Time {
	if r.basic {
		return time.Time{}
	}
	return l.Until
}

// try reports whether the rung works in any way.
func (l *Ladder) try(ctx context.Context, r rung, result *Result) (works bool) {
	start := time.Now()
	trials := l.trials(r)
	best := trials[0]
	for i, t := range trials {
		outcome := l.attempt(ctx, r, t, result)
		switch {
		case outcome == Passed && i > 0:
			result.Outcome = Fallback
		case outcome != Unfinished:
			result.Outcome = outcome
		}
		works = outcome == Passed
		if works {
			best = t
			l.Switches = t.Switches
		}
		l.Changed()
		if outcome != Failed || l.RungTime > 0 && time.Since(start) > l.RungTime {
			break
		}
	}
	// Recording changes the timing, so it is a run of its own.
	if r.recorded && result.Outcome != Unfinished && ctx.Err() == nil {
		best.Recording = l.RecordingPrefix + result.nextName() + ".dbrec"
		if l.attempt(ctx, r, best, result) == Failed {
			result.Outcome = Failed
		}
		l.Changed()
	}
	return works
}

// trials lists the usual way to climb a rung, and then its alternatives.
func (l *Ladder) trials(r rung) []Trial {
	trials := []Trial{{Rung: r.number, Switches: l.Switches}}
	for _, s := range r.switches {
		trials = append(trials, Trial{Rung: r.number, Switches: strings.TrimPrefix(l.Switches+","+s, ",")})
	}
	for _, v := range r.variants {
		trials = append(trials, Trial{Rung: r.number, Switches: l.Switches, Variant: v})
	}
	return trials
}

func (r *Result) nextName() string { return fmt.Sprintf("%02d-%d", r.Rung, len(r.Attempts)+1) }

func (l *Ladder) attempt(ctx context.Context, r rung, t Trial, result *Result) Outcome {
	t.Log = l.LogPrefix + result.nextName() + ".jsonl"
	start := time.Now()
	evidence := l.Try(ctx, t, l.until(r))
	t.Recording = evidence.Recording
	refused, pending := readLog(evidence.Log)
	if pending != "" && evidence.Outcome != Passed {
		evidence.Output += ", inside the call " + pending
	}
	result.Attempts = append(result.Attempts, Attempt{
		Trial: t, Passed: evidence.Outcome == Passed, Output: strings.TrimSpace(evidence.Output),
		Refused: refused, KernelLog: evidence.KernelLog, NS: time.Since(start).Nanoseconds(),
	})
	return evidence.Outcome
}
