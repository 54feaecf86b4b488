package planfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/planfile"
	"github.com/doorbell/doorbell/sim"
)

// numbered joins n copies of text, each with its number in place of every #.
func numbered(n int, text, separator string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(text, "#", fmt.Sprint(i))
	}
	return strings.Join(items, separator)
}

// BenchmarkReadAndCompile shows that the cost of an item does not grow with the file.
func BenchmarkReadAndCompile(b *testing.B) {
	const launch = `{"launch": "affine", "grid": [1], "block": [1], "args": ["v", {"i32": 1}, {"i32": 1}, {"i32": #}]`
	path := folder(b)
	file := func(module, buffers, steps string) string {
		return fmt.Sprintf(`{"modules": [%q], "buffers": {%s}, "steps": [%s]}`, module, buffers, steps)
	}
	const v = `"v": {"type": "i32", "count": 1}`
	for _, shape := range []struct {
		name  string
		large int
		text  func(n int) string
	}{
		{"launches", 1_000_000, func(n int) string { return file("k.fatbin", v, numbered(n, launch+"}", ",\n")) }},
		{"ids", 100_000, func(n int) string { return file("k.fatbin", v, numbered(n, launch+`, "id": #}`, ",\n")) }},
		{"buffers", 100_000, func(n int) string {
			return file("k.fatbin", numbered(n, `"v#": {"load": "a.NPY"}`, ",\n"), "")
		}},
		{"values", 10_000_000, func(n int) string {
			return file("k.fatbin", `"v": {"type": "f32", "values": [`+numbered(n, "#.25", ", ")+"]}", "")
		}},
		{"kernels", 10_000, func(n int) string {
			source := ".target sm_86\n" + numbered(n, ".kernel _Z1kILi#EEvv\nEXIT;\n", "")
			name := fmt.Sprint(n, ".sass")
			plantest.Check(b, os.WriteFile(filepath.Join(filepath.Dir(path), name), []byte(source), 0o600))
			return file(name, "", numbered(n, `{"launch": "k<#>", "grid": 1, "block": 1}`, ",\n"))
		}},
	} {
		b.Run(shape.name, func(b *testing.B) {
			texts := map[int][]byte{}
			for _, n := range []int{shape.large / 10, shape.large} {
				texts[n] = []byte(shape.text(n))
			}
			plantest.Tenfold(b, shape.large, func(n int) {
				device := plantest.Must(sim.Open(sim.Options{Mode: sim.Fast}))
				defer device.Close()
				p := plantest.Must(plantest.Must(planfile.Parse(path, texts[n])).Compile(b.Context(), device, plan.Options{}))
				plantest.Check(b, p.Close())
			})
		})
	}
}
