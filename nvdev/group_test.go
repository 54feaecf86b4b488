package nvdev_test

import (
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/internal/rig"
	"github.com/doorbell/doorbell/internal/rm"
	"github.com/doorbell/doorbell/nvdev"
	"github.com/doorbell/doorbell/sim/driver"
)

func TestAChannelThatAGroupRefusesGetsANewOne(t *testing.T) {
	kernel, _ := machine(t, driver.Config{})
	for _, refused := range []string{rm.UVMRegisterChannel.String(), rm.CtrlScheduleGroup.String()} {
		system, log := kernel.System(), &lastCall{}
		device := must(nvdev.Open(nvdev.Options{System: system, Log: log}))
		refusals := 0
		system.Inject = func(string) error {
			if log.name != refused || refusals > 0 {
				return nil
			}
			refusals++
			return rm.ErrInvalidState
		}
		plantest.Check(t, rig.Run(t.Context(), device, func(r *rig.Rig) {
			for range 12 {
				r.Wait(r.Start(r.Open(hw.ComputeChannel), func(*hw.Push) {}), 1)
			}
		}))
		plantest.Check(t, device.Close())
		if leaks := system.Leaks(); refusals != 1 || leaks != nil {
			t.Errorf("%s: %d refusals, leaked %v", refused, refusals, leaks)
		}
	}
}
