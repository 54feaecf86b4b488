package calibrate

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/sim"
)

func long() bool { return os.Getenv("DOORBELL_LONG") == "1" }

func load(t *testing.T, name string) sim.Model {
	t.Helper()
	m, err := sim.LoadModel(name)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func open(t *testing.T, m sim.Model) *sim.Device {
	t.Helper()
	device, err := sim.Open(sim.Options{Model: m, Mode: sim.Timed})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { device.Close() })
	return device
}

// invented differs from every built-in model in all that is measured, so nothing can be recovered by inheriting it.
const invented = `{"version": 1, "name": "invented", "arch": 86, "memory_mib": 4096,
"gpcs": 4, "tpcs_per_gpc": 4, "sms": 30, "clock_mhz": 1234, "fp32_clock_mhz": 1000, "tensor_clock_mhz": 900,
"timing": {"fp32_lanes": 32, "imad_lanes": 16, "alu_lanes": 32, "fp64_lanes": 8, "xu_lanes": 8,
"tensor_fmas": 256, "tensor_fmas_f32": 128,
"fp64_latency": 40, "xu_latency": 33, "shared_latency": 31, "l1_latency": 45, "l1_kib": 96, "l1_bytes_per_cycle": 32,
"l2_kib": 3072, "l2_latency": 180, "l2_far_cycles": 120, "l2_bytes_per_cycle": 700,
"dram_latency": 700, "dram_gbps": 300, "dram_mix_percent": 25, "dram_open_bytes": 192,
"dram_queue_ns": 120, "l2_write_percent": 70, "partial_write_cost": 3,
"atomic_cycles": 2, "float_atomic_cycles": 7, "atomic_sector_cycles": 4,
"shared_swap_cycles": 11, "block_gap_ns": 400, "block_interval_ns": 5,
"branch_cycles": 9, "divergence_cycles": 30, "barrier_cycles": 50, "constant_cycles": 5, "atomic_unit_bytes": 256,
"sample_lanes": 2, "texel_lanes": 4, "texture_cycles": 60,
"pcie_gbps": 12, "launch_ns": 2000, "wait_idle_ns": 500}}`

func measuredCount(arch hw.Arch) int {
	count := 41
	for has, more := range map[feature.Set]int{feature.Clusters: 2, feature.BulkCopies: 1, feature.WarpGroupProducts: 1} {
		if arch.Has(has) {
			count += more
		}
	}
	return count
}

// smallest has parameters that only add a little to a larger cost. They are found to within 5% of this much.
var smallest = map[string]float64{"dram_mix_percent": 25, "dram_queue_ns": 100}

func TestRecoversTheSimulatorsParameters(t *testing.T) {
	if testing.Short() {
		t.Skip("runs every microbenchmark")
	}
	path := filepath.Join(t.TempDir(), "model.json")
	write := func(text []byte) {
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write([]byte(invented))
	models := []sim.Model{load(t, path)}
	if long() {
		models = append(models, sim.Models()...)
	}
	for _, want := range models {
		t.Run(want.Name, func(t *testing.T) {
			measured, err := Model(t.Context(), open(t, want), "the simulator")
			if err != nil {
				t.Fatal(err)
			}
			text, err := json.Marshal(measured)
			if err != nil {
				t.Fatal(err)
			}
			write(text)
			got := load(t, path)
			if got.ClockMHz != want.ClockMHz {
				t.Errorf("measured %d MHz for %d", got.ClockMHz, want.ClockMHz)
			}
			loaded := [][2]uint32{{got.FP32ClockMHz, want.FP32ClockMHz}, {got.TensorClockMHz, want.TensorClockMHz}}
			for _, mhz := range loaded {
				if math.Abs(float64(mhz[0])-float64(mhz[1])) > 0.01*float64(mhz[1]) {
					t.Errorf("measured %d MHz under load for %d", mhz[0], mhz[1])
				}
			}
			values := map[string]float64{}
			count := 0
			worst := 0.0
			for name, p := range want.Timing.All() {
				values[name] = p.Value
			}
			for name, p := range got.Timing.All() {
				if p.Origin != sim.Measured {
					continue
				}
				off := math.Abs(p.Value-values[name]) / max(values[name], smallest[name], 1)
				count++
				worst = max(worst, off)
				if off > 0.05 {
					t.Errorf("%s: measured %g for %g", name, p.Value, values[name])
				}
			}
			t.Logf("worst error %.1f%%", 100*worst)
			if count != measuredCount(want.Arch) {
				t.Errorf("%d parameters were measured", count)
			}
		})
	}
}
