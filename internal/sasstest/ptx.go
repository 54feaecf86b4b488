package sasstest

import (
	_ "embed"
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/hw"
)

//go:embed cuda/instructions.txt
var instructionList string

var (
	alternatives = regexp.MustCompile(`<([^<>]*)>`)
	placeholder  = regexp.MustCompile(`[$#][phrdfgixy]`)
)

// expand returns one line for each combination of the <a,b> alternatives in line.
func expand(line string) []string {
	at := alternatives.FindStringSubmatchIndex(line)
	if at == nil {
		return []string{line}
	}
	var lines []string
	for choice := range strings.SplitSeq(line[at[2]:at[3]], ",") {
		lines = append(lines, expand(line[:at[0]]+choice+line[at[1]:])...)
	}
	return lines
}

// registerTypes gives the PTX type of each placeholder letter.
var registerTypes = map[byte]string{
	'p': "pred", 'h': "b16", 'r': "b32", 'd': "b64", 'f': "f32", 'g': "f64", 'i': "b32", 'x': "b32", 'y': "b32",
}

// signedTypes gives the arithmetic type of each placeholder letter whose sources can have a sign.
var signedTypes = map[byte]string{'f': "f32", 'g': "f64", 'i': "s32", 'x': "f16x2", 'y': "bf16x2"}

// A sourcing says where an instruction's sources come from.
type sourcing struct {
	spaces []string // The sources take these in turn.
	signs  []string // These operations are applied to each source that can have a sign.
	// perBlock mixes the block's index into each word from a parameter, which leads ptxas to a uniform register.
	perBlock bool
}

const ownMemory, parameters = "volatile.global", "param"

const (
	ptxHeader   = ".version 9.0\n.target %v\n.address_size 64\n.extern .shared .align 128 .b8 smem[];\n"
	kernelStart = ".visible .entry %s(.param .u64 data, .param .align 8 .b8 args[2048]) {\n" +
		".reg .b64 base, own;\n.reg .b32 t;\nld.param.u64 base, [data];\ncvta.to.global.u64 base, base;\n" +
		"mov.u32 t, %%tid.x;\nmad.wide.u32 own, t, 4096, base;\n"
)

// templates yields the lines of a list of instructions that arch has, with their numbers.
func templates(list string, arch hw.Arch) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for n, line := range strings.Split(list, "\n") {
			since, template, _ := strings.Cut(line, " ")
			if first, err := strconv.Atoi(since); err == nil && arch >= hw.Arch(first) && !yield(n+1, template) {
				return
			}
		}
	}
}

// instructionPTX writes a PTX module that uses every line of the instruction
// list that arch has. Each line comes twice, with sources loaded for each
// thread and with sources from parameters, so that ptxas also picks the
// constant and uniform forms.
func instructionPTX(arch hw.Arch) string {
	var b strings.Builder
	fmt.Fprintf(&b, ptxHeader, arch)
	for n, template := range templates(instructionList, arch) {
		for _, space := range []string{ownMemory, parameters} {
			fmt.Fprintf(&b, kernelStart, fmt.Sprintf("line%d_%c", n, space[0]))
			offset := 0
			for _, text := range expand(template) {
				writeInstruction(&b, text, sourcing{spaces: []string{space}}, &offset)
			}
			b.WriteString("ret;\n}\n")
		}
	}
	return b.String()
}

// writeInstruction writes text with a load before it for each $ source and a store after it for each # result.
func writeInstruction(b *strings.Builder, text string, sources sourcing, offset *int) {
	var after strings.Builder
	b.WriteString("{\n")
	count := 0
	text = placeholder.ReplaceAllStringFunc(text, func(p string) string {
		count++
		*offset = (*offset + 8) % 2048
		name, typ := fmt.Sprint("v", count), registerTypes[p[1]]
		from, space := "own", sources.spaces[count%len(sources.spaces)]
		if space == parameters {
			from = "args"
		}
		fmt.Fprintf(b, ".reg .%s %s;\n", typ, name)
		switch {
		case p == "$p":
			fmt.Fprintf(b, "ld.%s.b32 t, [%s+%d];\nsetp.gt.s32 %s, t, 5;\n", space, from, *offset, name)
		case p == "#p":
			fmt.Fprintf(&after, "@%s st.volatile.global.b32 [own+%d], 1;\n", name, *offset)
		case p[0] == '$':
			fmt.Fprintf(b, "ld.%s.%s %s, [%s+%d];\n", space, typ, name, from, *offset)
			if sources.perBlock && space == parameters && strings.HasSuffix(typ, "32") {
				fmt.Fprintf(b, "mov.u32 t, %%ctaid.x;\nxor.b32 %s, %[1]s, t;\n", name)
			}
			for _, sign := range sources.signs {
				if signed := signedTypes[p[1]]; signed != "" {
					fmt.Fprintf(b, "%s.%s %s, %[3]s;\n", sign, signed, name)
				}
			}
		default:
			fmt.Fprintf(&after, "st.volatile.global.%s [own+%d], %s;\n", typ, *offset, name)
		}
		return name
	})
	fmt.Fprintf(b, "%s;\n%s}\n", text, &after)
}
