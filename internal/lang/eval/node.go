package eval

import (
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/lang/config"
)

// A Node is something that has to be evaluated. It stands for a declaration in
// all the instances of its module at once. A [*Block] and a [*Provider] are the
// nodes for which the caller has work to do.
type Node interface {
	common() *vertex
	// link adds what the node refers to, to the graph.
	link(g *Graph)
	// visit evaluates the node from the results of its dependencies. It gives
	// nil if those that depend on it cannot go on.
	visit(f *frame) *result
}

// vertex is what every node has.
type vertex struct {
	name   string       // for messages
	module *config.Tree // where its expressions are evaluated

	home      *expansionNode // gives the instances of module; nil in the root
	deps      []Node         // each once
	picks     []pick         // which instances it needs of them
	exprs     []config.Expression
	uses      []use
	useOf     map[address]int          // an index into uses, made when it is first needed
	calls     map[string]*callUse      // by name, while it is being linked
	functions map[string]*functionNode // of providers, by the name that calls them
	globals   *hcl.EvalContext

	alias       bool // its value is that of a resource or a call, of which only some instances may be needed
	perInstance bool // some expression uses count or each
	impure      bool // evaluating twice in a row may give two results
	volatile    bool // some expression reads a file or the clock
	// afterVolatile says that it is volatile, or that something is on the way
	// from the nearest ephemeral blocks to it.
	afterVolatile bool
	templates     bool // some expression renders a template

	state    linkState
	optional bool // nothing that was asked for needs it
}

type linkState int

const (
	unlinked linkState = iota
	linking
	linked
)

func (v *vertex) common() *vertex { return v }

// use is a reference, and the node that has its value.
type use struct {
	reference
	to   Node // nil in a module that cannot be read, whose value is unknown
	self bool // rest starts at an instance of to, and names is empty
}

// usesOf gives one use of each of the addresses that v refers to.
func (v *vertex) usesOf(addresses map[address]bool) []use {
	if v.useOf == nil {
		v.useOf = map[address]int{}
		for i, u := range v.uses {
			if !u.self {
				v.useOf[u.address] = i
			}
		}
	}
	var uses []use
	for addr := range addresses {
		if i, ok := v.useOf[addr]; ok {
			uses = append(uses, v.uses[i])
		}
	}
	return uses
}

// closure lists roots and all that they depend on, each after its dependencies.
func closure[N Node](roots ...N) []Node {
	var nodes []Node
	seen := map[Node]bool{}
	var add func(Node)
	add = func(n Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, dep := range n.common().deps {
			add(dep)
		}
		nodes = append(nodes, n)
	}
	for _, n := range roots {
		add(n)
	}
	return nodes
}

// leasesAmong gives the ephemeral blocks among nodes, in their order.
func leasesAmong(nodes []Node) []*Block {
	var blocks []*Block
	for _, n := range nodes {
		if b, ok := n.(*Block); ok && b.Ephemeral() {
			blocks = append(blocks, b)
		}
	}
	return blocks
}
