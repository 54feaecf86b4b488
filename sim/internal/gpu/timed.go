package gpu

import (
	"slices"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/wire"
	"github.com/doorbell/doorbell/sim/internal/model"
	"github.com/doorbell/doorbell/sim/internal/timing"
)

// timed is the engine of the cycle model. It also paces the front end: each
// channel and copy has a time at which it is next due, and the machine runs up to the earliest.
type timed struct {
	*timing.Machine
	gpu *GPU
	// doubts are the warnings of an estimate, one for each kernel.
	doubts []*hw.Fault

	doorbell, fetch, method, semaphore, waitIdle, copyStart timing.Cycle
}

// pace is a channel's place in time.
type pace struct {
	due timing.Cycle
	// launched says that waiting for idle has a grid's writes to flush.
	launched bool
	// doorbells are the ring entries that start a submission.
	doorbells []uint64
}

// copyPace is a copy's place in time. The bytes that it has booked take until due.
type copyPace struct {
	due    timing.Cycle
	booked uint64
}

func newTimed(g *GPU) (*timed, error) {
	m := g.config.Model.Completed()
	machine, err := timing.New(timing.Config{
		Model: m, GPU: g.desc, Memory: &g.space, Contended: g.config.Contended, Workers: g.config.Workers,
		Rivals: g.config.Rivals, Estimate: g.config.Estimate, Yield: g.yield,
	})
	ns, t := func(p model.Parameter) timing.Cycle { return timing.Nanoseconds(&m, p) }, &m.Timing
	return &timed{
		Machine: machine, gpu: g, doorbell: ns(t.DoorbellNS), fetch: ns(t.FetchNS), method: ns(t.MethodNS),
		semaphore: ns(t.SemaphoreNS), waitIdle: ns(t.WaitIdleNS), copyStart: ns(t.CopyNS),
	}, err
}

func (e *timed) Start(grid *Grid) (err error) {
	grid.channel.pace.launched = true
	grid.timed, err = e.Machine.Start(grid.Launch)
	return err
}

func (e *timed) Run(obeyed bool) (bool, error) {
	// Time passes only once every channel has done what it can at this instant.
	if obeyed {
		return false, nil
	}
	limit := e.nextDue()
	if len(e.gpu.grids) == 0 && limit == timing.Never {
		return false, nil
	}
	progress, err := e.Machine.Run(limit)
	for _, grid := range e.gpu.grids {
		e.gpu.count(grid, grid.timed.BlocksDone, grid.timed.WarpInstructions())
		if grid.timed.Done {
			grid.done = true
			grid.timed.Describe(&grid.Stats)
			e.noteDoubt(hw.Site{Kernel: grid.Stats.Kernel}, grid.Stats.Profile.Doubt)
		}
	}
	return progress, err
}

func (e *timed) noteDoubt(site hw.Site, doubt string) {
	if doubt != "" && !slices.ContainsFunc(e.doubts, func(f *hw.Fault) bool { return f.Site == site }) {
		e.doubts = append(e.doubts, &hw.Fault{Kind: hw.ErrSkippedWork, Site: site, Detail: doubt})
	}
}

func (e *timed) Report(r *hw.Report) {
	r.Kernels = e.Kernels()
	r.Findings, e.doubts = append(r.Findings, e.doubts...), nil
}

func (e *timed) nextDue() timing.Cycle {
	next, now := timing.Never, e.Machine.Now()
	for _, c := range e.gpu.channels {
		if c.held && c.pace.due > now {
			next = min(next, c.pace.due)
		}
		if c.copy.active {
			next = min(next, c.copy.pace.due)
		}
	}
	return next
}

func (e *timed) Position(grid *Grid) hw.Site { return e.Machine.Position(grid.timed) }

func (e *timed) Stuck(grid *Grid) *hw.Fault { return e.Machine.Stuck(grid.timed) }
func (e *timed) Spend(uint64)               {} // Commands are paid for before they happen.
func (e *timed) Now() time.Duration         { return e.Time() }

func (e *timed) charge(c *Channel, cycles timing.Cycle) {
	c.pace.due = max(c.pace.due, e.Machine.Now()) + cycles
}

// Admit takes a channel's doorbells, with host.mu held.
func (e *timed) Admit(c *Channel) {
	if !e.gpu.busy() {
		e.Rejoin()
	}
	c.pace.doorbells = append(c.pace.doorbells, c.doorbells...)
}

// Fetching charges for a ring entry. A doorbell costs the same whether or not the channel
// had run dry, since that depends on the host's speed, which must not reach the clock.
func (e *timed) Fetching(c *Channel) {
	e.charge(c, e.fetch)
	if p := &c.pace; len(p.doorbells) > 0 && p.doorbells[0] == c.Fetched() {
		p.doorbells = p.doorbells[1:]
		e.charge(c, e.doorbell)
	}
}

// Early charges for a new call, and reports whether it has to wait for its time.
// Calls that only set a register run ahead, since nobody can tell.
func (e *timed) Early(c *Channel) bool {
	call, host := c.call, c.call.Method.IsHost()
	semaphore := host && call.Method == wire.HostSemExecute || !host && call.Method == wire.ComputeReportSemaphore
	startsWork := !host && (call.Method == wire.ComputeSignalPCAS || call.Method == wire.ComputeSignalPCAS2 ||
		call.Subchannel == hw.CopySubchannel && call.Method == wire.CopyLaunch)
	if !c.held {
		e.charge(c, e.method)
		if semaphore {
			e.charge(c, e.semaphore)
		}
	}
	return (semaphore || startsWork) && c.pace.due > e.Machine.Now()
}

// Flushed charges for the flush after a launch, once.
func (e *timed) Flushed(c *Channel) bool {
	if c.pace.launched {
		c.pace.launched = false
		e.charge(c, e.waitIdle)
	}
	return c.pace.due <= e.Machine.Now()
}

// Copied books a copy one piece at a time, so that kernels get their share of DRAM.
func (e *timed) Copied(job *copyJob) bool {
	const piece = 256 << 10
	p, dst := &job.pace, job.transfer.Dst
	now := e.Machine.Now()
	if p.due == 0 {
		p.due = now + e.copyStart
	}
	total := dst.Length * uint64(dst.Count)
	if p.due > now || p.booked >= total {
		return p.due <= now
	}
	from := dst.Line(uint32(p.booked/dst.Length)) + hw.VA(p.booked%dst.Length)
	c := timing.Copy{Dst: hw.Range{Base: from, Size: min(piece, total-p.booked)}}
	c.Rest = total - p.booked - c.Dst.Size
	if e.gpu.space.Fetch(c.Dst.Base) == nil {
		return true // The copy will now fault.
	}
	if src := job.transfer.Src; src.Length != 0 {
		c.Src = hw.Range{Base: src.Base, Size: c.Dst.Size}
	}
	p.due, p.booked = e.Copy(c), p.booked+c.Dst.Size
	return false
}
