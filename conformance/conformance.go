// Package conformance shows that two devices agree, and that both are right.
//
// [Run] generates plans, scheduled SASS programs and single instructions, runs
// each on two devices, and holds them against each other and against a model in
// plain Go. A failure shrinks to a small case that `doorbell run` takes.
// [TestDevice] checks the laws of one device.
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell"
)

// Config says what [Run] does.
type Config struct {
	// Device and Against name the two devices, which must be of one architecture.
	// A plain "sim" takes the model closest to the other. Each case runs on Against first.
	Device, Against string
	// Mode and AgainstMode are for simulators. They default to fast and checked.
	Mode, AgainstMode doorbell.Mode
	Workers           int
	// Parallel is how many cases run at once, each on devices of its own; 0 means one for each core.
	// A card, and a device that is being recorded, take one at a time.
	Parallel int

	// Properties picks among [Properties]; nil picks all.
	Properties []string
	// Checks is the number of cases of each generated property; 0 gives each its own default.
	Checks int
	// For, if not 0, makes the run go on for about that long, in place of Checks.
	For  time.Duration
	Seed uint64
	// Shard runs only the cases whose number, modulo Shards, it is. Shards of 0 means 1.
	Shard, Shards int

	// Faults lets programs that fault on purpose go to a card.
	Faults bool
	// Record, if not nil, takes a recording of all that Device does.
	Record io.Writer
	// SaveDir, if not empty, takes a folder for each failed case.
	SaveDir string
	// OnMismatch, if not nil, takes each wrong result of "textures" and "clusters" in place of the report.
	// Those properties then go on after any number of them, and stop at the first failure of another kind.
	OnMismatch func(Failure)
	// Timeout bounds one case on one device; 0 means a minute.
	Timeout time.Duration
	// ShrinkTime bounds the shrinking of one failure; 0 means 30 seconds.
	ShrinkTime time.Duration
	// Progress, if not nil, is called after each case, by one goroutine at a time.
	Progress func(property string, cases int)
}

// ballastBytes are allocated for the length of a run, and never touched. Cases make much garbage and keep little,
// so the collector would otherwise run every few cases.
const ballastBytes = 64 << 20

// Properties lists the names of the properties, in the order in which they run.
func Properties() []string {
	var names []string
	for _, p := range properties {
		names = append(names, p.name)
	}
	return names
}

// Run checks the properties. Disagreements are in the report; an error means that the run
// could not be made, or that ctx ended. In the second case the report has the cases so far.
func Run(ctx context.Context, config Config) (_ *Report, err error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	first, err := newSession(config)
	if err != nil {
		return nil, err
	}
	all, report := sessions{first}, first.report
	defer func() { err = errors.Join(err, all.close()) }()
	defer runtime.KeepAlive(make([]byte, ballastBytes))
	chosen := slices.DeleteFunc(slices.Clone(properties), func(p property) bool {
		return config.Properties != nil && !slices.Contains(config.Properties, p.name)
	})
	end := time.Now().Add(config.For)
	for i, p := range chosen {
		// Generated properties share the time that the fixed ones before them leave.
		sharing := len(slices.DeleteFunc(slices.Clone(chosen[i:]), property.isFixed))
		result, err := all.runProperty(ctx, p, time.Until(end)/time.Duration(max(sharing, 1)))
		if err != nil && ctx.Err() == nil {
			return nil, err
		}
		report.add(result)
		report.Interrupted = err != nil
		if report.Interrupted {
			break
		}
	}
	report.Coverage = all.coverage()
	if report.Interrupted {
		return report, context.Cause(ctx)
	}
	return report, nil
}

func (c *Config) complete() error {
	c.Device, c.Against = cmp.Or(c.Device, "sim"), cmp.Or(c.Against, "sim")
	c.Mode, c.AgainstMode = cmp.Or(c.Mode, doorbell.Fast), cmp.Or(c.AgainstMode, doorbell.Checked)
	c.Mode, c.AgainstMode = lowerCase(c.Mode), lowerCase(c.AgainstMode)
	c.Shards = cmp.Or(c.Shards, 1)
	c.Parallel = cmp.Or(c.Parallel, min(runtime.GOMAXPROCS(0), mostParallel))
	c.ShrinkTime = cmp.Or(c.ShrinkTime, 30*time.Second)
	c.Timeout = cmp.Or(c.Timeout, time.Minute)
	if c.Checks < 0 || min(c.For, c.Timeout, c.ShrinkTime) < 0 {
		return errors.New("the number of checks and the time limits must not be negative")
	}
	if c.Parallel < 0 || c.Parallel > mostParallel {
		return fmt.Errorf("from 1 to %d cases can run at once, not %d", mostParallel, c.Parallel)
	}
	if c.Shard < 0 || c.Shard >= c.Shards {
		return fmt.Errorf("there is no shard %d of %d; shards count from 0", c.Shard, c.Shards)
	}
	for _, name := range c.Properties {
		if !slices.Contains(Properties(), name) {
			return fmt.Errorf("unknown property %q; the properties are %s", name, strings.Join(Properties(), ", "))
		}
	}
	return nil
}

func lowerCase(m doorbell.Mode) doorbell.Mode { return doorbell.Mode(strings.ToLower(string(m))) }
