package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

const (
	// maxChain bounds a chain of references, which is followed by recursion.
	maxChain = 10_000
	// maxProviders bounds the provider configurations, each of which is a process.
	maxProviders = 256
	// maxErrors ends the search for more. It is one past those that are shown.
	maxErrors = diag.MaxPlaces + 1
	// maxSuggestions is how many errors get one, since each reads every name.
	maxSuggestions = 5
)

// node is something that has to be evaluated. One of its first five fields is
// set.
type node struct {
	variable *config.Variable
	local    *hcl.Attribute
	provider *config.Provider
	resource *config.Resource
	output   *config.Output // or an export

	addr   string
	toFile bool  // of an export
	host   *node // of a resource: its provider

	exprs       []config.Expression
	refs        []reference
	deps        []*node  // each once
	foreign     []string // the root names of references that validation leaves unknown
	perInstance bool     // some expression uses count or each
	visiting    bool
}

// reference is a use of a node, and the steps into its value.
type reference struct {
	to   *node
	rest hcl.Traversal
	self bool // rest starts at an instance
}

// graph holds the nodes that have been asked for, and all that they refer to.
type graph struct {
	cfg     *config.Config
	globals *hcl.EvalContext
	nodes   []*node // each after its dependencies
	byAddr  map[string]*node

	path      []*node // from a root to the node being added
	edges     map[[2]*node]bool
	providers int
	optional  bool // what is being added will not be opened
	diags     hcl.Diagnostics
	errors    int
}

func newGraph(cfg *config.Config, globals *hcl.EvalContext) *graph {
	return &graph{cfg: cfg, globals: globals, byAddr: map[string]*node{}, edges: map[[2]*node]bool{}}
}

func (g *graph) report(diags hcl.Diagnostics) {
	if diags.HasErrors() {
		g.errors++
	}
	g.diags = append(g.diags, diags...)
}

func (g *graph) takeDiagnostics() hcl.Diagnostics {
	diags := g.diags
	g.diags = nil
	return diags
}

// lookup gives the node of a declared address, or nil. A new one is not yet in
// the graph.
func (g *graph) lookup(addr string) *node {
	if n := g.byAddr[addr]; n != nil {
		return n
	}
	n := &node{addr: addr}
	switch root, name, _ := strings.Cut(addr, "."); root {
	case "var":
		n.variable = g.cfg.Variables[name]
	case "local":
		n.local = g.cfg.Locals[name]
	case "output":
		n.output = g.cfg.Outputs[name]
	case "provider":
		n.provider = g.cfg.Providers[name]
	default:
		n.resource = g.cfg.Resources[addr]
	}
	if n.variable == nil && n.local == nil && n.output == nil && n.provider == nil && n.resource == nil {
		return nil
	}
	return n
}

// needRest adds what validation checks beyond the request. Terraform's own
// blocks may use what tflease lacks, so where there are any it adds only the
// ephemeral blocks.
func (g *graph) needRest() {
	g.optional = true
	need := func(prefix string, names []string) {
		for _, name := range names {
			if addr := prefix + name; len(g.cfg.Foreign) == 0 || strings.HasPrefix(addr, "ephemeral.") {
				g.add(g.lookup(addr))
			}
		}
	}
	need("", sortedKeys(g.cfg.Resources))
	need("var.", sortedKeys(g.cfg.Variables))
	need("local.", sortedKeys(g.cfg.Locals))
	need("provider.", sortedKeys(g.cfg.Providers))
	need("output.", sortedKeys(g.cfg.Outputs))
}

// add puts n in the graph, after all that it refers to.
func (g *graph) add(n *node) {
	if g.byAddr[n.addr] != nil {
		return
	}
	g.byAddr[n.addr] = n
	n.visiting, g.path = true, append(g.path, n)
	switch {
	case n.variable != nil:
		g.useConditions(n, n.variable.Validations)
	case n.local != nil:
		g.use(n, n.local.Expr)
	case n.output != nil:
		g.use(n, n.output.Value)
		g.useConditions(n, n.output.Preconditions)
		g.useDependsOn(n, n.output.DependsOn)
	case n.provider != nil:
		if g.providers++; g.providers == maxProviders+1 {
			g.report(diag.Errorf(&n.provider.Range, "Too many providers", "A run may use at most %d provider configurations.", maxProviders))
		}
		g.report(n.provider.Faults)
		g.useArguments(n, n.provider.Arguments)
	default:
		g.addResource(n, n.resource)
	}
	n.visiting, g.path = false, g.path[:len(g.path)-1]
	g.nodes = append(g.nodes, n)
}

func (g *graph) addResource(n *node, r *config.Resource) {
	g.report(r.Faults)
	for _, expr := range []hcl.Expression{r.Count, r.ForEach, r.Enabled} {
		if expr != nil {
			g.use(n, expr)
		}
	}
	var names []string
	if r.Count != nil {
		names = append(names, "count")
	}
	if r.ForEach != nil {
		names = append(names, "each")
	}
	g.useArguments(n, r.Arguments, names...)
	g.useConditions(n, r.Preconditions, names...)
	g.useConditions(n, r.Postconditions, append(names, "self")...)
	g.useDependsOn(n, r.DependsOn)

	addr := "provider." + r.Provider
	switch n.host = g.lookup(addr); {
	case n.host != nil:
	case strings.Contains(r.Provider, "."):
		hint := ""
		if g.errors < maxSuggestions {
			hint = diag.DidYouMean(r.Provider, sortedKeys(g.cfg.Providers))
		}
		g.report(diag.Errorf(&r.ProviderRange, "Reference to undeclared provider configuration",
			"No provider block has the name and alias %s.%s", r.Provider, hint))
		return
	default: // a provider without a block has an empty one
		body := emptyBody{Body: hcl.EmptyBody(), at: r.ProviderRange}
		n.host = &node{addr: addr, provider: &config.Provider{Name: r.Provider, Range: r.ProviderRange, Arguments: config.Arguments{Body: body}}}
	}
	g.depend(n, n.host, r.ProviderRange)
}

func (g *graph) useArguments(n *node, args config.Arguments, names ...string) {
	for _, expr := range args.Expressions {
		n.exprs = append(n.exprs, expr)
		for _, t := range expr.Variables() {
			if !slices.Contains(expr.Iterators, t.RootName()) {
				g.refer(n, t, names)
			}
		}
	}
}

// use adds the references of an expression. names are those of count, each and
// self that it may use.
func (g *graph) use(n *node, expr hcl.Expression, names ...string) {
	g.useArguments(n, config.Arguments{Expressions: []config.Expression{{Expression: expr}}}, names...)
}

func (g *graph) useConditions(n *node, conditions []config.Condition, names ...string) {
	for _, c := range conditions {
		g.use(n, c.Condition, names...)
		g.use(n, c.Message, names...)
	}
}

func (g *graph) useDependsOn(n *node, dependsOn []hcl.Traversal) {
	for _, t := range dependsOn {
		g.refer(n, t, nil)
	}
}

// depend records that from needs to, because of the source at a place.
func (g *graph) depend(from, to *node, at hcl.Range) {
	edge := [2]*node{from, to}
	switch {
	case g.edges[edge]:
	case to.visiting:
		g.report(diag.Errorf(&at, "Cycle", "%s depends on itself:\n  %s", to.addr, chain(g.path[slices.Index(g.path, to):], to.addr)))
	case len(g.path) >= maxChain:
		g.report(diag.Errorf(&at, "Chain of references too long", "A chain of references may have at most %d links.", maxChain))
	default:
		from.deps = append(from.deps, to)
		g.add(to)
	}
	g.edges[edge] = true
}

// chain shows a path of references that leads to last.
func chain(path []*node, last string) string {
	var names []string
	for _, n := range path {
		names = append(names, n.addr)
	}
	return abridge(append(names, last), " -> ")
}

// abridge joins names, leaving out the middle of a long list.
func abridge(names []string, separator string) string {
	const keep = 8
	if more := len(names) - 2*keep; more > 1 {
		names = slices.Concat(names[:keep], []string{fmt.Sprintf("(%d more)", more)}, names[keep+more:])
	}
	return strings.Join(names, separator)
}
