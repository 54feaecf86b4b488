package sim_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

// outcomeOf runs a kernel twice, with its second buffer unwritten at first if fresh, and words all that this leaves.
func outcomeOf(t *testing.T, m *plan.Module, kernel string, shape plan.Shape, o sim.Options, fresh bool) string {
	t.Helper()
	const bytes = 1 << 20
	ctx, d := t.Context(), must(sim.Open(o))
	defer d.Close()
	builder := plan.New(m)
	a, b := builder.Buffer("a", bytes), builder.Buffer("b", bytes)
	builder.Launch(kernel, shape, a.Arg(), b.Arg())
	p := must(builder.Compile(ctx, d, plan.Options{Exclusive: true}))
	words, memory := "", make([]byte, 2*bytes)
	for range 2 {
		err := p.Fill(ctx, a, plan.Value(int32(0)))
		if !fresh {
			err = errors.Join(err, p.Fill(ctx, b, plan.Value(int32(0))))
		}
		fresh = false
		result, fault := p.Run(ctx)
		err = errors.Join(err, fault, p.Read(ctx, a, memory[:bytes]), p.Read(ctx, b, memory[bytes:]))
		words += fmt.Sprintf("%v\n%smemory %#x\n", err, list(result.Findings), crc32.ChecksumIEEE(memory))
		for _, launch := range result.Launches {
			words += fmt.Sprintln(launch.WarpInstructions, "instructions")
		}
	}
	return words
}

// Compiled kernels with races, atomics, locks and barriers of the whole grid leave the same for any number of workers.
func TestWorkersChangeNothing(t *testing.T) {
	resident := plan.Shape{Grid: hw.Dim3{X: 24}, Block: hw.Dim3{X: 128}}
	seed := uint64(0)
	for _, c := range []struct {
		module  *plan.Module
		shape   plan.Shape
		kernels []string
	}{
		{late(), manyBlocks, []string{
			"update_across_blocks_bug", "read_counter_ok", "address_by_data_bug", "plain_copy_ok", "scattered_update_ok",
			"optional_wait_ok", "hash_insert_bug", "equal_flags_ok", "barriers_out_of_step_bug", "unfenced_unlock_bug",
		}},
		{pairs(), resident, []string{"grid_sync_ok", "grid_sync_bug", "lock_fence_bug", "last_block_fence_bug"}},
		{patterns(), plan.Cover(1<<16, 256), []string{"columns", "scatter_in_place", "bytes", "red_black"}},
	} {
		for i, kernel := range c.kernels {
			if i > 0 && testing.Short() || i > 5 && os.Getenv("DOORBELL_LONG") != "1" {
				break
			}
			for range seeds() {
				seed++
				o, fresh := sim.Options{Mode: sim.Checked, Seed: seed / 2 * (seed % 2), Workers: 1}, seed%3 == 1
				one := outcomeOf(t, c.module, kernel, c.shape, o, fresh)
				for _, o.Workers = range []int{2, 16} {
					if many := outcomeOf(t, c.module, kernel, c.shape, o, fresh); many != one {
						t.Fatalf("%s, seed %d: one worker gave\n%sand %d gave\n%s", kernel, o.Seed, one, o.Workers, many)
					}
				}
			}
		}
	}
}
