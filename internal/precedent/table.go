package precedent

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
)

// table has a line for each example: its target, a tab, and its source. The command in ./mine writes it.
//
//go:embed table.txt.gz
var table []byte

var (
	loading sync.Mutex
	loaded  = map[hw.Arch]*Set{}
)

// For returns the precedents of a target. The caller must not add to them.
func For(arch hw.Arch) *Set {
	loading.Lock()
	defer loading.Unlock()
	if loaded[arch] == nil {
		set, err := read(arch)
		if err != nil {
			panic(err) // The table is this package's own, and a test reads it all.
		}
		loaded[arch] = set
	}
	return loaded[arch]
}

func read(arch hw.Arch) (*Set, error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(table))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(unpacked)
	if err != nil {
		return nil, err
	}
	set, prefix := &Set{}, arch.String()+"\t"
	for line := range strings.Lines(string(text)) {
		source, ok := strings.CutPrefix(line, prefix)
		if !ok {
			continue
		}
		in, err := sass.Parse(arch, strings.TrimSpace(source))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", line, err)
		}
		set.Add(in)
	}
	return set, nil
}

// Line is in's line of the table.
func Line(in sass.Inst) string {
	in.Control = sass.DefaultControl
	source := in.AppendSource(nil, 0, nil)
	return fmt.Sprintf("%v\t%s\n", in.Arch(), bytes.TrimSpace(source[:bytes.LastIndexByte(source, '{')]))
}
