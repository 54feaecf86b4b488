package probe

// These rungs test channels, semaphores and copies.

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/rig"
	"github.com/doorbell/doorbell/internal/wire"
)

func openChannels(e *experiment) {
	e.note("opened in %v: %+v", e.opened.Round(time.Microsecond), e.GPU)
	for kind, name := range []string{hw.DeviceMemory: "device", hw.BARMemory: "BAR1", hw.HostMemory: "host"} {
		e.stage = "mapping " + name + " memory"
		e.Alloc(1, hw.MemoryKind(kind))
	}
	e.stage = "opening a channel"
	e.Channel()
}

func ringDoorbell(e *experiment) {
	first, word := rig.Must(e.Device.Now()), e.Semaphore()
	e.stage = "ringing the doorbell for one release"
	e.Submit(e.Channel(), func(p *hw.Push) {
		p.Semaphore(hw.Semaphore{Op: hw.Release, Addr: word.Base, Value: 1, Narrow: true})
	})
	e.Wait(word, 1)
	e.note("one 32-bit release arrived")

	const count = 100_000
	e.stage = "going round the ring"
	start := time.Now()
	e.WrapRing(count, func() int { return 1 })
	e.note("%d submissions took %v, building them included", count, time.Since(start).Round(time.Microsecond))
	second := rig.Must(e.Device.Now())
	e.Expect(second > first, "the clock read %d and then %d", first, second)
}

func semaphores(e *experiment) {
	out := e.Alloc(4, hw.DeviceMemory)
	seen := e.Host(4)
	word := e.Semaphore()
	linger := e.Prepare(e.Load("linger"), oneThread, 2)
	store := e.Prepare(e.Load("store"), oneThread, out.Arg(), 77)
	release := hw.Semaphore{Op: hw.Release, Addr: word.Base, Value: 1<<32 + 5, WaitIdle: true}
	if e.variant != "" {
		release.Value = 5
		release.Narrow = true
	}
	done := e.Start(e.Open(hw.ComputeChannel), func(p *hw.Push) {
		p.Semaphore(hw.Semaphore{Op: hw.AcquireCircular, Addr: word.Base, Value: release.Value, Narrow: release.Narrow})
		p.Copy(seen.Base, out.Base, 4)
	})
	e.stage = "releasing a semaphore after two launches"
	e.Do(func(p *hw.Push) {
		linger.Push(p)
		p.WaitIdle()
		store.Push(p)
		if e.variant == reportSemaphore {
			const oneWord = 0x10000000
			p.Method(hw.ComputeSubchannel, wire.ComputeReportAddrHi, uint32(word.Base>>32), uint32(word.Base), 5, oneWord)
		} else {
			p.Semaphore(release)
		}
	})
	e.Expect(word.U64(0) == release.Value, "releasing %#x wrote %#x", release.Value, word.U64(0))
	e.stage = "acquiring that semaphore on another channel"
	e.Wait(done, 1)
	e.Expect(seen.U32(0) == 77, "the channel went on before the kernel had stored: it saw %d", seen.U32(0))
}

func copies(e *experiment) {
	const size = 64 << 20
	host := e.Alloc(size, hw.HostMemory)
	device, second := e.Alloc(size, hw.DeviceMemory), e.Alloc(size, hw.DeviceMemory)
	// The copy channels are dealt to the card's engines, whose speeds may differ.
	for _, kind := range []hw.ChannelKind{hw.ComputeChannel, hw.CopyChannel, hw.CopyChannel, hw.CopyChannel} {
		name := []string{hw.ComputeChannel: "compute", hw.CopyChannel: "copy"}[kind]
		e.stage = "copying on a " + name + " channel"
		c, stamps := e.Open(kind), e.Host(4*hw.SemaphoreBytes)
		e.OddCopies(c, rand.New(rand.NewPCG(8, 0)))
		e.Wait(e.Start(c, func(p *hw.Push) {
			p.ReleaseTimed(stamps.Base, 1)
			p.Copy(device.Base, host.Base, size)
			p.ReleaseTimed(stamps.Base+hw.SemaphoreBytes, 1)
			p.Copy(host.Base, device.Base, size)
			p.ReleaseTimed(stamps.Base+2*hw.SemaphoreBytes, 1)
			p.Copy(second.Base, device.Base, size)
			p.ReleaseTimed(stamps.Base+3*hw.SemaphoreBytes, 1)
		}), 1)
		speed := func(i int) float64 { return size / float64(stamps.U64(2*i+3)-stamps.U64(2*i+1)) }
		e.note("%s channel, by the GPU's clock: %.1f GB/s in, %.1f GB/s out, %.1f GB/s within the card", name,
			speed(0), speed(1), speed(2))
	}
	if e.backend != nil && !e.switches.NoCopyEngine {
		e.Expect(e.backend.HasCopyEngine(), "the driver gave it no engine of its own, so it ran in the compute group")
	}
	e.stage = "chaining copies and launches"
	e.CopyKernelCopy(100)
}

func wakeUp(e *experiment) {
	var late []time.Duration
	k := e.Load("linger")
	e.stage = "sleeping through a 50 ms kernel"
	for ms := range uint64(5) {
		l, end := e.Prepare(k, oneThread, 50+ms), e.Semaphore()
		e.Submit(e.Channel(), func(p *hw.Push) {
			l.Push(p)
			p.ReleaseTimed(end.Base, 1)
			p.Interrupt()
		})
		e.Wait(end, 1)
		late = append(late, rig.Must(e.Device.Now())-time.Duration(end.U64(1)))
	}
	slices.Sort(late)
	e.note("the host woke %v after the release; polling alone gives a median near 1ms", late)
	e.Expect(late[2] < 20*time.Millisecond, "waking takes %v", late[2])
	if e.backend != nil && !e.switches.NoEvents {
		e.Expect(e.backend.EventHasFired(), "the driver's event never fired, so every wait polls on a timer")
	}
}

// secondGroup passes a count along more channels than one group holds, and back to the first.
func secondGroup(e *experiment) {
	const channels = backend.GroupChannels + 1
	count := e.Alloc(4, hw.DeviceMemory)
	out := e.Host(4)
	k := e.Load("add_one")
	previous := e.Start(e.Channel(), func(p *hw.Push) { p.Fill(count.Range, 0, 4) })
	for i := 2; i <= channels; i++ {
		e.stage = fmt.Sprintf("launching on channel %d", i)
		l := e.Prepare(k, oneThread, count.Arg())
		previous = e.Start(e.Open(hw.ComputeChannel), func(p *hw.Push) {
			p.Acquire(previous.Base, 1)
			p.Invalidate(hw.DataCache)
			l.Push(p)
		})
		e.Wait(previous, 1)
	}
	e.stage = "returning to the first group"
	e.Do(func(p *hw.Push) { p.Copy(out.Base, count.Base, 4) })
	e.Expect(out.U32(0) == channels-1, "%d increments made %d", channels-1, out.U32(0))
}

// besideResident checks what streams rely on. The channels of a group share their wait for idle, so
// only a release from a QMD can signal while another channel's kernel runs on.
func besideResident(e *experiment) {
	other := e.Open(hw.ComputeChannel)
	e.Wait(e.Start(other, func(*hw.Push) {}), 1) // A new channel's set-up may wait for idle.
	out, store := e.Host(4), e.Load("store")

	e.stage = "releasing from two QMDs in turn, beside a resident kernel"
	first, second := e.Prepare(store, oneThread, out.Arg(), 1), e.Prepare(store, oneThread, out.Arg(), 2)
	firstEnd, flag := e.releaseAfter(first), e.releaseAfter(second)
	inTime := e.reachesResident(flag, other, func(p *hw.Push) {
		first.Push(p)
		p.Acquire(firstEnd.Base, 1)
		second.Push(p)
	})
	e.Expect(inTime, "the kernel held up the other channel's launches or their releases")
	e.Expect(out.U32(0) == 2, "the second launch did not run last")

	e.stage = "releasing after idle, beside a resident kernel"
	flag = e.Semaphore()
	third := e.Prepare(store, oneThread, out.Arg(), 3)
	inTime = e.reachesResident(flag, other, func(p *hw.Push) {
		third.Push(p)
		p.Release(flag.Base, 1)
	})
	if inTime {
		e.note("neither a QMD's release nor a release after idle waits for another channel's kernel")
	} else {
		e.note("a release after idle waits for another channel's kernel, and a QMD's release does not")
	}
}

// joinResident opens a stream's two channels while a kernel runs. The compute channel is one that the backend
// made ahead: on an H100, making another waited for the kernel to end.
func joinResident(e *experiment) {
	const residentMilliseconds = 500
	flag, seen, out := e.Semaphore(), e.Host(4), e.Host(4)
	resident := e.Prepare(e.Load("await_flag"), oneThread, flag.Arg(), seen.Arg(), residentMilliseconds)
	store := e.Prepare(e.Load("store"), oneThread, out.Arg(), 1)
	ended, stored, launched := e.releaseAfter(resident), e.releaseAfter(store), e.Semaphore()
	e.Submit(e.Channel(), func(p *hw.Push) {
		resident.Push(p)
		p.Semaphore(hw.Semaphore{Op: hw.Release, Addr: launched.Base, Value: 1})
	})
	e.Wait(launched, 1)

	e.stage = "opening channels beside a resident kernel"
	start := time.Now()
	copier := e.Open(hw.CopyChannel)
	copierTook := time.Since(start)
	launcher := e.Open(hw.ComputeChannel)
	e.note("a copy channel opened after %v, and a compute channel after %v", copierTook, time.Since(start))
	e.stage = "using them"
	e.Submit(launcher, store.Push)
	e.Submit(copier, func(p *hw.Push) {
		p.Acquire(stored.Base, 1)
		p.Copy(flag.Base, out.Base, 4)
	})
	e.Wait(ended, 1)
	e.Wait(e.Start(copier, func(*hw.Push) {}), 1)
	e.Expect(seen.U32(0) == 1, "the new channels did nothing until the kernel had given up")
}

// reachesResident launches a kernel that waits a while for flag, and then has another channel run
// commands that release flag. It reports whether the release came before the kernel gave up.
func (e *experiment) reachesResident(flag rig.Block, other hw.Channel, commands func(*hw.Push)) bool {
	const residentMilliseconds = 300
	seen, launched := e.Host(4), e.Semaphore()
	resident := e.Prepare(e.Load("await_flag"), oneThread, flag.Arg(), seen.Arg(), residentMilliseconds)
	ended := e.releaseAfter(resident)
	// These go first, so that a slow host cannot make them late.
	done := e.Start(other, func(p *hw.Push) {
		p.Acquire(launched.Base, 1)
		commands(p)
	})
	e.Submit(e.Channel(), func(p *hw.Push) {
		resident.Push(p)
		p.Semaphore(hw.Semaphore{Op: hw.Release, Addr: launched.Base, Value: 1})
	})
	e.Wait(ended, 1)
	e.Wait(done, 1)
	return seen.U32(0) == 1
}

// releaseAfter returns a semaphore that l's QMD sets to 1 when the launch ends.
func (e *experiment) releaseAfter(l *rig.Launch) rig.Block {
	slot := e.Semaphore()
	l.Releases[0] = hw.Semaphore{Op: hw.Release, Addr: slot.Base, Value: 1}
	l.Write()
	return slot
}
