package hw

// A Batcher is a [Device] that can take submissions to several channels as one
// event, so that a simulated run does not depend on the host's timing.
type Batcher interface {
	// Together calls submit, and starts the work that it submits only once it
	// has returned, or a ring is full.
	Together(submit func() error) error
}

// Together calls submit, as one batch if d is a [Batcher].
func Together(d Device, submit func() error) error {
	if b, ok := d.(Batcher); ok {
		return b.Together(submit)
	}
	return submit()
}
