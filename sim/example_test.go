package sim_test

import (
	"context"
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim"
)

// A Device takes the bytes that a card takes. Package plan builds them for whole programs.
func ExampleOpen() {
	ctx := context.Background()
	dev := must(sim.Open(sim.Options{Model: must(sim.LoadModel("h100"))}))
	defer dev.Close()
	page := must(dev.Reserve(4096, hw.CommandZone))
	view := must(dev.Map(page, hw.HostMemory))
	semaphore, text := page.Base+1024, page.Base+2048

	var p hw.Push
	p.Reset(view)
	p.Inline(text, []byte("ding "))
	p.Copy(text+5, text, 4)
	p.Release(semaphore, 1)
	entry := must(hw.NewRingEntry(hw.Range{Base: page.Base, Size: uint64(p.Len())}))

	err := must(dev.OpenChannel(hw.ComputeChannel)).Submit(ctx, []hw.RingEntry{entry})
	if err == nil {
		err = dev.Wait(ctx, semaphore, 1)
	}
	fmt.Println(string(view[2048:2057]), err)
	// Output: ding ding <nil>
}
