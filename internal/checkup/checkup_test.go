package checkup

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/inventory"
	"github.com/doorbell/doorbell/internal/native"
	"github.com/doorbell/doorbell/internal/native/cudamock"
	"github.com/doorbell/doorbell/internal/probe"
	"github.com/doorbell/doorbell/internal/witness"
	"github.com/doorbell/doorbell/nvdev"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const usualLimit = 8 * time.Minute

// visitTo prepares a visit with the default settings. Mock is the path of a libcuda, or "".
func visitTo(i injection, mock string) *visit {
	return must(newVisit(Options{
		Device: "nvsim:h100", Mode: doorbell.Fast, TrialLimit: probe.DefaultLimit, Progress: io.Discard,
		Worker: []string{must(os.Executable()), workerArgument, string(i), mock},
	}))
}

// opened is an archive as its receiver sees it.
type opened struct {
	Report
	fs.FS
}

func openArchive(t *testing.T, path string) opened {
	t.Helper()
	data := must(os.ReadFile(path))
	a := opened{FS: must(zip.NewReader(bytes.NewReader(data), int64(len(data))))}
	if err := json.Unmarshal(must(fs.ReadFile(a, reportName)), &a.Report); err != nil || len(data) > maxArchiveBytes {
		t.Fatalf("an archive of %d bytes: %v", len(data), err)
	}
	return a
}

func (v *visit) toArchive(t *testing.T, limit time.Duration) opened {
	t.Helper()
	path := filepath.Join(t.TempDir(), "card.zip")
	if _, err := v.checkUp(t.Context(), limit, path); err != nil {
		t.Fatal(err)
	}
	return openArchive(t, path)
}

// takeOnly runs the survey and some steps, as if the probe had passed or not.
func (v *visit) takeOnly(t *testing.T, usable bool, names ...string) opened {
	t.Helper()
	path := filepath.Join(t.TempDir(), "card.zip")
	v.store = must(newArchive(path))
	v.report.usable = usable
	err := v.conduct(t.Context(), func(ctx context.Context) {
		v.survey(ctx)
		v.meetLibCUDA(ctx)
		for _, s := range steps {
			if slices.Contains(names, s.name) && v.report.lacks(s.needs) == "" {
				v.take(ctx, s, usualLimit, "")
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return openArchive(t, path)
}

func (a opened) step(name string) StepResult {
	return a.Steps[slices.IndexFunc(a.Steps, func(s StepResult) bool { return s.Name == name })]
}

func (a opened) expect(t *testing.T, verdict Verdict, problems ...string) {
	t.Helper()
	text := strings.Join(a.Problems, "\n")
	if a.Verdict != verdict || a.Hardware || !a.Finished {
		t.Errorf("verdict %q, hardware %t, finished %t; the problems are:\n%s", a.Verdict, a.Hardware, a.Finished, text)
	}
	for _, want := range problems {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from the problems:\n%s", want, text)
		}
	}
}

func TestFaultInjectionIsNamed(t *testing.T) {
	for injected, want := range map[injection]struct {
		rung     int
		problems []string
		output   string
	}{
		deadDoorbell: {2, []string{"rung 2", "ringing the doorbell", "no answer after"}, "GP_PUT 2, GP_GET 0"},
		hungLaunch:   {3, []string{"rung 3", "launching one thread", "no answer after"}, "the first QMD is"},
		refusedCall:  {1, []string{"rung 1", "UVM_REGISTER_CHANNEL: invalid argument"}, "opening the device"},
		crash:        {1, []string{"the worker died", "inside the call UVM_REGISTER_CHANNEL"}, "the injected crash"},
	} {
		t.Run(string(injected), func(t *testing.T) {
			t.Parallel()
			a := visitTo(injected, "").toArchive(t, usualLimit)
			a.expect(t, Failed, want.problems...)
			failed := a.Rungs[want.rung-1]
			first := failed.Attempts[0]
			if !strings.Contains(first.Output, want.output) || len(must(fs.ReadFile(a, first.Log))) == 0 {
				t.Errorf("the first attempt is %+v", first)
			}
			stopped := a.Rungs[want.rung].Outcome == probe.Skipped && a.step("laws").Outcome == probe.Skipped
			if len(a.Problems) != 1 || !stopped {
				t.Errorf("the visit went on after the failure: %+v", a.Report)
			}
			t.Logf("%d attempts; the visit took %v s", len(failed.Attempts), a.Seconds)
		})
	}
}

func TestACallThatNeverReturnsIsNamed(t *testing.T) {
	t.Parallel()
	v := visitTo(stuckCall, "")
	v.TrialLimit = time.Second
	a := v.toArchive(t, 40*time.Second)
	a.expect(t, Failed, "killed when its time ran out, inside the call UVM_REGISTER_CHANNEL")
}

func TestASwitchThatHelpsIsKept(t *testing.T) {
	t.Parallel()
	v := visitTo(pickyDriver, "")
	v.store = &folder{dir: t.TempDir()}
	onlyBasicRungs := &probe.Ladder{Until: time.Now()}
	if err := v.conduct(t.Context(), func(ctx context.Context) { v.climb(ctx, onlyBasicRungs, 0) }); err != nil {
		t.Fatal(err)
	}
	if text := v.report.Conclusion(); !v.report.usable || !strings.Contains(text, "passes only with DOORBELL_NV=hmm") {
		t.Error(text)
	}
}

func TestTheWitnessSpeaksWhenTheBackendDoesNotOpen(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	t.Parallel()
	// On this card the first result of every sweep is far from the simulator's.
	mock := cudamock.Card{After: func(_ []byte, buffers [][]byte) error {
		if len(buffers) == 2 && len(buffers[0]) >= 4<<15 && len(buffers[1]) == 4096 {
			buffers[0][3] ^= 0x40
		}
		return nil
	}}.Start(t)
	names := []string{"MUFU sweeps on libcuda", "MUFU sweeps", "kernel times on libcuda", "predicted kernel times"}
	a := visitTo(refusedCall, mock).takeOnly(t, false, names...)
	a.expect(t, Failed, "on 22 of 22 MUFU sweeps, the simulator is wrong")
	if kept := must(fs.Glob(a, "mufu/*.libcuda")); len(kept) != 22 || a.LibCUDA.Name != "Mock GPU" {
		t.Errorf("libcuda is %+v, and the sweeps are %v", a.LibCUDA, kept)
	}
	for _, k := range a.KernelTimes {
		if k.LibCUDANS < 3999 || k.PredictedNS <= 0 || k.DoorbellNS != 0 {
			t.Errorf("%+v", k)
		}
	}
	if len(a.KernelTimes) < 20 {
		t.Errorf("%d kernel times", len(a.KernelTimes))
	}
}

func TestBothRunnersSeeTheSameExercises(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	t.Parallel()
	names := []string{"MUFU sweeps on libcuda", "MUFU sweeps"}
	if long() {
		names = append(names, "instruction forms on libcuda", "instruction forms")
	}
	a := visitTo(healthy, cudamock.Card{}.Start(t)).takeOnly(t, true, names...)
	a.expect(t, Passed)
	for _, c := range slices.Concat(a.Sweeps, a.Forms) {
		if c.LibCUDA == nil || c.Doorbell == nil || *c.LibCUDA != *c.Doorbell {
			t.Errorf("%+v", c)
		}
	}
	if twice := must(fs.Glob(a, "mufu/*.doorbell")); len(a.Sweeps) != 22 || len(twice) > 0 {
		t.Errorf("%d sweeps, and these are kept twice: %v", len(a.Sweeps), twice)
	}
}

func TestAnOldLibCUDAIsNoFailure(t *testing.T) {
	t.Parallel()
	mock := cudamock.Card{Version: 12020, Refuses: func([]byte) bool { return true }}.Start(t)
	a := visitTo(healthy, mock).takeOnly(t, true)
	a.expect(t, Passed)
	if s := a.step("libcuda"); s.Outcome != probe.Skipped || !strings.Contains(s.Output, "driver 580") {
		t.Errorf("%+v", s)
	}
}

func TestASilentWorkerIsKilled(t *testing.T) {
	t.Parallel()
	v := visitTo(stuckCall, "")
	v.store = must(newArchive(filepath.Join(t.TempDir(), "card.zip")))
	v.silenceLimit = time.Millisecond
	err := v.conduct(t.Context(), func(ctx context.Context) { v.take(ctx, step{name: "kernel times"}, usualLimit, "") })
	if text := v.report.Conclusion(); err != nil || !strings.Contains(text, "kernel times failed: it hung") {
		t.Error(text, err)
	}
}

// The archive on disk is what a SIGKILL would leave.
func TestTheArchiveIsCompleteDuringAHangAndAfterASignal(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "card.zip")
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := visitTo(stuckCall, "").checkUp(ctx, usualLimit, path)
		ended <- err
	}()
	namesTheCall := func() bool {
		if _, err := os.Stat(path); err != nil {
			return false
		}
		log, _ := fs.ReadFile(openArchive(t, path), "logs/rung01-1.jsonl")
		return bytes.Contains(log, []byte("UVM_REGISTER_CHANNEL"))
	}
	for !namesTheCall() {
		time.Sleep(50 * time.Millisecond)
	}
	interrupt()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	a := openArchive(t, path)
	if a.Finished || a.Verdict != Inconclusive || !strings.Contains(a.Rungs[0].Attempts[0].Output, "inside the call") {
		t.Errorf("%+v", a.Report)
	}
	if left := must(os.ReadDir(filepath.Dir(path))); len(left) != 1 {
		t.Errorf("the folder has %v", left)
	}
}

func TestAFullArchiveSaysWhatItLeftOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "card.zip")
	v := &visit{report: &Report{}, store: must(newArchive(path))}
	noise := make([]byte, 3<<20)
	rand.Read(noise)
	for i := range 6 {
		v.store.put(fmt.Sprint("noise", i), noise)
	}
	name := v.keepRecording(&recorded{Name: "card.dbrec", Data: []byte("small"), Mismatch: "it differs"})
	v.save()
	a := openArchive(t, path)
	if !slices.Equal(a.LeftOut, []string{"noise4", "noise5"}) || !bytes.Equal(must(fs.ReadFile(a, "noise3")), noise) {
		t.Errorf("left out %v", a.LeftOut)
	}
	if name != "unmatched/card.rec" || string(must(fs.ReadFile(a, name))) != "small" {
		t.Errorf("a recording that does not replay is kept as %q", name)
	}
}

func TestEveryStepGetsTimeEvenIfAllRunOver(t *testing.T) {
	left := 4 * time.Minute
	for i, s := range steps {
		share := allowance(left, steps[i:])
		if share < max(s.least, shortestStep) && i < len(steps)-1 || share > left {
			t.Errorf("%s gets %v of %v", s.name, share, left)
		}
		left -= share
	}
	if share := allowance(time.Millisecond, steps); share != 0 {
		t.Errorf("the laws start with %v", share)
	}
}

func TestTheVerdictNamesEachCulprit(t *testing.T) {
	r := &Report{usable: true, Finished: true}
	right, wrong := witness.Observation{Digest: "a"}, witness.Observation{Digest: "b", Difference: "x"}
	for name, theirs := range map[string]witness.Observation{"IADD3": right, "FADD": wrong} {
		r.comparison(witness.Forms, name, name).Add("libcuda", theirs)
		r.comparison(witness.Forms, name, name).Add("doorbell", wrong)
	}
	r.judge()
	if len(r.Problems) != 2 || r.Verdict != Failed {
		t.Fatal(r.Conclusion())
	}
	for i, want := range [][2]string{{"backend is wrong", "IADD3"}, {"simulator is wrong", "FADD"}} {
		if !strings.Contains(r.Problems[i], want[0]) || !strings.HasSuffix(r.Problems[i], want[1]) {
			t.Error(r.Problems[i])
		}
	}
}

func TestOnlyARealCardIsHardware(t *testing.T) {
	card := &inventory.Device{Device: "nv:0"}
	barredBy := func(p nvdev.Problem) *inventory.Device {
		return &inventory.Device{Problem: inventory.ProblemOf(&nvdev.OpenError{Problem: p, Cause: p})}
	}
	unsupported := barredBy(nvdev.ErrUnsupportedDriver)
	for name, c := range map[string]struct {
		survey
		libCUDA, hardware bool
		verdict           Verdict
	}{
		"a card":                 {survey{Card: card, RealDriver: true}, false, true, Inconclusive},
		"doorbell exec":          {survey{Card: card}, false, false, Inconclusive},
		"a mock on a simulator":  {survey{}, true, false, Inconclusive},
		"a driver with no card":  {survey{Card: barredBy(nvdev.ErrNoGPU), RealDriver: true}, false, false, NoDevice},
		"only libcuda finds one": {survey{Card: unsupported, RealDriver: true}, true, true, Unsupported},
	} {
		var r Report
		r.addSurvey(&c.survey)
		if c.libCUDA {
			r.addLibCUDA(&native.Card{Name: "NVIDIA H200", Arch: hw.SM90, SMs: 132})
		}
		r.judge()
		if r.Hardware != c.hardware || r.Verdict != c.verdict || c.libCUDA && r.gpu.Check() != nil {
			t.Errorf("%s: hardware %t, verdict %q, GPU %+v", name, r.Hardware, r.Verdict, r.gpu)
		}
	}
}

func TestTheTextureRulesAreRecorded(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second")
	}
	a := visitTo("", "").takeOnly(t, true, "texture rules")
	if result := a.step("texture rules"); result.Outcome != probe.Passed {
		t.Errorf("%s: %s", result.Outcome, result.Output)
	}
	if got := must(fs.Glob(a, "*textures*.dbrec")); len(got) != 1 {
		t.Errorf("only %q replay, of %+v", got, a.Recordings)
	}
}

func TestClusterRulesPass(t *testing.T) {
	if os.Getenv("DOORBELL_LONG") != "1" {
		t.Skip("takes some seconds; set DOORBELL_LONG=1")
	}
	result := visitTo("", "").takeOnly(t, true, "cluster rules").step("cluster rules")
	if result.Outcome != probe.Passed || !strings.HasPrefix(result.Output, "602 cases") {
		t.Errorf("%s: %s", result.Outcome, result.Output)
	}
}
