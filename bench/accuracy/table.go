package accuracy

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"text/tabwriter"
)

// A Spread sums up the sizes of some results' errors, as shares of the published times.
type Spread struct {
	Points      int
	Mean, Worst float64
}

// SpreadOf sums up the results that keep accepts.
func SpreadOf(results []Result, keep func(Result) bool) (s Spread) {
	for _, r := range results {
		if keep(r) {
			s.Points++
			s.Mean += math.Abs(r.Off())
			s.Worst = max(s.Worst, math.Abs(r.Off()))
		}
	}
	s.Mean /= float64(max(s.Points, 1))
	return s
}

// WriteTable prints each result, and then the errors by kind.
func WriteTable(w io.Writer, results []Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "point\tkind\tmeasured µs\tpredicted µs\terror\tbound by\tsource")
	var published, ours []Result
	for _, r := range results {
		if r.Repository == "" {
			ours = append(ours, r)
		} else {
			published = append(published, r)
		}
		fmt.Fprintf(table, "%s\t%s\t%.2f\t%.2f\t%+.1f%%\t%s\t%s\n",
			r.Name, r.Kind, r.PublishedNS/1000, r.PredictedNS/1000, 100*r.Off(), r.Bound, cmp.Or(r.Repository, "our card"))
	}
	writeSpreads(table, "published", published)
	writeSpreads(table, "our card", ours)
	return table.Flush()
}

func writeSpreads(table io.Writer, heading string, results []Result) {
	if len(results) == 0 {
		return
	}
	kinds := map[Kind]bool{}
	for _, r := range results {
		kinds[r.Kind] = true
	}
	fmt.Fprintf(table, "\n%s\tfitted\tmean\tworst\theld out\tmean\tworst\n", heading)
	row := func(name string, keep func(Result) bool) {
		fmt.Fprint(table, name)
		for _, heldOut := range []bool{false, true} {
			s := SpreadOf(results, func(r Result) bool { return r.HeldOut == heldOut && keep(r) })
			if s.Points == 0 {
				fmt.Fprint(table, "\t0\t-\t-")
				continue
			}
			fmt.Fprintf(table, "\t%d\t%.1f%%\t%.1f%%", s.Points, 100*s.Mean, 100*s.Worst)
		}
		fmt.Fprintln(table)
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		row(string(kind), func(r Result) bool { return r.Kind == kind })
	}
	row("all", func(Result) bool { return true })
}
