package plan_test

import (
	"context"
	"fmt"
	"log"

	"github.com/doorbell/doorbell/docs/examples"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	device, err := sim.Open(sim.Options{})
	check(err)
	defer device.Close()
	module, err := plan.ParseModule("saxpy.fatbin", examples.Saxpy)
	check(err)

	b := plan.New(module)
	x, y := b.Buffer("x", 3*4), b.Buffer("y", 3*4)
	b.Fill(y, plan.Value(float32(1)))
	launch := b.Launch("saxpy", plan.Cover(3, 32), plan.Value(int32(3)), plan.Value(float32(0)), x.Arg(), y.Arg())
	p, err := b.Compile(ctx, device, plan.Options{})
	check(err)
	defer p.Close()

	check(p.Write(ctx, x, plan.AsBytes([]float32{1, 2, 3})))
	for _, a := range []float32{2, 10} {
		check(p.SetArg(ctx, launch, 1, plan.Value(a)))
		_, err := p.Run(ctx)
		check(err)
		result := make([]float32, 3)
		check(p.Read(ctx, y, plan.AsBytes(result)))
		fmt.Println(result)
	}
	// Output:
	// [3 5 7]
	// [11 21 31]
}
