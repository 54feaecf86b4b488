package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/internal/checkup"
	"github.com/doorbell/doorbell/internal/probe"
)

type checkupFlags struct {
	device  string
	limit   time.Duration
	only    []string
	archive output
}

func newCheckupCommand() *cobra.Command {
	var f checkupFlags
	cmd := &cobra.Command{
		Use:   "checkup -o card.zip",
		Short: "Test a card, and write one archive to send back",
		Long: `checkup learns all that it can from a card in the time given, most valuable
first: the probe, the device laws, recorded conformance, every instruction form,
benchmarks, calibration and kernel times. Where NVIDIA's libcuda is installed, it
is a second witness. The archive is complete so far at every moment.

It is safe on a card that others use: it never faults on purpose or changes a
setting, and every kernel ends by itself.`,
		Example: `  doorbell checkup -o card.zip
  doorbell checkup --device nv:1 --for 2m -o card.zip`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	cmd.Flags().StringVar(&f.device, "device", "nv", "the device to test: nv, nv:N, nvsim:MODEL or sim:MODEL")
	cmd.Flags().DurationVar(&f.limit, "for", 8*time.Minute, "longest that the whole command may take")
	cmd.Flags().StringSliceVar(&f.only, "only", nil, "take only these `steps`, such as probe,laws")
	f.archive.addMain(cmd, "write the archive to this zip `file`")
	completeDevices(cmd, "device")
	return cmd
}

var verdictStatus = map[checkup.Verdict]exitStatus{
	checkup.Passed:       exitOK,
	checkup.Failed:       exitFault,
	checkup.Inconclusive: exitFault,
	checkup.NoDevice:     exitBadInput,
	checkup.Unsupported:  exitUnsupported,
}

func (f *checkupFlags) run(cmd *cobra.Command) error {
	if err := f.archive.require(cmd); err != nil {
		return err
	}
	if f.limit <= 0 {
		return fmt.Errorf("--for must be positive, got %v", f.limit)
	}
	if isStandardOutput(f.archive.path) {
		return usageError(cmd, "-o cannot be standard output, which takes the progress and the verdict")
	}
	// This only checks the path, and keeps a pipe open. The archive is written there again and again.
	discard, err := openOutputs(nil, &f.archive)
	if err != nil {
		return err
	}
	defer discard()
	options, err := checkupOptions(cmd, f.device)
	if err != nil {
		return err
	}
	options.Only = f.only
	report, err := checkup.Run(cmd.Context(), options, f.limit, f.archive.path)
	if err != nil && cmd.Context().Err() == nil || report == nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "\n%sThe archive is %s.\n", report.Conclusion(), f.archive.path)
	if err != nil {
		return err
	}
	return verdictStatus[report.Verdict]
}

// isStandardOutput ignores devices such as /dev/null, where nothing gets mixed up.
func isStandardOutput(path string) bool {
	file, fileErr := os.Stat(path)
	stdout, stdoutErr := os.Stdout.Stat()
	return fileErr == nil && stdoutErr == nil && os.SameFile(file, stdout) && file.Mode()&os.ModeDevice == 0
}

func checkupOptions(cmd *cobra.Command, device string) (checkup.Options, error) {
	self, err := os.Executable()
	return checkup.Options{
		Device: device, Mode: doorbell.Fast, Worker: []string{self, workerCommand}, Version: version(),
		TrialLimit: probe.DefaultLimit, Progress: cmd.OutOrStdout(),
	}, err
}

const workerCommand = "checkup-worker"

// newWorkerCommand is the process that checkup and the probe start for each task.
func newWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    workerCommand,
		Hidden: true,
		Args:   noArguments,
		RunE:   func(cmd *cobra.Command, _ []string) error { return checkup.Serve(cmd.Context()) },
	}
}
