package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReplayCallsABufferOverrunNoMismatch(t *testing.T) {
	plan := planFolder(t, map[string]string{"plan.json": saxpyOver(2)})
	path := filepath.Join(t.TempDir(), "overrun.dbrec")
	if _, stderr, status := cli(t, "run", plan, "--device", "sim", "--record", path); status != exitFault {
		t.Fatalf("status %d: %s", status, stderr)
	}
	if _, stderr, status := cli(t, "replay", path); status != exitUnsupported || !strings.Contains(stderr, "bounds of buffers") {
		t.Errorf("status %d: %s", status, stderr)
	}
}

func TestExecReplacesARecordingOnlyWithAnother(t *testing.T) {
	if output, status := spawned(t, "exec", "true"); status != exitOK {
		t.Skip(output)
	}
	old := strings.Repeat("old", 1<<16)
	dir := filepath.Dir(planFolder(t, map[string]string{"old.dbrec": old}))
	path := filepath.Join(dir, "old.dbrec")
	spawned(t, "exec", "--record", path, "true")
	if kept, err := os.ReadFile(path); string(kept) != old {
		t.Errorf("with nothing to record, %d of %d bytes were kept: %v", len(kept), len(old), err)
	}
	spawned(t, "exec", "--record", path, "SELF", "run", "--device", "nv", examplePlan)
	if _, stderr, status := cli(t, "replay", path); status != exitOK {
		t.Errorf("status %d: %s", status, stderr)
	}
}
