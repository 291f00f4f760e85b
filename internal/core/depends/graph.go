// Package depends is the tracker's dependency graph: which leases each resource
// has, and which resources each lease was opened from. Replacing and closing
// both read it. A dependency that lies on a cycle is ignored.
//
// A Graph has no lock, and its exported fields are only for reading.
package depends

import (
	"hash/maphash"
	"slices"

	"github.com/tflease/tflease/addrs"
)

// A Graph holds leases of type T. The zero value is empty.
type Graph[T any] struct {
	resources map[addrs.ConfigResource]*Resource[T]
	recent    map[uint64]*Inputs[T] // the latest list with each outline
	unsorted  bool                  // the depths are out of date
	cyclic    bool                  // the last sort found a cycle
}

// A Resource is a block that has a lease, or that a lease depends on.
type Resource[T any] struct {
	Addr    addrs.ConfigResource
	Members []*Member[T]
	usedBy  []use[T]
	depth   int
}

// A use is one entry of a list: the resource is inputs.Resources[index].
type use[T any] struct {
	inputs *Inputs[T]
	index  int
}

// Inputs is a DependsOn list. Leases with equal lists share one, so n leases that
// each depend on the same m resources cost n+m and not n×m.
type Inputs[T any] struct {
	Addrs     []addrs.ConfigResource
	Resources []*Resource[T]
	Users     []*Member[T]
	inUsedBy  []int // for each resource, where its usedBy names this list
	depth     int
}

// A Member is a lease's place in the graph. The caller's record of the lease embeds it.
type Member[T any] struct {
	Lease    T
	Resource *Resource[T]
	Inputs   *Inputs[T] // nil if it depends on nothing

	inMembers, inUsers int32
}

// Find returns the resource with the given address, or nil.
func (g *Graph[T]) Find(addr addrs.ConfigResource) *Resource[T] { return g.resources[addr] }

// Empty reports whether the graph has no member.
func (g *Graph[T]) Empty() bool { return len(g.resources) == 0 }

// All yields every member, in no order.
func (g *Graph[T]) All(yield func(*Member[T]) bool) {
	for _, res := range g.resources {
		for _, m := range res.Members {
			if !yield(m) {
				return
			}
		}
	}
}

// Add makes m a member of a resource. The caller may change dependsOn afterwards,
// so it is compared with the graph's copy every time, and copied if it is new.
func (g *Graph[T]) Add(m *Member[T], lease T, addr addrs.ConfigResource, dependsOn []addrs.ConfigResource) {
	res := g.resource(addr)
	var inputs *Inputs[T]
	if len(res.Members) > 0 {
		inputs = res.Members[len(res.Members)-1].Inputs
	}
	if !slices.Equal(inputs.List(), dependsOn) {
		inputs, g.unsorted = g.inputs(dependsOn), true
	}
	m.join(lease, res, inputs)
}

// AddBeside makes m a member with the resource and inputs of another, which may have left.
func (g *Graph[T]) AddBeside(m *Member[T], lease T, other *Member[T]) {
	if members := other.Resource.Members; int(other.inMembers) < len(members) && members[other.inMembers] == other {
		m.join(lease, other.Resource, other.Inputs)
		return
	}
	g.Add(m, lease, other.Resource.Addr, other.Inputs.List())
}

func (m *Member[T]) join(lease T, res *Resource[T], inputs *Inputs[T]) {
	*m = Member[T]{Lease: lease, Resource: res, Inputs: inputs, inMembers: int32(len(res.Members))}
	res.Members = append(res.Members, m)
	if inputs != nil {
		m.inUsers = int32(len(inputs.Users))
		inputs.Users = append(inputs.Users, m)
	}
}

// Remove takes m out of the graph. Its fields keep their values.
func (g *Graph[T]) Remove(m *Member[T]) {
	g.unsorted = g.unsorted || g.cyclic // only a cycle's end can make a depth wrong
	swapOut(&m.Resource.Members, int(m.inMembers)).inMembers = m.inMembers
	if inputs := m.Inputs; inputs != nil {
		swapOut(&inputs.Users, int(m.inUsers)).inUsers = m.inUsers
		if len(inputs.Users) == 0 {
			g.removeInputs(inputs)
		}
	}
	g.removeIfUnused(m.Resource)
}

// swapOut removes an element by moving the last one to its place, and returns that one.
func swapOut[E any](list *[]E, i int) (moved E) {
	end := len(*list) - 1
	moved = (*list)[end]
	(*list)[i] = moved
	*list = slices.Delete(*list, end, end+1)
	return moved
}

func (g *Graph[T]) resource(addr addrs.ConfigResource) *Resource[T] {
	if g.resources == nil {
		g.resources, g.recent = map[addrs.ConfigResource]*Resource[T]{}, map[uint64]*Inputs[T]{}
	}
	res := g.resources[addr]
	if res == nil {
		res = &Resource[T]{Addr: addr}
		g.resources[addr] = res
	}
	return res
}

func (g *Graph[T]) removeIfUnused(res *Resource[T]) {
	if len(res.Members) == 0 && len(res.usedBy) == 0 {
		delete(g.resources, res.Addr)
	}
}

var seed = maphash.MakeSeed()

// outline tells most lists apart without reading all of them.
func outline(list []addrs.ConfigResource) uint64 {
	n := len(list)
	return maphash.Comparable(seed, [...]addrs.ConfigResource{list[0], list[n/2], list[n-1]}) + uint64(n)
}

func (g *Graph[T]) inputs(list []addrs.ConfigResource) *Inputs[T] {
	if len(list) == 0 {
		return nil
	}
	key := outline(list)
	if known := g.recent[key]; slices.Equal(known.List(), list) {
		return known
	}
	inputs := &Inputs[T]{Addrs: slices.Clone(list), Resources: make([]*Resource[T], len(list)), inUsedBy: make([]int, len(list))}
	for i, addr := range list {
		res := g.resource(addr)
		inputs.Resources[i], inputs.inUsedBy[i] = res, len(res.usedBy)
		res.usedBy = append(res.usedBy, use[T]{inputs, i})
	}
	g.recent[key] = inputs
	return inputs
}

func (g *Graph[T]) removeInputs(inputs *Inputs[T]) {
	if key := outline(inputs.Addrs); g.recent[key] == inputs {
		delete(g.recent, key)
	}
	for i, res := range inputs.Resources {
		moved := swapOut(&res.usedBy, inputs.inUsedBy[i])
		moved.inputs.inUsedBy[moved.index] = inputs.inUsedBy[i]
		g.removeIfUnused(res)
	}
}

// List returns the addresses, or nil for nil inputs.
func (in *Inputs[T]) List() []addrs.ConfigResource {
	if in == nil {
		return nil
	}
	return in.Addrs
}

// DependsOn returns the resources that m was opened from. Members that share
// their inputs get the same slice.
func (m *Member[T]) DependsOn() []*Resource[T] {
	if m.Inputs == nil {
		return nil
	}
	return m.Inputs.Resources
}

// HasDependents reports whether any member depends on res.
func (res *Resource[T]) HasDependents() bool { return len(res.usedBy) > 0 }
