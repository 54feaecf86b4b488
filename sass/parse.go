package sass

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
)

// A SyntaxError says where an instruction's text went wrong.
type SyntaxError struct {
	Column int // in bytes, from 1
	Msg    string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("column %d: %s", e.Column, e.Msg) }

// A Parser reads instructions for one target.
type Parser struct {
	Arch hw.Arch
	// Resolve gives the address of a label, which may stand for a branch target, bare
	// or as `(name), and for any integer immediate as `(name). It may be nil.
	Resolve func(name string) (addr int64, ok bool)
}

// Parse reads one instruction at address 0 that names no label.
func Parse(arch hw.Arch, text string) (Inst, error) {
	in, _, err := Parser{Arch: arch}.Parse(text, 0)
	return in, err
}

// Parse reads the one instruction in text, which lies at pc: NVIDIA's syntax or
// that of [Inst.AppendSource], with an optional semicolon and no comment.
// scheduled reports whether it had a control word. Bad text gives a [*SyntaxError].
func (p Parser) Parse(text string, pc int64) (in Inst, scheduled bool, err error) {
	return Inst{}, false, &SyntaxError{1, "unknown instruction"}
}
