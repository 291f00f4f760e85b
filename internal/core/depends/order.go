package depends

import "github.com/tflease/tflease/internal/core/graph"

// Depth places res after its inputs, as of the last [Graph.Sort]. The resources
// of a cycle have the same depth.
func (res *Resource[T]) Depth() int { return res.depth }

// Follows reports whether m's dependency on one of its inputs counts, which it
// does unless it lies on a cycle. The graph must be sorted.
func (m *Member[T]) Follows(input *Resource[T]) bool { return input.depth < m.Resource.depth }

// FollowsAll reports whether all of m's dependencies count. The graph must be sorted.
func (m *Member[T]) FollowsAll() bool { return m.Inputs == nil || m.Inputs.depth < m.Resource.depth }

// Sort brings the depths up to date.
func (g *Graph[T]) Sort() {
	if !g.unsorted {
		return
	}
	depths, edges := g.vertices()
	labels := graph.Components(edges)
	// The cycles, and the vertices on none, make a graph that has no cycle.
	leadsTo := map[int][]int{}
	g.unsorted, g.cyclic = false, false
	for from, tos := range edges {
		for _, to := range tos {
			if labels[from] == labels[to] {
				g.cyclic = true
			} else {
				leadsTo[labels[from]] = append(leadsTo[labels[from]], labels[to])
			}
		}
	}
	known := map[int]int{}
	for v, depth := range depths {
		*depth = longestPath(labels[v], leadsTo, known)
	}
}

// vertices numbers the resources, which lead to the inputs of their members, and
// the inputs, which lead to their resources. It returns where each keeps its depth.
func (g *Graph[T]) vertices() (depths []*int, edges [][]int) {
	numbers := map[*int]int{}
	number := func(depth *int) int {
		n, ok := numbers[depth]
		if !ok {
			n = len(depths)
			numbers[depth], depths, edges = n, append(depths, depth), append(edges, nil)
		}
		return n
	}
	link := func(from, to int) { edges[from] = append(edges[from], to) }
	for _, res := range g.resources {
		v := number(&res.depth)
		for _, u := range res.usedBy {
			link(number(&u.inputs.depth), v)
		}
		for _, m := range res.Members {
			if m.Inputs != nil {
				link(v, number(&m.Inputs.depth))
			}
		}
	}
	return depths, edges
}

func longestPath(from int, leadsTo map[int][]int, known map[int]int) int {
	length, ok := known[from]
	if !ok {
		for _, to := range leadsTo[from] {
			length = max(length, 1+longestPath(to, leadsTo, known))
		}
		known[from] = length
	}
	return length
}

// A Search looks among the dependents of resources for a lease that matches. It
// remembers its answers, so it reads each resource and each list once.
type Search[T any] struct {
	graph   *Graph[T]
	matches func(T) bool
	answers map[*Resource[T]]bool
	cleared map[*Inputs[T]]bool // no user of these matches
}

// Search returns a new search. matches may itself call [Search.Any], for the
// resource of the lease that it was given.
func (g *Graph[T]) Search(matches func(T) bool) *Search[T] {
	return &Search[T]{graph: g, matches: matches, answers: map[*Resource[T]]bool{}, cleared: map[*Inputs[T]]bool{}}
}

// Any reports whether a lease that depends directly on res matches.
func (s *Search[T]) Any(res *Resource[T]) bool {
	if !res.HasDependents() {
		return false
	}
	found, known := s.answers[res]
	if !known {
		s.graph.Sort()
		found = s.look(res)
		s.answers[res] = found
	}
	return found
}

func (s *Search[T]) look(res *Resource[T]) bool {
	for _, u := range res.usedBy {
		if s.cleared[u.inputs] {
			continue
		}
		all := true
		for _, m := range u.inputs.Users {
			if !m.Follows(res) {
				all = false
			} else if s.matches(m.Lease) {
				return true
			}
		}
		s.cleared[u.inputs] = all
	}
	return false
}
