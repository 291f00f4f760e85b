package builtin

import "sync"

// remembered is how many keys a recent holds.
const remembered = 4096

// A recent is a map that forgets its oldest keys, so that a process which runs
// for months does not grow. The zero value is empty, and safe for concurrent use.
type recent[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
	keys   []K // oldest first
}

func (r *recent[K, V]) get(key K) (value V, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, found = r.values[key]
	return value, found
}

func (r *recent[K, V]) put(key K, value V) {
	r.update(key, func(V) V { return value })
}

// update replaces the key's value, which is zero if there is none, and returns the new one.
func (r *recent[K, V]) update(key K, change func(V) V) V {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.values == nil {
		r.values = map[K]V{}
	}
	old, found := r.values[key]
	if !found {
		r.keys = append(r.keys, key)
	}
	if len(r.keys) > remembered {
		delete(r.values, r.keys[0])
		r.keys = r.keys[1:]
	}
	r.values[key] = change(old)
	return r.values[key]
}
