package doorbell_test

import (
	"cmp"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// mayImport is the layering of docs/architecture.md. It keeps code that builds
// launches from linking a backend, and the backends from linking that code.
var mayImport = map[string][]string{
	"hw":          {},
	"sass":        {"hw"},
	"plan":        {"hw", "sass"},
	"sim":         {"hw", "sass"},
	"nvdev":       {"hw"},
	"cuda":        {"hw", "sass", "plan"},
	"":            {"hw", "sass", "plan", "sim", "nvdev"},
	"conformance": {"hw", "sass", "plan", "sim", "nvdev", ""},
	"bench":       {"hw", "sass", "plan", "sim", "nvdev", "", "conformance", "cuda"},
	"cmd":         {"hw", "sass", "plan", "sim", "nvdev", "", "conformance", "bench", "cuda"},
	"docs":        {"hw", "sass", "plan", "sim", "nvdev", "", "conformance"},
}

// internalLayers gives each package in the top-level internal folder the layer of the lowest folder that uses it.
var internalLayers = map[string]string{
	"backend":    "hw",
	"rm":         "hw",
	"subprocess": "hw",
	"feature":    "hw",
	"intent":     "hw",
	"callsite":   "plan",
	"texel":      "hw",
	"wire":       "hw",
	"element":    "hw",
	"gomodule":   "hw",
	"layout":     "hw",
	"flow":       "sass",
	"hazard":     "sass",
	"ptx":        "sass",
	"verdict":    "plan",
	"suppress":   "hw",
	"mod":        "sass",
	"illegal":    "sass",
	"precedent":  "sass",
	"trait":      "sass",
	"warpgroup":  "sass",
	"sasstest":   "sass",
	"binaries":   "cmd",
	"bindgen":    "plan",
	"core":       "plan",
	"outfile":    "plan",
	"snapshot":   "plan",
	"signature":  "plan",
	"plantest":   "plan",
	"exact":      "conformance",
	"native":     "conformance",
	"probe":      "conformance",
	"programs":   "conformance",
	"runnable":   "conformance",
	"rig":        "conformance",
	"testcase":   "conformance",
	"witness":    "conformance",
	"child":      "conformance",
	"inventory":  "conformance",
	"checkup":    "bench",
}

// layerOf returns the layer of a folder, which is given relative to the module's root.
func layerOf(folder string) string {
	top, rest, _ := strings.Cut(folder, "/")
	name, _, _ := strings.Cut(rest, "/")
	switch top {
	case ".":
		return ""
	case "internal":
		return cmp.Or(internalLayers[name], folder)
	}
	return top
}

func TestImportsFollowTheLayers(t *testing.T) {
	const module = "github.com/doorbell/doorbell"
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil || strings.HasSuffix(file.Name.Name, "_test") {
			return err
		}
		from := layerOf(filepath.ToSlash(filepath.Dir(path)))
		allowed, known := mayImport[from]
		if !known {
			t.Errorf("%s is in no layer", path)
		}
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			if err != nil {
				return err
			}
			rest, ours := strings.CutPrefix(imported, module)
			to := layerOf(strings.TrimPrefix(rest, "/"))
			if ours && to != from && !slices.Contains(allowed, to) {
				t.Errorf("%s imports %s", path, imported)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheBuildTagLeavesOutTheSimulator(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-tags=doorbell_nosim", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(listed), "/doorbell/nvdev\n") {
		t.Fatalf("%v: %s", err, listed)
	}
	for _, imported := range strings.Fields(string(listed)) {
		// A Config names the type of coverage counts, which are only data.
		if strings.Contains(imported, "/doorbell/sim") && !strings.HasSuffix(imported, "/sim/coverage") {
			t.Errorf("%s is linked", imported)
		}
	}
}
