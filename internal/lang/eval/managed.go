package eval

import (
	"context"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/registry"
)

// State is Terraform's state of the root module. Its diagnostics hold no secret.
type State interface {
	// Read must succeed before Instances and NotApplied are called. It reads only once.
	Read(context.Context) hcl.Diagnostics
	// Instances gives the current objects of a managed resource, ordered by key.
	Instances(addrs.ModuleInstance, addrs.Resource) []Stored
	// NotApplied is the error for a resource that the state does not have.
	NotApplied(addr string) hcl.Diagnostics
	// FindProvider says why a provider's resources could not be decoded, without starting it.
	FindProvider(ProviderNeed) hcl.Diagnostics
}

// Stored is one instance of a managed resource.
type Stored struct {
	Key addrs.InstanceKey
	// Decode gives its attributes, with the help of its provider.
	Decode func(context.Context, ProviderNeed) (cty.Value, hcl.Diagnostics)
}

// managedNode is a resource block, whose value is in Terraform's state.
//
// The state says which instances it has. Its count or for_each may need values
// that only an apply is given, so that is evaluated only where the state has
// none: it then tells a block with no instances from one that was never applied.
type managedNode struct {
	vertex
	resource *config.Resource
	source   registry.Source

	at    hcl.Range // the first reference to it
	chain string    // the references that led there

	wantsRepetition bool // a check has found that the state is not enough
	hasRepetition   bool // its count, for_each or enabled is in the graph

	types   typeSharer
	decoded map[addrs.AbsResourceInstance]cty.Value
}

// referredToBy notes a reference from the last node of path.
func (n *managedNode) referredToBy(ref reference, path []Node) {
	if n.decoded == nil {
		n.at, n.chain, n.decoded = ref.at, chain(path, n.name), map[addrs.AbsResourceInstance]cty.Value{}
	}
}

func (n *managedNode) link(g *Graph) {
	g.report(n.resource.Faults)
	var diags hcl.Diagnostics
	n.source, diags = n.module.ProviderSource(n.resource.ProviderRef.Name)
	g.report(Placed(diags, n.resource.ProviderRef.Range))
}

// linkRepetitions adds the count, for_each or enabled of those managed resources
// among nodes that want it, and reports whether there were any.
func (g *Graph) linkRepetitions(nodes []Node) bool {
	var extended []Node
	for _, n := range nodes {
		if m, ok := n.(*managedNode); ok && m.wantsRepetition && !m.hasRepetition {
			m.hasRepetition, extended = true, append(extended, m)
			g.extend(m, func() { g.useRepetition(&m.vertex, m.resource.Repetition) })
		}
	}
	if path := findCycle(extended); path != nil {
		g.report(cycle(path, extended[0].(*managedNode).resource.Range))
	}
	return len(extended) > 0
}

// readState comes before any provider starts, if the state is sure to be needed.
// A resource in a module that may have no instance reads it later, or never.
func (g *Graph) readState(ctx context.Context, nodes []Node) hcl.Diagnostics {
	for _, n := range nodes {
		if m, ok := n.(*managedNode); ok && hasOneInstance(m.module) {
			return m.explained(g.outside.State.Read(ctx))
		}
	}
	return nil
}

func hasOneInstance(module *config.Tree) bool {
	return module.Parent == nil || !repeats(module.Call.Repetition) && hasOneInstance(module.Parent)
}

func (n *managedNode) visit(f *frame) *result {
	if f.mode == validating {
		if !f.report(n.checkProvider(f)) {
			return nil
		}
		return unknownResult
	}
	if f.mode == checking && f.modules.partial && repeats(n.resource.Repetition) {
		n.wantsRepetition = true // once opening has begun it is too late to add
	}
	res := &result{values: slices.Repeat([]cty.Value{cty.DynamicVal}, len(f.modules.all))}
	for _, m := range f.modules.all {
		if !f.need.has(m.keys) {
			continue
		}
		if diags := f.outside.State.Read(f.ctx); diags.HasErrors() {
			if !f.stateFailed || f.mode == evaluating { // a check tells it for only one resource
				f.report(n.explained(diags))
			}
			f.stateFailed = true
			return nil
		}
		val, diags := n.valueIn(f, m, res)
		if f.report(diags) {
			res.values[m.index] = val
		} else if f.mode != surveying {
			return nil
		}
	}
	return res
}

// checkProvider is all that validation can do, since it reads no state.
func (n *managedNode) checkProvider(f *frame) hcl.Diagnostics {
	if n.source == config.BuiltIn {
		return nil
	}
	diags := f.outside.State.FindProvider(n.need())
	if diags.HasErrors() && n.optional { // Terraform can still open what refers to it
		diags = diag.Warningf(nil, "Reference to a managed resource",
			"tflease cannot read %s from state without its provider, %s, which is not available.", n.name, n.source)
	}
	return n.explained(diags)
}

func (n *managedNode) need() ProviderNeed {
	return ProviderNeed{n.source, n.module, n.resource.ProviderRef.Name, n.resource.ProviderRef.Range}
}

// explained makes diags point at the first reference, and errors say what led there.
func (n *managedNode) explained(diags hcl.Diagnostics) hcl.Diagnostics {
	if diags.HasErrors() {
		diags = neededThrough(diags, n.chain)
	}
	return Placed(diags, n.at)
}

// valueIn decodes the instances that are needed in m, and notes their type in res.
func (n *managedNode) valueIn(f *frame, m moduleInstance, res *result) (cty.Value, hcl.Diagnostics) {
	r := n.resource
	instances := f.outside.State.Instances(m.addr, r.Addr)
	if len(instances) == 0 {
		return n.absentIn(f, m)
	}
	x, ok := storedExpansion(r.Repetition, instances)
	if !ok {
		return cty.NilVal, n.explained(diag.Errorf(nil, "Resource has changed since it was applied",
			"The instances of %s in the state do not fit its block, or some are missing. Apply the configuration first.", n.addrIn(m, addrs.NoKey)))
	}
	var diags hcl.Diagnostics
	values := slices.Repeat([]cty.Value{cty.DynamicVal}, len(instances))
	for i, inst := range instances {
		if !f.need.hasIn(m, x.key(i)) {
			continue
		}
		val, more := n.decode(f, n.addrIn(m, inst.Key), inst)
		diags = append(diags, more...)
		if more.HasErrors() {
			return cty.NilVal, diags
		}
		values[i], res.object = val, val.Type()
	}
	return x.gather(values), diags
}

func (n *managedNode) addrIn(m moduleInstance, key addrs.InstanceKey) addrs.AbsResourceInstance {
	return n.resource.Addr.Instance(key).Absolute(m.addr)
}

// storedExpansion reports whether the keys of instances, which are in order,
// suit a block's repetition.
func storedExpansion(r config.Repetition, instances []Stored) (expansion, bool) {
	x := expansion{Repetition: r, known: true, count: len(instances)}
	// Terraform itself moves a sole instance when count is added or taken away.
	if key := instances[0].Key; len(instances) == 1 && r.ForEach == nil && (key == addrs.NoKey || key == addrs.IntKey(0)) {
		return x, true
	}
	for i, inst := range instances {
		name, named := inst.Key.(addrs.StringKey)
		if r.ForEach != nil && named {
			x.keys = append(x.keys, string(name))
		} else if r.Count == nil || inst.Key != addrs.IntKey(i) {
			return x, false
		}
	}
	return x, true
}

// absentIn gives the value of a block that has no instances in the state.
func (n *managedNode) absentIn(f *frame, m moduleInstance) (cty.Value, hcl.Diagnostics) {
	r := n.resource
	if repeats(r.Repetition) && !n.hasRepetition {
		n.wantsRepetition = n.wantsRepetition || f.mode == checking
		return cty.DynamicVal, nil
	}
	x, diags := f.scopeIn(m).expand(r.Repetition)
	if diags.HasErrors() {
		return cty.NilVal, inModule(m, diags)
	}
	if x.count > 0 {
		return cty.NilVal, n.explained(f.outside.State.NotApplied(n.addrIn(m, addrs.NoKey).String()))
	}
	return x.gather(nil), diags
}

func (n *managedNode) decode(f *frame, addr addrs.AbsResourceInstance, inst Stored) (cty.Value, hcl.Diagnostics) {
	if val, ok := n.decoded[addr]; ok {
		return val, nil
	}
	val, diags := inst.Decode(f.ctx, n.need())
	if !diags.HasErrors() {
		val = n.types.share(val)
		f.outside.Secrets.Add(val, cty.NilVal) // for the whole run, as the value is kept
		n.decoded[addr] = val
	}
	return val, n.explained(diags)
}
