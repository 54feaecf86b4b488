package conformance

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/fnv"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doorbell/doorbell/internal/testcase"
)

// A disagreement is a failed check, with the case as it was run.
type disagreement struct {
	error
	run *testcase.Case
}

func (d disagreement) Unwrap() error { return d.error }

// caseSeed depends on nothing but its arguments, so any shard or machine can repeat a case.
func caseSeed(seed uint64, property string, index int) int {
	h := fnv.New64a()
	fmt.Fprint(h, index, property, seed)
	return int(h.Sum64()>>1) | 1 // To rapid, 0 means a random seed.
}

// try checks one case. The case is nil if the property has no generator.
func (s *session) try(ctx context.Context, p property, index int) (c *testcase.Case, problem error) {
	if p.generator != nil {
		c = p.generator(s, index).Example(caseSeed(s.Seed, p.name, index))
	}
	return c, p.check(ctx, s, index, c)
}

// explain shrinks and saves a case that has failed.
func (s *session) explain(
	ctx context.Context, p property, index int, c *testcase.Case, problem error,
) (*Failure, error) {
	if c != nil {
		seed := caseSeed(s.Seed, p.name, index)
		err := shrink(seed, s.ShrinkTime, p.generator(s, index), func(smaller *testcase.Case) bool {
			err := p.check(ctx, s, index, smaller)
			if err == nil || errors.Is(err, errSkipped) || ctx.Err() != nil {
				return false
			}
			c = smaller
			problem = err
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	failure := &Failure{Case: index, Message: problem.Error()}
	if d, ok := errors.AsType[disagreement](problem); ok {
		c = d.run
	}
	if c == nil || s.SaveDir == "" {
		return failure, nil
	}
	folder := fmt.Sprintf("%s-%v-%d-%d", p.name, s.gpu.Arch, s.Seed, index)
	path, err := c.Save(filepath.Join(s.SaveDir, folder), s.gpu.Arch)
	failure.Plan = path
	if err != nil {
		failure.Message += fmt.Sprintf("\nthe case could not be saved: %v", err)
	}
	return failure, nil
}

// rapidFlags guards the command-line flags through which alone rapid takes its settings.
var rapidFlags sync.Mutex

// shrink has rapid minimise the case that seed gives. The last case for which fails is true is the smallest.
func shrink(
	seed int, limit time.Duration, cases *rapid.Generator[*testcase.Case], fails func(*testcase.Case) bool,
) error {
	rapidFlags.Lock()
	defer rapidFlags.Unlock()
	testing.Init()
	if !flag.Parsed() { // rapid calls testing.Short, which needs parsed flags.
		if err := flag.CommandLine.Parse(nil); err != nil {
			return err
		}
	}
	for name, value := range map[string]string{
		"rapid.seed": fmt.Sprint(seed), "rapid.checks": "5", "rapid.nofailfile": "true", "rapid.shrinktime": limit.String(),
	} {
		setting := flag.Lookup(name).Value
		defer func(old string) { _ = setting.Set(old) }(setting.String())
		if err := setting.Set(value); err != nil {
			return err
		}
	}
	rapid.Check(silent{}, func(t *rapid.T) {
		if fails(cases.Draw(t, "case")) {
			t.FailNow()
		}
	})
	return nil
}

// silent is a [rapid.TB] that discards rapid's own report.
type silent struct{}

func (silent) Helper()               {}
func (silent) Name() string          { return "conformance" }
func (silent) Logf(string, ...any)   {}
func (silent) Log(...any)            {}
func (silent) Skipf(string, ...any)  {}
func (silent) Skip(...any)           {}
func (silent) SkipNow()              {}
func (silent) Errorf(string, ...any) {}
func (silent) Error(...any)          {}
func (silent) Fatalf(string, ...any) {}
func (silent) Fatal(...any)          {}
func (silent) FailNow()              {}
func (silent) Fail()                 {}
func (silent) Failed() bool          { return false }
