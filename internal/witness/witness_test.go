package witness

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/native"
	"github.com/doorbell/doorbell/internal/native/cudamock"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/sass/cubin"
	"github.com/doorbell/doorbell/sim"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var architectures = []hw.Arch{hw.SM80, hw.SM86, hw.SM89, hw.SM90, hw.SM120}

func gpuOf(arch hw.Arch) hw.GPU { return must(must(sim.ModelFor(arch)).GPU()) }

func mocked(t *testing.T, card cudamock.Card) *LibCUDA {
	session := &native.Session{Program: must(native.CUDA(card.Start(t)))}
	t.Cleanup(session.Close)
	return &LibCUDA{Session: session}
}

// observe returns at most the first n sightings.
func observe(t *testing.T, suite Suite, arch hw.Arch, card Runner, n int) (seen []Sighting, err error) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err = suite.Observe(ctx, gpuOf(arch), card, nil, func(s Sighting) {
		seen = append(seen, s)
		if len(seen) == n {
			stop()
		}
	})
	if len(seen) == n {
		return seen, nil
	}
	return seen, err
}

// carried runs the carrier's cubin in place of ours.
type carried struct {
	Doorbell
	carrier *carrier
}

func (r *carried) Run(ctx context.Context, c *testcase.Case, m *cubin.Module) (_ [][]byte, err error) {
	moved := *c
	moved.Cubin, err = r.carrier.carry(m)
	if err != nil {
		return nil, err
	}
	return r.Doorbell.Run(ctx, &moved, m)
}

// A simulator's objection would end the run on a card, and so would code that the carrier cannot take.
func TestEveryArchRunsEveryExerciseInTheCarrier(t *testing.T) {
	archs, limit := []hw.Arch{hw.SM86, hw.SM120}, 22
	if os.Getenv("DOORBELL_LONG") != "" {
		archs, limit = architectures, 900 // That reaches each form.
	} else if testing.Short() {
		limit = 2
	}
	for _, arch := range archs {
		for _, suite := range []Suite{Sweeps, Forms} {
			card := &carried{carrier: must(loadCarrier(arch))}
			card.Open = func() (hw.Device, error) { return sim.Open(sim.Options{GPU: new(gpuOf(arch)), Mode: sim.Fast}) }
			seen, err := observe(t, suite, arch, card, limit)
			if err := errors.Join(err, card.Close()); err != nil || len(seen) < min(limit, 22) {
				t.Errorf("%v, %s: %d exercises, %v", arch, suite, len(seen), err)
			}
			for _, s := range seen {
				if s.Error != "" || s.Inexact > 0 {
					t.Errorf("%v, %s: %+v", arch, s.Instruction, s.Observation)
				}
			}
		}
	}
}

func TestTheCardsBitsAreKept(t *testing.T) {
	// This card's MUFU is one ulp off for the second input, and far off for the fourth.
	card := mocked(t, cudamock.Card{After: func(_ []byte, buffers [][]byte) error {
		buffers[0][4]++
		buffers[0][14]++
		return nil
	}})
	sweep := must(observe(t, Sweeps, hw.SM90, card, 1))[0]
	named := strings.Contains(sweep.Difference, "2 words") && strings.Contains(sweep.Difference, "3f800063")
	if sweep.Inexact != 2 || !named {
		t.Errorf("%+v", sweep.Observation)
	}
	file, result := bytes.NewReader(sweep.Files["mufu/RCP-3f800000-33.libcuda"]), uint32(0)
	for i := range uint32(1 << 18) {
		result += uint32(must(binary.ReadVarint(file)))
		want := math.Float32bits(1 / math.Float32frombits(one+33*i))
		if i == 3 {
			want += 1 << 16
		}
		// MUFU is within an ulp of the reciprocal, and this card spoils the second result by another.
		if off := max(result, want) - min(result, want); off > 1 && (i != 1 || off > 2) {
			t.Fatalf("result %d is %#x, and the reciprocal is %#x", i, result, want)
		}
	}

	form := must(observe(t, Forms, hw.SM90, card, 1))[0]
	for _, name := range []string{"plan.json", "case.sass", "state.bin", "state.want", "state.libcuda"} {
		if len(form.Files["forms/"+form.Name+"/"+name]) == 0 {
			t.Errorf("%s was not kept", name)
		}
	}
}

func TestARefusedCubinGoesInTheCarrier(t *testing.T) {
	card := mocked(t, cudamock.Card{Refuses: func(image []byte) bool { return !bytes.Contains(image, []byte("ptxas")) }})
	for _, s := range must(observe(t, Forms, hw.SM90, card, 5)) {
		if !s.Agrees() || len(s.Files) > 0 {
			t.Errorf("%s: %+v", s.Instruction, s.Observation)
		}
	}
	if card.Refusal == nil {
		t.Error("the refusal is not reported")
	}
}

func TestFaultsAreLimited(t *testing.T) {
	var launches atomic.Int32
	card := mocked(t, cudamock.Card{After: func([]byte, [][]byte) error {
		launches.Add(1)
		return errors.New("illegal instruction")
	}})
	seen, err := observe(t, Forms, hw.SM90, card, math.MaxInt)
	if err == nil || launches.Load() != maxErrors || !strings.Contains(seen[0].Error, "719") {
		t.Errorf("%d launches, %v", launches.Load(), err)
	}
}

func TestWhatHasFaultedIsNotSentAgain(t *testing.T) {
	card := mocked(t, cudamock.Card{})
	var names, again []string
	for _, s := range must(observe(t, Forms, hw.SM90, card, 4)) {
		names = append(names, s.Name)
	}
	faulted := Faulted([]*Comparison{
		{Name: names[0], LibCUDA: &Observation{Difference: "other bits"}},
		{Name: names[1], LibCUDA: &Observation{Error: "trap"}},
		{Name: names[3], LibCUDA: &Observation{Error: "trap"}},
	})
	err := Forms.Observe(t.Context(), gpuOf(hw.SM90), card, faulted, func(s Sighting) { again = append(again, s.Name) })
	if err == nil || !slices.Equal(again, []string{names[0], names[2]}) {
		t.Errorf("of %v, %v ran: %v", names, again, err)
	}
}

func TestBlame(t *testing.T) {
	right, near := &Observation{Digest: "a"}, &Observation{Digest: "n", Inexact: 1}
	wrong, other := &Observation{Digest: "b", Difference: "x"}, &Observation{Digest: "c", Difference: "y"}
	fault := &Observation{Error: "trap"}
	for _, c := range []struct {
		theirs, ours *Observation
		want         Culprit
	}{
		{right, right, ""}, {near, near, ""}, {right, nil, ""}, {nil, right, ""},
		{wrong, wrong, Simulator}, {wrong, nil, Simulator}, {fault, fault, Simulator},
		{right, wrong, Backend}, {right, fault, Backend}, {right, near, Backend},
		{wrong, right, Witness}, {fault, right, Witness},
		{nil, wrong, Unknown}, {fault, nil, Unknown}, {wrong, other, Unknown}, {fault, wrong, Unknown},
	} {
		if got := blame(c.theirs, c.ours); got != c.want {
			t.Errorf("libcuda %+v, ours %+v: got %q, want %q", c.theirs, c.ours, got, c.want)
		}
	}
}

// cuobjdump must find in our cubins the header, the kernel's attributes and the sections that it finds in nvcc's.
func TestOracleOurCubinsLookLikeNVIDIAs(t *testing.T) {
	if os.Getenv("DOORBELL_ORACLE") != "1" {
		t.Skip("needs cuobjdump; set DOORBELL_ORACLE=1")
	}
	features := regexp.MustCompile(`EIATTR_\w+|ABI=\d+, sm=\d+, toolkit=[\d.]+` +
		`| \.(note\.\S+|nv\.\w+\.generated|text\.\w+)`)
	dump := func(image []byte, flag string) string {
		path := filepath.Join(t.TempDir(), "case.cubin")
		if err := os.WriteFile(path, image, 0o600); err != nil {
			t.Fatal(err)
		}
		output, err := exec.Command("cuobjdump", flag, path).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return string(output)
	}
	list := func(image []byte) []string {
		return slices.Compact(slices.Sorted(slices.Values(features.FindAllString(dump(image, "-elf"), -1))))
	}
	for _, arch := range architectures {
		c := must(loadCarrier(arch))
		sweep := closeSweeps[0]
		sweep.Count = 256
		m := must(assemble(must(sweep.Case(arch))))
		m.Kernels()[0].Barriers = 1
		ours := must(c.imitate(m))
		if diff := cmp.Diff(list(c.image), list(ours)); diff != "" {
			t.Errorf("%v (-nvcc +ours):\n%s", arch, diff)
		}
		for _, image := range [][]byte{ours, must(c.carry(m))} {
			if !strings.Contains(dump(image, "-sass"), "MUFU.RCP R10, R8") {
				t.Errorf("%v: cuobjdump does not find our code", arch)
			}
		}
	}
}
