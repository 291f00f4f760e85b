package eval

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/schema"
)

const (
	// maxChain bounds a chain of references, which is followed by recursion.
	maxChain = 10_000
	// maxErrors ends the search for more. It is one past those that are shown.
	maxErrors = diag.MaxPlaces + 1
	// maxSuggestions is how many errors get one, since each reads every name.
	maxSuggestions = 5
)

// Graph holds the nodes that a request asks for, and all that they refer to. If
// it loaded without errors, call one of Check and Validate, once.
type Graph struct {
	root    *config.Tree
	req     Request
	outside Outside
	globals *hcl.EvalContext

	roots   []root
	wanted  []*outputNode // those of the roots whose values are asked for
	targets []target
	probed  target

	hidden   hiddenText
	contexts map[contextKey]*hcl.EvalContext
	decoders map[*schema.Schema]*decoder

	declared   map[declaration]Node
	expansions map[*config.Tree]*expansionNode
	calls      map[callKey]*callNode
	providers  map[config.ProviderConfig]*Provider
	functions  map[functionKey]*functionNode

	// These serve the linking.
	path     []Node // from a root to the node being linked
	edges    map[[2]*vertex]bool
	optional bool // nothing that was asked for needs what is being added
	aliases  map[Node]config.Repetition
	faulted  map[*config.Tree]bool
	diags    hcl.Diagnostics
	errors   int
}

// declaration is an address at one place in the tree of modules.
type declaration struct {
	module *config.Tree
	address
}

// Load resolves the references of what req asks for. It asks nothing of outside.
func Load(root *config.Tree, req Request, outside Outside) (*Graph, hcl.Diagnostics) {
	g := &Graph{
		root: root, req: req, outside: outside, globals: newGlobals(root),
		contexts:   map[contextKey]*hcl.EvalContext{},
		decoders:   map[*schema.Schema]*decoder{},
		declared:   map[declaration]Node{},
		expansions: map[*config.Tree]*expansionNode{},
		calls:      map[callKey]*callNode{},
		providers:  map[config.ProviderConfig]*Provider{},
		functions:  map[functionKey]*functionNode{},
		edges:      map[[2]*vertex]bool{},
		aliases:    map[Node]config.Repetition{},
		faulted:    map[*config.Tree]bool{},
	}
	diags := slices.Concat(g.loadExpires(), g.addRequested(), g.takeDiagnostics(), g.checkOutputs())
	if req.Probe != "" && !diags.HasErrors() {
		diags = append(diags, g.dropUnprobedValues()...)
	}
	return g, diags
}

// Sources gives the text that diagnostics point into, by file name, including
// that of exports and targets. Files of variable values are left out, and the
// secrets that are known to be written in the others are blanked.
func (g *Graph) Sources() map[string]*hcl.File { return g.hidden.blanked(g.root.Sources) }

// report keeps diags, and says whether they are free of errors.
func (g *Graph) report(diags hcl.Diagnostics) bool {
	g.diags = append(g.diags, diags...)
	if diags.HasErrors() {
		g.errors++
		return false
	}
	return true
}

func (g *Graph) takeDiagnostics() hcl.Diagnostics {
	diags := g.diags
	g.diags = nil
	return diags
}

// lookup gives the node of an address, or nil if nothing declares it. The node
// may not be linked yet. A module call has no single node, and gives nil.
func (g *Graph) lookup(module *config.Tree, addr address) Node {
	key := declaration{module, addr}
	if g.declared[key] == nil {
		if n := newNode(module, addr); n != nil {
			g.declared[key] = n
		}
	}
	return g.declared[key]
}

func newNode(module *config.Tree, addr address) Node {
	named := func(name string) vertex { return vertex{name: qualified(module, name), module: module} }
	switch addr.kind {
	case variableKind:
		if v := module.Variables[addr.name]; v != nil {
			return &variableNode{vertex: named("var." + addr.name), variable: v}
		}
	case localKind:
		if attr := module.Locals[addr.name]; attr != nil {
			return &localNode{vertex: named("local." + addr.name), expr: attr.Expr}
		}
	case outputKind:
		if o := module.Outputs[addr.name]; o != nil {
			return &outputNode{vertex: named("output." + addr.name), output: o}
		}
	case resourceKind:
		switch r := module.Resources[addr.resource]; {
		case r == nil:
		case r.Addr.Mode == addrs.ManagedResourceMode:
			return &managedNode{vertex: named(r.Addr.String()), resource: r}
		default:
			return &Block{vertex: named(r.Addr.String()), Resource: r}
		}
	case moduleKind:
	}
	return nil
}

// block gives the node of an ephemeral or a data block that module declares.
func (g *Graph) block(module *config.Tree, addr addrs.Resource) *Block {
	return g.lookup(module, address{kind: resourceKind, resource: addr}).(*Block)
}

// add links n, and so all that it refers to.
func (g *Graph) add(n Node) {
	v := n.common()
	if v.state != unlinked {
		return
	}
	v.optional = g.optional
	g.extend(n, func() {
		if v.module.Parent != nil {
			v.home = g.expansion(v.module)
			g.dependOnAll(v, v.home, v.module.Call.Range)
		}
		n.link(g)
	})
}

// extend runs link, which adds references from n.
func (g *Graph) extend(n Node, link func()) {
	v := n.common()
	v.state, g.path = linking, append(g.path, n)
	v.calls = map[string]*callUse{}
	link()
	g.linkCalls(v)
	v.afterVolatile = v.volatile || slices.ContainsFunc(v.deps, func(dep Node) bool {
		b, isBlock := dep.(*Block)
		return dep.common().afterVolatile && (!isBlock || !b.Ephemeral())
	})
	v.calls, v.useOf, v.globals = nil, nil, g.moduleGlobals(n)
	v.state, g.path = linked, g.path[:len(g.path)-1]
}

// dependOnAll is depend, and picks all that to has in the same instance of from's module.
func (g *Graph) dependOnAll(from *vertex, to Node, at hcl.Range) {
	from.picks = append(from.picks, pick{to: to})
	g.depend(from, to, at)
}

// depend records that from comes after to, because of the source at a place.
// Which instances of to it needs is said by its picks.
func (g *Graph) depend(from *vertex, to Node, at hcl.Range) {
	edge := [2]*vertex{from, to.common()}
	switch {
	case g.edges[edge]:
	case to.common().state == linking:
		g.report(cycle(g.path[slices.Index(g.path, to):], at))
	case len(g.path) >= maxChain:
		g.report(diag.Errorf(&at, "Chain of references too long", "A chain of references may have at most %d links.", maxChain))
	default:
		from.deps = append(from.deps, to)
		g.add(to)
	}
	g.edges[edge] = true
}

// cycle reports a path whose last node refers to its first.
func cycle(path []Node, at hcl.Range) hcl.Diagnostics {
	first := path[0].common().name
	return diag.Errorf(&at, "Cycle", "%s depends on itself:\n  %s", first, chain(path, first))
}

// findCycle looks for a cycle among the dependencies of roots. Linking finds
// those by itself, but for the ones that a later extend closes.
func findCycle(roots []Node) []Node {
	var path []Node
	states := map[Node]linkState{}
	var search func(nodes []Node) []Node
	search = func(nodes []Node) []Node {
		for _, n := range nodes {
			if states[n] == linking {
				return path[slices.Index(path, n):]
			}
			if states[n] == unlinked {
				states[n], path = linking, append(path, n)
				if found := search(n.common().deps); found != nil {
					return found
				}
				states[n], path = linked, path[:len(path)-1]
			}
		}
		return nil
	}
	return search(roots)
}

// chain shows a path of references, and the names that follow it.
func chain(path []Node, more ...string) string {
	var names []string
	for _, n := range path {
		names = append(names, n.common().name)
	}
	return abridge(append(names, more...), " -> ")
}

// abridge joins names, leaving out the middle of a long list.
func abridge(names []string, separator string) string {
	const keep = 8
	if more := len(names) - 2*keep; more > 1 {
		names = slices.Concat(names[:keep], []string{fmt.Sprintf("(%d more)", more)}, names[keep+more:])
	}
	return strings.Join(names, separator)
}
