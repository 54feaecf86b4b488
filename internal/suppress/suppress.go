// Package suppress reads the entries with which a user hides findings, and matches them against sites.
package suppress

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/doorbell/doorbell/hw"
)

// An Entry hides the findings that have either side at one place.
type Entry struct {
	// Text is the entry as it was given.
	Text string

	kind        hw.FaultKind // or any
	everywhere  bool
	kernel      *regexp.Regexp
	pc          uint64
	hasPC       bool
	file        *regexp.Regexp // It is nil if the entry names a kernel.
	path        string         // It is the file as it was given.
	first, last int            // These bound the line.
}

var (
	sourceLines = regexp.MustCompile(`^(.*[^:]):(?:\*|(\d{1,9})(?:-(\d{1,9}))?)$`)
	sourceFile  = regexp.MustCompile(`(?i)^[^:]+\.(?:cu|cuh|h|hpp|cpp|cc|inl|py|sass)$`)
	kernelPC    = regexp.MustCompile(`^(.+)\+(\w+)$`)
	loneColon   = regexp.MustCompile(`(^|[^:]):([^:]|$)`)
	// pointerStars matches the stars of a pointer among template arguments, which are no pattern.
	pointerStars = regexp.MustCompile(`[\w>]\*+[,>)]`)
)

// kinds lists the kinds of finding. Those of the faults that stop the device cannot be suppressed.
var kinds = []hw.FaultKind{
	hw.ErrRace,
	hw.ErrMemoryModel, hw.ErrOverhang,
	hw.ErrUnwrittenRead,
	hw.ErrStale,
	hw.ErrBarrier,
	hw.ErrCollective,
	hw.ErrOutOfBounds,
}

// Parse reads [KIND:]KERNEL, [KIND:]KERNEL+PC, [KIND:]FILE or [KIND:]FILE:LINES.
// In a kernel or a file, * stands for any text. LINES is a number, a range such as 7-9, or *.
func Parse(text string) (Entry, error) {
	s := Entry{Text: text, last: math.MaxInt}
	where := strings.TrimSpace(text)
	prefix, rest, found := strings.Cut(where, ":")
	kind := hw.FaultKind(strings.ToLower(strings.TrimSpace(prefix)))
	if found && slices.Contains(kinds, kind) && !strings.HasPrefix(rest, ":") {
		s.kind, where = kind, strings.TrimSpace(rest)
	}
	s.everywhere = where == "*"
	var valid bool
	if sourceLines.MatchString(where) || sourceFile.MatchString(where) {
		valid = s.parseSource(where)
	} else {
		valid = s.parseKernel(where)
	}
	if !valid {
		const forms = "[KIND:]KERNEL, [KIND:]KERNEL+PC, [KIND:]FILE or [KIND:]FILE:LINE"
		return s, fmt.Errorf("suppression %q is not %s, where KIND is one of %v", text, forms, kinds)
	}
	return s, nil
}

func (s *Entry) parseSource(where string) (valid bool) {
	s.path = where
	if parts := sourceLines.FindStringSubmatch(where); parts != nil {
		s.path = parts[1]
		if parts[2] != "" {
			s.first, _ = strconv.Atoi(parts[2]) // Both have nine digits at most.
			s.last, _ = strconv.Atoi(cmp.Or(parts[3], parts[2]))
		}
	}
	var err error
	s.file, err = regexp.Compile(`(?:^|/)` + wildcards(s.path) + `$`)
	// A word before :* is a kind that was misspelt, or one that cannot be suppressed.
	isKind := strings.HasSuffix(where, ":*") && !strings.ContainsAny(s.path, "./*")
	return err == nil && s.first <= s.last && !isKind && !misspeltKind.MatchString(s.path)
}

// misspeltKind matches a word and a colon before a file. A single letter may be a drive.
var misspeltKind = regexp.MustCompile(`^[\w-]{2,}:`)

func (s *Entry) parseKernel(where string) (valid bool) {
	name := where
	var pcErr, patternErr error
	if parts := kernelPC.FindStringSubmatch(where); parts != nil {
		name, s.hasPC = parts[1], true
		s.pc, pcErr = strconv.ParseUint(parts[2], 0, 32)
	}
	s.kernel, patternErr = regexp.Compile(`^` + wildcards(name) + `$`)
	return pcErr == nil && patternErr == nil && where != "" && !loneColon.MatchString(where)
}

// wildcards turns a pattern into a regular expression.
func wildcards(pattern string) string {
	const literalStar = "\x00"
	guarded := pointerStars.ReplaceAllStringFunc(pattern, strings.NewReplacer("*", literalStar).Replace)
	return strings.NewReplacer(`\*`, `.*`, literalStar, `\*`).Replace(regexp.QuoteMeta(guarded))
}

// Matches reports whether the entry hides a finding that has a side at site.
func (s Entry) Matches(kind hw.FaultKind, site hw.Site) bool {
	switch {
	case s.kind != "" && s.kind != kind, site.Kernel == "" && !s.everywhere:
		return false
	case s.everywhere:
		return true
	case s.file != nil:
		return s.covers(site.Source)
	case s.hasPC && s.pc != uint64(site.PC):
		return false
	}
	// A pc counts from the function that holds it.
	return s.names(site.Function) || s.names(site.Kernel) && (!s.hasPC || site.Function == "")
}

func (s Entry) covers(source string) bool {
	colon := strings.LastIndexByte(source, ':')
	line, err := strconv.Atoi(source[colon+1:])
	if colon < 0 || err != nil || line < s.first || line > s.last {
		return false
	}
	// Either path may have folders that the other lacks.
	file := source[:colon]
	return s.file.MatchString(file) || strings.HasSuffix(s.path, "/"+file)
}

func (s Entry) names(symbol string) bool {
	spellings := []string{
		symbol,
		demangle.Filter(symbol, demangle.NoParams),
		demangle.Filter(symbol, demangle.NoParams, demangle.NoTemplateParams),
		WithoutTemplateArguments(symbol),
	}
	return symbol != "" && slices.ContainsFunc(spellings, s.kernel.MatchString)
}

// WithoutTemplateArguments drops all that a C++ name has in angle brackets.
func WithoutTemplateArguments(name string) string {
	depth := 0
	return strings.Map(func(r rune) rune {
		switch {
		case r == '<':
			depth++
		case r == '>' && depth > 0:
			depth--
		case depth == 0:
			return r
		}
		return -1
	}, name)
}
