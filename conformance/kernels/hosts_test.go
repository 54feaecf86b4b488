package kernels_test

import (
	"bufio"
	"bytes"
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
	hosts := [...]struct{ arch, emulator string }{{"amd64", "qemu-x86_64"}, {"arm64", "qemu-aarch64"}}
	var counts [len(hosts)][]hostCount
	var all errgroup.Group
	for _, host := range hosts {
		_, err := exec.LookPath(host.emulator)
		if err != nil || runtime.GOOS != "linux" {
			b.Skipf("needs Linux and %s, which is in Debian's qemu-user", host.emulator)
		}
	}
	for i, host := range hosts {
		binary := filepath.Join(b.TempDir(), host.arch)
		all.Go(func() (err error) {
			counts[i], err = countOn(b, host.arch, host.emulator, binary)
			return err
		})
	}
	if err := all.Wait(); err != nil {
		b.Fatal(err)
	}
	logRatios := map[kernels.Group][]float64{}
	fmt.Printf("%-12s %-18s %10s %8s %8s %6s\n", "group", "workload", "warp inst", "AVX2", "NEON", "ratio")
	for i, avx2 := range counts[0] {
		neon := counts[1][i]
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
	countedFormat   = "ran %s %s %d"
	// generatedRange leaves out the program's own code, which is linked at a low address.
	generatedRange = "0x100000000..0xffffffffffffff"
)

func countOn(b *testing.B, arch, emulator, binary string) ([]hostCount, error) {
	build := exec.CommandContext(b.Context(), "go", "test", "-c", "-o", binary)
	build.Env = append(os.Environ(), "GOARCH="+arch, "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, out)
	}
	run := exec.CommandContext(b.Context(), emulator, "-cpu", "max", "-d", "in_asm,exec,nochain",
		"-dfilter", generatedRange, binary, "-test.run", "^TestCountedRun$")
	run.Env = append(os.Environ(), countedVariable+"=1")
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
		return nil, fmt.Errorf("%s: %w: %s", emulator, err, &out)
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
		case strings.HasPrefix(line, "ran "):
			_, _ = fmt.Sscanf(line, countedFormat, &count.group, &count.name, &count.warp)
			counts, count = append(counts, count), hostCount{}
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
		res, err := w.Run(t.Context(), dev, size, plan.Options{})
		if err != nil {
			t.Fatalf("%s: %v", w.Name, err)
		}
		var instructions uint64
		for _, l := range res.Launches {
			instructions += l.WarpInstructions
		}
		fmt.Fprintf(os.Stderr, countedFormat+"\n", w.Group, w.Name, instructions)
	}
}
