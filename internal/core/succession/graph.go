package succession

import (
	"slices"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/intern"
)

// A block is the replaceable lines of one resource.
type block[T any] struct {
	addr  addrs.ConfigResource
	lines []*line[T] // may still hold some that have closed
	open  int        // lines that have not
	rank  int        // above that of its inputs, unless they lead back to it
	input bool       // some line depends on it

	status
	working int // lines that are ready or within the timeout of an attempt
}

// A status says what a block's dependents must know of it and of its own inputs.
type status struct {
	changed    uint64 // the epoch of its latest replacement; not inherited from inputs
	busy       bool   // a replacement is expected soon
	struggling bool   // one is wanted, but has been failing
}

// inputs is a DependsOn list. Lines that share the list share this too, so that
// many lines with many inputs cost the sum of their numbers and not the product.
type inputs[T any] struct {
	list  []addrs.ConfigResource
	users int

	blocks  []*block[T] // those of list that are replaceable
	topRank int         // the highest among them

	status   status // of all blocks together
	statusOf uint64 // the pass that worked it out
}

type listID = intern.ID[addrs.ConfigResource]

// A graph has the blocks and what they depend on.
type graph[T any] struct {
	blocks  map[addrs.ConfigResource]*block[T]
	lists   map[listID]*inputs[T]
	added   []*block[T] // oldest first, so that a cycle is always cut at the same place
	order   []*block[T] // by rank, as last sorted
	sorted  bool
	version uint64 // changes when a block is added
	pass    uint64
}

// add puts a line in the graph. A nil addr means that it is never replaced.
func (g *graph[T]) add(l *line[T], addr *addrs.ConfigResource, dependsOn []addrs.ConfigResource) {
	if g.blocks == nil {
		g.blocks, g.lists = map[addrs.ConfigResource]*block[T]{}, map[listID]*inputs[T]{}
	}
	g.sorted = false
	id := intern.IDOf(dependsOn)
	if g.lists[id] == nil {
		g.lists[id] = &inputs[T]{list: dependsOn}
	}
	l.inputs = g.lists[id]
	l.inputs.users++
	if addr == nil {
		return
	}
	if l.block = g.blocks[*addr]; l.block == nil {
		l.block = &block[T]{addr: *addr}
		g.blocks[*addr], g.added = l.block, append(g.added, l.block)
		g.version++
	}
	l.block.lines = append(l.block.lines, l)
	l.block.open++
}

// remove takes out a line whose generations have all closed.
func (g *graph[T]) remove(l *line[T]) {
	g.sorted = false
	if l.inputs.users--; l.inputs.users == 0 {
		delete(g.lists, intern.IDOf(l.inputs.list))
	}
	if b := l.block; b != nil {
		if b.open--; b.open == 0 {
			delete(g.blocks, b.addr)
		}
	}
}

// sort ranks the blocks, inputs first, unless nothing has changed.
func (g *graph[T]) sort() {
	if g.sorted {
		return
	}
	g.sorted = true
	g.added = slices.DeleteFunc(g.added, func(b *block[T]) bool { return b.open == 0 })
	for _, b := range g.added {
		b.lines = slices.DeleteFunc(b.lines, func(l *line[T]) bool { return l.open == 0 })
		b.rank, b.input = unranked, false
	}
	for _, in := range g.lists {
		in.blocks, in.topRank = nil, unranked
		for _, addr := range in.list {
			if b := g.blocks[addr]; b != nil {
				in.blocks, b.input = append(in.blocks, b), true
			}
		}
	}
	g.order = make([]*block[T], 0, len(g.added))
	visited := map[*inputs[T]]bool{}
	for _, b := range g.added {
		g.visit(b, visited)
	}
	for _, in := range g.lists {
		for _, b := range in.blocks {
			in.topRank = max(in.topRank, b.rank)
		}
	}
}

// The ranks of a block before and during its visit.
const unranked, visiting = -1, -2

// visit ranks a block after its inputs. An input that is itself being visited
// ends up with the higher rank, and is ignored from then on: that cuts cycles.
func (g *graph[T]) visit(b *block[T], visited map[*inputs[T]]bool) {
	if b.rank != unranked {
		return
	}
	b.rank = visiting
	for _, l := range b.lines {
		if !visited[l.inputs] {
			for _, input := range l.inputs.blocks {
				g.visit(input, visited)
			}
			visited[l.inputs] = true
		}
	}
	b.rank, g.order = len(g.order), append(g.order, b)
}

// follows reports whether the line's dependency on one of its inputs counts.
func (l *line[T]) follows(input *block[T]) bool { return l.block == nil || input.rank < l.block.rank }

// statusOfInputs sums up the inputs of l, which this pass has been through.
func (g *graph[T]) statusOfInputs(l *line[T]) (sum status) {
	in := l.inputs
	acyclic := in.topRank < l.block.rank
	if acyclic && in.statusOf == g.pass {
		return in.status
	}
	for _, b := range in.blocks {
		if l.follows(b) {
			sum = status{max(sum.changed, b.changed), sum.busy || b.busy, sum.struggling || b.struggling}
		}
	}
	if acyclic {
		in.status, in.statusOf = sum, g.pass
	}
	return sum
}
