package cubin_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

func TestOracleToolsReadWhatWeWrite(t *testing.T) {
	if os.Getenv("DOORBELL_ORACLE") != "1" {
		t.Skip("needs cuobjdump and nvdisasm; set DOORBELL_ORACLE=1")
	}
	instruction := regexp.MustCompile(`/\*[0-9a-f]{4}\*/ +[@A-Z][^;]*;`)
	run := func(args ...string) []string {
		out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%.500s", args, err, out)
		}
		found := instruction.FindAllString(string(out), -1)
		slices.Sort(found)
		return found
	}
	for _, name := range modules {
		data, err := parse(t, read(t, name)).MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		ours := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(ours, data, 0o600); err != nil {
			t.Fatal(err)
		}
		want := run("cuobjdump", "-sass", filepath.Join("testdata", name))
		check(t, name, run("cuobjdump", "-sass", ours), want)
		check(t, name+" through nvdisasm", len(run("nvdisasm", "-g", ours)), len(want))
		run("cuobjdump", "-elf", "-res-usage", ours)
	}
}
