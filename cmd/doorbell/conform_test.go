package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConform(t *testing.T) {
	dir := t.TempDir()
	junit, record := filepath.Join(dir, "junit.xml"), filepath.Join(dir, "run.dbrec")
	out, errOut, status := cli(t, "conform", "--device", "nvsim:a100", "--against", "sim", "--checks", "3",
		"--property", "plans,schedules", "--json", "--junit", junit, "--record", record, "--save", dir)
	var report struct {
		Cases, Disagreements int
		Hardware             *bool
	}
	if err := json.Unmarshal([]byte(out), &report); err != nil || status != exitOK {
		t.Fatalf("status %d, %v: %s%s", status, err, out, errOut)
	}
	if report.Cases != 6 || report.Disagreements != 0 || report.Hardware == nil || *report.Hardware {
		t.Errorf("got %s", out)
	}
	if text, err := os.ReadFile(junit); !strings.Contains(string(text), `tests="2" failures="0"`) {
		t.Errorf("the JUnit file is %q (%v)", text, err)
	}
	if out, errOut, status := cli(t, "replay", record); status != exitOK {
		t.Errorf("replay: status %d: %s%s", status, out, errOut)
	}
}

func TestConformAndBenchRefuseBadFlags(t *testing.T) {
	kept := filepath.Join(t.TempDir(), "kept")
	if err := os.WriteFile(kept, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"takes i/n":      {"conform", "--shard", "3"},
		"at least 1":     {"conform", "--checks", "0"},
		"unknown device": {"conform", "--device", "tpu", "--record", kept},
		"no benchmark":   {"bench", "--filter", "nothing"},
		"--filter":       {"bench", "--filter", "("},
		"unknown mode":   {"bench", "--mode", "quick"},
	} {
		if _, errOut, status := cli(t, args...); status != exitBadInput || !strings.Contains(errOut, want) {
			t.Errorf("%q: status %d, %q; want %q", args, status, errOut, want)
		}
	}
	if text, _ := os.ReadFile(kept); string(text) != "earlier" {
		t.Errorf("a run that never began left %q in its recording's file", text)
	}
}

func TestConformMerge(t *testing.T) {
	dir := t.TempDir()
	first, second := filepath.Join(dir, "0.json"), filepath.Join(dir, "1.json")
	for shard, path := range map[string]string{"0/2": first, "1/2": second} {
		_, errOut, status := cli(t, "conform", "--property", "schedules", "--checks", "3",
			"--shard", shard, "--report", path)
		if status != exitOK {
			t.Fatalf("status %d: %s", status, errOut)
		}
	}
	text, err := os.ReadFile(second)
	if err != nil {
		t.Fatal(err)
	}
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	failed := strings.NewReplacer(`"disagreements":0`, `"disagreements":1`,
		`"seconds"`, `"failures":[{"case":1,"message":"wrong"}],"seconds"`).Replace(string(text))
	for _, c := range []struct {
		want   string
		status int
		paths  []string
	}{
		{"all 2 shards", exitOK, []string{first, second}},
		{"3 cases, 0 disagreements", exitOK, []string{write("bom.json", "\ufeff"+string(text)+"\r\n"), first}},
		{"case 1: wrong", exitFault, []string{first, write("failed.json", failed)}},
		{"no report for 1 of the 2 shards: 1", exitBadInput, []string{first}},
		{"given twice", exitBadInput, []string{first, second, first}},
		{"cut.json is not a report", exitBadInput, []string{first, write("cut.json", string(text[:40]))}},
		{"it would replace", exitBadInput, []string{first, second, "--report", first}},
	} {
		out, errOut, status := cli(t, append([]string{"conform", "merge"}, c.paths...)...)
		if status != c.status || !strings.Contains(out+errOut, c.want) {
			t.Errorf("status %d, %s%s; want %d and %q", status, out, errOut, c.status, c.want)
		}
	}
}
