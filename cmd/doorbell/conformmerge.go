package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/doorbell/doorbell/conformance"
)

// mostReportBytes is far more than the failures of any shard take.
const mostReportBytes = 64 << 20

func newMergeCommand() *cobra.Command {
	var outputs conformOutputs
	cmd := &cobra.Command{
		Use:   "merge REPORT...",
		Short: "Join the reports of a run's shards",
		Long: `merge joins the JSON reports of a run that --shard has split, and exits with 1 if any has a disagreement.
It exits with 2 unless each shard is there once and complete, and all come from
one build of doorbell with the same seed, devices, properties and length.`,
		Example: "  doorbell conform merge --junit conform.xml shard*.json",
		Args:    someArguments("the report of each shard"),
		RunE:    func(cmd *cobra.Command, paths []string) error { return mergeReports(cmd, &outputs, paths) },
	}
	outputs.add(cmd)
	return cmd
}

func mergeReports(cmd *cobra.Command, outputs *conformOutputs, paths []string) error {
	discard, err := openOutputs(paths, &outputs.report, &outputs.junit)
	if err != nil {
		return err
	}
	defer discard()
	shards := map[string]*conformance.Report{}
	for _, path := range paths {
		if shards[path] != nil {
			return fmt.Errorf("%s is given twice", path)
		}
		shards[path], err = readReport(path)
		if err != nil {
			return err
		}
	}
	merged, err := conformance.Merge(shards)
	if err != nil {
		return err
	}
	return outputs.finish(cmd, merged)
}

func readReport(path string) (*conformance.Report, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, mostReportBytes+1))
	if len(text) > mostReportBytes {
		err = errors.New("it is larger than 64 MiB")
	}
	var report conformance.Report
	if err == nil {
		err = json.Unmarshal(text, &report)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a report of conform --report or --json: %w", path, err)
	}
	return &report, nil
}
