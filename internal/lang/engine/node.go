package engine

import (
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/lang/config"
)

// A node is something that has to be evaluated. It stands for a declaration in
// all the instances of its module at once.
type node interface {
	common() *vertex
	// link adds what the node refers to, to the graph.
	link(g *graph)
	// visit fills in res once the node's dependencies have their results, and
	// reports whether those that depend on it may go on.
	visit(w *walk, res *result) bool
}

// vertex is what every node has.
type vertex struct {
	name   string       // for messages
	module *config.Tree // where its expressions are evaluated

	home      *expansionNode // gives the instances of module; nil in the root
	deps      []node         // each once
	exprs     []config.Expression
	uses      []use
	calls     []*callUse
	functions map[string]*functionNode // of providers, by the name that calls them

	perInstance bool // some expression uses count or each
	impure      bool // evaluating twice may give two results
	templates   bool // some expression renders a template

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
	to   node // nil in a module that cannot be read, whose value is unknown
	self bool // rest starts at an instance of to, and names is empty
}

// callUse gathers what one node's expressions need of one module call.
type callUse struct {
	reference // the first
	outputs   map[string]bool
}

// repeatedNames gives the name, count or each, that a repetition declares.
func repeatedNames(r config.Repetition) []string {
	switch {
	case r.Count != nil:
		return []string{"count"}
	case r.ForEach != nil:
		return []string{"each"}
	}
	return nil
}

// repetitionExpr is nil for a block that always has one instance.
func repetitionExpr(r config.Repetition) hcl.Expression {
	switch {
	case r.Count != nil:
		return r.Count
	case r.ForEach != nil:
		return r.ForEach
	}
	return r.Enabled
}

func hasKeys(r config.Repetition) bool { return r.Count != nil || r.ForEach != nil }

// closure lists roots and all that they depend on, each after its dependencies.
func closure(roots ...node) []node {
	var nodes []node
	seen := map[node]bool{}
	var add func(node)
	add = func(n node) {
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
