package sasstest

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/feature"
)

//go:embed cuda/qualifiers.txt
var qualifierList string

var (
	signedSource = regexp.MustCompile(`\$[fgixy]`)
	refusedLine  = regexp.MustCompile(`line (\d+); (error|fatal)`)
)

var (
	plainSourcings = []sourcing{
		{spaces: []string{ownMemory}},
		{spaces: []string{parameters}},
		{spaces: []string{ownMemory, parameters}, perBlock: true},
		{spaces: []string{parameters, ownMemory}, perBlock: true},
	}
	signedSourcings = []sourcing{
		{spaces: []string{ownMemory}, signs: []string{"abs", "neg"}},
		{spaces: []string{ownMemory, parameters}, signs: []string{"neg"}},
		{spaces: []string{parameters, ownMemory}, signs: []string{"abs"}},
	}
)

// Qualifiers compiles each combination of an instruction's qualifiers that ptxas takes, and returns the cubin's path.
func Qualifiers(arch hw.Arch) (string, error) {
	var instructions []string
	offset := 0
	for _, template := range templates(qualifierList, arch) {
		sourcings := plainSourcings
		if signedSource.MatchString(template) {
			sourcings = slices.Concat(plainSourcings, signedSourcings)
		}
		for _, text := range expand(template) {
			for _, sources := range sourcings {
				var b strings.Builder
				writeInstruction(&b, text, sources, &offset)
				instructions = append(instructions, strings.ReplaceAll(b.String(), "\n", " "))
			}
		}
	}
	target := arch.String()
	if arch.Has(feature.SpecificTarget) {
		target += "a"
	}
	lines := inKernels(target, instructions)
	for {
		path, err := Cached("qualifiers.ptx", []byte(strings.Join(lines, "\n")), "ptxas", "-arch="+target, "-o", "out")
		if err == nil || !dropRefused(lines, err) {
			return path, err
		}
	}
}

// inKernels gives a module's lines. Its kernels are short, since ptxas is slow on long ones.
func inKernels(target string, instructions []string) []string {
	const perKernel = 48
	lines := strings.Split(fmt.Sprintf(ptxHeader, target), "\n")
	for some := range slices.Chunk(instructions, perKernel) {
		lines = append(lines, strings.Split(fmt.Sprintf(kernelStart, fmt.Sprint("line", len(lines))), "\n")...)
		lines = append(append(lines, some...), "ret; }")
	}
	return lines
}

// dropRefused blanks the lines that ptxas's error names, and reports whether there were any.
func dropRefused(lines []string, refusal error) (dropped bool) {
	for _, match := range refusedLine.FindAllStringSubmatch(refusal.Error(), -1) {
		if n, err := strconv.Atoi(match[1]); err == nil && strings.HasPrefix(lines[n-1], "{") {
			lines[n-1], dropped = "", true
		}
	}
	return dropped
}
