package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/doorbell/doorbell/internal/checkup"
	"github.com/doorbell/doorbell/internal/inventory"
	"github.com/doorbell/doorbell/internal/rm"
	"github.com/doorbell/doorbell/nvdev"
	"github.com/doorbell/doorbell/sim/driver"
)

func TestDevicesSaysWhatToDo(t *testing.T) {
	kernel, err := driver.New(driver.Config{
		Cards: []driver.Card{{Bus: 1}, {Bus: 2, Minor: 1, MIG: true}, {Bus: 3, Minor: 2}},
		Nodes: map[string]syscall.Errno{rm.GPUPath(2): syscall.EACCES},
	})
	if err != nil {
		t.Fatal(err)
	}
	list, err := inventory.Take(nvdev.Options{System: kernel.System()})
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := printDevices(&text, list); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"driver 580", "nv:0  NVIDIA GeForce RTX 3090  sm_86  82 SMs  24 GiB", "02:00.0: unsupported-card",
		"03:00.0: no-permission", "To fix: ", "sim:h100",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is missing from:\n%s", want, &text)
		}
	}
	_, stderr, status := cli(t, "devices", "--fault")
	if status != exitBadInput || !strings.Contains(stderr, "goes with --probe") {
		t.Errorf("status %d: %s", status, stderr)
	}
	_, stderr, status = cli(t, "devices", "--probe", "--device", "nvsim", "--rung", "11")
	if status != exitBadInput || !strings.Contains(stderr, "needs --fault") {
		t.Errorf("status %d: %s", status, stderr)
	}
}

func TestProbeLeavesReportLogsAndRecordings(t *testing.T) {
	if testing.Short() {
		t.Skip("starts twenty processes")
	}
	dir := filepath.Join(t.TempDir(), "probe")
	output, status := spawned(t, "devices", "--probe", "--device", "nvsim:rtx3090",
		"--timeout", "5m", "-o", dir, "--json")
	var report checkup.Report
	err := json.Unmarshal([]byte(output), &report)
	if err != nil || status != exitOK || len(report.Rungs) != 14 || report.Hardware {
		t.Fatalf("status %d: %s", status, output)
	}
	log, err := os.ReadFile(report.Rungs[0].Attempts[0].Log)
	if err != nil || !strings.Contains(string(log), "UVM_REGISTER_CHANNEL") {
		t.Errorf("the first log: %v", err)
	}
	out, stderr, status := cli(t, "replay", report.Rungs[9].Attempts[1].Recording)
	if status != exitOK || !strings.Contains(out, "agrees") {
		t.Errorf("status %d: %s%s", status, out, stderr)
	}
}

func TestFindingsAreTheSameThroughTheDriver(t *testing.T) {
	const launch = `
		{"launch": "saxpy", "grid": [8], "block": [32], "args": [{"i32": 256}, {"f32": 1}, "y", "y"],
			"queue": `
	path := planFolder(t, map[string]string{"plan.json": `{"modules": ["saxpy.fatbin"],
		"buffers": {"y": {"type": "f32", "count": 256, "fill": 1}},
			"steps": [` + launch + `"a"}, ` + launch + `"b"}, ` + launch + `"c"}]}`})
	_, want, _ := cli(t, "run", path, "--device", "sim:h100", "--mode", "checked")
	for range 3 {
		_, got, status := cli(t, "run", path, "--device", "nvsim:h100", "--mode", "checked")
		if status != exitFault || got != want {
			t.Fatalf("status %d:\n%swant:\n%s", status, got, want)
		}
	}
}
