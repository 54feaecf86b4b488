package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/cubin"
	"github.com/doorbell/doorbell/sass/hazard"
)

func init() { register(newVerifyCommand) }

func newVerifyCommand() *cobra.Command {
	var modules moduleFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Prove that the control words cover every register dependence",
		Long: `Prove that the control words cover every register dependence, on every path.
The exit status is 1 if there is a hazard, and 3 if some code could not be followed.`,
		Example: `  doorbell verify saxpy.cubin
  doorbell verify --json handwritten.sass`,
		Args: oneFile("module"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var faults []*hw.Fault
			var unproved error
			functions, instructions := 0, 0
			err := modules.each(cmd, args[0], func(m *cubin.Module) error {
				found, err := hazard.Verify(m)
				for _, f := range found {
					f.Detail = m.String() + ": " + f.Detail
				}
				faults, unproved = append(faults, found...), errors.Join(unproved, err)
				for _, f := range m.Functions {
					functions, instructions = functions+1, instructions+len(f.Code())/sass.WordSize
				}
				return nil
			})
			if err != nil {
				return err
			}
			if err := printHazards(cmd.OutOrStdout(), faults, asJSON); err != nil {
				return err
			}
			if len(faults) > 0 {
				if unproved != nil {
					fmt.Fprintf(cmd.ErrOrStderr(), "doorbell: %v\n", unproved)
				}
				return exitStatus(exitFault)
			}
			if unproved == nil && !asJSON {
				fmt.Fprintf(cmd.OutOrStdout(), "no hazards (functions: %d, instructions: %d)\n", functions, instructions)
			}
			return unproved
		},
	}
	modules.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the findings as one JSON object")
	return cmd
}

func printHazards(w io.Writer, faults []*hw.Fault, asJSON bool) error {
	if asJSON {
		return writeJSON(w, struct {
			Findings []jsonFinding `json:"findings"`
		}{jsonFindings(faults)})
	}
	for _, f := range faults {
		if _, err := fmt.Fprintln(w, f); err != nil {
			return err
		}
	}
	return nil
}
