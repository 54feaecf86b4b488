package conformance

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/planfile"
)

func testSession(t *testing.T) *session {
	config := Config{AgainstMode: "fast", SaveDir: t.TempDir(), ShrinkTime: time.Minute}
	if err := config.complete(); err != nil {
		t.Fatal(err)
	}
	s, err := newSession(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.close() })
	return s
}

// runSaved runs a saved case as `doorbell run` would, and holds it to the saved answer.
func runSaved(t *testing.T, s *session, path string) {
	t.Helper()
	err := s.device().use(t.Context(), func(ctx context.Context, dev hw.Device) error {
		f, err := planfile.Read(path)
		if err != nil {
			return err
		}
		p, err := f.Compile(ctx, dev, plan.Options{})
		if err != nil {
			return err
		}
		defer p.Close()
		if err := f.Load(ctx, p); err != nil {
			return err
		}
		_, err = p.Run(ctx)
		return errors.Join(err, f.Save(ctx, p))
	})
	answers, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*.want"))
	if err != nil || len(answers) == 0 {
		t.Fatalf("%v, with %d answers", err, len(answers))
	}
	for _, answer := range answers {
		want, _ := os.ReadFile(answer)
		if got, err := os.ReadFile(strings.TrimSuffix(answer, "want") + "got"); !bytes.Equal(got, want) {
			t.Errorf("the saved plan does not give %s (%v)", filepath.Base(answer), err)
		}
	}
}

// shrunk returns what is left of the first case in which broken holds.
func shrunk(
	t *testing.T, s *session, generator func(*session, int) caseGenerator, broken func(*testcase.Case) bool,
) (smallest *testcase.Case) {
	p := property{name: "test", generator: generator}
	p.check = func(_ context.Context, _ *session, _ int, c *testcase.Case) error {
		if !broken(c) {
			return nil
		}
		smallest = c
		return errors.New("broken")
	}
	for index := range 100 {
		c, problem := s.try(t.Context(), p, index)
		if problem == nil {
			continue
		}
		failure, err := s.explain(t.Context(), p, index, c, problem)
		if err != nil {
			t.Fatal(err)
		}
		runSaved(t, s, failure.Plan)
		return smallest
	}
	t.Fatal("no case has what the test looks for")
	return nil
}

func TestProgramShrinksToOneInstruction(t *testing.T) {
	hasPOPC := func(c *testcase.Case) bool { return strings.Contains(c.Source, "POPC") }
	c := shrunk(t, testSession(t), programCases, hasPOPC)
	_, body, _ := strings.Cut(c.Source, "// body\n")
	body, _, _ = strings.Cut(body, "// end")
	if strings.Count(body, "\n") != 1 {
		t.Errorf("the body shrank only to\n%s", body)
	}
}

func TestPlanShrinksToTwoSteps(t *testing.T) {
	c := shrunk(t, testSession(t), planCases, func(c *testcase.Case) bool {
		return slices.ContainsFunc(c.Steps, func(s testcase.Step) bool { return len(s.After) > 0 })
	})
	if len(c.Steps) != 2 {
		t.Errorf("the plan shrank only to %+v", c.Steps)
	}
}

func TestSavedPlansRun(t *testing.T) {
	s := testSession(t)
	for seed := range 4 {
		c := planCases(s, 0).Example(seed)
		c.Chain = true
		c.SemaphoreBase = 7
		path, err := c.Save(t.TempDir(), s.gpu.Arch)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(path)
		if !bytes.Contains(text, []byte(`"chain": true`)) || !bytes.Contains(text, []byte(`"semaphore_base": 7`)) {
			t.Errorf("the saved plan has lost its options:\n%s", text)
		}
		runSaved(t, s, path)
	}
}

func TestCardComesAfterTheGate(t *testing.T) {
	s := testSession(t)
	card := s.device()
	card.hardware = true
	card.name = "no such device"
	if err := card.close(); err != nil {
		t.Fatal(err)
	}
	// Opening the card would fail, so this error shows that the case stopped at the simulator.
	c := planCases(s, 0).Example(1)
	c.Want[0][0][0]++
	err := s.agree(t.Context(), c, nil)
	if err == nil || !strings.Contains(err.Error(), "against the model: 1 words differ") {
		t.Errorf("got %v", err)
	}
}
