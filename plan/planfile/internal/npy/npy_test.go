package npy

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
)

func FuzzHeaderRoundTrips(f *testing.F) {
	for _, shape := range [][]uint64{{}, {5}, {2, 3, 4}} {
		f.Add(Header{Type: "<f4", Shape: shape}.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		h, _, err := ReadHeader(bytes.NewReader(data))
		if err != nil || len(data) > 1000 || strings.Contains(h.Type, ":") {
			return
		}
		again, offset, err := ReadHeader(bytes.NewReader(h.Bytes()))
		if err != nil || offset%alignment != 0 || !reflect.DeepEqual(h, again) {
			t.Errorf("%+v became %+v at %d: %v", h, again, offset, err)
		}
	})
}
