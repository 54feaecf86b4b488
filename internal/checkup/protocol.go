package checkup

import (
	"time"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/bench"
	"github.com/doorbell/doorbell/conformance"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/native"
	"github.com/doorbell/doorbell/internal/probe"
	"github.com/doorbell/doorbell/internal/witness"
)

// A worker reads one task from its standard input, and writes messages to its standard output. Both are gobs.

// A task is what one worker does.
type task struct {
	// Step is the name of a [step], or trialTask.
	Step string
	// Limit is when the worker stops by itself.
	Limit time.Duration

	Device  string
	Mode    doorbell.Mode
	Version string
	// GPU describes the device, as far as the parent knows it.
	GPU      hw.GPU
	Hardware bool
	// LibCUDA says that NVIDIA's library works on the device.
	LibCUDA bool
	// Faulted names the forms and sweeps that have ended in an error. None is sent to the card again.
	Faulted []string
	// Scratch is a folder that the worker may make. The parent removes it.
	Scratch string

	Trial      probe.Trial
	TrialLimit time.Duration
}

const trialTask = "trial"

// A message has one of its fields set. An empty one only shows that the worker is making progress.
type message struct {
	// Output is text for people.
	Output string
	// Log continues the log of system calls.
	Log       []byte
	File      *file
	Recording *recorded
	Survey    *survey
	LibCUDA   *native.Card
	Property  *conformance.PropertyResult
	Sighting  *sighting
	Benchmark *bench.Result
	Time      *KernelTime
	// End is the last message.
	End *ending
}

type file struct {
	Name string
	Data []byte
}

type recorded struct {
	Name string
	Data []byte
	// Mismatch says why the recording does not replay on the simulator. It is empty if it does.
	Mismatch string
}

type sighting struct {
	Suite  witness.Suite
	Runner string
	witness.Sighting
}

// An ending is how a task went.
type ending struct {
	Outcome probe.Outcome
	Reason  string
}
