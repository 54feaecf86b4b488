// Package hazard finds the register dependences that a module's control words fail to cover.
// A card checks none of them, and silently uses a stale value. docs/scoreboard.md lists the rules.
package hazard

import (
	"github.com/doorbell/doorbell/hw"
	rules "github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/sass/cubin"
)

// Verify checks every function of m, following calls between them. Each fault
// is of kind [hw.ErrHazard], or [hw.ErrTrap] for an instruction that a card refuses.
// The error, which may come with faults, says what could not be proved: it matches [errors.ErrUnsupported].
func Verify(m *cubin.Module) ([]*hw.Fault, error) { return rules.Verify(m) }
