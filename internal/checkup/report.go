package checkup

import (
	"cmp"
	"slices"
	"time"

	"github.com/doorbell/doorbell/bench"
	"github.com/doorbell/doorbell/conformance"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/inventory"
	"github.com/doorbell/doorbell/internal/native"
	"github.com/doorbell/doorbell/internal/probe"
	"github.com/doorbell/doorbell/internal/witness"
)

// A Report is report.json. docs/checkup.md explains its keys.
type Report struct {
	Doorbell string `json:"doorbell"`
	Platform string `json:"platform"`
	Device   string `json:"device"`
	// Only names the steps that were asked for, unless all were.
	Only []string `json:"only,omitempty"`
	// Hardware is true only for a real card.
	Hardware bool      `json:"hardware"`
	Started  time.Time `json:"started"`
	Seconds  float64   `json:"seconds"`
	// Finished is false while the command runs, and after a signal.
	Finished bool     `json:"finished"`
	Verdict  Verdict  `json:"verdict"`
	Problems []string `json:"problems"`

	Machine     *inventory.List   `json:"machine,omitempty"`
	SystemFiles map[string]string `json:"system_files,omitempty"`
	// NoKernelLog says why the kernel's log could not be read.
	NoKernelLog string       `json:"no_kernel_log,omitempty"`
	LibCUDA     *native.Card `json:"libcuda,omitempty"`

	Switches    string                       `json:"switches"`
	Rungs       []probe.Result               `json:"rungs"`
	Steps       []StepResult                 `json:"steps"`
	Properties  []conformance.PropertyResult `json:"properties,omitempty"`
	Recordings  []Recording                  `json:"recordings,omitempty"`
	Benchmarks  []bench.Result               `json:"benchmarks,omitempty"`
	KernelTimes []KernelTime                 `json:"kernel_times,omitempty"`
	Sweeps      []*witness.Comparison        `json:"mufu,omitempty"`
	Forms       []*witness.Comparison        `json:"forms,omitempty"`
	// LeftOut names files for which the archive had no room.
	LeftOut []string `json:"left_out,omitempty"`

	gpu hw.GPU // Its Arch is 0 while the card is unknown.
	// obstacle is why the device cannot be opened, if the survey could tell.
	obstacle *inventory.Problem
	// usable says that the backend has launched kernels.
	usable     bool
	realDriver bool
	node       string
}

// A StepResult is how a step went.
type StepResult struct {
	Name    string        `json:"name"`
	Outcome probe.Outcome `json:"outcome"`
	Seconds float64       `json:"seconds"`
	// Output ends with the reason, unless the step passed.
	Output    string   `json:"output,omitempty"`
	KernelLog []string `json:"kernel_log,omitempty"`
}

// A Recording is one of the archive's recordings.
type Recording struct {
	File string `json:"file"`
	// Mismatch says why it does not replay on the simulator. It is empty if it does.
	Mismatch string `json:"mismatch,omitempty"`
}

// A KernelTime is how long a workload's kernels take, by the GPU's clock. A time that was not taken is 0.
type KernelTime struct {
	Workload    string  `json:"workload"`
	Size        int     `json:"size"`
	PredictedNS float64 `json:"predicted_ns,omitempty"`
	DoorbellNS  float64 `json:"doorbell_ns,omitempty"`
	LibCUDANS   float64 `json:"libcuda_ns,omitempty"`
}

// add takes the messages that change nothing but the report.
func (r *Report) add(m message) {
	switch {
	case m.Survey != nil:
		r.addSurvey(m.Survey)
	case m.LibCUDA != nil:
		r.addLibCUDA(m.LibCUDA)
	case m.Property != nil:
		r.addProperty(*m.Property)
	case m.Benchmark != nil:
		r.Benchmarks = append(r.Benchmarks, *m.Benchmark)
	case m.Time != nil:
		r.addTime(*m.Time)
	}
}

// element returns the first of a list that matches. If there is none, it appends fresh.
func element[T any](list *[]T, matches func(T) bool, fresh T) *T {
	i := slices.IndexFunc(*list, matches)
	if i < 0 {
		i = len(*list)
		*list = append(*list, fresh)
	}
	return &(*list)[i]
}

func (r *Report) addProperty(part conformance.PropertyResult) {
	sameName := func(p conformance.PropertyResult) bool { return p.Name == part.Name }
	whole := element(&r.Properties, sameName, conformance.PropertyResult{Name: part.Name})
	whole.Cases += part.Cases
	whole.Skipped += part.Skipped
	whole.Seconds += part.Seconds
	whole.Failures = append(whole.Failures, part.Failures...)
}

func (r *Report) addTime(part KernelTime) {
	sameJob := func(t KernelTime) bool { return t.Workload == part.Workload && t.Size == part.Size }
	whole := element(&r.KernelTimes, sameJob, part)
	whole.PredictedNS = cmp.Or(whole.PredictedNS, part.PredictedNS)
	whole.DoorbellNS = cmp.Or(whole.DoorbellNS, part.DoorbellNS)
	whole.LibCUDANS = cmp.Or(whole.LibCUDANS, part.LibCUDANS)
}

func (r *Report) comparison(suite witness.Suite, name, instruction string) *witness.Comparison {
	list := &r.Forms
	if suite == witness.Sweeps {
		list = &r.Sweeps
	}
	sameName := func(c *witness.Comparison) bool { return c.Name == name }
	return *element(list, sameName, &witness.Comparison{Name: name, Instruction: instruction})
}
