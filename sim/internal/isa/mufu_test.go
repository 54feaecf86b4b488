package isa

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// mufu gives a function that applies one of MUFU's to a row.
func mufu(t *testing.T, name sass.Mod) func(vec.Row) vec.Row {
	t.Helper()
	body := func(l *lowering, in []vec.V) []vec.V { return []vec.V{singleFunctions[name](l, in[0])} }
	code := newRoutine(1, body).code()
	m, rows := vec.NewMachine(nil), []vec.Row{{vec.AllLanes}, {}, {}}
	m.Frames = vec.FrameAt(rows)
	return func(x vec.Row) vec.Row {
		rows[1] = x
		if err := code.Run(m, 1); err != nil {
			t.Fatal(err)
		}
		return rows[2]
	}
}

// The bounds are the largest errors of real cards, as pantheonsim's authors measured them.
// Negating EX2's input adds 0.7 ulp, and cutting LG2's result 1 ulp. A mistyped coefficient is likely to exceed one.
func TestMUFUIsAsCloseAsACard(t *testing.T) {
	step := uint32(2999)
	if os.Getenv("DOORBELL_LONG") == "1" {
		step = 7
	} else if testing.Short() {
		step *= 9
	}
	turns := func(f func(float64) float64) func(float64) float64 {
		return func(x float64) float64 { return f(2 * math.Pi * (x - math.Trunc(x))) }
	}
	for _, c := range []struct {
		name           sass.Mod
		truth          func(float64) float64
		from, to       float32
		ulps, absolute float64
	}{
		{mod.RCP, func(x float64) float64 { return 1 / x }, 0.25, 4, 0.98, 0},
		{mod.RSQ, func(x float64) float64 { return 1 / math.Sqrt(x) }, 0.25, 4, 1.52, 0},
		{mod.SQRT, math.Sqrt, 0.25, 4, 0.95, 0},
		{mod.EX2, math.Exp2, 0x1p-30, 128, 1.4, 0},
		{mod.EX2, math.Exp2, -0x1p-30, -126, 2.1, 0},
		{mod.LG2, math.Log2, 0x1p-126, 0x1p127, 1, 2.2e-7},
		{mod.SIN, turns(math.Sin), -0x1p-30, -0x1p26, 0, 3.4e-7},
		{mod.COS, turns(math.Cos), 0x1p-30, 0x1p26, 0, 3.4e-7},
		{mod.TANH, math.Tanh, -0x1p-30, -100, 0, 8e-6},
	} {
		f, worst := mufu(t, c.name), 0.0
		for x, end := math.Float32bits(c.from), math.Float32bits(c.to); x < end; x += vec.Lanes * step {
			var in vec.Row
			for i := range in {
				in[i] = min(x+uint32(i)*step, end-1)
			}
			for i, d := range f(in) {
				want := c.truth(float64(math.Float32frombits(in[i])))
				_, e := math.Frexp(want)
				worst = max(worst, math.Abs(float64(math.Float32frombits(d))-want)/(math.Ldexp(c.ulps, e-24)+c.absolute))
			}
		}
		t.Logf("%s: %.2f of the bound", c.name, worst)
		if !(worst <= 1) {
			t.Errorf("%s is out of bounds", c.name)
		}
	}
}

func TestMUFUCorners(t *testing.T) {
	const nan, inf, minus, subnormal = 0x7fffffff, vec.ExponentBits, signBit, 0x007fffff
	f := math.Float32bits
	for name, corners := range map[sass.Mod]map[uint32]uint32{
		mod.RCP:  {0: inf, minus | subnormal: minus | inf, inf: 0, f(-0x1p127): minus, f(4): f(0.25)},
		mod.RSQ:  {minus: minus | inf, subnormal: inf, inf: 0, f(-1): nan, f(16): f(0.25)},
		mod.SQRT: {minus: minus, minus | subnormal: minus, inf: inf, f(-1): nan},
		mod.EX2:  {0: f(1), f(128): inf, inf: inf, minus | inf: 0, f(-126): f(0x1p-126), f(-126.5): 0, f(10): f(1024)},
		mod.LG2: {f(1): 0, f(0.5): 0xbf7ffffe, f(8): f(3),
			minus: minus | inf, subnormal: minus | inf, inf: inf, f(-1): nan},
		mod.SIN:    {0: 0, minus | subnormal: minus, f(0.25): f(1), f(0.5): minus, f(0x1p24): 0, inf: nan},
		mod.COS:    {0: f(1), f(-0.5): f(-1), f(0x1p24): f(1), minus | inf: nan},
		mod.TANH:   {subnormal: subnormal, f(-0x1p-9): f(-0x1p-9), f(8): f(1), minus | inf: f(-1)},
		mod.RCP64H: {0x40080000: 0x3fd55555, minus | 1: 0xfff00000, 0x7ff00000: 0, 0x7fe00000: 0},
		mod.RSQ64H: {0x40100000: 0x3fe00000, 0: 0x7ff00000, 0xbff00000: nan},
	} {
		corners[0xfff80001] = nan
		function := mufu(t, name)
		for x, want := range corners {
			if got := function(vec.Row{x})[0]; got != want {
				t.Errorf("%s of %#x = %#x, want %#x", name, x, got, want)
			}
		}
	}
}

// The file has a line of inputs, and then one line of results for each PTX function. N is a NaN.
func TestMUFUMatchesAnA100(t *testing.T) {
	dir := os.Getenv("DOORBELL_TESTDATA")
	if dir == "" {
		t.Skip("DOORBELL_TESTDATA does not name the folder of card recordings")
	}
	text, err := os.ReadFile(filepath.Join(dir, "mufu-a100.txt"))
	if err != nil {
		t.Fatal(err)
	}
	recorded := map[string][]uint32{}
	for line := range strings.Lines(strings.ReplaceAll(string(text), " N", " 7fffffff")) {
		fields := strings.Fields(line)
		for i := 1; i < len(fields) && fields[0] != "#"; i++ {
			word, err := strconv.ParseUint(fields[i], 16, 32)
			if err != nil {
				t.Fatal(err)
			}
			recorded[fields[0]] = append(recorded[fields[0]], uint32(word))
		}
	}
	matched := 0
	for ptx, name := range map[string]sass.Mod{
		"ex2": mod.EX2, "lg2": mod.LG2, "rcp": mod.RCP, "rsqrt": mod.RSQ,
		"sqrt": mod.SQRT, "sin": mod.SIN, "cos": mod.COS, "tanh": mod.TANH,
	} {
		function := mufu(t, name)
		for i, want := range recorded[ptx] {
			x := recorded["in"][i]
			if name == mod.SIN || name == mod.COS { // ptxas converts radians to turns first.
				x = fp.Mul32(x, math.Float32bits(1/(2*math.Pi)), fp.Zero)
			}
			if got := function(vec.Row{x})[0]; got != want {
				t.Errorf("%s of %#x = %#x, want %#x", ptx, recorded["in"][i], got, want)
			}
			matched++
		}
	}
	if matched != 320 {
		t.Errorf("the file has %d results", matched)
	}
}

// The checksums come from a separate, scalar transcription of the published rule, and not from a card.
func TestMUFUFollowsThePublishedRule(t *testing.T) {
	for name, want := range map[sass.Mod]uint32{
		mod.RCP: 0x25fd846a, mod.RSQ: 0x195e48ce, mod.SQRT: 0x1c2a3922, mod.EX2: 0x27b03ca1, mod.LG2: 0x44314b03,
		mod.SIN: 0x43aa0be2, mod.COS: 0xfdaa6159, mod.TANH: 0x945b7034, mod.RCP64H: 0x11456567, mod.RSQ64H: 0xc406125d,
	} {
		function, sum := mufu(t, name), crc32.NewIEEE()
		for first := uint32(0); first < 1<<16; first += vec.Lanes {
			var in vec.Row
			for i := range in {
				in[i] = (first + uint32(i)) * 0x9e3779b1
				if i%2 == 1 { // Half of the inputs lie between 2^-11 and 2^5, where no function is flat.
					in[i] = in[i]&0x87ffffff + 116<<23
				}
			}
			if err := binary.Write(sum, binary.LittleEndian, function(in)); err != nil {
				t.Fatal(err)
			}
		}
		if sum.Sum32() != want {
			t.Errorf("%s has the checksum %#08x, want %#08x", name, sum.Sum32(), want)
		}
	}
}
