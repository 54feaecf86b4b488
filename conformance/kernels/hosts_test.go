package kernels_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

// BenchmarkHostInstructions counts the generated instructions that AVX2 and NEON run for each warp instruction.
// It runs this package's tests for both hosts under qemu, and reads qemu's log. It times nothing.
func BenchmarkHostInstructions(b *testing.B) {
	hosts := [...]emulatedHost{{arch: "amd64", emulator: "qemu-x86_64"}, {arch: "arm64", emulator: "qemu-aarch64"}}
	for i := range hosts {
		hosts[i].build(b)
	}
	for _, stages := range []string{"general", "tailored"} {
		b.Run(stages, func(b *testing.B) {
			var counts [len(hosts)][]hostCount
			var all errgroup.Group
			for i, host := range hosts {
				all.Go(func() (err error) {
					counts[i], err = host.count(b.Context(), stages)
					return err
				})
			}
			if err := all.Wait(); err != nil {
				b.Fatal(err)
			}
			reportCounts(b, counts[0], counts[1])
		})
	}
}

// reportCounts prints each workload, and reports the geometric mean of each group's ratios.
func reportCounts(b *testing.B, onAVX2, onNEON []hostCount) {
	logRatios := map[kernels.Group][]float64{}
	fmt.Printf("%-12s %-18s %10s %8s %8s %6s\n", "group", "workload", "warp inst", "AVX2", "NEON", "ratio")
	for i, avx2 := range onAVX2 {
		neon := onNEON[i]
		ratio := neon.each() / avx2.each()
		logRatios[avx2.group] = append(logRatios[avx2.group], math.Log(ratio))
		fmt.Printf("%-12s %-18s %10d ", avx2.group, avx2.name, avx2.warp)
		fmt.Printf("%8.1f %8.1f %6.2f\n", avx2.each(), neon.each(), ratio)
	}
	b.ReportMetric(0, "ns/op")
	for group, logs := range logRatios {
		mean := 0.0
		for _, x := range logs {
			mean += x / float64(len(logs))
		}
		b.ReportMetric(math.Exp(mean), "NEON/AVX2-"+string(group))
	}
}

// A hostCount has the host and warp instructions of one workload.
type hostCount struct {
	group      kernels.Group
	name       string
	host, warp int
}

func (c hostCount) each() float64 { return float64(c.host) / float64(c.warp) }

const (
	countedVariable = "DOORBELL_TEST_COUNTED"
	countedStart    = "starting"
	countedFormat   = "ran %s %s %d"
	// generatedRange leaves out the program's own code, which is linked at a low address.
	generatedRange = "0x100000000..0xffffffffffffff"
)

// An emulatedHost runs this package's tests.
type emulatedHost struct{ arch, emulator, tests string }

func (h *emulatedHost) build(b *testing.B) {
	_, err := exec.LookPath(h.emulator)
	if err != nil || runtime.GOOS != "linux" {
		b.Skipf("needs Linux and %s, which is in Debian's qemu-user", h.emulator)
	}
	h.tests = filepath.Join(b.TempDir(), "tests")
	build := exec.CommandContext(b.Context(), "go", "test", "-c", "-o", h.tests, "-overlay=testdata/hasty.json")
	build.Env = append(os.Environ(), "GOARCH="+h.arch, "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
}

func (h *emulatedHost) count(ctx context.Context, stages string) ([]hostCount, error) {
	run := exec.CommandContext(ctx, h.emulator, "-cpu", "max", "-d", "in_asm,exec,nochain",
		"-dfilter", generatedRange, h.tests, "-test.run", "^TestCountedRun$")
	run.Env = append(os.Environ(), countedVariable+"="+stages)
	var out bytes.Buffer
	run.Stdout = &out
	log, err := run.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := run.Start(); err != nil {
		return nil, err
	}
	counts := readEmulatorLog(log)
	if err := run.Wait(); err != nil {
		return nil, fmt.Errorf("%s: %w: %s", h.emulator, err, &out)
	}
	return counts, nil
}

// readEmulatorLog adds up the blocks that ran. The log lists a block's instructions once, and then has
// a line for each run of it, with its address between the first two slashes.
func readEmulatorLog(log io.Reader) (counts []hostCount) {
	lengths := map[string]int{}
	var block string
	var count hostCount
	for lines := bufio.NewScanner(log); lines.Scan(); {
		switch line := lines.Text(); {
		case strings.HasPrefix(line, "Trace"):
			count.host += lengths[strings.TrimLeft(strings.SplitN(line, "/", 3)[1], "0")]
		case strings.HasPrefix(line, "IN:"):
			block = ""
		case strings.HasPrefix(line, "0x"):
			address, text, _ := strings.Cut(line, ":")
			if block == "" {
				block = strings.TrimLeft(address, "0x")
				lengths[block] = 0
			}
			if strings.Contains(strings.TrimSpace(text), "  ") { // The rest of a long instruction has only bytes.
				lengths[block]++
			}
		case line == countedStart:
			count = hostCount{}
		case strings.HasPrefix(line, "ran "):
			_, _ = fmt.Sscanf(line, countedFormat, &count.group, &count.name, &count.warp)
			counts = append(counts, count)
		}
	}
	return counts
}

// TestCountedRun is the part of BenchmarkHostInstructions that runs under qemu.
func TestCountedRun(t *testing.T) {
	if os.Getenv(countedVariable) == "" {
		t.Skip("BenchmarkHostInstructions runs it")
	}
	dev, err := sim.Open(sim.Options{Mode: sim.Fast, Workers: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = dev.Close() }()
	for _, w := range append(kernels.All(), kernels.Untuned()...) {
		if w.Group == kernels.Feature || w.Small == 0 {
			continue
		}
		size := w.Small
		if w.Group == kernels.Family { // A few rounds of their loops are like any number.
			size = 2 * w.Test
		}
		l, err := w.Job(size).Load(t.Context(), dev, plan.Options{})
		if err != nil {
			t.Fatalf("%s: %v", w.Name, err)
		}
		if os.Getenv(countedVariable) == "tailored" {
			runCounted(t, l) // This run takes the samples.
		}
		fmt.Fprintln(os.Stderr, countedStart)
		fmt.Fprintf(os.Stderr, countedFormat+"\n", w.Group, w.Name, runCounted(t, l))
		if err := errors.Join(l.Check(t.Context()), l.Close()); err != nil {
			t.Fatalf("%s: %v", w.Name, err)
		}
	}
}

func runCounted(t *testing.T, l *kernels.Loaded) (warpInstructions uint64) {
	if err := l.Reset(t.Context()); err != nil {
		t.Fatal(err)
	}
	res, err := l.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, launch := range res.Launches {
		warpInstructions += launch.WarpInstructions
	}
	return warpInstructions
}
