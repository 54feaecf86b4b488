package timing

import "testing"

// On cards these take 8.3, 8.0, 9.2 and 3.1 cycles on average, in gpu-benches' gpu-strides.
func TestTagPasses(t *testing.T) {
	for _, c := range []struct{ first, apart, count, want uint64 }{
		{0, 1, 32, 8}, {0, 2, 32, 8}, {128, 128, 32, 9}, {128, 128, 8, 3},
	} {
		lines := make([]record, c.count)
		for i := range c.count {
			lines[i] = spanOf(c.first+i*c.apart, 1)
		}
		if got := tagPasses(lines); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
