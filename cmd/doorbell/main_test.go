package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/hw"
)

// cli runs a command line in this process.
func cli(t testing.TB, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errOut strings.Builder
	status = execute(t.Context(), args, &out, &errOut)
	return out.String(), errOut.String(), status
}

func TestVersion(t *testing.T) {
	if out, _, status := cli(t, "--version"); status != exitOK || !strings.HasPrefix(out, "doorbell version ") {
		t.Errorf("status %d, output %q", status, out)
	}
}

func TestCompletionOffersDevicesAndModes(t *testing.T) {
	for flag, want := range map[string]string{"--device": "sim:h100\n", "--mode": "timed\n"} {
		if out, _, _ := cli(t, "__complete", "run", flag, ""); !strings.Contains(out, want) {
			t.Errorf("%s: got %q, want %q in it", flag, out, want)
		}
	}
}

func TestUnknownFlag(t *testing.T) {
	if _, errOut, status := cli(t, "--frobnicate"); status != exitBadInput || !strings.Contains(errOut, "--frobnicate") {
		t.Errorf("status %d, message %q", status, errOut)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, command := range commands {
		if cmd := command(); !strings.Contains(cmd.Example, "doorbell "+cmd.Name()) {
			t.Errorf("%s has no example", cmd.Name())
		}
	}
}

func TestErrorsDecideTheStatus(t *testing.T) {
	for err, want := range map[error]int{
		&hw.Fault{Kind: hw.ErrRace}: exitFault,
		errors.ErrUnsupported:       exitUnsupported,
		errors.New("no such file"):  exitBadInput,
	} {
		if got := statusOf(fmt.Errorf("wrapped: %w", err)); got != want {
			t.Errorf("%v: status %d, want %d", err, got, want)
		}
	}
}
