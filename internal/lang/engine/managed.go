package engine

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// managedNode is a resource block, whose value is in Terraform's state.
//
// The state says which instances it has. Its count or for_each may need values
// that only an apply is given, so that is evaluated only where the state has
// none: it then tells a block with no instances from one that was never applied.
type managedNode struct {
	vertex
	resource *config.Resource
	source   discover.Source

	at    hcl.Range // the first reference to it
	chain string    // the references that led there

	// If every reference names an instance, only those in keys are decoded.
	whole bool
	keys  map[addrs.InstanceKey]bool

	wantsRepetition bool // a check has found that the state is not enough
	hasRepetition   bool // its count, for_each or enabled is in the graph

	types   typeSharer
	decoded map[addrs.AbsResourceInstance]cty.Value
}

// referredToBy notes a reference from the last node of path.
func (n *managedNode) referredToBy(ref reference, path []node) {
	if n.keys == nil {
		n.at, n.chain = ref.at, chain(path, n.name)
		n.keys, n.decoded = map[addrs.InstanceKey]bool{}, map[addrs.AbsResourceInstance]cty.Value{}
	}
	if key := constantKey(ref.rest, n.resource.Repetition); key != addrs.NoKey {
		n.keys[key] = true
	} else {
		n.whole = true
	}
}

// constantKey gives the instance that the first of steps chooses, if any.
func constantKey(steps hcl.Traversal, r config.Repetition) addrs.InstanceKey {
	if len(steps) == 0 || !hasKeys(r) {
		return addrs.NoKey
	}
	index, ok := steps[0].(hcl.TraverseIndex)
	if !ok {
		return addrs.NoKey
	}
	ty := cty.String
	if r.Count != nil {
		ty = cty.Number
	}
	key, err := convert.Convert(index.Key, ty)
	switch {
	case err != nil || key.IsNull():
		return addrs.NoKey
	case ty == cty.String:
		return addrs.StringKey(key.AsString())
	}
	number, _ := key.AsBigFloat().Int64()
	return addrs.IntKey(number)
}

func (n *managedNode) link(g *graph) {
	g.report(n.resource.Faults)
	var diags hcl.Diagnostics
	n.source, diags = n.module.ProviderSource(n.resource.ProviderRef.Name)
	g.report(placed(diags, n.resource.ProviderRef.Range))
}

// linkRepetitions adds the count, for_each or enabled of those managed resources
// among nodes that want it, and reports whether there were any.
func (g *graph) linkRepetitions(nodes []node) bool {
	var extended []node
	for _, n := range nodes {
		if m, ok := n.(*managedNode); ok && m.wantsRepetition && !m.hasRepetition {
			m.hasRepetition, extended = true, append(extended, m)
			g.extend(m, func() { g.use(&m.vertex, repetitionExpr(m.resource.Repetition)) })
		}
	}
	if path := findCycle(extended); path != nil {
		g.report(cycle(path, extended[0].(*managedNode).resource.Range))
	}
	return len(extended) > 0
}

// readState comes before any provider starts, if the state is sure to be needed.
// A resource in a module that may have no instance reads it later, or never.
func (w *walk) readState(nodes []node) bool {
	for _, n := range nodes {
		if m, ok := n.(*managedNode); ok && hasOneInstance(m.module) {
			_, diags := w.state().Root(w.ctx)
			return m.report(w, diags)
		}
	}
	return true
}

func hasOneInstance(module *config.Tree) bool {
	return module.Parent == nil || repetitionExpr(module.Call.Repetition) == nil && hasOneInstance(module.Parent)
}

func (n *managedNode) visit(w *walk, res *result) bool {
	if w.pass == validating {
		res.values = []cty.Value{cty.DynamicVal}
		return n.checkProvider(w)
	}
	modules := w.modulesOf(&n.vertex)
	if modules.partial && repetitionExpr(n.resource.Repetition) != nil {
		n.wantsRepetition = true // once opening has begun it is too late to add
	}
	if len(modules.all) == 0 {
		return true
	}
	applied, diags := w.state().Root(w.ctx)
	if diags.HasErrors() {
		return !w.stateFailed.Swap(true) && n.report(w, diags)
	}
	for _, m := range modules.all {
		val, ok := n.valueIn(w, m, applied, res)
		if !ok || w.stopped() {
			return false
		}
		res.values = append(res.values, val)
	}
	return true
}

// checkProvider is all that validation can do, since it reads no state.
func (n *managedNode) checkProvider(w *walk) bool {
	if n.source == config.BuiltIn {
		return true
	}
	_, diags := w.find(n.need())
	if diags.HasErrors() && n.optional { // Terraform can still open what refers to it
		diags = diag.Warningf(nil, "Reference to a managed resource",
			"tflease cannot read %s from state without its provider, %s, which is not available.", n.name, n.source)
	}
	return n.report(w, diags)
}

func (n *managedNode) need() providerNeed {
	return providerNeed{n.source, n.module, n.resource.ProviderRef.Name, n.resource.ProviderRef.Range}
}

func (n *managedNode) report(w *walk, diags hcl.Diagnostics) bool {
	if diags.HasErrors() {
		diags = neededThrough(diags, n.chain)
	}
	return w.report(w.fromProvider(diags, n.at))
}

func (n *managedNode) valueIn(w *walk, m moduleInstance, applied *state.State, res *result) (cty.Value, bool) {
	r := n.resource
	instances := applied.Instances(m.addr, r.Addr)
	if len(instances) == 0 {
		return n.absentIn(w, m, applied)
	}
	x, ok := storedExpansion(r.Repetition, instances)
	if !ok {
		return cty.NilVal, n.report(w, diag.Errorf(nil, "Resource has changed since it was applied",
			"The instances of %s in the state do not fit its block, or some are missing. Apply the configuration first.", n.addrIn(m, addrs.NoKey)))
	}
	values := make([]cty.Value, len(instances))
	for i, inst := range instances {
		if values[i] = cty.DynamicVal; n.whole || n.keys[x.key(i)] {
			if values[i], ok = n.decode(w, n.addrIn(m, inst.Key), inst); !ok {
				return cty.NilVal, false
			}
			res.object = values[i].Type()
		}
	}
	return x.gather(values), true
}

func (n *managedNode) addrIn(m moduleInstance, key addrs.InstanceKey) addrs.AbsResourceInstance {
	return n.resource.Addr.Instance(key).Absolute(m.addr)
}

// storedExpansion reports whether the keys of instances, which are in order,
// suit a block's repetition.
func storedExpansion(r config.Repetition, instances []state.Instance) (expansion, bool) {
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
func (n *managedNode) absentIn(w *walk, m moduleInstance, applied *state.State) (cty.Value, bool) {
	r := n.resource
	if repetitionExpr(r.Repetition) != nil && !n.hasRepetition {
		n.wantsRepetition = true
		return cty.DynamicVal, true
	}
	x, diags := w.scopeIn(&n.vertex, m).expand(r.Repetition)
	if !w.report(inModule(m, diags)) {
		return cty.NilVal, false
	}
	if x.count > 0 {
		return cty.NilVal, n.report(w, applied.NotApplied(n.addrIn(m, addrs.NoKey).String()))
	}
	return x.gather(nil), true
}

func (n *managedNode) decode(w *walk, addr addrs.AbsResourceInstance, inst state.Instance) (cty.Value, bool) {
	if val, ok := n.decoded[addr]; ok {
		return val, true
	}
	decoder := state.Builtin
	if n.source != config.BuiltIn {
		p, diags := w.unconfigured(w.ctx, n.need())
		if !w.report(diags) {
			return cty.NilVal, false
		}
		decoder = p.provider
	}
	val, diags := inst.Value(w.ctx, decoder)
	if !n.report(w, diags) {
		return cty.NilVal, false
	}
	val = n.types.share(val)
	w.Secrets().Add(val, cty.NilVal) // for the whole run, as the value is kept
	n.decoded[addr] = val
	return val, true
}
