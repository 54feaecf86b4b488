package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/doorbell/doorbell/hw/rm"
	"github.com/doorbell/doorbell/sim/driver"
)

// With this set the test binary is doorbell itself, for the commands that start processes.
const asMainEnv = "DOORBELL_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asMainEnv) != "" {
		main()
	}
	os.Exit(m.Run())
}

// spawned runs doorbell in a process of its own. In args, "SELF" stands for doorbell.
func spawned(t *testing.T, args ...string) (output string, status int) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, "SELF", self))
	}
	cmd.Env = append(os.Environ(), asMainEnv+"=1")
	text, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(text), cmd.ProcessState.ExitCode()
}

func TestDevicesSaysWhatToDo(t *testing.T) {
	kernel, err := driver.New(driver.Config{
		Cards: []driver.Card{{Bus: 1}, {Bus: 2, Minor: 1, MIG: true}, {Bus: 3, Minor: 2}},
		Nodes: map[string]syscall.Errno{rm.GPUPath(2): syscall.EACCES},
	})
	if err != nil {
		t.Fatal(err)
	}
	list, err := listDevices(kernel.System())
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := list.print(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"driver 580", "nv:0  NVIDIA GeForce RTX 3090  sm_86  82 SMs  24 GiB", "02:00.0: unsupported-card", "03:00.0: no-permission", "To fix: ", "sim:h100"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is missing from:\n%s", want, &text)
		}
	}
	if _, stderr, status := cli(t, "devices", "--fault"); status != exitBadInput || !strings.Contains(stderr, "goes with --probe") {
		t.Errorf("status %d: %s", status, stderr)
	}
	if _, stderr, status := cli(t, "devices", "--probe", "--device", "nvsim", "--rung", "11"); status != exitBadInput || !strings.Contains(stderr, "needs --fault") {
		t.Errorf("status %d: %s", status, stderr)
	}
}

func TestProbeLeavesReportLogsAndRecordings(t *testing.T) {
	if testing.Short() {
		t.Skip("starts fifteen processes")
	}
	dir := filepath.Join(t.TempDir(), "probe")
	output, status := spawned(t, "devices", "--probe", "--device", "nvsim:rtx3090", "--timeout", "5m", "-o", dir, "--json")
	var report probeReport
	if err := json.Unmarshal([]byte(output), &report); err != nil || status != exitOK || len(report.Rungs) != 10 || report.Hardware {
		t.Fatalf("status %d: %s", status, output)
	}
	if log, err := os.ReadFile(report.Rungs[0].Attempts[0].Log); err != nil || !strings.Contains(string(log), "UVM_REGISTER_CHANNEL") {
		t.Errorf("the first log: %v", err)
	}
	if out, stderr, status := cli(t, "replay", report.Rungs[9].Attempts[1].Recording); status != exitOK || !strings.Contains(out, "agrees") {
		t.Errorf("status %d: %s%s", status, out, stderr)
	}
}

func TestRecordAndReplay(t *testing.T) {
	path := filepath.Join(t.TempDir(), "saxpy.dbrec")
	if _, stderr, status := cli(t, "run", "../../docs/examples/saxpy.json", "--device", "nvsim:h100", "--record", path); status != exitOK {
		t.Fatal(stderr)
	}
	out, stderr, status := cli(t, "replay", path, "--commands")
	for _, want := range []string{"launch the QMD", "doorbell run", "nvsim:h100", "no evidence", "The simulator agrees"} {
		if status != exitOK || !strings.Contains(out, want) {
			t.Fatalf("status %d, and no %q in: %s%s", status, want, out, stderr)
		}
	}
	if err := os.Truncate(path, 200); err != nil {
		t.Fatal(err)
	}
	if _, stderr, status := cli(t, "replay", path); status != exitBadInput || !strings.Contains(stderr, "damaged") {
		t.Errorf("status %d: %s", status, stderr)
	}
}

func TestExecStatuses(t *testing.T) {
	if output, status := spawned(t, "exec", "true"); status != exitOK {
		if runtime.GOOS == "linux" && runtime.GOARCH == "amd64" && !strings.Contains(output, "seccomp") {
			t.Fatalf("status %d: %s", status, output)
		}
		t.Skip(output)
	}
	for _, c := range []struct {
		args   []string
		status int
		text   string
	}{
		{[]string{"--device", "sim:h100", "--", "SELF", "run", "--device", "nv", "../../docs/examples/saxpy.json"}, exitOK, "y: f32[8] = 3 5 7"},
		{[]string{"sh", "-c", "exit 42"}, 42, ""},
		{[]string{"sh", "-c", "trap 'exit 9' TERM; kill -TERM $PPID; while :; do sleep 0.01; done"}, 9, ""},
		{[]string{"SELF", "devices", "--probe", "--rung", "11", "--fault"}, exitFault, "doorbell: out-of-bounds"},
		{[]string{"--timeout", "20ms", "sleep", "600"}, exitFault, "timeout"},
		{[]string{"no-such-program"}, exitBadInput, "not found"},
		{[]string{"--device", "nv", "true"}, exitBadInput, "sim:MODEL"},
	} {
		if output, status := spawned(t, append([]string{"exec"}, c.args...)...); status != c.status || !strings.Contains(output, c.text) {
			t.Errorf("%v: status %d, want %d and %q: %s", c.args, status, c.status, c.text, output)
		}
	}
}

func TestFindingsAreTheSameThroughTheDriver(t *testing.T) {
	const launch = `{"launch": "saxpy", "grid": [8], "block": [32], "args": [{"i32": 256}, {"f32": 1}, "y", "y"], "queue": `
	path := planFolder(t, map[string]string{"plan.json": `{"modules": ["saxpy.fatbin"],
		"buffers": {"y": {"type": "f32", "count": 256, "fill": 1}}, "steps": [` + launch + `"a"}, ` + launch + `"b"}, ` + launch + `"c"}]}`})
	_, want, _ := cli(t, "run", path, "--device", "sim:h100", "--mode", "checked")
	for range 3 {
		if _, got, status := cli(t, "run", path, "--device", "nvsim:h100", "--mode", "checked"); status != exitFault || got != want {
			t.Fatalf("status %d:\n%swant:\n%s", status, got, want)
		}
	}
}
