package bench

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/doorbell/doorbell/conformance/kernels"
)

// A Report is everything that one run measured.
type Report struct {
	OS      string   `json:"os"`
	Arch    string   `json:"arch"`
	Cores   int      `json:"cores"`
	Results []Result `json:"results"`
	Means   []Mean   `json:"means,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// A Result is one benchmark on one backend or baseline. Times are nanoseconds of host time.
type Result struct {
	Benchmark string    `json:"benchmark"`
	Backend   string    `json:"backend"`
	Error     string    `json:"error,omitempty"`
	NS        float64   `json:"ns,omitempty"` // It is the median of Samples.
	Samples   []float64 `json:"samples_ns,omitempty"`
	FirstNS   float64   `json:"first_ns,omitempty"` // Nothing is warm in the first run.
	// GPUNS is the kernels' own time: measured on a card, predicted in timed mode.
	GPUNS            float64 `json:"gpu_ns,omitempty"`
	WarpInstructions uint64  `json:"warp_instructions,omitempty"`
	Bytes            int     `json:"bytes,omitempty"`
	TimesC           float64 `json:"times_c,omitempty"` // It is NS divided by the plain C loop's.
	TimesPoCL        float64 `json:"times_pocl,omitempty"`
	Speedup          float64 `json:"speedup,omitempty"` // It is relative to one worker.

	group kernels.Group
	size  sizeName
}

// A Mean is the geometric mean of a backend's time over a baseline's, on
// those workloads of one group and size that both ran.
type Mean struct {
	Backend  string        `json:"backend"`
	Baseline string        `json:"baseline"`
	Group    kernels.Group `json:"group"`
	Size     string        `json:"size"` // It is "small" or "large".
	Kernels  int           `json:"kernels"`
	Ratio    float64       `json:"ratio"`
}

// find returns the zero Result where there is none.
func (r *Report) find(benchmark, backend string) Result {
	i := slices.IndexFunc(r.Results, func(res Result) bool {
		return res.Benchmark == benchmark && res.Backend == backend
	})
	if i < 0 {
		return Result{}
	}
	return r.Results[i]
}

// compare fills in the ratios and their means.
func (r *Report) compare() {
	for i := range r.Results {
		res := &r.Results[i]
		if res.NS == 0 || res.Backend == cLoop {
			continue
		}
		if loop := r.find(res.Benchmark, cLoop); loop.NS > 0 {
			res.TimesC = res.NS / loop.NS
		}
		if twin := r.find(res.Benchmark, pocl); twin.NS > 0 && res.Backend != pocl && res.Backend != oclgrind {
			res.TimesPoCL = res.NS / twin.NS
		}
		if stem, ok := strings.CutSuffix(res.Benchmark, "workers=2"); ok {
			res.Speedup = r.find(stem+"workers=1", res.Backend).NS / res.NS
		}
	}
	r.average(cLoop, large)
	r.average(pocl, large)
	r.average(oclgrind, small)
}

// average adds the means against one baseline. The other baselines are held against the C loop only.
func (r *Report) average(baseline string, size sizeName) {
	for _, backend := range r.backends() {
		if backend == cLoop || baseline != cLoop && (backend == pocl || backend == oclgrind) {
			continue
		}
		for _, group := range []kernels.Group{kernels.Peer, kernels.Application, kernels.HeldOut} {
			count, logs := 0, 0.0
			for _, res := range r.Results {
				if res.Backend != backend || res.group != group || res.size != size || res.NS == 0 {
					continue
				}
				if base := r.find(res.Benchmark, baseline); base.NS > 0 {
					count++
					logs += math.Log(res.NS / base.NS)
				}
			}
			if count > 0 {
				r.Means = append(r.Means, Mean{backend, baseline, group, string(size), count, math.Exp(logs / float64(count))})
			}
		}
	}
}

func (r *Report) backends() []string {
	return r.distinct(func(res Result) string { return res.Backend })
}

func (r *Report) distinct(key func(Result) string) (keys []string) {
	for _, res := range r.Results {
		if !slices.Contains(keys, key(res)) {
			keys = append(keys, key(res))
		}
	}
	return keys
}

// A column is one figure of a result; it is left out where no result has it.
type column struct {
	title string
	cell  func(Result) string
}

var columns = []column{
	{"first", firstCell},
	{"GPU time", func(r Result) string { return unlessZero(r.GPUNS, duration(r.GPUNS)) }},
	{"rate", func(r Result) string {
		return unlessZero(float64(r.Bytes), figure(float64(r.Bytes)/r.NS)+" GB/s") +
			unlessZero(float64(r.WarpInstructions), figure(1e3*float64(r.WarpInstructions)/r.NS)+" Mwi/s")
	}},
	{"x C", func(r Result) string { return unlessZero(r.TimesC, figure(r.TimesC)) }},
	{"x PoCL", func(r Result) string { return unlessZero(r.TimesPoCL, figure(r.TimesPoCL)) }},
	{"speedup", func(r Result) string { return unlessZero(r.Speedup, figure(r.Speedup)) }},
}

func timeCell(r Result) string {
	if r.Error != "" {
		return "FAILED"
	}
	return unlessZero(r.NS, duration(r.NS))
}

// firstCell shows the first run only for simulated kernels, where it includes compiling them.
func firstCell(r Result) string { return unlessZero(float64(r.WarpInstructions), duration(r.FirstNS)) }

func unlessZero(v float64, text string) string {
	if v == 0 {
		return ""
	}
	return text
}

// figure prints three significant digits, and all of a larger whole number.
func figure(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%#.3g", v)
}

func duration(ns float64) string {
	for _, unit := range []string{"ns", "µs", "ms"} {
		if ns < 1000 {
			return figure(ns) + " " + unit
		}
		ns /= 1000
	}
	return figure(ns) + " s"
}

// WriteTable prints a line for each benchmark, with the backends side by side.
func (r *Report) WriteTable(w io.Writer) error {
	names := r.distinct(func(res Result) string { return res.Benchmark })
	width := len("benchmark")
	for _, name := range names {
		width = max(width, len(name))
	}
	lines := append([]string{"benchmark"}, names...)
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%-*s\t", width, line)
	}
	for _, backend := range r.backends() {
		for _, c := range append([]column{{backend, timeCell}}, columns...) {
			cells := []string{c.title}
			for _, name := range names {
				cells = append(cells, c.cell(r.find(name, backend)))
			}
			if strings.Join(cells[1:], "") == "" {
				continue
			}
			for i, cell := range cells {
				lines[i] += "  " + cell + "\t"
			}
		}
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 0, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, strings.Join(lines, "\n"))
	if err := table.Flush(); err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	if len(r.Means) > 0 {
		fmt.Fprintln(out, "\ngeometric means of one time over another:")
	}
	for _, m := range r.Means {
		fmt.Fprintf(out, "  %s\n", m)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(out, note)
	}
	return out.Flush()
}

// String gives the mean as a line of the table.
func (m Mean) String() string {
	ratio := figure(m.Ratio)
	if m.Ratio < 0.1 {
		ratio = "1/" + figure(1/m.Ratio)
	}
	return fmt.Sprintf("%s over %s, on %d %s %s workloads: %s", m.Backend, m.Baseline, m.Kernels, m.Size, m.Group, ratio)
}

// WriteBenchstat prints every sample in Go's benchmark format. `benchstat -col /backend` compares the backends.
func (r *Report) WriteBenchstat(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "goos: %s\ngoarch: %s\npkg: doorbell\n", r.OS, r.Arch)
	for _, note := range r.Notes {
		fmt.Fprintln(out, "#", note)
	}
	for _, res := range r.Results {
		backend := strings.NewReplacer("/", ",", " ", "_").Replace(res.Backend)
		for _, ns := range res.Samples {
			fmt.Fprintf(out, "Benchmark%s%s/backend=%s 1 %.1f ns/op",
				strings.ToUpper(res.Benchmark[:1]), res.Benchmark[1:], backend, ns)
			if res.WarpInstructions > 0 {
				fmt.Fprintf(out, " %.0f warp-instructions/s", 1e9*float64(res.WarpInstructions)/ns)
			}
			if res.Bytes > 0 {
				fmt.Fprintf(out, " %.1f MB/s", 1e3*float64(res.Bytes)/ns)
			}
			fmt.Fprintln(out)
		}
	}
	return out.Flush()
}
