package sasstest

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/hw"
)

var (
	// unmixable lines need operands that a random register cannot give, or become calls.
	unmixable = regexp.MustCompile(`tex\.|txq|sust|tensor|cluster|griddep|m8n8k4\.row\.col\.f16`)
	// Lines that match lengthy are drawn less often, since they hide the stalls around them.
	lengthy = regexp.MustCompile(`\[|div|sync|bar|fence|%`)
)

// MixedPTX writes kernels, not meant to run, that chain random lines of the instruction list.
// Each result feeds another instruction at once, so ptxas's control words show the least that each pair needs.
func MixedPTX(arch hw.Arch, kernels int, rng *rand.Rand) string {
	var all, quick [][]string
	for _, template := range templates(instructionList, arch) {
		if unmixable.MatchString(template) {
			continue
		}
		all = append(all, expand(template))
		if !lengthy.MatchString(template) {
			quick = append(quick, all[len(all)-1])
		}
	}
	m := mixer{rng: rng}
	fmt.Fprintf(&m, ptxHeader, arch)
	for k := range kernels {
		var menu [][]string
		for _, from := range [][][]string{all, all, all, quick, quick, quick, quick, quick, quick, quick} {
			menu = append(menu, from[rng.IntN(len(from))])
		}
		m.kernel(k, append(menu, expand("setp.lt.and.<s32,f32,f16x2> #p|#p, $r, $r, $p"),
			[]string{"selp.b32 #r, $r, $r, $p", "or.pred #p, $p, $p", "mov.b32 #r, {$h,$h}",
				"mov.b32 {#h,#h}, $r", "mov.b64 #d, {$r,$r}", "mov.b64 {#r,#r}, $d"}))
	}
	return m.String()
}

type mixer struct {
	strings.Builder
	rng    *rand.Rand
	unread map[string][]int // by type, the results that nothing has used yet
}

const (
	mixedRegisters = 12 // of each type: more than any line has results
	mixedLines     = 60
)

var mixedTypes = []string{"b16", "b32", "b64"}

func (m *mixer) kernel(number int, menu [][]string) {
	fmt.Fprintf(m, kernelStart, fmt.Sprint("mixed", number))
	m.unread = map[string][]int{}
	uniformShare := m.rng.IntN(3)
	for i := range mixedRegisters {
		for _, typ := range mixedTypes {
			space, from := "global", "own"
			if m.rng.IntN(2) < uniformShare {
				space, from = "param", "args"
			}
			offset := 8 * m.rng.IntN(256)
			fmt.Fprintf(m, ".reg .%s %[1]s_%d; ld.%s.%[1]s %[1]s_%[2]d, [%[4]s+%d];\n", typ, i, space, from, offset)
		}
		fmt.Fprintf(m, ".reg .pred pred_%d; setp.gt.s32 pred_%[1]d, b32_%[1]d, 5;\n", i)
	}
	for range mixedLines {
		choices := menu[m.rng.IntN(len(menu))]
		m.line(choices[m.rng.IntN(len(choices))])
	}
	for i := range mixedRegisters {
		for j, typ := range mixedTypes {
			fmt.Fprintf(m, "@pred_%d st.global.%s [own+%d], %[2]s_%[1]d;\n", i, typ, 32*i+8*j)
		}
	}
	m.WriteString("ret;\n}\n")
}

func (m *mixer) line(text string) {
	results, written := m.rng.Perm(mixedRegisters), map[string][]int{}
	text = placeholder.ReplaceAllStringFunc(text, func(p string) string {
		typ, n := strings.Replace(registerTypes[p[1]], "f", "b", 1), m.rng.IntN(mixedRegisters)
		if unread := m.unread[typ]; p[0] == '#' {
			n = results[len(written[typ])%mixedRegisters]
			written[typ] = append(written[typ], n)
		} else if len(unread) > 0 {
			n, m.unread[typ] = unread[len(unread)-1], unread[:len(unread)-1]
		}
		return fmt.Sprint(typ, "_", n)
	})
	for typ, registers := range written {
		m.unread[typ] = slices.Concat(m.unread[typ], registers)
	}
	if !strings.Contains(text, ";") && m.rng.IntN(8) == 0 {
		text = fmt.Sprintf("@pred_%d %s", m.rng.IntN(mixedRegisters), text)
	}
	fmt.Fprintf(m, "{%s;}\n", text)
}
