package programs

import (
	"errors"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/precedent"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/asm"
	"github.com/doorbell/doorbell/sass/hazard"
	"github.com/doorbell/doorbell/sass/sched"
	"github.com/doorbell/doorbell/sim"
)

// everyStatement writes each template with each kind of operand, with and without a guard where it may have one.
func everyStatement(w *writer) {
	for _, xIs := range []byte("biu") {
		o := &operands{d: 0, a: 2, b: 4, c: 6, u: 1, v: 2, p: 1, q: 2, imm: 5, xIs: xIs}
		for _, t := range append(templates(w.arch), regular...) {
			o.emit(w, "", t.text)
		}
		for _, t := range templates(w.arch) {
			o.emit(w, "@!P0 ", t.text)
		}
		for _, t := range uniformTemplates {
			o.emit(w, "", t.text)
		}
		for _, c := range collectives {
			o.emit(w, "", c.text)
		}
	}
	loop(0, 0, branch(1, condition{}, sequence(nil), sequence(nil)), &condition{want: true}).emit(w)
}

// Random programs go to cards as they are.
func TestEveryStatementHasAPrecedent(t *testing.T) {
	archs := sass.Archs()
	if testing.Short() {
		archs = []hw.Arch{hw.SM86}
	}
	for _, arch := range archs {
		f := &frame{arch: arch, blocks: 1, threads: maxThreads}
		modules, err := asm.AssembleAll("all.sass", []byte(f.source(everyStatement)), sched.Tight)
		if err != nil {
			t.Fatal(err)
		}
		if err := precedent.Check(arch, modules[0].Kernels()[0].Code()); err != nil {
			t.Errorf("%v: %v", arch, err)
		}
	}
}

// A card faults on such an instruction even if its guard is false.
func TestAnIllegalInstructionIsNeverGreen(t *testing.T) {
	f := &frame{arch: hw.SM90, blocks: 1, threads: maxThreads, start: make([]record, maxThreads)}
	c := f.launch()
	c.Source = f.source(func(w *writer) { w.linef("@!PT HFMA2.BF16_V2.SAT R8, R9, R10, R11") })
	modules, err := asm.AssembleAll("illegal.sass", []byte(c.Source), sched.Tight)
	if err != nil {
		t.Fatal(err)
	}
	if faults, err := hazard.Verify(modules[0]); err != nil || len(faults) != 1 || !errors.Is(faults[0], hw.ErrTrap) {
		t.Errorf("the verifier gives %v and %v", faults, err)
	}
	for _, mode := range []sim.Mode{sim.Fast, sim.Checked, sim.Timed} {
		model, _ := sim.ModelFor(hw.SM90)
		device, err := sim.Open(sim.Options{Model: model, Mode: mode})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := c.Run(t.Context(), device, false, nil); !errors.Is(err, hw.ErrTrap) {
			t.Errorf("%v mode gives %v", mode, err)
		}
		_ = device.Close() // It repeats the fault.
	}
}
