package conformance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A mismatch is a wrong result from a device that still works, in a property that draws its own cases.
type mismatch struct {
	error
	// files have the case's inputs, and both devices' outputs. That is enough to work a rule out without the device.
	files map[string][]byte
}

func (m mismatch) Unwrap() error { return m.error }

// settle saves the evidence of a mismatch. It returns the problem, unless Config.OnMismatch has taken it.
func (s *session) settle(property string, index int, problem error) error {
	m, isMismatch := errors.AsType[mismatch](problem)
	if !isMismatch {
		s.halted = problem != nil && s.OnMismatch != nil
		return problem
	}
	failure := Failure{Case: index, Message: problem.Error()}
	if s.SaveDir != "" {
		folder := filepath.Join(s.SaveDir, fmt.Sprintf("%s-%v-%d-%d", property, s.gpu.Arch, s.Seed, index))
		failure.Plan = filepath.Join(folder, caseFile)
		if err := m.save(folder); err != nil {
			return fmt.Errorf("%w\nthe case could not be saved: %w", problem, err)
		}
		problem = fmt.Errorf("%w\nsaved in %s", problem, folder)
	}
	if s.OnMismatch == nil {
		return problem
	}
	s.OnMismatch(failure)
	return nil
}

// caseFile describes a saved mismatch.
const caseFile = "case.txt"

func (m mismatch) save(folder string) error {
	err := os.MkdirAll(folder, 0o755)
	for name, data := range m.files {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), data, 0o644))
	}
	return err
}
