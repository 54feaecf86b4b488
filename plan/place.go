package plan

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core/certify"
	"github.com/doorbell/doorbell/internal/core/cmdlist"
	"github.com/doorbell/doorbell/internal/core/loader"
	"github.com/doorbell/doorbell/internal/core/lower"
	"github.com/doorbell/doorbell/internal/core/mapping"
	"github.com/doorbell/doorbell/internal/core/timeline"
)

const (
	pageBytes = 4 << 10
	// A buffer is followed by a gap of its own size, within these bounds, so
	// that an index that is out by a row or a factor hits no other buffer.
	minGapBytes, maxGapBytes = 4 << 10, 1 << 20
	// bufferAlign is what cudaMalloc promises.
	bufferAlign     = 256
	minStagingBytes = 16 << 10
)

func (p *Plan) addRegion(role certify.Role, name string, w mapping.Window) {
	if w.Size > 0 {
		p.regions = cmdlist.Append(p.regions, cmdlist.Region(role, name, w))
	}
}

// A dataItem is a buffer that is yet to be placed.
type dataItem struct {
	name        string
	size, align uint64
	placed      func(mapping.Window)
}

// placeData gives buffers and workspaces one mapping of each kind of memory, and modules' variables another.
func (c *compiler) placeData() error {
	items := map[storageKind][]dataItem{}
	c.buffers = make([]mapping.Window, len(c.builder.storage))
	for i, s := range c.builder.storage {
		placed := func(w mapping.Window) { c.buffers[i] = w }
		items[s.kind] = cmdlist.Append(items[s.kind], dataItem{s.name, s.size, s.align, placed})
	}
	if err := c.placeItems(append(items[onDevice], c.workspaces()...), hw.DeviceMemory, c.reserve); err != nil {
		return err
	}
	if err := c.placeItems(c.globals(), hw.DeviceMemory, c.berth.Reserve); err != nil {
		return err
	}
	if err := c.placeItems(items[onHost], hw.HostMemory, c.reserve); err != nil || !c.image.NeedsLog() {
		return err
	}
	log, err := c.job.Console.Open()
	c.addRegion(certify.Data, "printf log", log)
	return err
}

// A reserver sets addresses aside, and returns the first.
type reserver func(size uint64, zone hw.Zone) (hw.VA, error)

func (c *compiler) reserve(size uint64, zone hw.Zone) (hw.VA, error) {
	r, err := c.memory.Reserve(size, zone)
	return r.Base, err
}

func (c *compiler) globals() (items []dataItem) {
	c.placement.Globals = make([]hw.VA, len(c.image.Globals))
	for i, s := range c.image.Globals {
		placed := func(w mapping.Window) { c.placement.Globals[i] = w.Base }
		items = append(items, dataItem{loader.GlobalsName(s), max(s.Size, 1), s.Align, placed})
	}
	return items
}

func (c *compiler) workspaces() (items []dataItem) {
	c.job.Workspaces = make([]hw.VA, len(c.program.Queues))
	launching := make([]bool, len(c.program.Queues))
	for _, l := range c.program.Launches {
		if queue := l.Queue; !launching[queue] {
			launching[queue] = true
			placed := func(w mapping.Window) { c.job.Workspaces[queue] = w.Base }
			items = append(items, dataItem{lower.WorkspaceName, lower.WorkspaceBytes, bufferAlign, placed})
		}
	}
	return items
}

func (c *compiler) placeItems(items []dataItem, kind hw.MemoryKind, reserve reserver) error {
	if len(items) == 0 {
		return nil
	}
	gpu := &c.runtime.GPU
	offsets := make([]uint64, len(items))
	end := uint64(minGapBytes)
	for i, item := range items {
		offsets[i] = hw.RoundUp(end, max(item.align, bufferAlign))
		end = offsets[i] + item.size + min(max(item.size, minGapBytes), maxGapBytes)
		if end >= uint64(hw.DataLimit) || kind == hw.DeviceMemory && end > gpu.MemoryBytes {
			return fmt.Errorf("buffer %q of %d bytes does not fit: with those before it the plan needs %d bytes of memory, "+
				"and %s has %d", item.name, item.size, end, gpu.Name, gpu.MemoryBytes)
		}
	}
	var all mapping.Window
	base, err := reserve(end, hw.DataZone)
	if err == nil {
		all, err = c.memory.Map(base, end, kind)
	}
	if err != nil {
		return fmt.Errorf("the plan's buffers: %w", err)
	}
	for i, item := range items {
		w := all.Slice(offsets[i], item.size)
		item.placed(w)
		c.addRegion(certify.Data, item.name, w)
		c.runtime.NameBuffer(w.Range, item.name)
	}
	return nil
}

// A controlPart is a region that commands point to.
type controlPart struct {
	role certify.Role
	size uint64
	into *mapping.Window
}

// A controlMapping is neighbouring regions in one kind of memory.
type controlMapping struct {
	kind  hw.MemoryKind
	parts []controlPart
}

func (m controlMapping) size() (size uint64) {
	for _, p := range m.parts {
		size += hw.RoundUp(p.size, pageBytes)
	}
	return size
}

// placeControl places everything that commands point to. Nothing here depends
// on the options, and the pushbuffer, which does, comes after it.
func (c *compiler) placeControl() error {
	var largest uint64
	for _, r := range c.regions {
		largest = max(largest, r.Size)
	}
	stagingBytes := min(hw.RoundUp(max(largest, 1), minStagingBytes), timeline.StagingBytes)

	// The launches' banks fill the program region's last page, and spill from there.
	list := c.job.List
	programBytes := hw.RoundUp(c.image.ProgramBytes, hw.BARMemory.PageSize())
	fitting, spilled := list.BankBytes(programBytes - c.image.ProgramBytes)

	// The GPU reads code, constants and QMDs at every launch, so they go in video
	// memory. The host reads semaphores, which is slow there.
	var staging mapping.Window
	err := c.mapControl([]controlMapping{
		{hw.HostMemory, []controlPart{
			{certify.GPFIFO, list.GPFIFOBytes(), &list.GPFIFO},
			{certify.Staging, stagingBytes, &staging},
		}},
		{hw.BARMemory, []controlPart{{certify.Program, programBytes, &c.placement.Program}}},
		{hw.HostMemory, []controlPart{{certify.Semaphores, list.SemaphoreBytes(), &list.Semaphores}}},
		{hw.BARMemory, []controlPart{
			{certify.QMDs, list.QMDBytes(), &list.QMDs},
			{certify.Spill, spilled, &list.Spill},
		}},
	})
	if err != nil {
		return err
	}
	list.Banks = c.placement.Program.Slice(c.image.ProgramBytes, fitting)
	c.stager = timeline.NewStager(c.queue.Timeline(), staging)
	return nil
}

// mapControl maps one after another, in one reservation.
func (c *compiler) mapControl(mappings []controlMapping) error {
	var end uint64
	starts := make([]uint64, len(mappings))
	for i, m := range mappings {
		starts[i] = hw.RoundUp(end, m.kind.PageSize())
		end = starts[i] + hw.RoundUp(m.size(), m.kind.PageSize())
	}
	base, err := c.berth.Reserve(end, hw.CommandZone)
	if err != nil {
		return err
	}
	for i, m := range mappings {
		if m.size() == 0 {
			continue
		}
		all, err := c.memory.Map(base+hw.VA(starts[i]), m.size(), m.kind)
		if err != nil {
			return fmt.Errorf("the plan's %s region: %w", m.parts[0].role, err)
		}
		var offset uint64
		for _, p := range m.parts {
			*p.into = all.Slice(offset, hw.RoundUp(p.size, pageBytes))
			offset += p.into.Size
			c.addRegion(p.role, string(p.role), *p.into)
		}
	}
	return nil
}

func (c *compiler) placePushbuffer(size uint64) (mapping.Window, error) {
	w, err := c.memory.New(size, hw.HostMemory, hw.CommandZone)
	if err != nil {
		return w, fmt.Errorf("the plan's pushbuffer: %w", err)
	}
	c.addRegion(certify.Pushbuffer, string(certify.Pushbuffer), w)
	return w, nil
}
