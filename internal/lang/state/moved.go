package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
)

// A move is a moved block, which holds in every instance of its module.
type move struct {
	config.Move
	module []string // the names of the calls that lead there
}

// A located object has its whole address in steps, of which the last is its resource.
type located struct {
	path config.Endpoint
	Instance
}

// Moved gives the state as the next apply will find it, once that has followed the
// moved blocks of root and its modules.
func (s *State) Moved(root *config.Tree) (*State, error) {
	moves, err := movesOf(root)
	if len(moves) == 0 || err != nil {
		return s, err
	}
	objects, err := s.locate()
	if err != nil {
		return nil, err
	}
	// Each round takes every object at least one move further along its chain.
	for range len(moves) + 1 {
		changed := false
		for _, m := range moves {
			changed = m.apply(objects) || changed
		}
		if !changed {
			return s.with(objects), nil
		}
	}
	return nil, errors.New("the moved blocks form a cycle")
}

// movesOf lists first the moves from the longest addresses, since an object may be
// moved out of a module that is moved too.
func movesOf(root *config.Tree) (moves []move, err error) {
	for t := range root.All() {
		for _, m := range t.Moves {
			if m.From == nil || m.To == nil || isModule(m.From) != isModule(m.To) {
				return nil, fmt.Errorf("the moved block at %s:%d needs a from and a to that are both resources or both modules", m.Range.Filename, m.Range.Start.Line)
			}
			moves = append(moves, move{m, slices.Collect(t.Path.Steps())})
		}
	}
	slices.SortStableFunc(moves, func(a, b move) int { return cmp.Compare(len(b.module)+len(b.From), len(a.module)+len(a.From)) })
	return moves, nil
}

func last(path config.Endpoint) *config.Step { return &path[len(path)-1] }

func isModule(path config.Endpoint) bool { return last(path).Type == "module" }

// keepsKeys reports whether m is of a whole resource or call, and not of one instance.
func (m move) keepsKeys() bool {
	return last(m.From).Key == addrs.NoKey && last(m.To).Key == addrs.NoKey
}

// apply moves the objects whose destination is free, and reports whether there were any.
func (m move) apply(objects []located) (changed bool) {
	taken := map[string]bool{}
	for _, o := range objects {
		if m.matches(m.To, o.path) {
			taken[m.place(o.path)] = true
		}
	}
	for i, o := range objects {
		if !m.matches(m.From, o.path) {
			continue
		}
		end := len(m.module) + len(m.From)
		path := slices.Concat(o.path[:len(m.module)], m.To)
		if m.keepsKeys() {
			last(path).Key = o.path[end-1].Key
		}
		path = append(path, o.path[end:]...)
		if !taken[m.place(path)] {
			objects[i].path, changed = path, true
		}
	}
	return changed
}

// matches reports whether path is at or below an endpoint of m.
func (m move) matches(endpoint, path config.Endpoint) bool {
	if len(path) < len(m.module)+len(endpoint) {
		return false
	}
	for i, name := range m.module {
		if path[i].Name != name {
			return false
		}
	}
	for i, want := range endpoint {
		got := path[len(m.module)+i]
		if i == len(endpoint)-1 && m.keepsKeys() {
			got.Key = addrs.NoKey
		}
		if got != want {
			return false
		}
	}
	return true
}

// place names what m moves as one, for the object at path: its module, its
// resource or itself. As in Terraform, nothing moves to a place that is taken.
func (m move) place(path config.Endpoint) string {
	module, resource := moduleOf(path), last(path)
	switch {
	case isModule(m.From):
		return module
	case m.keepsKeys():
		return fmt.Sprint(module, " ", resource.Type, " ", resource.Name)
	}
	return fmt.Sprint(module, " ", *resource)
}

func moduleOf(path config.Endpoint) string {
	var module addrs.ModuleInstance
	for _, step := range path[:len(path)-1] {
		module = module.Child(step.Name, step.Key)
	}
	return module.String()
}

func (s *State) locate() (objects []located, err error) {
	for key, instances := range s.resources {
		var module config.Endpoint
		if key.module != "" {
			traversal, diags := hclsyntax.ParseTraversalAbs([]byte(key.module), "", hcl.InitialPos)
			module = config.EndpointOf(traversal)
			if diags.HasErrors() || module == nil {
				return nil, fmt.Errorf("a resource in %s has an invalid module", s.origin)
			}
		}
		for _, instance := range instances {
			resource := config.Step{Type: key.typeName, Name: key.name, Key: instance.Key}
			objects = append(objects, located{append(slices.Clip(module), resource), instance})
		}
	}
	return objects, nil
}

// with gives a copy of s that has these objects.
func (s *State) with(objects []located) *State {
	moved := *s
	moved.resources = map[resourceKey][]Instance{}
	for _, o := range objects {
		resource := last(o.path)
		o.Key, o.retyped = resource.Key, resource.Type != o.typeName
		key := resourceKey{moduleOf(o.path), resource.Type, resource.Name}
		moved.resources[key] = append(moved.resources[key], o.Instance)
	}
	for _, instances := range moved.resources {
		sortByKey(instances)
	}
	return &moved
}
