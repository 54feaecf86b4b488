package conformance

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// maxFailures ends a property early, since one bug fails many cases.
	maxFailures = 3
	// mostParallel bounds the devices that a run opens.
	mostParallel = 1024
)

// errSkipped marks a case that could not be tried.
var errSkipped = errors.New("skipped")

// sessions share the cases of a run. The first has the report, and any card or recording.
type sessions []*session

func (all *sessions) close() (err error) {
	for _, s := range *all {
		err = errors.Join(err, s.close())
	}
	return err
}

func (all *sessions) coverage() Coverage {
	first := (*all)[0]
	sum := first.coverage.summary(first.generators.forms())
	for _, s := range (*all)[1:] {
		sum = sum.with(s.coverage.summary(s.generators.forms()))
	}
	return sum
}

// take returns the first n, and opens those that are new.
func (all *sessions) take(n int) (sessions, error) {
	for len(*all) < n {
		s, err := newSession((*all)[0].Config)
		if err != nil {
			return nil, err
		}
		*all = append(*all, s)
	}
	return (*all)[:n], nil
}

// runProperty deals a shard's cases out in turn, so that a seed gives each session the same ones again.
func (all *sessions) runProperty(ctx context.Context, p property, allowed time.Duration) (PropertyResult, error) {
	first := (*all)[0]
	if p.skip != nil && p.skip(first) != "" {
		return PropertyResult{Name: p.name, NotRun: p.skip(first)}, nil
	}
	start := time.Now()
	t := &tally{property: p, progress: first.Progress, result: PropertyResult{Name: p.name}}
	count, width := p.cases(first), first.Parallel
	if p.isFixed() || first.report.Hardware || first.Record != nil {
		width = 1
	}
	if !p.isFixed() {
		count = cmp.Or(first.Checks, count)
	}
	t.more = func(index int) bool { return index < count }
	if !p.isFixed() && first.For > 0 {
		// Each shard has its first case however late it is, so that no property passes untried.
		t.more = func(index int) bool { return index < first.Shards || time.Since(start) < allowed }
	} else {
		width = min(width, 1+(count-1)/first.Shards)
	}
	sharing, err := all.take(width)
	if err != nil {
		return t.result, err
	}
	group, inGroup := errgroup.WithContext(ctx)
	for i, s := range sharing {
		group.Go(func() error { return t.run(inGroup, s, s.Shard+i*s.Shards, width*s.Shards) })
	}
	err = group.Wait()
	t.result.Seconds = time.Since(start).Seconds()
	return t.result, err
}

// A tally is the result of one property, while sessions add to it.
type tally struct {
	property property
	more     func(index int) bool
	progress func(property string, cases int)
	// explaining lets one failure be shrunk at a time, so that those which turn out not to be among the first are not.
	explaining sync.Mutex

	mu sync.Mutex
	// result has the failures with the lowest numbers, in order. So they do not depend on which session is faster.
	result PropertyResult
}

// run has a session try every stride'th case.
func (t *tally) run(ctx context.Context, s *session, first, stride int) error {
	for index := first; t.more(index) && t.matters(index); index += stride {
		if err := s.refresh(t.property, index); err != nil {
			return err
		}
		c, problem := s.try(ctx, t.property, index)
		if err := t.count(ctx, index, problem); err != nil {
			return err
		}
		if problem == nil || errors.Is(problem, errSkipped) {
			continue
		}
		err := t.reword(index, func() (*Failure, error) { return s.explain(ctx, t.property, index, c, problem) })
		if err != nil {
			return err
		}
	}
	return nil
}

// matters reports whether a failure of the case would be reported.
func (t *tally) matters(index int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.result.Failures) < maxFailures || index <= t.result.Failures[maxFailures-1].Case
}

// count adds a case's outcome, unless the run has been stopped, which may be what the case's problem is.
func (t *tally) count(ctx context.Context, index int, problem error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &t.result
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(problem, errSkipped):
		r.Skipped++
		return nil
	case problem != nil:
		r.Failures = append(r.Failures, Failure{Case: index, Message: problem.Error()})
		sortFailures(r.Failures)
		r.Failures = r.Failures[:min(len(r.Failures), maxFailures)]
	}
	r.Cases++
	if t.progress != nil {
		t.progress(r.Name, r.Cases)
	}
	return nil
}

func sortFailures(failures []Failure) {
	slices.SortFunc(failures, func(a, b Failure) int { return cmp.Compare(a.Case, b.Case) })
}

// reword replaces a failure with what explain gives, if it is still to be reported.
func (t *tally) reword(index int, explain func() (*Failure, error)) error {
	t.explaining.Lock()
	defer t.explaining.Unlock()
	if !t.matters(index) {
		return nil
	}
	explained, err := explain()
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, f := range t.result.Failures {
		if f.Case == index {
			t.result.Failures[i] = *explained
		}
	}
	return nil
}
