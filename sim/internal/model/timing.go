package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
)

// Origin says where a parameter's value comes from.
type Origin string

// The origins.
const (
	Measured  Origin = "measured"
	Published Origin = "published"
	Guessed   Origin = "guessed"
)

// A Parameter is one number of the cycle model. In a file, a bare number is a guess.
type Parameter struct {
	Value  float64 `json:"value"`
	Origin Origin  `json:"origin"`
	Source string  `json:"source,omitempty"`
}

// UnmarshalJSON replaces all of p, so that a new value never keeps an inherited source.
func (p *Parameter) UnmarshalJSON(text []byte) error {
	var given struct {
		Value  *float64
		Origin Origin
		Source string
	}
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.DisallowUnknownFields()
	given.Origin = Guessed
	var err error
	if bytes.HasPrefix(text, []byte("{")) {
		err = dec.Decode(&given)
	} else {
		err = dec.Decode(&given.Value)
	}
	if err != nil || given.Value == nil {
		const format = `a timing parameter is a number, or has "value", "origin" and "source": not %.60s`
		return errors.Join(fmt.Errorf(format, text), err)
	}
	*p = Parameter{*given.Value, given.Origin, given.Source}
	return nil
}

// Timing holds the parameters of the cycle model, each under its key in a model file.
// Latencies are in SM cycles, and lanes are results a cycle from one SM.
//
//nolint:lll // A table.
type Timing struct {
	FP32Lanes     Parameter `json:"fp32_lanes" range:"4 128"`
	IMADLanes     Parameter `json:"imad_lanes" range:"4 128"`
	ALULanes      Parameter `json:"alu_lanes" range:"4 128"`
	FP16Lanes     Parameter `json:"fp16_lanes" range:"4 128"`
	FP64Lanes     Parameter `json:"fp64_lanes" range:"1 128"`         // under 4, the sub-cores share one pipe
	XULanes       Parameter `json:"xu_lanes" range:"1 128"`           // MUFU
	TensorFMAs    Parameter `json:"tensor_fmas" range:"16 16384"`     // multiply-adds a cycle, of halves into halves
	TensorFMAsF32 Parameter `json:"tensor_fmas_f32" range:"16 16384"` // of halves into floats
	TensorFMAsF64 Parameter `json:"tensor_fmas_f64" range:"1 16384"`  // of doubles

	YoungestFirst     Parameter `json:"youngest_first" range:"0 1"`          // 1 switches to the youngest ready warp, 0 to the one that issued longest ago
	RegisterReadSlack Parameter `json:"register_read_cycles" range:"1 1000"` // how long an instruction has to read its operands
	FP64Latency       Parameter `json:"fp64_latency" range:"1 10000"`        // until the scoreboard falls, as are the next four
	XULatency         Parameter `json:"xu_latency" range:"1 10000"`          // MUFU
	ConstantLatency   Parameter `json:"constant_latency" range:"1 10000"`    // LDC
	SpecialLatency    Parameter `json:"special_latency" range:"1 10000"`     // S2R
	CollectiveLatency Parameter `json:"collective_latency" range:"1 10000"`  // REDUX and the like
	BranchCycles      Parameter `json:"branch_cycles" range:"0 10000"`       // a branch, beyond its stall
	DivergenceCycles  Parameter `json:"divergence_cycles" range:"0 10000"`   // what a branch adds after which other lanes run
	BarrierCycles     Parameter `json:"barrier_cycles" range:"0 10000"`      // a barrier, after the last arrival
	ConstantCycles    Parameter `json:"constant_cycles" range:"0 1000"`      // an SM's time for each address that the lanes of an LDC use
	BlockCycles       Parameter `json:"block_cycles" range:"0 100000"`       // from one block's start to the next on an SM
	BlockGapNS        Parameter `json:"block_gap_ns" range:"0 1e5"`          // from a block's end to the start of the one that takes its place
	BlockIntervalNS   Parameter `json:"block_interval_ns" range:"0 1e4"`     // from one block's start to the next on the whole card

	MemoryQueue            Parameter `json:"memory_queue" range:"1 64"`           // a sub-core's places in the queue to memory or a slow unit
	AddressCycles          Parameter `json:"address_cycles" range:"1 1000"`       // a sub-core's cycles for each access
	LSUCycles              Parameter `json:"lsu_cycles" range:"1 1000"`           // the SM's cycles for each access
	SharedReadLatency      Parameter `json:"shared_read_latency" range:"1 10000"` // until a shared access has read its registers
	GlobalReadLatency      Parameter `json:"global_read_latency" range:"1 10000"` // until a global access has read its registers
	SharedLatency          Parameter `json:"shared_latency" range:"1 10000"`      // one load of a pointer chase, as for L1, L2 and DRAM
	SharedSwapCycles       Parameter `json:"shared_swap_cycles" range:"1 1000"`   // each try of an atomic that shared memory does in a loop, as on floats
	L1Latency              Parameter `json:"l1_latency" range:"3 10000"`
	L1KiB                  Parameter `json:"l1_kib" range:"1 4096"` // L1 and shared memory together
	L1BytesPerCycle        Parameter `json:"l1_bytes_per_cycle" range:"4 128"`
	L1Misses               Parameter `json:"l1_misses" range:"1 4096"`                  // lines in flight
	LinkBytesPerCycle      Parameter `json:"link_bytes_per_cycle" range:"1 1024"`       // an SM's link to L2
	LinkWriteBytesPerCycle Parameter `json:"link_write_bytes_per_cycle" range:"1 1024"` // the same, for stores
	LeastStoreBytes        Parameter `json:"least_store_bytes" range:"32 128"`          // a store to a line takes the link and L2 as long as so many bytes

	SampleLanes       Parameter `json:"sample_lanes" range:"1 32"`          // lanes that get a sample, filtered or not
	TexelLanes        Parameter `json:"texel_lanes" range:"1 32"`           // lanes that get a texel with no sampler, as by tex1Dfetch or a surface
	TextureCycles     Parameter `json:"texture_cycles" range:"0 10000"`     // what the texture unit adds to the latency of L1
	ProductLatency    Parameter `json:"product_latency" range:"1 10000"`    // from the end of a wgmma's work to that of its wait
	BulkCycles        Parameter `json:"bulk_cycles" range:"0 10000"`        // what the engine adds to the latency of a bulk or tensor copy
	PeerCycles        Parameter `json:"peer_cycles" range:"0 10000"`        // what the way to another block of the cluster adds to an access
	PeerBytesPerCycle Parameter `json:"peer_bytes_per_cycle" range:"1 128"` // an SM's accesses to other blocks

	L2KiB              Parameter `json:"l2_kib" range:"16 1048576"` // for the whole card, as are the rates
	L2Latency          Parameter `json:"l2_latency" range:"3 100000"`
	L2FarCycles        Parameter `json:"l2_far_cycles" range:"0 100000"`          // extra latency of a hit in the far half; 0 if L2 is not split
	L2BytesPerCycle    Parameter `json:"l2_bytes_per_cycle" range:"1 100000"`     // achieved, not peak
	L2FarBytesPerCycle Parameter `json:"l2_far_bytes_per_cycle" range:"1 100000"` // of hits in the far half
	L2WritePercent     Parameter `json:"l2_write_percent" range:"1 1000"`         // the rate of stores against that of loads, beside which they go
	PartialWriteCost   Parameter `json:"partial_write_cost" range:"1 100"`        // of storing part of a sector, where a whole one costs 1
	AtomicCycles       Parameter `json:"atomic_cycles" range:"0.1 1000"`          // each of the atomics that meet on one word
	FloatAtomicCycles  Parameter `json:"float_atomic_cycles" range:"0.1 1000"`    // the same, for floats
	AtomicSectorCycles Parameter `json:"atomic_sector_cycles" range:"0 1000"`     // each further sector of an atomic in the same line
	AtomicUnitBytes    Parameter `json:"atomic_unit_bytes" range:"128 4096"`      // neighbours whose atomics take turns at one unit
	DRAMLatency        Parameter `json:"dram_latency" range:"3 100000"`
	DRAMGBps           Parameter `json:"dram_gbps" range:"1 100000"`     // achieved by reads alone, not peak
	DRAMMixPercent     Parameter `json:"dram_mix_percent" range:"0 400"` // how much longer equal reads and writes take
	DRAMOpenBytes      Parameter `json:"dram_open_bytes" range:"32 512"` // a visit to a page takes at least as long as so many bytes
	DRAMQueueNS        Parameter `json:"dram_queue_ns" range:"0 1e4"`    // the mean wait for a busy bank, at full load

	DoorbellNS    Parameter `json:"doorbell_ns" range:"0 1e6"` // the front end's costs, down to CopyNS
	FetchNS       Parameter `json:"fetch_ns" range:"0 1e6"`    // each ring entry
	MethodNS      Parameter `json:"method_ns" range:"0 1e6"`
	SemaphoreNS   Parameter `json:"semaphore_ns" range:"0 1e6"`
	WaitIdleNS    Parameter `json:"wait_idle_ns" range:"0 1e6"`
	LaunchNS      Parameter `json:"launch_ns" range:"0 1e6"`
	CopyNS        Parameter `json:"copy_ns" range:"0 1e6"`
	PCIeGBps      Parameter `json:"pcie_gbps" range:"0.1 10000"`
	PCIeLatencyNS Parameter `json:"pcie_latency_ns" range:"0 1e6"`
	SliceNS       Parameter `json:"slice_ns" range:"1e4 1e9"` // a context's time slice
	SwitchNS      Parameter `json:"switch_ns" range:"0 1e8"`  // the switch between two contexts
}

// All yields each parameter under its name in the file.
func (t *Timing) All() iter.Seq2[string, *Parameter] {
	return func(yield func(string, *Parameter) bool) {
		for field, value := range reflect.ValueOf(t).Elem().Fields() {
			if !yield(field.Tag.Get("json"), value.Addr().Interface().(*Parameter)) {
				return
			}
		}
	}
}

// Check refuses parameters that are out of range or do not say where they come from.
func (t *Timing) Check() error {
	for field, value := range reflect.ValueOf(t).Elem().Fields() {
		var least, most float64
		if _, err := fmt.Sscan(field.Tag.Get("range"), &least, &most); err != nil {
			return err
		}
		switch name, p := field.Tag.Get("json"), value.Interface().(Parameter); {
		case !(p.Value >= least && p.Value <= most):
			return fmt.Errorf("%q must be %g to %g, not %g", name, least, most, p.Value)
		case p.Origin != Measured && p.Origin != Published && p.Origin != Guessed:
			return fmt.Errorf("%q: the origin must be measured, published or guessed, not %q", name, p.Origin)
		case p.Origin == Published && p.Source == "":
			return fmt.Errorf("%q is published, and so needs a source", name)
		}
	}
	if t.L1Latency.Value > t.L2Latency.Value || t.L2Latency.Value > t.DRAMLatency.Value {
		return errors.New(`"l1_latency", "l2_latency" and "dram_latency" count from the load, ` +
			`so each must be at least the one before`)
	}
	return nil
}
