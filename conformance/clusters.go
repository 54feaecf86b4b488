package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/plan"
)

func skipClusters(s *session) string {
	if !s.gpu.Arch.Has(feature.Clusters) {
		return "the device has neither clusters nor tensor copies"
	}
	return ""
}

// checkClusters takes the generators in turn, and holds every subject to the reference.
func checkClusters(ctx context.Context, s *session, index int, _ *testcase.Case) error {
	if s.halted {
		return errSkipped
	}
	return s.settle("clusters", index, s.tryClusters(ctx, index))
}

func (s *session) tryClusters(ctx context.Context, index int) error {
	generators := kernels.ForClusters(s.gpu.Arch)
	w := generators[index%len(generators)]
	job := w.Job(caseSeed(s.Seed, "clusters", index))
	var first [][]byte
	for _, u := range s.subjects {
		var got [][]byte
		err := u.use(ctx, func(ctx context.Context, dev hw.Device) (err error) {
			got, err = contentsAfter(ctx, dev, job)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s on %w", w.Name, err)
		}
		if first == nil {
			first = got
		}
		for i, buffer := range job.Buffers {
			err = errors.Join(err, buffer.Check(got[i]))
			if buffer.Open && !bytes.Equal(got[i], first[i]) {
				err = errors.Join(err, fmt.Errorf("buffer %s is not as on %v", buffer.Name, s.subjects[0]))
			}
		}
		if err != nil {
			return jobMismatch(fmt.Errorf("%s on %v: %w", w.Name, u, err), job, first, got)
		}
	}
	return nil
}

// contentsAfter runs a job, and reads all its buffers.
func contentsAfter(ctx context.Context, dev hw.Device, job *kernels.Job) (_ [][]byte, err error) {
	l, err := job.Load(ctx, dev, plan.Options{Exclusive: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if _, err := l.Run(ctx); err != nil {
		return nil, err
	}
	return l.Contents(ctx)
}

func jobMismatch(problem error, job *kernels.Job, want, got [][]byte) mismatch {
	files := map[string][]byte{}
	for i, buffer := range job.Buffers {
		if buffer.Data != nil {
			files[buffer.Name+".in"] = buffer.Data
		}
		if !bytes.Equal(want[i], buffer.Data) || !bytes.Equal(got[i], buffer.Data) {
			files[buffer.Name+".want"], files[buffer.Name+".got"] = want[i], got[i]
		}
	}
	text := fmt.Appendln(nil, problem)
	for _, launch := range job.Launches {
		text = fmt.Appendf(text, "%s %+v\n", launch.Kernel, launch.Shape)
		for _, arg := range launch.Args {
			text = fmt.Appendf(text, "\t%v\n", arg)
		}
	}
	files[caseFile] = text
	return mismatch{problem, files}
}
