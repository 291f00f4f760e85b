package eval

import (
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/leaf/diag"
)

// Values is what a plan comes to, given the results of blocks so far. A node is
// evaluated when it is asked for, and again only if something that it depends on
// has changed. It is safe for concurrent use.
type Values struct {
	mu         sync.Mutex
	pass       *pass
	given      map[*Block]*result
	current    map[Node]bool // its result follows from what is given now
	dependents map[Node][]Node
	forget     map[Node]func() // drops the secrets that its result was made with
	diags      hcl.Diagnostics // of the call under way
}

// NewValues starts with the result of every block unknown.
func (p *Plan) NewValues() *Values {
	v := &Values{
		pass: p.graph.newPass(evaluating, p.needed), given: map[*Block]*result{},
		current: map[Node]bool{}, dependents: map[Node][]Node{}, forget: map[Node]func(){},
	}
	for _, n := range p.Nodes {
		for _, dep := range n.common().deps {
			v.dependents[dep] = append(v.dependents[dep], n)
		}
	}
	return v
}

// Set gives the results of a block's instances, in their order. They replace
// any earlier ones.
func (v *Values) Set(instances *Instances, results []cty.Value) {
	res := &result{values: instances.gather(results, cty.DynamicVal)}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.given[instances.Block] = res
	v.outdateDependents(instances.Block)
}

// Evaluate brings n up to date, so that its errors are found early.
func (v *Values) Evaluate(ctx context.Context, n Node) hcl.Diagnostics {
	_, diags := v.get(ctx, n)
	return diags
}

// Instances gives the needed instances of a block, or nil after an error. It is
// the same pointer for as long as nothing that the block refers to has changed.
func (v *Values) Instances(ctx context.Context, b *Block) (*Instances, hcl.Diagnostics) {
	res, diags := v.get(ctx, b)
	if res == nil {
		return nil, diags
	}
	return res.instances, diags
}

// Configuration gives a provider's arguments. They are cty.NilVal after an error,
// and if the provider's module has no instance, so that no block can use it.
func (v *Values) Configuration(ctx context.Context, p *Provider) (cty.Value, hcl.Diagnostics) {
	res, diags := v.get(ctx, p)
	if res == nil || len(res.values) == 0 {
		return cty.NilVal, diags
	}
	return res.values[0], diags
}

// Requested gives the ephemeral outputs, by name, and then the exports. It gives
// no values if there is an error.
func (v *Values) Requested(ctx context.Context) ([]Value, hcl.Diagnostics) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.diags = nil
	values := make([]Value, len(v.pass.wanted))
	for i, n := range v.pass.wanted {
		res := v.update(ctx, n)
		if res == nil {
			return nil, v.diags
		}
		if err := n.module.Changes.Check(res.values[0]); err != nil {
			return nil, append(v.diags, diag.Errorf(n.output.Value.Range().Ptr(), "Value would be changed", "The value of %s %v.", n.name, err)...)
		}
		x := n.export
		values[i] = Value{Name: n.output.Name, File: x.File, Base64: x.Base64, Spread: x.Spread, Value: res.values[0], Range: n.output.Value.Range()}
	}
	return values, v.diags
}

// CheckTargets reports the targets that have turned out to name no instance.
// Every block must have been evaluated.
func (v *Values) CheckTargets() hcl.Diagnostics {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pass.checkTargets(func(b *Block) *Instances { return v.pass.results[b].instances })
}

// Reread evaluates anew whatever reads a file or the clock on the way to the
// arguments of a block or a provider. It does not look behind other ephemeral
// blocks, whose arguments have done their work.
func (v *Values) Reread(ctx context.Context, of Node) hcl.Diagnostics {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.diags = nil
	seen := map[Node]bool{}
	var reread func(n Node) bool
	reread = func(n Node) bool {
		if other, ok := n.(*Block); seen[n] || !n.common().afterVolatile || v.pass.selected(n) == nil || ok && n != of && other.Ephemeral() {
			return true
		}
		seen[n] = true
		for _, dep := range n.common().deps {
			if !reread(dep) {
				return false
			}
		}
		if !n.common().volatile || !v.current[n] {
			return true
		}
		if _, ok := n.(*Block); ok { // what it refers to may have to be read again first
			v.current[n] = false
			return true
		}
		before := v.pass.results[n]
		after := v.evaluate(ctx, n)
		if after != nil && (after.modules != nil || !slices.EqualFunc(before.values, after.values, cty.Value.RawEquals)) {
			v.outdateDependents(n)
		}
		return after != nil
	}
	reread(of)
	return v.diags
}

func (v *Values) get(ctx context.Context, n Node) (*result, hcl.Diagnostics) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.diags = nil
	res := v.update(ctx, n)
	return res, v.diags
}

func (v *Values) update(ctx context.Context, n Node) *result {
	if v.current[n] {
		return v.pass.results[n]
	}
	return v.evaluate(ctx, n)
}

// input gives n's value to those that refer to it.
func (v *Values) input(ctx context.Context, n Node) *result {
	b, ok := n.(*Block)
	switch {
	case !ok:
		return v.update(ctx, n)
	case v.given[b] == nil:
		return unknownResult
	}
	return v.given[b]
}

// evaluate makes a new result for n. After an error the old one stays.
func (v *Values) evaluate(ctx context.Context, n Node) *result {
	f := v.pass.newFrame(ctx, n, func(dep Node) *result { return v.input(ctx, dep) })
	if f == nil {
		return nil
	}
	// The secrets of a first result are kept, and those of a later one only while it lasts.
	forget := func() {}
	if v.pass.results[n] != nil {
		f.secrets, forget = f.secrets.Scope()
	}
	res := n.visit(f)
	v.diags = append(v.diags, f.diags...)
	if res == nil {
		forget() // the errors have been scrubbed
		return nil
	}
	if old := v.forget[n]; old != nil {
		old()
	}
	v.pass.results[n], v.current[n], v.forget[n] = res, true, forget
	return res
}

// outdateDependents marks all that follows from n. It stops at a block, whose
// result is given and does not change with its arguments.
func (v *Values) outdateDependents(n Node) {
	for _, dependent := range v.dependents[n] {
		if !v.current[dependent] {
			continue
		}
		v.current[dependent] = false
		if _, ok := dependent.(*Block); !ok {
			v.outdateDependents(dependent)
		}
	}
}
