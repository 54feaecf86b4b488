package conformance

import (
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
)

// A Report is the outcome of [Run].
type Report struct {
	Device  string `json:"device"`
	Against string `json:"against"`
	Arch    string `json:"arch"`
	// GPU is the name that Device reports.
	GPU string `json:"gpu"`
	// Version tells builds of doorbell apart.
	Version string `json:"version"`
	// Seed, Checks, ForSeconds, Shard and Shards are the run's settings. [Merge] gives shard 0 of 1.
	Seed       uint64  `json:"seed"`
	Checks     int     `json:"checks,omitempty"`
	ForSeconds float64 `json:"for_seconds,omitempty"`
	Shard      int     `json:"shard"`
	Shards     int     `json:"shards"`
	// Merged counts the shards that [Merge] made the report from.
	Merged int `json:"merged,omitempty"`
	// Interrupted says that the run was stopped before its end.
	Interrupted bool `json:"interrupted,omitempty"`
	// Hardware is true only when a real card took part.
	Hardware      bool             `json:"hardware"`
	Cases         int              `json:"cases"`
	Disagreements int              `json:"disagreements"`
	Properties    []PropertyResult `json:"properties"`
	Coverage      Coverage         `json:"coverage"`
	Times         []WorkloadTime   `json:"times,omitempty"`
}

// A PropertyResult is one property's part of a report.
type PropertyResult struct {
	Name     string    `json:"name"`
	NotRun   string    `json:"not_run,omitempty"` // It is the reason for not running.
	Cases    int       `json:"cases"`
	Skipped  int       `json:"skipped,omitempty"`
	Seconds  float64   `json:"seconds"`
	Failures []Failure `json:"failures,omitempty"`
}

// A Failure is a case that broke a property, after shrinking.
type Failure struct {
	Case    int    `json:"case"`
	Message string `json:"message"`
	// Plan is the path of the saved plan file, or of the description of a case that has none.
	Plan string `json:"plan,omitempty"`
}

func (f Failure) String() string {
	text := fmt.Sprintf("case %d: %s", f.Case, strings.TrimSpace(f.Message))
	if f.Plan != "" {
		text += "\nsaved as " + f.Plan
	}
	return text
}

// A WorkloadTime is a workload's time by the cycle model, and by the device's timestamps.
type WorkloadTime struct {
	Workload    string  `json:"workload"`
	PredictedNS float64 `json:"predicted_ns"`
	MeasuredNS  float64 `json:"measured_ns"`
}

func (r *Report) add(p PropertyResult) {
	r.Properties = append(r.Properties, p)
	r.Cases += p.Cases
	r.Disagreements += len(p.Failures)
}

// WriteText prints the report for people.
func (r *Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s against %s, %s, seed %d%s\n\nproperty\tcases\ta second\tfailed\n",
		r.Device, r.Against, r.Arch, r.Seed, r.share())
	for _, p := range r.Properties {
		if p.NotRun != "" {
			fmt.Fprintf(table, "%s\t-\t-\tnot run: %s\n", p.Name, p.NotRun)
		} else {
			fmt.Fprintf(table, "%s\t%d\t%.0f\t%d\n", p.Name, p.Cases, float64(p.Cases)/max(p.Seconds, 1e-6), len(p.Failures))
		}
	}
	r.writeTimes(table)
	if err := table.Flush(); err != nil {
		return err
	}
	var text strings.Builder
	for _, p := range r.Properties {
		for _, f := range p.Failures {
			fmt.Fprintf(&text, "\n%s, %v\n", p.Name, f)
		}
	}
	c := r.Coverage
	percent := 100 * float64(c.Forms) / float64(max(c.ExecutableForms, 1))
	fmt.Fprintf(&text, "\ncovered %d of %d executable instruction forms (%.1f%%), %d methods and %d QMD fields\n",
		c.Forms, c.ExecutableForms, percent, len(c.Methods), len(c.QMDFields))
	if r.Interrupted {
		text.WriteString("Interrupted after ")
	}
	evidence := "Simulator against simulator: no card took part, so this is not hardware evidence."
	if r.Hardware {
		evidence = "A real card took part."
	}
	_, err := fmt.Fprintf(w, "%s%d cases, %d disagreements. %s\n", &text, r.Cases, r.Disagreements, evidence)
	return err
}

// share says which part of a run the report covers, if the run was split.
func (r *Report) share() string {
	switch {
	case r.Shards > 1:
		return fmt.Sprintf(", shard %d/%d", r.Shard, r.Shards)
	case r.Merged > 1:
		return fmt.Sprintf(", all %d shards", r.Merged)
	}
	return ""
}

func (r *Report) writeTimes(table io.Writer) {
	if len(r.Times) == 0 {
		return
	}
	fmt.Fprintln(table, "\nworkload\tpredicted ns\tmeasured ns\terror")
	total := 0.0
	for _, t := range r.Times {
		percent := 100 * (t.PredictedNS/t.MeasuredNS - 1)
		total += math.Abs(percent)
		fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%+.1f%%\n", t.Workload, t.PredictedNS, t.MeasuredNS, percent)
	}
	fmt.Fprintf(table, "mean absolute\t\t\t%.1f%%\n", total/float64(len(r.Times)))
}

// WriteJUnit prints the report as JUnit XML, with a test case for each property.
func (r *Report) WriteJUnit(w io.Writer) error {
	type note struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
	type testCase struct {
		Name    string  `xml:"name,attr"`
		Class   string  `xml:"classname,attr"`
		Seconds float64 `xml:"time,attr"`
		Failure *note   `xml:"failure"`
		Skipped *note   `xml:"skipped"`
		Output  string  `xml:"system-out"`
	}
	suite := struct {
		XMLName  xml.Name   `xml:"testsuite"`
		Name     string     `xml:"name,attr"`
		Tests    int        `xml:"tests,attr"`
		Failures int        `xml:"failures,attr"`
		Skipped  int        `xml:"skipped,attr"`
		Cases    []testCase `xml:"testcase"`
	}{Name: r.Device + " against " + r.Against, Tests: len(r.Properties)}
	for _, p := range r.Properties {
		c := testCase{Name: p.Name, Class: "conformance." + r.Arch, Seconds: math.Round(p.Seconds*1e3) / 1e3,
			Output: fmt.Sprintf("%d cases with seed %d", p.Cases, r.Seed)}
		if p.NotRun != "" {
			c.Skipped = &note{Message: p.NotRun}
			suite.Skipped++
		}
		if len(p.Failures) > 0 {
			c.Failure = &note{Message: fmt.Sprintf("%d of %d cases failed", len(p.Failures), p.Cases)}
			for _, f := range p.Failures {
				c.Failure.Text += f.String() + "\n"
			}
			suite.Failures++
		}
		suite.Cases = append(suite.Cases, c)
	}
	text, err := xml.MarshalIndent(suite, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
