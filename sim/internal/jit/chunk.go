package jit

import "unsafe"

// A chunk is executable memory with its own copies of the routines, which keeps them within a near call.
type chunk struct {
	writable, executable []byte
	used                 int
	routines             map[routine]int
}

const (
	chunkBytes = 16 << 20
	// routineRoom is more than all the routines take together.
	routineRoom = 256 << 10
)

func (c *Compiler) place(g *generator) (uintptr, error) {
	size := len(g.code) + len(g.pool)
	if n := len(c.chunks); n == 0 || c.chunks[n-1].used+size+routineRoom > chunkBytes {
		ch, err := mapChunk()
		if err != nil {
			return 0, err
		}
		ch.routines = map[routine]int{}
		c.chunks = append(c.chunks, ch)
	}
	c.bytes += size
	ch := c.chunks[len(c.chunks)-1]
	fresh := ch.used
	beginWriting()
	start := ch.link(g)
	endWriting(ch.executable[fresh:ch.used])
	return uintptr(unsafe.Pointer(&ch.executable[start])), nil
}

// link copies in a program and the routines that it needs, and returns where its code starts.
func (ch *chunk) link(g *generator) int {
	for _, ref := range g.refs {
		if _, ok := ch.routines[ref.to]; !ok {
			ch.routines[ref.to] = ch.add(g.routineCode(ref.to))
		}
	}
	start := ch.startOf(&g.buffer)
	for _, ref := range g.refs {
		g.host.aim(ref, ch.routines[ref.to]-start)
	}
	return ch.add(&g.buffer)
}

// startOf is where some code would start, after its constants.
func (ch *chunk) startOf(b *buffer) int {
	const line = 64
	return (ch.used + len(b.pool) + line - 1) &^ (line - 1)
}

func (ch *chunk) add(b *buffer) int {
	start := ch.startOf(b)
	for i, x := range b.pool {
		ch.writable[start-1-i] = x
	}
	ch.used = start + copy(ch.writable[start:], b.code)
	return start
}
