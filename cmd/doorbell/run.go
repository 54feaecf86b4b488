package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/planfile"
	"github.com/doorbell/doorbell/plan/profile"
	"github.com/doorbell/doorbell/sim"
)

func init() { register(newRunCommand) }

// runExtensions add flags to run from their own files. Each is called once for
// a command, and returns the hook that opens the device.
var runExtensions []func(*cobra.Command) openHook

// An openHook may change how the device is opened, or wrap it. Closing the
// device that it returns finishes its work, and an error from that is reported.
type openHook func(flags *deviceFlags, open func() (*doorbell.Backend, error)) (*doorbell.Backend, error)

type runner struct {
	deviceFlags
	profileFlags
	json  bool
	print []string
	hooks []openHook
}

func newRunCommand() *cobra.Command {
	var r runner
	cmd := &cobra.Command{
		Use:   "run PLAN",
		Short: "Run a plan file",
		Long: `Run a plan file: load its buffers, run its steps, and save and show the results.
Nothing is saved unless the run succeeds.`,
		Example: `  doorbell run docs/examples/saxpy.json
  doorbell run plan.json --mode fast --print y
  doorbell run plan.json --device nv --json`,
		Args: oneFile("plan file"),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd, args[0]) },
	}
	r.add(cmd)
	cmd.Flags().BoolVar(&r.json, "json", false, "print one JSON object; what kernels print goes to standard error")
	cmd.Flags().StringArrayVar(&r.print, "print", nil, "show every element of this `buffer`; may be repeated")
	r.addTrace(cmd)
	r.addPprof(cmd)
	cmd.MarkFlagsMutuallyExclusive("json", "print")
	for _, extend := range runExtensions {
		r.hooks = append(r.hooks, extend(cmd))
	}
	return cmd
}

func (r *runner) run(cmd *cobra.Command, path string) (err error) {
	file, err := planfile.Read(path)
	if err != nil {
		return err
	}
	for _, name := range r.print {
		if !slices.ContainsFunc(file.Buffers, func(b *planfile.Buffer) bool { return b.Name == name }) {
			return fmt.Errorf("--print: the plan has no buffer %q", name)
		}
	}
	if r.pprof != "" && r.config.Mode == "" {
		r.config.Mode = sim.Timed.String()
	}
	open := func() (*doorbell.Backend, error) { return r.open(file.Builder.Archs()...) }
	for _, hook := range r.hooks {
		inner := open
		open = func() (*doorbell.Backend, error) { return hook(&r.deviceFlags, inner) }
	}
	backend, err := open()
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := backend.Device.Close(); closeErr != nil && err == nil {
			err = closeErr
		} else if closeErr != nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "doorbell: %v\n", closeErr)
		}
	}()

	if err := r.checkProfiles(backend); err != nil {
		return err
	}

	ctx, out := cmd.Context(), cmd.OutOrStdout()
	bar := newProgressBar(cmd.ErrOrStderr())
	options := plan.Options{Profile: backend.Hardware() || r.trace != "", Exclusive: true, Output: bar.ending(out)}
	if r.json {
		options.Output = bar.ending(cmd.ErrOrStderr())
	}
	p, err := file.Compile(ctx, backend.Device, options)
	if err != nil {
		return err
	}
	if err := file.Load(ctx, p); err != nil {
		return err
	}
	bounded, cancel := r.bound(ctx)
	defer cancel()
	bar.start(p.Progress)
	result, runErr := p.Run(bounded)
	bar.stop()
	if _, isFault := errors.AsType[*hw.Fault](runErr); runErr != nil && !isFault {
		return runErr
	}
	if runErr == nil && !r.config.Estimate {
		if err := file.Save(ctx, p); err != nil {
			return err
		}
	}

	printFindings(cmd.ErrOrStderr(), result.Findings)
	if r.json {
		err = writeJSON(out, newRunReport(backend, result))
	} else if runErr == nil {
		if err = printLaunches(out, backend, result); err == nil && !r.config.Estimate {
			err = r.printBuffers(ctx, out, file, p)
		}
	}
	err = errors.Join(err, r.writeProfiles(backend, result))
	if err == nil && runErr != nil {
		return exitStatus(exitFault)
	}
	return err
}

// runReport is what run --json prints.
type runReport struct {
	Device   string         `json:"device"`
	Mode     string         `json:"mode,omitempty"`
	RunNS    time.Duration  `json:"run_ns"`
	Launches []launchReport `json:"launches"`
	Findings []jsonFinding  `json:"findings"`
}

type launchReport struct {
	Kernel           string        `json:"kernel"`
	WarpInstructions uint64        `json:"warp_instructions,omitempty"`
	Cycles           uint64        `json:"cycles,omitempty"`
	GPUNS            time.Duration `json:"gpu_ns,omitempty"`
	*profile.Summary
}

func newRunReport(backend *doorbell.Backend, result plan.Result) runReport {
	report := runReport{backend.Name, backend.Mode, result.Elapsed, make([]launchReport, len(result.Launches)), jsonFindings(result.Findings)}
	for i, l := range result.Launches {
		report.Launches[i] = launchReport{l.Kernel, l.WarpInstructions, l.Cycles, l.Time, profile.Summarise(l.Profile, l.Cycles)}
	}
	return report
}

func printFindings(w io.Writer, findings []*hw.Fault) {
	for _, f := range findings {
		if f.Kind.Warning() {
			fmt.Fprintf(w, "doorbell: warning: %v\n", f)
		} else {
			fmt.Fprintf(w, "doorbell: %v\n", f)
		}
	}
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// printLaunches prints one line for each kernel, and what the cycle model adds.
func printLaunches(w io.Writer, backend *doorbell.Backend, result plan.Result) error {
	device := backend.Name
	if backend.Mode != "" {
		device += " (" + backend.Mode + ")"
	}
	fmt.Fprintf(w, "%s on %s in %v\n", plural(len(result.Launches), "launch", "launches"), device, result.Elapsed.Round(time.Microsecond))
	type total struct {
		plan.LaunchResult
		launches int
	}
	var totals []*total
	byKernel := map[string]*total{}
	for _, l := range result.Launches {
		t := byKernel[l.Kernel]
		if t == nil {
			t = &total{LaunchResult: plan.LaunchResult{Kernel: l.Kernel}}
			totals, byKernel[l.Kernel] = append(totals, t), t
		}
		t.launches++
		t.WarpInstructions += l.WarpInstructions
		t.Cycles += l.Cycles
		t.Time += l.Time
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, t := range totals {
		fmt.Fprintf(table, "  %s\t%s", t.Kernel, plural(t.launches, "launch", "launches"))
		if t.WarpInstructions > 0 {
			fmt.Fprintf(table, "\t%d warp instructions", t.WarpInstructions)
		}
		if t.Cycles > 0 {
			fmt.Fprintf(table, "\t%d cycles", t.Cycles)
		}
		if t.Time > 0 {
			fmt.Fprintf(table, "\t%v on the GPU", t.Time)
		}
		fmt.Fprintln(table)
	}
	if err := table.Flush(); err != nil || backend.Mode != sim.Timed.String() || len(totals) == 0 {
		return err
	}
	fmt.Fprintln(w)
	defer fmt.Fprintln(w)
	return profile.WriteTable(w, result)
}

func (r *runner) printBuffers(ctx context.Context, w io.Writer, file *planfile.File, p *plan.Plan) error {
	const (
		wholeUpTo, eachEnd = 32, 4 // elements
		mostUnsaved        = 20    // buffers shown without being asked for
	)
	unsaved := 0
	for _, b := range file.Buffers {
		shown := uint64(eachEnd)
		asked := slices.Contains(r.print, b.Name)
		if asked || b.Count <= wholeUpTo {
			shown = b.Count
		}
		if !asked && b.SavePath == "" {
			if unsaved++; unsaved > mostUnsaved {
				continue
			}
		}
		values, err := b.Preview(ctx, p, shown)
		if err != nil {
			return err
		}
		saved := ""
		if b.SavePath != "" {
			saved = "  (saved to " + b.SavePath + ")"
		}
		if _, err := fmt.Fprintf(w, "%s: %s[%d] = %s%s\n", b.Name, b.Type(), b.Count, values, saved); err != nil {
			return err
		}
	}
	if unsaved > mostUnsaved {
		fmt.Fprintf(w, "and %s; --print shows one\n", plural(unsaved-mostUnsaved, "more buffer", "more buffers"))
	}
	return nil
}
