package sass_test

import (
	"testing"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/sasstest"
)

func corpusLines(b *testing.B, arch hw.Arch) []sasstest.Line {
	var lines []sasstest.Line
	for _, c := range sasstest.Corpus(b, arch) {
		more, err := sasstest.Listing(c.Path)
		if err != nil {
			b.Fatal(err)
		}
		lines = append(lines, more...)
	}
	return lines
}

// BenchmarkDisassemble decodes and prints the sm_90 corpus, and times nvdisasm on the same words.
// The target is 10 x-nvdisasm.
func BenchmarkDisassemble(b *testing.B) {
	var words []sass.Word
	for _, l := range corpusLines(b, hw.SM90) {
		words = append(words, l.Word)
	}
	peer, err := sasstest.DisassemblyTime(hw.SM90, words)
	if err != nil {
		b.Fatal(err)
	}
	var in sass.Inst
	var text []byte
	for b.Loop() {
		text = text[:0]
		for i, w := range words {
			if err := in.Decode(hw.SM90, w); err != nil {
				b.Fatal(err)
			}
			text = append(in.AppendText(text, int64(i)*sass.WordSize), '\n')
		}
	}
	ours := b.Elapsed() / time.Duration(b.N)
	b.ReportMetric(float64(ours)/float64(len(words)), "ns/inst")
	b.ReportMetric(float64(peer)/float64(ours), "x-nvdisasm")
}

func BenchmarkParse(b *testing.B) {
	lines := corpusLines(b, hw.SM90)
	for i := 0; b.Loop(); i++ {
		l := &lines[i*7919%len(lines)]
		if _, _, err := (sass.Parser{Arch: l.Arch}).Parse(l.Text, l.PC); err != nil {
			b.Fatal(err)
		}
	}
}
