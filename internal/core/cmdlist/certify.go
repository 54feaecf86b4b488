package cmdlist

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core/certify"
	"github.com/doorbell/doorbell/internal/core/lower"
	"github.com/doorbell/doorbell/internal/core/mapping"
)

// Region describes memory that the owner of a list has placed, for [List.Certify].
func Region(role certify.Role, name string, w mapping.Window) certify.Region {
	host := uintptr(unsafe.Pointer(unsafe.SliceData(w.View)))
	return certify.Region{Name: name, Role: role, Range: w.Range, Memory: w.Kind, Host: uint64(host)}
}

// Certify hands an encoded list to the independent checker, with the regions that it lies in.
// Memory that the program names, and that was placed before it, counts as borrowed.
func (l *List) Certify(placed []certify.Region) (certify.Counts, error) {
	regions := make([]certify.Region, 0, len(placed))
	for _, r := range placed {
		regions = append(regions, l.withContent(r))
	}
	lent := map[hw.Range]bool{}
	borrow := func(name string, r hw.Range) {
		if !lent[r] {
			lent[r] = true
			regions = append(regions, certify.Region{Name: name, Role: certify.Borrowed, Range: r})
		}
	}
	ownsCode := slices.ContainsFunc(placed, func(r certify.Region) bool { return r.Role == certify.Program })
	for i := 0; i < len(l.Templates) && !ownsCode; i++ {
		kernel := l.Templates[i].Kernel
		borrow(kernel.Name, kernel.Window())
	}
	for i := range l.Transfers {
		for _, operand := range [...]Operand{l.Transfers[i].Dst, l.Transfers[i].Src} {
			if m, ok := operand.Memory.(lower.Placed); ok {
				borrow(m.Name(), m.Range())
			}
		}
	}
	counts, err := certify.Check(l.gpu, regions)
	if err != nil {
		return counts, fmt.Errorf("the program fails its certificate, which is a bug in doorbell: %w", err)
	}
	return counts, nil
}

func (l *List) withContent(r certify.Region) certify.Region {
	switch r.Role {
	case certify.GPFIFO:
		entries := 0
		for _, part := range l.Parts {
			entries += len(part.Entries)
		}
		r.Content = l.GPFIFO.View[:entries*hw.RingEntryBytes]
	case certify.Pushbuffer:
		r.Content = l.Pushbuffer.View
	case certify.QMDs:
		r.Records = uint64(len(l.Issued))
		r.Record = func(i uint64) ([]byte, error) { return l.QMD(&l.record, uint32(i)) }
	}
	return r
}
