package sched_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/internal/illegal"
	"github.com/doorbell/doorbell/internal/sasstest"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/asm"
	"github.com/doorbell/doorbell/sass/cubin"
	"github.com/doorbell/doorbell/sass/sched"
)

var (
	policies = []sched.Policy{sched.Conservative, sched.Tight, sched.Reorder}
	archs    = sass.Archs()
)

// schedule assembles code and returns its listing, one instruction between each pair of semicolons.
func schedule(t *testing.T, code string, policy sched.Policy) string {
	t.Helper()
	modules, err := asm.AssembleAll("test.sass", []byte(".target sm_86\n.kernel k\n"+code), policy)
	if err != nil {
		t.Fatal(err)
	}
	if faults, err := hazard.Verify(modules[0]); len(faults) > 0 {
		t.Errorf("%s: %v, %v", code, faults, err)
	}
	var text bytes.Buffer
	if err := asm.Disassemble(&text, modules[0]); err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, match := range regexp.MustCompile(`\*/ (.*) ;`).FindAllStringSubmatch(text.String(), -1) {
		lines = append(lines, match[1])
	}
	return strings.Join(lines, "; ")
}

func TestSchedules(t *testing.T) {
	for _, c := range []struct {
		name       string
		policy     sched.Policy
		code, want string
	}{
		{"least stalls", sched.Tight, "FADD R0, R1, R2; FADD R3, R4, R5; FMUL R6, R0, R0",
			"FADD R0, R1, R2 {stall=1}; FADD R3, R4, R5 {stall=3 yield}; FMUL R6, R0, R0 {stall=1}"},
		{"reuse", sched.Tight, "FMUL R0, R1, R2; FMUL R3, R1, R4",
			"FMUL R0, R1.reuse, R2 {stall=1}; FMUL R3, R1, R4 {stall=1}"},
		{"a scoreboard is free again after its wait", sched.Tight, "LDS R0, [R1]; LDS R2, [R0]; MOV R3, R2",
			"LDS R0, [R1] {stall=2 wr=0}; LDS R2, [R0] {stall=2 wr=0 wait=0}; MOV R3, R2 {stall=1 wait=0}"},
		{"in turn", sched.Conservative, "LDS R0, [R1]; STS [R1], R0; MOV R0, RZ",
			"LDS R0, [R1] {stall=2 wr=0 rd=1}; STS [R1], R0 {stall=2 rd=2 wait=0}; MOV R0, RZ {stall=4 wait=2}"},
		{"WAR round a loop", sched.Tight, "top: MOV R0, R2; STS [R1], R0; @P0 BRA top; EXIT",
			"MOV R0, R2 {stall=5 yield wait=0}; STS [R1], R0 {stall=1 rd=0}; @P0 BRA `(.L0) {stall=5}; EXIT {stall=5}"},
		{"padding moves a label", sched.Tight, "HMMA.16816.F32 R0, R4, R8, R0; l: FADD R0, R0, R0; @P0 BRA l; EXIT",
			"HMMA.16816.F32 R0, R4, R8, R0 {stall=15 yield}; NOP {stall=9 yield}; " +
				"FADD R0, R0, R0 {stall=1}; @P0 BRA `(.L20) {stall=5}; EXIT {stall=5}"},
		{"written words stay", sched.Tight, "LDS R0, [R1]; MOV R2, R0 {stall=1}; MOV R3, R2",
			"LDS R0, [R1] {stall=2 wr=0}; NOP {stall=1 yield wait=0}; " +
				"MOV R2, R0 {stall=1}; NOP {stall=3 yield}; MOV R3, R2 {stall=1}"},
		{"loads rise", sched.Reorder, "LDL R0, [R1]; MOV R2, R0; LDL R3, [R1+0x4]; MOV R4, R3",
			"LDL R0, [R1] {stall=1 wr=0}; LDL R3, [R1+0x4] {stall=1 wr=1}; " +
				"MOV R2, R0 {stall=1 wait=0}; MOV R4, R3 {stall=1 wait=1}"},
		{"but not past a store", sched.Reorder, "STL [R2], R0; LDL R3, [R1]; MOV R4, R3",
			"STL [R2], R0 {stall=1}; LDL R3, [R1] {stall=2 wr=0}; MOV R4, R3 {stall=1 wait=0}"},
		{"nor past a clock", sched.Reorder, "CS2R R6, SR_CLOCKLO; LDL R3, [R1]; MOV R4, R3",
			"CS2R R6, SR_CLOCKLO {stall=1}; LDL R3, [R1] {stall=2 wr=0}; MOV R4, R3 {stall=1 wait=0}"},
	} {
		if got := schedule(t, c.code, c.policy); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestUnknownWordsAreRefused(t *testing.T) {
	const source = ".target sm_86\n.kernel k\n.word 0xdeadbeefdeadbeefdeadbeefdeadbfff\nEXIT"
	m, err := asm.Assemble("test.sass", []byte(source))
	if err != nil {
		t.Fatal(err)
	}
	if err := sched.Module(m, sched.Tight); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

// Any instructions of the table, on few registers and with branches anywhere, get a schedule that verifies.
func TestAnyProgramVerifies(t *testing.T) {
	programs := 200
	if os.Getenv("DOORBELL_LONG") == "1" {
		programs = 20_000
	}
	for seed := range programs {
		arch := archs[seed%len(archs)]
		original := randomProgram(arch, uint64(seed), 1+seed%151)
		for _, policy := range policies {
			f := &cubin.Function{Symbol: cubin.Symbol{Name: "k"}, Kernel: true}
			f.Section = &cubin.Section{Owner: f, Data: original, Size: uint64(len(original))}
			m := &cubin.Module{Functions: []*cubin.Function{f}, Sections: []*cubin.Section{f.Section}}
			m.Arch = arch
			if err := sched.Module(m, policy); err != nil {
				t.Fatalf("seed %d, %v: %v", seed, policy, err)
			}
			faults, err := hazard.Verify(m)
			// No control word stands in for a wait or a fence of wgmma, which a random program lacks.
			faults = slices.DeleteFunc(faults, func(f *hw.Fault) bool { return strings.Contains(f.Detail, "(wgmma.") })
			if len(faults) > 0 || err != nil {
				t.Fatalf("seed %d, %v: %v, %v", seed, policy, faults, err)
			}
			for _, in := range flow.Decode(nil, arch, f.Code()) {
				if c := in.Control; !c.Yield && (c.Stall == 0 || c.Stall > 11) || c.Yield && c.Reuse != 0 {
					t.Fatalf("seed %d, %v: %v is not a legal control word", seed, policy, c)
				}
			}
		}
	}
}

// census sums the stalls of m, and counts its instructions by opcode, NOPs aside.
func census(m *cubin.Module) (stalls int, ops [sass.NumOps]int) {
	for _, f := range m.Functions {
		for _, in := range flow.Decode(nil, m.Arch, f.Code()) {
			stalls += int(in.Control.Stall)
			ops[in.Op]++
		}
	}
	ops[sass.NOP] = 0
	return stalls, ops
}

// reschedule tries each policy on a file, and returns ptxas's stalls and Tight's.
func reschedule(t *testing.T, path string, arch hw.Arch) (theirs, ours int) {
	theirs, want := census(sasstest.Load(t, path, arch))
	for _, policy := range policies {
		m := sasstest.Load(t, path, arch)
		if err := sched.Module(m, policy); err != nil {
			t.Fatalf("%s, %v, %v: %v", path, arch, policy, err)
		}
		if faults, err := hazard.Verify(m); len(faults) > 0 || err != nil {
			t.Errorf("%s, %v, %v: %v, %v", path, arch, policy, faults[:min(len(faults), 1)], err)
		}
		stalls, ops := census(m)
		if ops != want {
			t.Errorf("%s, %v, %v: the instructions changed", path, arch, policy)
		}
		if policy == sched.Tight {
			ours = stalls
		}
	}
	if ours*100 > theirs*105 {
		t.Errorf("%s, %v: %d stalls, and ptxas has %d", path, arch, ours, theirs)
	}
	return theirs, ours
}

func TestCompiledKernels(t *testing.T) {
	paths, _ := filepath.Glob("../../conformance/kernels/cuda/*.fatbin")
	if len(paths) == 0 {
		t.Fatal("no test kernels")
	}
	for i, path := range paths {
		for k, arch := range sasstest.Covered(t, path, archs) {
			if !testing.Short() || (i+k)%len(archs) == 0 {
				reschedule(t, path, arch)
			}
		}
	}
}

func TestOracleCorpus(t *testing.T) {
	for _, arch := range archs {
		var theirs, ours int
		for _, c := range sasstest.Corpus(t, arch) {
			a, b := reschedule(t, c.Path, arch)
			if !strings.HasSuffix(c.Name, "-G") { // ptxas does not try to schedule a debug build well.
				theirs, ours = theirs+a, ours+b
			}
		}
		t.Logf("%v: summed stalls are %.3f of ptxas's", arch, float64(ours)/float64(theirs))
	}
}

func BenchmarkModule(b *testing.B) {
	for _, policy := range policies {
		b.Run(policy.String(), func(b *testing.B) {
			m := sasstest.Load(b, "../../conformance/kernels/cuda/dense.fatbin", hw.SM86)
			_, ops := census(m)
			instructions := 0
			for n := range slices.Values(ops[:]) {
				instructions += n
			}
			for b.Loop() {
				if err := sched.Module(m, policy); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(instructions*b.N)/b.Elapsed().Seconds(), "inst/s")
		})
	}
}

func randomProgram(arch hw.Arch, seed uint64, length int) (code []byte) {
	r := rand.New(rand.NewPCG(seed, 0))
	forms := sass.Forms(arch)
	branch, _ := sass.Parse(arch, "@P0 BRA 0x0")
	for len(code) < length*sass.WordSize {
		in := forms[r.IntN(len(forms))].Random(r)
		if r.IntN(10) == 0 {
			in = branch
			in.Guard.Reg = uint8(r.IntN(8))
		} else if t, _ := flow.TransferOf(&in); t != flow.FallThrough {
			continue
		}
		if target := in.Target(); target != nil {
			target.SetAddress(int64(len(code)), int64(r.IntN(length)*sass.WordSize))
		}
		for _, operands := range [][]sass.Operand{in.Dst(), in.Src()} {
			for i := range operands {
				if o := &operands[i]; o.Reg != sass.Zero && (o.Kind == sass.GPR || o.Kind == sass.UR || o.Kind == sass.Mem) {
					o.Reg %= 16
				}
			}
		}
		if w, err := in.Encode(); err == nil && illegal.Fault(&in) == nil {
			code = w.Append(code)
		}
	}
	return code
}
