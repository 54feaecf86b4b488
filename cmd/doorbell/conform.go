package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/conformance"
)

type conformFlags struct {
	conformance.Config
	conformOutputs
	shard  string
	record output
}

// conformOutputs say where a report goes.
type conformOutputs struct {
	report, junit output
	asJSON        bool
}

func (o *conformOutputs) add(cmd *cobra.Command) {
	o.report.add(cmd, "report", "also write the report to this `file`, as JSON")
	o.junit.add(cmd, "junit", "also write the report to this `file`, as JUnit XML")
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
}

func (o *conformOutputs) print(cmd *cobra.Command, report *conformance.Report) error {
	if o.asJSON {
		return writeJSON(cmd.OutOrStdout(), report)
	}
	return report.WriteText(cmd.OutOrStdout())
}

// finish prints and saves a complete report, and returns the command's outcome.
func (o *conformOutputs) finish(cmd *cobra.Command, report *conformance.Report) error {
	asJSON := func(w io.Writer) error { return writeJSON(w, report) }
	err := errors.Join(o.print(cmd, report), o.report.write(asJSON), o.junit.write(report.WriteJUnit))
	if err == nil && report.Disagreements > 0 {
		return exitStatus(exitFault)
	}
	return err
}

func newConformCommand() *cobra.Command {
	var f conformFlags
	cmd := &cobra.Command{
		Use:   "conform",
		Short: "Run the property suite on two devices",
		Long: `conform runs random plans, schedules and instructions on two devices, and holds
both against a model. A case reaches a card only after it has passed on the
checked simulator. A failure is shrunk, and saved as a plan file.`,
		Example: `  doorbell conform --device nv --against sim --record card.dbrec
  doorbell conform --device nvsim:h100 --against sim --checks 1000 --seed 7
  doorbell conform --for 1h --shard 3/8 --report shard3.json`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Device, "device", defaultDevice(), "the device under test; also $"+doorbell.DeviceEnv)
	flags.StringVar(&f.Against, "against", "sim",
		"the device to compare with; a plain sim takes the model closest to the other")
	flags.StringVar((*string)(&f.Mode), "mode", modeOrFast(), "the mode of --device, if it is simulated")
	flags.StringVar((*string)(&f.AgainstMode), "against-mode", "checked", "the mode of --against, if it is simulated")
	flags.IntVar(&f.Workers, "workers", 0, "most host threads for each simulator (default: all cores)")
	flags.IntVar(&f.Parallel, "parallel", 0, "cases to run at once, if no card takes part (default: one for each core)")
	flags.StringSliceVar(&f.Properties, "property", nil, "run only these: "+strings.Join(conformance.Properties(), ", "))
	flags.IntVar(&f.Checks, "checks", 0,
		"cases for each generated property (default: enough to reach every instruction form)")
	flags.DurationVar(&f.For, "for", 0, "generate cases for this long")
	flags.Uint64Var(&f.Seed, "seed", 0, "picks the cases, and replays them")
	flags.StringVar(&f.shard, "shard", "0/1", "i/n runs the i'th of n equal shares of the cases, counting from 0")
	flags.BoolVar(&f.Faults, "faults", false,
		"let programs that fault on purpose go to a card; only for a card that you own")
	flags.StringVar(&f.SaveDir, "save", "conform-failures", "the folder for failed cases")
	flags.DurationVar(&f.Timeout, "timeout", time.Minute, "longest one case may take on one device")
	flags.DurationVar(&f.ShrinkTime, "shrink", 30*time.Second, "longest time to spend shrinking one failure")
	f.record.add(cmd, "record", "write a recording of --device to this `file`")
	f.add(cmd)
	cmd.AddCommand(newMergeCommand())
	completeDevices(cmd, "device", "against")
	completeModes(cmd, "mode", "against-mode")
	complete(cmd, "property", conformance.Properties)
	cmd.MarkFlagsMutuallyExclusive("checks", "for")
	return cmd
}

func (f *conformFlags) run(cmd *cobra.Command) error {
	index, total, _ := strings.Cut(f.shard, "/")
	var badIndex, badTotal error
	f.Shard, badIndex = strconv.Atoi(index)
	f.Shards, badTotal = strconv.Atoi(total)
	if badIndex != nil || badTotal != nil || f.Shards < 1 {
		return fmt.Errorf("--shard takes i/n, such as 0/4, not %q", f.shard)
	}
	if cmd.Flags().Changed("checks") && f.Checks < 1 {
		return fmt.Errorf("--checks must be at least 1, got %d", f.Checks)
	}
	discard, err := openOutputs(nil, &f.record, &f.report, &f.junit)
	if err != nil {
		return err
	}
	defer discard()
	f.Record = f.record.writer()
	status := statusLine(cmd.ErrOrStderr())
	f.Progress = func(property string, cases int) {
		if cases%16 == 1 {
			status(fmt.Sprintf("%s: %d cases", property, cases))
		}
	}
	report, runErr := conformance.Run(cmd.Context(), f.Config)
	status("")
	if report == nil {
		return runErr
	}
	if runErr == nil {
		runErr = f.record.commit()
	}
	if runErr != nil {
		return errors.Join(runErr, f.print(cmd, report))
	}
	return f.finish(cmd, report)
}
