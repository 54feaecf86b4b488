package doorbell_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/docs/examples"
	"github.com/doorbell/doorbell/docs/examples/saxpy"
	"github.com/doorbell/doorbell/hw"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func Example() {
	ctx := context.Background()
	dev := must(doorbell.Open("sim")) // "nv" is a card, and "" asks $DOORBELL_DEVICE
	defer dev.Close()
	module := must(dev.Load(ctx, examples.Saxpy))
	x := must(doorbell.Upload(ctx, dev, []float32{1, 2, 3}))
	y := must(doorbell.Upload(ctx, dev, []float32{10, 20, 30}))
	check(dev.Launch(ctx, must(module.Kernel("saxpy")), doorbell.Cover(3, 256),
		doorbell.Value(int32(3)), doorbell.Value(float32(2)), x.Arg(), y.Arg()))
	fmt.Println(must(y.Download(ctx, dev)))
	// Output: [12 24 36]
}

// Package saxpy was written by doorbell gen.
func Example_generatedBindings() {
	ctx := context.Background()
	dev := must(doorbell.Open("sim:h100"))
	defer dev.Close()
	x := must(doorbell.Upload(ctx, dev, []float32{1, 2, 3}))
	check(saxpy.Saxpy(ctx, dev, doorbell.Cover(3, 256), 3, 0.5, x, x))
	fmt.Println(must(x.Download(ctx, dev)))
	// Output: [1.5 3 4.5]
}

func ExampleStream() {
	ctx := context.Background()
	dev := must(doorbell.Open("sim"))
	defer dev.Close()
	x, result := must(doorbell.Upload(ctx, dev, []float32{1, 2})), must(doorbell.AllocHost[float32](ctx, dev, 2))
	start := must(dev.Event(ctx))
	check(saxpy.Saxpy(ctx, dev, doorbell.Cover(2, 32), 2, 9, x, x))
	end := must(dev.Event(ctx))

	copier := must(dev.NewStream())
	check(copier.After(ctx, end.Fence))
	check(result.CopyFrom(ctx, copier, x))
	check(x.Free()) // safe while the copy is in flight
	check(copier.Synchronize(ctx))
	fmt.Println(result.Host(), must(end.Since(ctx, start)) > 0)
	// Output: [10 20] true
}

func ExampleGraph() {
	ctx := context.Background()
	dev := must(doorbell.Open("sim"))
	defer dev.Close()
	x := must(doorbell.Upload(ctx, dev, []float32{1}))
	double := must(dev.Record(ctx, func(s *doorbell.Stream) error {
		return saxpy.Saxpy(ctx, s, doorbell.Cover(1, 32), 1, 1, x, x)
	}))
	defer double.Close()
	for range 10 {
		must(double.Replay(ctx, dev))
	}
	fmt.Println(must(x.Download(ctx, dev)))
	// Output: [1024]
}

func ExampleFault() {
	ctx := context.Background()
	dev := must(doorbell.Open("sim"))
	defer dev.Close()
	x := must(doorbell.Upload(ctx, dev, []float32{1, 2, 3}))
	check(saxpy.Saxpy(ctx, dev, doorbell.Cover(4, 32), 4, 1, x, x)) // one element too many
	err := dev.Synchronize(ctx)
	if fault, ok := errors.AsType[*doorbell.Fault](err); ok {
		fmt.Println(errors.Is(err, hw.ErrOutOfBounds), fault.Site.Kernel, fault.Site.Thread)
	}
	// Output: true saxpy (3,0,0)
}
