package doorbell_test

import (
	"go/parser"
	"go/token"
	"io/fs"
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
	"":            {"hw", "sass", "plan", "sim", "nvdev"},
	"conformance": {"hw", "sass", "plan", "sim", "nvdev", ""},
	"bench":       {"hw", "sass", "plan", "sim", "nvdev", "", "conformance"},
	"cmd":         {"hw", "sass", "plan", "sim", "nvdev", "", "conformance", "bench"},
	"docs":        {"hw", "sass", "plan", "sim", "nvdev", "", "conformance"},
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
		from, _, nested := strings.Cut(filepath.ToSlash(path), "/")
		if !nested {
			from = ""
		}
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
			to, _, _ := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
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
