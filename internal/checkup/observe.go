package checkup

import (
	"context"
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/witness"
)

func throughLibCUDA(suite witness.Suite) func(*worker, context.Context) error {
	return func(w *worker, ctx context.Context) error {
		session, err := w.openLibCUDA()
		if err != nil {
			return err
		}
		defer session.Close()
		runner := &witness.LibCUDA{Session: session}
		err = w.observe(ctx, suite, runner)
		if runner.Refusal != nil {
			const format = "libcuda refuses the cubins that doorbell writes, so their code went into one of nvcc's: %w"
			err = errors.Join(failure{fmt.Errorf(format, runner.Refusal)}, err)
		}
		return err
	}
}

func throughBackend(suite witness.Suite) func(*worker, context.Context) error {
	return func(w *worker, ctx context.Context) error {
		runner := &witness.Doorbell{Open: func() (hw.Device, error) { return w.open(w.Mode, nil) }}
		return errors.Join(w.observe(ctx, suite, runner), runner.Close())
	}
}

// rehearsedCases is where a run without a card ends. It has met each form by then.
const rehearsedCases = 900

var errRehearsed = errors.New("that is enough without a card")

// observe fails if the card differs from the simulator. The parent, which sees both runners, says whose fault that is.
func (w *worker) observe(ctx context.Context, suite witness.Suite, runner witness.Runner) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var ran, exact, wrong int
	err := suite.Observe(ctx, w.GPU, runner, w.Faulted, func(s witness.Sighting) {
		ran++
		switch {
		case !s.Agrees():
			wrong++
		case s.Inexact == 0:
			exact++
		}
		w.send(message{Sighting: &sighting{suite, runner.Name(), s}})
		if !w.Hardware && ran == rehearsedCases {
			stop(errRehearsed)
		}
	})
	if errors.Is(err, errRehearsed) {
		err = nil
	}
	w.printf("%d of %d give the simulator's very bits", exact, ran)
	if wrong > 0 {
		return errors.Join(failure{fmt.Errorf("%d of %d differ from the simulator", wrong, ran)}, err)
	}
	return err
}
