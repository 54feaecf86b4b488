package doorbell

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
)

// The environment variables that choose a device and a simulator mode.
const (
	DeviceEnv = "DOORBELL_DEVICE"
	ModeEnv   = "DOORBELL_MODE"
)

// Config sets up the simulator. A card ignores it.
type Config struct {
	// Mode is "fast", "checked" or "timed". Empty means $DOORBELL_MODE, or else the simulator's default.
	Mode string
	// Workers caps the host threads; 0 means all cores.
	Workers int
	// Seed picks an interleaving.
	Seed uint64
	// Fit lists the architectures of the code to run, and so picks the model for a plain "sim".
	Fit []hw.Arch
}

// A Backend is an open device at the hardware's own boundary.
type Backend struct {
	// Device is the device itself. Pass this on, not the Backend, which would hide an [hw.Inspector].
	Device hw.Device
	// Name is the name asked for, completed: "sim" becomes "sim:rtx3090".
	Name string
	// Mode is the simulator's mode, and empty for a card.
	Mode string
}

// Hardware reports whether the device is a real card.
func (b *Backend) Hardware() bool { return b.Mode == "" }

// OpenBackend opens "sim", "sim:MODEL", "nv", "nv:N" or "nvsim:MODEL".
func OpenBackend(name string, config Config) (*Backend, error) {
	return nil, fmt.Errorf("device %q: no backend is built in", name)
}
