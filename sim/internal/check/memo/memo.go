// Package memo remembers answers for several workers, which read them with no lock.
package memo

import "sync"

// A Map has the answers so far. The zero Map is empty.
type Map[K comparable, V any] struct{ answers sync.Map }

// Get returns the answer for a key. If there is none it calls find, as other workers may at the same time.
// They all get the answer that is stored first.
func (m *Map[K, V]) Get(key K, find func() V) V {
	stored, known := m.answers.Load(key)
	if !known {
		stored, _ = m.answers.LoadOrStore(key, find())
	}
	answer, _ := stored.(V)
	return answer
}
