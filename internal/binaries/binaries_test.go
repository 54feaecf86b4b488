package main

import (
	"bytes"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/internal/plantest"
)

func TestEveryBinaryIsAsNewAsItsSources(t *testing.T) {
	t.Chdir(root)
	built := plantest.Must(readLedger(ledgerPath))
	for _, r := range recipes() {
		if err := built.check(r); err != nil {
			t.Errorf("%v; run go generate ./internal/binaries", err)
		}
	}
}

// maxBinaryBytes is a little more than the largest binary needs. History keeps every version of each.
const maxBinaryBytes = 300 << 10

// gathered files hold what cards and outside code have shown, so no recipe can make them. CONTRIBUTING.md says how
// to add to them.
var gathered = []string{
	"internal/precedent/table.txt.gz",
	"internal/witness/testdata/h100.gob.zst", "internal/witness/testdata/h100-precedents.gob.zst",
}

func TestEveryBinaryHasARecipeAndIsSmall(t *testing.T) {
	t.Chdir(root)
	tracked, err := exec.Command("git", "ls-files", "-z").Output()
	if err != nil || len(tracked) == 0 {
		t.Skip("needs git and a checkout:", err)
	}
	all := recipes()
	for name := range strings.SplitSeq(string(tracked), "\x00") {
		data, err := os.ReadFile(name)
		if err != nil || bytes.IndexByte(data, 0) < 0 {
			continue // It has been deleted, or it is text.
		}
		// A recording has no source, and cannot be made again. Package recording replays each one instead.
		if strings.HasPrefix(name, "hw/recording/testdata/") && path.Ext(name) == ".dbrec" {
			continue
		}
		hasRecipe := slices.ContainsFunc(all, func(r recipe) bool { return r.output == name })
		if !hasRecipe && !slices.Contains(gathered, name) {
			t.Errorf("%s has no recipe in internal/binaries/recipes.go", name)
		}
		if len(data) > maxBinaryBytes {
			t.Errorf("%s has %d bytes, past the limit of %d", name, len(data), maxBinaryBytes)
		}
	}
}

func TestEachKindOfChangeIsNoticedAndMended(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name, text string) { plantest.Check(t, os.WriteFile(name, []byte(text), 0o600)) }
	// The source is called "out", so the recipe needs no tool.
	plantest.Check(t, os.Mkdir("source", 0o700))
	r := recipe{output: "binary", sources: []string{"source/out"}}
	write("source/out", ".version 9.0\n")
	write("ledger", "")
	for _, c := range []struct {
		change        func()
		message, made string
	}{
		{func() { write("binary", "by hand") }, "not built by its recipe", ".version 9.0\n"},
		{func() { write("source/out", ".version 9.1\n") }, "older than", ".version 9.1\n"},
		{func() { r.commands = []string{"claim-ptx-8.4 out"} }, "older than", ".version 8.4\n"},
		{func() { write("binary", "patched") }, "has changed", ".version 8.4\n"},
	} {
		c.change()
		err := plantest.Must(readLedger("ledger")).check(r)
		if err == nil || !strings.Contains(err.Error(), c.message) {
			t.Errorf("got %v, want %q", err, c.message)
		}
		plantest.Check(t, rebuild([]recipe{r}, "ledger"))
		plantest.Check(t, plantest.Must(readLedger("ledger")).check(r))
		if made := string(plantest.Must(os.ReadFile("binary"))); made != c.made {
			t.Errorf("built %q, want %q", made, c.made)
		}
	}
}
