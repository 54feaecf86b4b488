package mem

import "github.com/doorbell/doorbell/hw"

// Reveal makes the mappings that overlap r host-visible.
func (s *Space) Reveal(r hw.Range) {
	from, to := s.mappings.within(r)
	for _, m := range s.mappings[from:to] {
		m.value.hostVisible = true
	}
}
