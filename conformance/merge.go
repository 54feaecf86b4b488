package conformance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Merge joins the reports of a run's shards, which it takes by the names that its errors are to use.
// It refuses them unless each shard is there once and complete, and all come from one build with the same settings.
// A property's time is that of its slowest shard.
func Merge(shards map[string]*Report) (*Report, error) {
	names := slices.Sorted(maps.Keys(shards))
	if len(names) == 0 {
		return nil, errors.New("there are no reports to merge")
	}
	for _, check := range []func([]string, map[string]*Report) error{checkEach, checkSettings, checkNumbers} {
		if err := check(names, shards); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(names, func(a, b string) int { return shards[a].Shard - shards[b].Shard })
	first := shards[names[0]]
	merged := &Report{
		Device: first.Device, Against: first.Against, Arch: first.Arch, GPU: first.GPU, Version: first.Version,
		Seed: first.Seed, Checks: first.Checks, ForSeconds: first.ForSeconds, Hardware: first.Hardware,
		Shards: 1, Merged: max(len(names), first.Merged), Coverage: first.Coverage, Times: slices.Clone(first.Times),
	}
	for _, name := range names[1:] {
		merged.Coverage = merged.Coverage.with(shards[name].Coverage)
		merged.Times = append(merged.Times, shards[name].Times...)
	}
	for i, p := range first.Properties {
		sum := PropertyResult{Name: p.Name, NotRun: p.NotRun}
		for _, name := range names {
			part := shards[name].Properties[i]
			sum.Cases += part.Cases
			sum.Skipped += part.Skipped
			sum.Seconds = max(sum.Seconds, part.Seconds)
			sum.Failures = append(sum.Failures, part.Failures...)
		}
		sortFailures(sum.Failures)
		merged.add(sum)
	}
	return merged, nil
}

func checkEach(names []string, shards map[string]*Report) error {
	var errs []error
	for _, name := range names {
		if err := shards[name].checkComplete(); err != nil {
			errs = append(errs, fmt.Errorf("%s %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (r *Report) checkComplete() error {
	switch {
	case r == nil || r.Shard < 0 || r.Shard >= r.Shards || len(r.Properties) == 0:
		return errors.New("is not the report of a shard, or is older than merging")
	case r.Version == "":
		return errors.New("does not say which build of doorbell made it")
	case r.Interrupted:
		return errors.New("is from a run that was interrupted")
	}
	var sum Report
	for _, p := range r.Properties {
		sum.add(p)
	}
	if sum.Cases != r.Cases || sum.Disagreements != r.Disagreements {
		return errors.New("has totals that are not those of its properties")
	}
	return nil
}

// A setting is something that all the shards of a run have in common.
type setting struct{ name, value string }

func (r *Report) settings() []setting {
	var properties []string
	for _, p := range r.Properties {
		if p.NotRun != "" {
			p.Name += " (not run)"
		}
		properties = append(properties, p.Name)
	}
	length := "the default cases"
	if r.ForSeconds > 0 {
		length = time.Duration(r.ForSeconds * float64(time.Second)).String()
	} else if r.Checks > 0 {
		length = fmt.Sprint(r.Checks, " checks")
	}
	return []setting{
		{"the version", r.Version},
		{"the seed", fmt.Sprint(r.Seed)},
		{"the device", r.Device},
		{"the device to compare with", r.Against},
		{"the GPU", fmt.Sprintf("%s (%s)", r.GPU, r.Arch)},
		{"whether a card took part", fmt.Sprint(r.Hardware)},
		{"the length", length},
		{"the list of properties", fmt.Sprintf("%q", properties)},
		{"the number of shards", fmt.Sprint(r.Shards)},
	}
}

func checkSettings(names []string, shards map[string]*Report) error {
	var errs []error
	wanted := shards[names[0]].settings()
	for _, name := range names[1:] {
		for i, s := range shards[name].settings() {
			if want := wanted[i].value; s.value != want {
				errs = append(errs, fmt.Errorf("%s is %s in %s, but %s in %s", s.name, s.value, name, want, names[0]))
			}
		}
	}
	return errors.Join(errs...)
}

func checkNumbers(names []string, shards map[string]*Report) error {
	const mostListed = 16
	var errs []error
	total, byNumber := shards[names[0]].Shards, map[int]string{}
	for _, name := range names {
		number := shards[name].Shard
		if other, taken := byNumber[number]; taken {
			errs = append(errs, fmt.Errorf("%s and %s are both shard %d/%d", other, name, number, total))
		}
		byNumber[number] = name
	}
	var missing []string
	for number := 0; number < total && len(missing) < mostListed; number++ {
		if _, present := byNumber[number]; !present {
			missing = append(missing, fmt.Sprint(number))
		}
	}
	absent := total - len(byNumber)
	if absent > len(missing) {
		missing = append(missing, "...")
	}
	if absent > 0 {
		errs = append(errs, fmt.Errorf("no report for %d of the %d shards: %s", absent, total, strings.Join(missing, ", ")))
	}
	return errors.Join(errs...)
}
