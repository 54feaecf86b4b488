package checkup

import (
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/internal/child"
	"github.com/doorbell/doorbell/internal/probe"
	"github.com/doorbell/doorbell/internal/witness"
	"github.com/doorbell/doorbell/nvdev"
)

const (
	// saveEvery bounds what a SIGKILL can lose.
	saveEvery = time.Second
	// hastyKill is how long to wait for a killed worker after a signal, when the whole command has a second.
	hastyKill = 300 * time.Millisecond
	// maxLogBytes is many times the longest log of a trial that passes.
	maxLogBytes = 8 << 20
)

// An assignment is a task, with what only the parent needs to know.
type assignment struct {
	task
	switches string
	// logName is where the task's log of system calls goes, if it writes one.
	logName string
	// quiet says that the worker reports no progress, so only its limit bounds it.
	quiet bool
}

// A supervision is one worker's life, as the parent sees it.
type supervision struct {
	*visit
	assignment
	output   child.Tail
	evidence probe.Evidence
	end      *ending
	unsaved  bool
}

// supervise has a new worker do a task. It adds what the worker sends to the report and the store.
func (v *visit) supervise(ctx context.Context, a assignment) probe.Evidence {
	a.Device, a.Mode = v.Device, v.Mode
	a.Version = v.Version
	a.GPU, a.Hardware = v.report.gpu, v.report.Hardware
	a.LibCUDA = v.report.LibCUDA != nil
	a.Faulted = witness.Faulted(slices.Concat(v.report.Sweeps, v.report.Forms))
	a.Scratch = filepath.Join(os.TempDir(), "doorbell-checkup-"+rand.Text())
	defer os.RemoveAll(a.Scratch)

	s := &supervision{visit: v, assignment: a}
	end := s.run(ctx)
	s.keepLog()
	s.evidence.Outcome = end.Outcome
	s.evidence.Output = strings.TrimSpace(s.output.String() + "\n" + end.Reason)
	s.evidence.KernelLog = v.kernelLog.newLines()
	return s.evidence
}

func (s *supervision) run(ctx context.Context) ending {
	cmd := exec.Command(s.Worker[0], s.Worker[1:]...)
	cmd.Env = append(os.Environ(), nvdev.SwitchesEnv+"="+s.switches)
	worker, err := child.Start(cmd)
	if err != nil {
		return ending{probe.Failed, "starting a worker: " + err.Error()}
	}
	// If the worker has died already, its output ends and says so.
	_ = gob.NewEncoder(worker.In).Encode(s.task)

	end, killed := s.follow(ctx, worker)
	if killed {
		worker.Kill()
	}
	patience := s.grace
	if ctx.Err() != nil {
		patience = hastyKill
	}
	status := worker.Stop(patience/2, patience/2)
	switch {
	case end == nil:
		return ending{probe.Failed, fmt.Sprintf("%s\nthe worker died: %v", worker.Stderr(), status)}
	case errors.Is(status, child.ErrStuck) && end.Outcome == probe.Failed:
		end.Reason += "\n" + status.Error()
	}
	return *end
}

// follow takes messages until the worker's last, or until the worker must be killed. The ending is nil if it died.
func (s *supervision) follow(ctx context.Context, worker *child.Process) (end *ending, kill bool) {
	messages, done := make(chan message), make(chan struct{})
	defer close(done)
	go readMessages(worker.Out, messages, done)

	overdue, saving := time.After(s.Limit+s.grace), time.Tick(saveEvery)
	heard := time.Now()
	for s.end == nil {
		select {
		case m, ok := <-messages:
			if !ok {
				return nil, false
			}
			heard = time.Now()
			s.receive(m)
		case <-saving:
			if !s.quiet && time.Since(heard) > s.silenceLimit {
				return &ending{probe.Failed, fmt.Sprintf("it hung: no progress for %v", s.silenceLimit)}, true
			}
			s.saveNews()
		case <-overdue:
			return &ending{probe.Unfinished, "it was killed when its time ran out"}, true
		case <-ctx.Done():
			return &ending{probe.Unfinished, "it was interrupted"}, true
		}
	}
	return s.end, false
}

func readMessages(from *os.File, to chan<- message, done <-chan struct{}) {
	defer close(to)
	decoder := gob.NewDecoder(from)
	for {
		var m message
		if decoder.Decode(&m) != nil {
			return
		}
		select {
		case to <- m:
		case <-done:
			return
		}
	}
}

func (s *supervision) receive(m message) {
	s.unsaved = true
	switch {
	case m.End != nil:
		s.end = m.End
	case m.Output != "":
		fmt.Fprint(&s.output, m.Output)
	case m.Log != nil:
		// The end of a log is what names a call that hangs.
		log := append(s.evidence.Log, m.Log...)
		s.evidence.Log = log[max(len(log)-maxLogBytes, 0):]
	case m.File != nil:
		s.store.put(m.File.Name, m.File.Data)
	case m.Recording != nil:
		s.evidence.Recording = s.keepRecording(m.Recording)
	case m.Sighting != nil:
		s.keepSighting(m.Sighting)
	default:
		s.report.add(m)
	}
}

func (s *supervision) saveNews() {
	if s.unsaved {
		s.unsaved = false
		s.keepLog()
		s.save()
	}
}

func (s *supervision) keepLog() {
	if s.logName != "" {
		s.store.put(s.logName, s.evidence.Log)
	}
}

// keepRecording returns the name that the recording was stored under, or "" if there was no room.
func (v *visit) keepRecording(r *recorded) string {
	name := r.Name
	if r.Mismatch != "" {
		name = v.store.setAside(name)
	}
	if !v.store.put(name, r.Data) {
		return ""
	}
	v.report.Recordings = append(v.report.Recordings, Recording{File: name, Mismatch: r.Mismatch})
	return name
}

// keepSighting stores the card's bits, unless the other runner has given the very same.
func (v *visit) keepSighting(s *sighting) {
	c := v.report.comparison(s.Suite, s.Name, s.Instruction)
	c.Add(s.Runner, s.Observation)
	if c.LibCUDA != nil && c.Doorbell != nil && c.LibCUDA.Digest == c.Doorbell.Digest {
		return
	}
	for name, data := range s.Files {
		v.store.put(name, data)
	}
}
