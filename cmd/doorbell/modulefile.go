package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/asm"
	"github.com/doorbell/doorbell/sass/cubin"
	"github.com/doorbell/doorbell/sass/sched"
)

// moduleFlags choose among the images of a file, for the commands that work on code without a device.
type moduleFlags struct{ arch string }

func (f *moduleFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.arch, "arch", "", "take only the images for this target, such as sm_86")
}

// each calls use for the modules in a cubin, a fatbin, a host binary or SASS source.
// It passes over the images of architectures that doorbell does not know, and says so.
func (f *moduleFlags) each(cmd *cobra.Command, path string, use func(*cubin.Module) error) error {
	data, err := cubin.ReadFile(path)
	if err != nil {
		return err
	}
	var source []*cubin.Module
	var images []cubin.Image
	if isSource(path) {
		if source, err = asm.AssembleAll(path, data, sched.Tight); err != nil {
			return err
		}
		for _, m := range source {
			images = append(images, cubin.Image{Target: m.Target})
		}
	} else if images, err = cubin.Images(data); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var passed []string
	used := false
	for i, image := range images {
		wanted := f.arch == "" || strings.EqualFold(f.arch, image.String()) || strings.EqualFold(f.arch, image.Arch.String())
		if image.PTX {
			continue
		} else if !wanted || len(sass.Forms(image.Arch)) == 0 {
			passed = append(passed, image.String())
			continue
		}
		var m *cubin.Module
		if source != nil {
			m = source[i]
		} else if m, err = image.Module(); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if used, err = true, use(m); err != nil {
			return err
		}
	}
	slices.Sort(passed)
	others := strings.Join(slices.Compact(passed), ", ")
	switch {
	case used && others != "" && f.arch == "":
		fmt.Fprintf(cmd.ErrOrStderr(), "doorbell: %s: passed over the code for %s, which is not supported\n", path, others)
	case used:
	case others == "":
		_, err = cubin.Choose(images, max(images[0].Arch, hw.SM80))
		return fmt.Errorf("%s: %w", path, err)
	case f.arch != "" && !slices.Contains(passed, strings.ToLower(f.arch)):
		return fmt.Errorf("%s holds no code for %s, only for %s", path, f.arch, others)
	default:
		return fmt.Errorf("%s: code for %s: %w", path, others, errors.ErrUnsupported)
	}
	return nil
}

func isSource(path string) bool { return strings.EqualFold(filepath.Ext(path), ".sass") }

// writeModules replaces path with a cubin, or with a fatbin if there are several modules.
func writeModules(path string, modules []*cubin.Module) error {
	data, err := cubin.Marshal(modules)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o666)
}

// outputFlags are the flags of the commands that schedule code and write it.
type outputFlags struct{ path, policy string }

func (f *outputFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.path, "output", "o", "", "the cubin to write; a fatbin if there are several modules")
	cmd.Flags().StringVar(&f.policy, "policy", sched.Tight.String(), "how to schedule: conservative, tight or reorder")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
}

// spare refuses an output that is the input itself, by whatever name.
func (f *outputFlags) spare(input string) error {
	in, inErr := os.Stat(input)
	out, outErr := os.Stat(f.path)
	if inErr == nil && outErr == nil && os.SameFile(in, out) {
		return fmt.Errorf("the output %s would replace the input %s; give -o another name", f.path, input)
	}
	return nil
}
