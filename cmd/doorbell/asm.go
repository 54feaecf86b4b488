package main

import (
	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/sass/asm"
	"github.com/doorbell/doorbell/sass/cubin"
	"github.com/doorbell/doorbell/sass/sched"
)

func init() { register(newAsmCommand) }

func newAsmCommand() *cobra.Command {
	var out outputFlags
	cmd := &cobra.Command{
		Use:   "asm FILE.sass -o OUT.cubin",
		Short: "Assemble SASS, and schedule the instructions that carry no control word",
		Long: `Assemble SASS, and schedule the instructions that carry no control word.
Instructions are written as cuobjdump prints them; docs/assembler.md has the rest.

  .target sm_90
  .kernel store
  .param out, 8                            // its name stands for c[0x0][0x210]
      ULDC.64 UR4, c[0x0][0x208] ;         // scheduled for you
      LDC.64 R2, out ;
      S2R R0, SR_TID.X {stall=1 wr=3} ;    // or by hand: stall, yield, wr, rd, wait
      IMAD.WIDE R2, R0, 0x4, R2 ;
      STG.E desc[UR4][R2.64], R0 ;
  done:
      EXIT ;`,
		Example: "  doorbell asm store.sass -o store.cubin",
		Args:    oneFile("source file"),
		RunE: func(_ *cobra.Command, args []string) error {
			policy, err := sched.ParsePolicy(out.policy)
			if err != nil {
				return err
			}
			if err := out.spare(args[0]); err != nil {
				return err
			}
			source, err := cubin.ReadFile(args[0])
			if err != nil {
				return err
			}
			modules, err := asm.AssembleAll(args[0], source, policy)
			if err != nil {
				return err
			}
			return writeModules(out.path, modules)
		},
	}
	out.add(cmd)
	return cmd
}
