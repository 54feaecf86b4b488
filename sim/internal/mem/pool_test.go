package mem

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestPooledObjectsStartZeroed(t *testing.T) {
	var pool Pool
	defer pool.Close()
	random := rand.New(rand.NewPCG(1, 1))
	for range 60 {
		size := 1 + random.Uint64N(4<<20>>random.IntN(8))
		o, err := pool.New(size)
		if err != nil {
			t.Fatal(err)
		}
		withSlack := o.Bytes[:size+Slack]
		if uint64(len(o.Bytes)) != size || bytes.Count(withSlack[size/2:], []byte{0}) != len(withSlack[size/2:]) {
			t.Fatalf("an object of %d bytes has %d, or is not zeroed", size, len(o.Bytes))
		}
		for range random.IntN(12) {
			o.Bytes[size/2+random.Uint64N(size-size/2)] = 1
		}
		if err := pool.Free(o); err != nil {
			t.Fatal(err)
		}
	}
}
