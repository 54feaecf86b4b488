package gpu

import "github.com/doorbell/doorbell/hw"

// Reveal says that the host has gained a view of the mappings that overlap r.
func (g *GPU) Reveal(r hw.Range) {
	g.lock()
	defer g.machine.Unlock()
	g.host.mu.Lock()
	defer g.host.mu.Unlock()
	g.space.Reveal(r)
}
