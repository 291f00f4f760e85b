package engine

import (
	"slices"
	"sort"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// earlyValidations is how many instances of a block its provider validates
// before anything opens. It validates each again as it opens it, so asking about
// all would add a third to the calls of a large block.
const earlyValidations = 32

// remoteStateType is the one data source of Terraform's built-in provider.
const remoteStateType = "terraform_remote_state"

// resourceNode is an ephemeral or a data block.
type resourceNode struct {
	vertex
	resource *config.Resource
	provider *providerNode  // nil for terraform_remote_state
	expires  hcl.Expression // from -expires, or nil
	types    typeSharer
}

func (n *resourceNode) addr() addrs.ConfigResource { return n.resource.Addr.InModule(n.module.Path) }

// leases reports whether the block's instances are leases, and not data.
func (n *resourceNode) leases() bool { return n.resource.Addr.Mode == addrs.EphemeralResourceMode }

func (n *resourceNode) link(g *graph) {
	r, v, names := n.resource, &n.vertex, repeatedNames(n.resource.Repetition)
	g.report(r.Faults)
	g.use(v, repetitionExpr(r.Repetition))
	g.useAll(v, r.Arguments.Expressions, names...)
	g.useConditions(v, r.Preconditions, names...)
	g.useConditions(v, r.Postconditions, append(names, "self")...)
	g.use(v, n.expires, append(names, "self")...)
	g.useDependsOn(v, r.DependsOn)
	if g.errors >= maxErrors {
		return
	}

	configuration, diags := n.module.ResolveProvider(r.ProviderRef)
	switch {
	case !g.report(diags):
	case configuration.Source != config.BuiltIn:
		n.provider = g.provider(configuration, r.ProviderRef)
		g.depend(v, n.provider, r.ProviderRef.Range)
	case n.leases() || r.Addr.Type != remoteStateType:
		g.report(diag.Errorf(&r.TypeRange, "Unknown type", "Terraform's built-in provider has no %s type %q. It has the data source %s.", r.Addr.Mode, r.Addr.Type, remoteStateType))
	}
}

func (n *resourceNode) visit(w *walk, res *result) bool {
	p, ok := n.plan(w)
	if !ok {
		return false
	}
	res.object = p.decoder.schema.ImpliedType()
	if w.pass.opens() {
		return p.open(w, res)
	}
	for _, u := range n.uses {
		if u.self {
			ok = w.report(u.checkAttribute(n.resource, res)) && ok
		}
	}
	return ok && p.check(w, res)
}

// plan is what a block's instances are opened or read from. They are numbered
// from 0, through all the instances of the block's module.
type plan struct {
	node    *resourceNode
	process *process // nil for terraform_remote_state
	decoder *decoder
	parts   []part // one for each instance of the module
	total   int
}

// part is a block's instances in one instance of its module.
type part struct {
	*expansion
	module moduleInstance
	first  int    // the number of its first instance
	shared *alike // nil unless it has several
}

// alike is what the instances of a part have in common.
type alike struct {
	scope scope
	args  cty.Value // cty.NilVal if they may differ
}

func (n *resourceNode) plan(w *walk) (*plan, bool) {
	r, p := n.resource, &plan{node: n}
	if n.provider != nil {
		p.process = w.results[n.provider].process
	}
	schema, diags := p.schema()
	if !w.report(placed(diags, r.TypeRange)) {
		return nil, false
	}
	p.decoder = p.process.decoder(schema)
	if !w.pass.opens() {
		w.hideLiterals(r.Arguments.Body, schema)
	}
	expansions, ok := w.expandAll(&n.vertex, r.Repetition, r.Range)
	if !ok {
		return nil, false
	}
	p.parts = make([]part, len(expansions))
	for i, m := range w.modulesOf(&n.vertex).all {
		p.parts[i] = part{expansion: &expansions[i], module: m, first: p.total}
		if p.total += expansions[i].count; expansions[i].count > 1 {
			p.parts[i].shared = p.share(w.scopeIn(&n.vertex, m))
		}
	}
	if p.total > 1 {
		p.decoder = p.decoder.forBody(r.Arguments.Body)
	}
	return p, true
}

func (p *plan) schema() (*provider.Schema, hcl.Diagnostics) {
	switch typeName := p.node.resource.Addr.Type; {
	case p.process == nil:
		return state.RemoteSchema, nil
	case p.node.leases():
		return p.process.provider.EphemeralResourceSchema(typeName)
	default:
		return p.process.provider.DataSourceSchema(typeName)
	}
}

func (p *plan) share(s scope) *alike {
	shared := &alike{scope: s}
	if !p.node.perInstance && !p.node.impure {
		if args, diags := p.decode(s); len(diags) == 0 { // else each instance reports its own
			shared.args = args
		}
	}
	return shared
}

// locate gives the part that has instance i.
func (p *plan) locate(i int) *part {
	return &p.parts[sort.Search(len(p.parts), func(j int) bool { return p.parts[j].first > i })-1]
}

func (p *plan) addr(i int) addrs.AbsResourceInstance {
	part := p.locate(i)
	return p.node.resource.Addr.Instance(part.key(i - part.first)).Absolute(part.module.addr)
}

// arguments gives the scope of instance i, and its arguments if its
// preconditions hold.
func (p *plan) arguments(w *walk, i int) (s scope, args cty.Value, diags hcl.Diagnostics) {
	part := p.locate(i)
	if part.shared == nil {
		s = w.scopeIn(&p.node.vertex, part.module)
	} else {
		s, args = part.shared.scope, part.shared.args
		s.stop, s.secrets = w.ctx.Done(), w.secrets // a plan can outlive the walk that made it
	}
	if p.node.perInstance {
		s = s.with(part.names(i - part.first))
	}
	if args == cty.NilVal {
		args, diags = p.decode(s)
	}
	return s, args, diags
}

func (p *plan) decode(s scope) (cty.Value, hcl.Diagnostics) {
	r := p.node.resource
	if diags := s.check(r.Preconditions, "Resource precondition failed"); diags.HasErrors() {
		return cty.NilVal, diags
	}
	return s.decode(r.Arguments.Body, p.decoder)
}

// withSelf gives the scope of an instance's postconditions and expiry.
func (n *resourceNode) withSelf(s scope, self cty.Value) scope {
	if len(n.resource.Postconditions) == 0 && n.expires == nil {
		return s
	}
	return s.with(map[string]cty.Value{"self": self})
}

func (n *resourceNode) postconditions(s scope) hcl.Diagnostics {
	return s.check(n.resource.Postconditions, "Resource postcondition failed")
}

// gather makes the block's value in each instance of its module.
func (p *plan) gather(instances []cty.Value) []cty.Value {
	values := make([]cty.Value, len(p.parts))
	for i, part := range p.parts {
		values[i] = part.gather(instances[part.first:][:part.count])
	}
	return values
}

// check finds the errors that do not depend on any provider's result.
func (p *plan) check(w *walk, res *result) bool {
	n, self := p.node, cty.UnknownVal(res.object)
	if n.leases() {
		self = self.Mark(provider.Ephemeral)
	}
	res.values = p.gather(slices.Repeat([]cty.Value{self}, p.total))
	res.block = &openBlock{plan: p}

	if p.total == 0 {
		return w.inParallel(1, func(int) bool {
			s := w.blindScope(&n.vertex).with(anyInstance(n.resource.Repetition))
			args, diags := s.decode(n.resource.Arguments.Body, p.decoder)
			return w.report(diags) && w.report(p.validate(w, args))
		})
	}
	distinct := p.distinct(w)
	return w.inParallel(len(distinct), func(j int) bool {
		s, args, diags := p.arguments(w, distinct[j])
		if !diags.HasErrors() && (j < earlyValidations || w.pass == validating) {
			diags = append(diags, p.validate(w, args)...)
		}
		if !diags.HasErrors() {
			diags = append(diags, n.postconditions(n.withSelf(s, self))...)
		}
		if len(diags) > 0 && (n.perInstance || n.home != nil) {
			diags = ofInstance(p.addr(distinct[j]), diags)
		}
		return w.report(diags)
	})
}

// distinct lists the instances that have to be checked: one of each lot that
// cannot differ in their faults.
func (p *plan) distinct(w *walk) []int {
	var instances []int
	uniform := w.uniform(&p.node.vertex)
	for _, part := range p.parts {
		for i := range part.count {
			if i > 0 && !p.node.perInstance {
				break
			}
			instances = append(instances, part.first+i)
		}
		if uniform && len(instances) > 0 {
			break
		}
	}
	return instances
}

func (p *plan) validate(w *walk, args cty.Value) hcl.Diagnostics {
	r := p.node.resource
	var diags hcl.Diagnostics
	switch {
	case p.process == nil:
		diags = state.ValidateRemote(args)
	case p.node.leases():
		diags = p.process.provider.ValidateEphemeralResource(w.ctx, r.Addr.Type, args, r.Arguments.Body)
	default:
		diags = p.process.provider.ValidateDataSource(w.ctx, r.Addr.Type, args, r.Arguments.Body)
	}
	return w.fromProvider(diags, r.Range)
}
