package main

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sass/cubin"
	"github.com/doorbell/doorbell/sass/sched"
)

func init() { register(newSchedCommand) }

func newSchedCommand() *cobra.Command {
	var in moduleFlags
	var out outputFlags
	cmd := &cobra.Command{
		Use:   "sched FILE -o OUT.cubin",
		Short: "Discard a module's control words and derive them again",
		Example: `  doorbell sched saxpy.cubin -o tight.cubin
  doorbell sched --policy conservative --arch sm_86 kernels.fatbin -o safe.cubin`,
		Args: oneFile("module"),
		RunE: func(cmd *cobra.Command, args []string) error {
			policy, err := sched.ParsePolicy(out.policy)
			if err != nil {
				return err
			}
			// A cubin may be scheduled in place. Source, a fatbin's PTX and a host binary's own code would be lost.
			if err := out.spare(args[0]); err != nil && !strings.EqualFold(filepath.Ext(args[0]), ".cubin") {
				return err
			}
			var modules []*cubin.Module
			err = in.each(cmd, args[0], func(m *cubin.Module) error {
				modules = append(modules, m)
				return sched.Module(m, policy)
			})
			if err != nil {
				return err
			}
			return writeModules(out.path, modules)
		},
	}
	in.add(cmd)
	out.add(cmd)
	return cmd
}
