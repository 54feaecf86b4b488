package conformance

import (
	"context"
	"fmt"

	"github.com/doorbell/doorbell/conformance/internal/images"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/testcase"
)

// TextureRules counts the first cases of the property "textures", each of which tests one inferred rule.
func TextureRules() int { return images.Rules() }

// checkTextures holds the first subject to the reference, and the others to the first one's bits.
// So a card gets only cases that have passed on the simulator.
func checkTextures(ctx context.Context, s *session, index int, _ *testcase.Case) error {
	if s.halted {
		return errSkipped
	}
	return s.settle("textures", index, s.tryTextures(ctx, index))
}

func (s *session) tryTextures(ctx context.Context, index int) error {
	c := images.Generate(index, uint64(caseSeed(s.Seed, "textures", index)))
	var first images.Outcome
	for i, u := range s.subjects {
		var got images.Outcome
		err := u.use(ctx, func(ctx context.Context, dev hw.Device) (err error) {
			got, err = c.Run(ctx, dev)
			return err
		})
		if err != nil {
			return fmt.Errorf("%v: %w", c, err)
		}
		witness := s.subjects[0].String()
		if i == 0 {
			first, witness = got, "the reference"
			err = c.Judge(got)
		} else {
			err = c.Diff(first, got)
		}
		if err != nil {
			err = fmt.Errorf("%v: %v against %s: %w", c, u, witness, err)
			files := c.Files(first, got)
			files[caseFile] = fmt.Appendln(nil, err)
			return mismatch{err, files}
		}
	}
	return s.coverage.addKernel(s.gpu.Arch, "textures", c.Kernel())
}
