package check

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/doorbell/doorbell/hw"
)

// A Suppression hides the findings that have either side at one place.
type Suppression struct {
	kind   hw.FaultKind // or any
	kernel string
	pc     uint32
	hasPC  bool
	source string
}

var (
	sourceLine = regexp.MustCompile(`^.+:\d+$`)
	kernelPC   = regexp.MustCompile(`^(.+)\+(\w+)$`)
	loneColon  = regexp.MustCompile(`(^|[^:]):([^:]|$)`)
)

// ParseSuppression reads [KIND:]KERNEL, [KIND:]KERNEL+PC or [KIND:]FILE:LINE.
func ParseSuppression(text string) (s Suppression, err error) {
	where := strings.TrimSpace(text)
	for _, kind := range []hw.FaultKind{hw.ErrRace, hw.ErrUnwrittenRead, hw.ErrStale, hw.ErrBarrier} {
		if rest, ok := strings.CutPrefix(where, string(kind)+":"); ok && !strings.HasPrefix(rest, ":") {
			s.kind, where = kind, rest
			break
		}
	}
	if sourceLine.MatchString(where) {
		s.source = where
		return s, nil
	}
	if s.kernel = where; kernelPC.MatchString(where) {
		parts := kernelPC.FindStringSubmatch(where)
		var pc uint64
		pc, err = strconv.ParseUint(parts[2], 0, 32)
		s.kernel, s.pc, s.hasPC = parts[1], uint32(pc), true
	}
	if err != nil || where == "" || loneColon.MatchString(where) {
		return s, fmt.Errorf("suppression %q is not [KIND:]KERNEL, [KIND:]KERNEL+PC or [KIND:]FILE:LINE, "+
			"where KIND is race, unwritten-read, stale or barrier", text)
	}
	return s, nil
}

func (s Suppression) matches(kind hw.FaultKind, site hw.Site) bool {
	switch {
	case s.kind != "" && s.kind != kind, site.Kernel == "":
		return false
	case s.source != "":
		return site.Source == s.source || strings.HasSuffix(site.Source, "/"+s.source) || site.Source != "" && strings.HasSuffix(s.source, "/"+site.Source)
	case s.hasPC && s.pc != site.PC:
		return false
	}
	// A pc counts from the function that holds it.
	return s.names(site.Function) || s.names(site.Kernel) && (!s.hasPC || site.Function == "")
}

func (s Suppression) names(symbol string) bool {
	return s.kernel == symbol || s.kernel == demangle.Filter(symbol, demangle.NoParams) ||
		s.kernel == demangle.Filter(symbol, demangle.NoParams, demangle.NoTemplateParams)
}
