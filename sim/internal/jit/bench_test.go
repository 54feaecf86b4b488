package jit

import (
	"math/rand/v2"
	"testing"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// BenchmarkGenerate times the making of code, for each primitive of the random programs.
func BenchmarkGenerate(b *testing.B) {
	if Best() == Portable {
		b.Skip("the host or the build has no machine code")
	}
	var programs []*vec.Program
	ops := 0
	for seed := range uint64(50) {
		p := randomProgram(rand.New(rand.NewPCG(seed, 0)), true, nil)
		programs, ops = append(programs, p), ops+len(p.Ops)
	}
	g := &New(Best()).generator
	b.ReportAllocs()
	for b.Loop() {
		for _, p := range programs {
			g.generate(p, true)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*ops), "ns/primitive")
}
