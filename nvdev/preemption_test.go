package nvdev_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/internal/rm"
	"github.com/doorbell/doorbell/nvdev"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/stream"
	"github.com/doorbell/doorbell/sim/driver"
)

func TestEveryComputeGroupCanBePreempted(t *testing.T) {
	for _, c := range []struct {
		card     driver.Card
		switches string
		want     int
	}{{want: 2}, {card: driver.Card{NoPreemption: true}, want: 2}, {switches: "no-preemption"}} {
		_, system := machine(t, driver.Config{Cards: []driver.Card{c.card}, GVisor: true})
		var log bytes.Buffer
		d := must(nvdev.Open(nvdev.Options{System: system, Log: &log, Switches: must(nvdev.ParseSwitches(c.switches))}))
		must(d.OpenChannel(hw.CopyChannel))
		for range backend.GroupChannels + 1 {
			must(d.OpenChannel(hw.ComputeChannel))
		}
		// These are the flags 1, a handle, no graphics mode, and the compute mode 1. Mode 2 gave Xid 109 on an H100.
		calls := 0
		for line := range strings.Lines(log.String()) {
			if strings.Contains(line, rm.CtrlPreemption.String()+`","fd"`) {
				calls++
				if !strings.Contains(line, `"32:01000000`) || !strings.Contains(line, `5c0000000001"]`) {
					t.Errorf("sent %s", line)
				}
			}
		}
		if err := d.Close(); err != nil || calls != c.want {
			t.Errorf("%+v: %d calls, %v", c, calls, err)
		}
	}
}

// await spins, with a stack, until the word that its argument points to is set.
const await = `.target sm_86
.kernel await
.param flag, 8
ULDC.64 UR4, c[0x0][0x118]
MOV R2, c[0x0][0x160]
MOV R3, c[0x0][0x164]
again:
LDG.E.STRONG.SYS R0, [R2.64]
ISETP.EQ.AND P0, PT, R0, RZ, PT
@P0 BRA again
EXIT
`

func TestResidentKernelsRunSideBySide(t *testing.T) {
	kernel, system := machine(t, driver.Config{})
	ctx := t.Context()
	device := must(stream.New(kernel.Inspect(must(nvdev.Open(nvdev.Options{System: system}))), stream.Options{}))
	defer device.Close()
	module := must(device.LoadModule(ctx, must(plan.ParseModule("await.sass", []byte(await)))))
	flag := must(stream.AllocHost[int32](ctx, device, 1))
	var streams []*stream.Stream
	for range 50 {
		streams = append(streams, must(device.NewStream()))
	}
	for _, stack := range []uint32{64, 8 << 10} { // The second size replaces the local memory.
		shape := plan.Cover(1, 1)
		shape.Stack = stack
		atomic.StoreInt32(&flag.Host()[0], 0)
		for _, s := range streams {
			plantest.Check(t, s.Launch(ctx, must(module.Kernel("await")), shape, flag.Arg()))
		}
		awaitLaunches(t, device.Raw().(hw.Inspector), len(streams))
		atomic.StoreInt32(&flag.Host()[0], 1)
		plantest.Check(t, device.Synchronize(ctx))
	}
}

// awaitLaunches returns once n kernels of one block are running, or the device has had ample time to start them.
func awaitLaunches(t *testing.T, inspector hw.Inspector, n int) {
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(time.Millisecond) {
		done, launched := inspector.Progress()
		if launched-done == uint64(n) {
			return
		}
		if time.Now().After(deadline) {
			t.Errorf("%d of %d kernels have started", launched-done, n)
			return
		}
	}
}

// A card ends a group's turn only between blocks, so both simulated backends must find such a wait to be endless.
func TestAKernelCannotWaitForAnotherGroup(t *testing.T) {
	const lastInGroup = backend.GroupChannels - 2 // The plan itself has the first channel.
	for _, name := range []string{"sim", "nvsim"} {
		if err := setFlagFrom(t, name, lastInGroup); err != nil {
			t.Errorf("%s, within a group: %v", name, err)
		}
		err := setFlagFrom(t, name, lastInGroup+1)
		if !errors.Is(err, hw.ErrDeadlock) || !strings.Contains(fmt.Sprint(err), "its group's turn") {
			t.Errorf("%s, between groups: %v", name, err)
		}
	}
}

const set = `.kernel set
.param flag, 8
ULDC.64 UR4, c[0x0][0x118]
MOV R2, c[0x0][0x160]
MOV R3, c[0x0][0x164]
MOV R0, 0x1
STG.E.STRONG.SYS [R2.64], R0
EXIT
.kernel idle
EXIT
`

// setFlagFrom runs a plan whose first queue waits in a kernel for a kernel of the queue with that number.
func setFlagFrom(t *testing.T, name string, number int) error {
	device := must(doorbell.OpenBackend(name, doorbell.Config{Mode: doorbell.Fast})).Device
	defer device.Close()
	b := plan.New(must(plan.ParseModule("flag.sass", []byte(await+set))))
	flag := b.Buffer("flag", 4)
	first := b.NewQueue("first")
	first.Fill(flag, plan.Value(uint32(0)))
	cleared := b.NewMark("cleared")
	first.Signal(cleared)
	first.Launch("await", plan.Cover(1, 1), flag.Arg())
	last := first
	for i := range number {
		last = b.NewQueue(fmt.Sprint("queue", i))
		last.Wait(cleared)
		last.Launch("idle", plan.Cover(1, 1))
	}
	last.Launch("set", plan.Cover(1, 1), flag.Arg())
	p := must(b.Compile(t.Context(), device, plan.Options{Exclusive: true}))
	defer p.Close()
	_, err := p.Run(t.Context())
	return err
}
