package fp

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// The recordings are from north-numerical-computing/MATLAB-tensor-core: rows of `a... | b... | c | d` as FP32 bits.
func TestTensorMatchesCards(t *testing.T) {
	dir := os.Getenv("DOORBELL_TESTDATA")
	if dir == "" {
		t.Skip("DOORBELL_TESTDATA does not name the folder of card recordings")
	}
	for card, sm := range map[string]int{"a100": 80, "a2": 86, "ada": 89, "h100": 90} {
		for name, in := range map[string]Format{"fp16": F16, "bf16": BF16, "tf32": TF32} {
			text, err := os.ReadFile(filepath.Join(dir, "tensor", card+"-"+name+".txt"))
			if err != nil {
				t.Fatal(err)
			}
			for row := range strings.Lines(string(text)) {
				parts := strings.Split(row, "|")
				got := NewTensor(sm, in, in, F32).Dot(words(t, parts[0], in), words(t, parts[1], in), words(t, parts[2], F32)[0])
				if want := words(t, parts[3], F32)[0]; got != want {
					t.Fatalf("%s %s: got %08x for %s", card, name, got, row)
				}
			}
		}
	}
}

func words(t *testing.T, text string, f Format) (out []uint32) {
	t.Helper()
	for word := range strings.FieldsSeq(text) {
		x, err := strconv.ParseUint(word, 16, 32)
		if err != nil {
			t.Fatal(err)
		}
		out = append(out, uint32(Convert(f, F32, x, Zero)))
	}
	return out
}
