package eval

import (
	"iter"
	"maps"
	"slices"

	"github.com/tflease/tflease/addrs"
)

// A keyPath names instances of a node. It has a key for each module call from
// the root down to the node's module, and then the node's own key. anyKey, or
// a key that is left off the end, stands for every instance at that step.
type keyPath []addrs.InstanceKey

var (
	anyKey = addrs.NoKey
	// absentKey is the key of no instance. A path with it needs to know which
	// instances there are, and none of their values.
	absentKey addrs.InstanceKey = addrs.IntKey(-1)
)

// with gives a longer path that shares no memory with p.
func (p keyPath) with(keys ...addrs.InstanceKey) keyPath { return slices.Concat(p, keys) }

// A selection is a set of key paths, kept as a tree. Nil is the empty set.
type selection struct {
	all   bool
	byKey map[addrs.InstanceKey]*selection
}

var everything = &selection{all: true}

func (s *selection) add(path keyPath) {
	for len(path) > 0 && path[len(path)-1] == anyKey {
		path = path[:len(path)-1]
	}
	for _, key := range path {
		if s.all {
			return
		}
		if s.byKey == nil {
			s.byKey = map[addrs.InstanceKey]*selection{}
		}
		if s.byKey[key] == nil {
			s.byKey[key] = &selection{}
		}
		s = s.byKey[key]
	}
	s.all, s.byKey = true, nil
}

// has reports whether s selects the instance at path, or anything within it.
func (s *selection) has(path keyPath) bool {
	switch {
	case s == nil:
		return false
	case s.all || len(path) == 0:
		return true
	}
	return s.byKey[anyKey].has(path[1:]) || path[0] != anyKey && s.byKey[path[0]].has(path[1:])
}

// hasIn reports whether s selects the instance with a key in m.
func (s *selection) hasIn(m moduleInstance, key addrs.InstanceKey) bool {
	return s.all || s.has(m.keys.with(key))
}

// paths yields the paths of s, each cut or filled up to a length.
func (s *selection) paths(length int) iter.Seq[keyPath] {
	return func(yield func(keyPath) bool) { s.walk(nil, length, yield) }
}

func (s *selection) walk(path keyPath, length int, yield func(keyPath) bool) bool {
	if s.all || len(path) == length {
		return yield(path.with(make(keyPath, length-len(path))...))
	}
	for key, below := range s.byKey {
		if !below.walk(append(path, key), length, yield) {
			return false
		}
	}
	return true
}

// ownKeys yields the keys that follow a path which paths has given.
func (s *selection) ownKeys(path keyPath) iter.Seq[addrs.InstanceKey] {
	for _, key := range path {
		if !s.all {
			s = s.byKey[key]
		}
	}
	if s.all {
		return slices.Values([]addrs.InstanceKey{anyKey})
	}
	return maps.Keys(s.byKey)
}
