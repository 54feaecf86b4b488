package main

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/bench/accuracy"
)

func newAccuracyCommand() *cobra.Command {
	var filter string
	var fitted, asJSON bool
	cmd := &cobra.Command{
		Use:   "accuracy",
		Short: "Compare the cycle model with times that were measured on cards",
		Long: `Estimate kernels whose times have been measured on cards, and print the errors.
The whole suite takes a few minutes. It needs no card.`,
		Example: `  doorbell accuracy
  doorbell accuracy --fitted --filter 'histogram|sum'`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			wanted, err := regexp.Compile(filter)
			if err != nil {
				return fmt.Errorf("--filter: %w", err)
			}
			points := slices.DeleteFunc(accuracy.Points(), func(p accuracy.Point) bool {
				return !wanted.MatchString(p.Name) || fitted && p.Source.HeldOut
			})
			if len(points) == 0 {
				return fmt.Errorf("--filter: no point's name matches %q", filter)
			}
			results, err := predictAll(cmd, points)
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), results)
			}
			return accuracy.WriteTable(cmd.OutOrStdout(), results)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&filter, "filter", "", "run only the points whose names match this regular expression")
	flags.BoolVar(&fitted, "fitted", false, "leave out the held-out points; use this while you change the model")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func predictAll(cmd *cobra.Command, points []accuracy.Point) (results []accuracy.Result, err error) {
	status := statusLine(cmd.ErrOrStderr())
	defer status("")
	for i, p := range points {
		status(fmt.Sprintf("%d of %d: %s", i+1, len(points), p.Name))
		result, err := accuracy.Predict(cmd.Context(), p)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}
