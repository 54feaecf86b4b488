package conformance

import (
	"context"
	"fmt"

	"github.com/doorbell/doorbell/internal/precedent"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/sass/sched"
)

func instructionCount(s *session) int { return len(s.generators.forms()) }

// instructionCases takes the forms in turn.
func instructionCases(s *session, index int) caseGenerator {
	forms := s.generators.forms()
	return s.generators.sampler.Generator(forms[index%len(forms)])
}

func checkInstruction(ctx context.Context, s *session, _ int, c *testcase.Case) error {
	if c.Subject == nil {
		return errSkipped
	}
	m, scheduled, err := schedule(c, sched.Tight)
	if err == nil && s.generators.sampler.ForCard && precedent.Check(s.gpu.Arch, codeOf(m)) != nil {
		return errSkipped // Some instruction around the subject has no precedent on this target.
	}
	if err == nil {
		err = s.agree(ctx, scheduled, nil)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", c.Subject, err)
	}
	return s.coverage.addCode(s.gpu.Arch, codeOf(m))
}
