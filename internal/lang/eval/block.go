package eval

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/marks"
)

// earlyValidations is how many instances of a block its provider validates
// before anything opens. It validates each again as it opens it, so asking about
// all would add a third to the calls of a large block.
const earlyValidations = 32

// remoteStateType is the one data source of Terraform's built-in provider.
const remoteStateType = "terraform_remote_state"

// Block is an ephemeral or a data block.
type Block struct {
	vertex
	Resource *config.Resource
	Provider *Provider // nil for terraform_remote_state

	expires hcl.Expression // from -expires, or nil
	types   typeSharer

	usedAttributes map[string]bool // that expressions take from its instances
	usedWhole      bool            // some expression may take any
}

// Addr gives the block's address.
func (b *Block) Addr() addrs.ConfigResource { return b.Resource.Addr.InModule(b.module.Path) }

// Ephemeral reports whether the block's instances are leases, and not data.
func (b *Block) Ephemeral() bool { return b.Resource.Addr.Mode == addrs.EphemeralResourceMode }

// Volatile reports whether [Values.Reread] can change the block's arguments.
func (b *Block) Volatile() bool { return b.afterVolatile }

// resourceOf gives the declaration of a resource of any mode, and nil for another node.
func resourceOf(n Node) *config.Resource {
	switch n := n.(type) {
	case *Block:
		return n.Resource
	case *managedNode:
		return n.resource
	}
	return nil
}

func (b *Block) link(g *Graph) {
	r, v, names := b.Resource, &b.vertex, repeatedNames(b.Resource.Repetition)
	g.report(r.Faults)
	g.useRepetition(v, r.Repetition)
	v.forInstances(func() {
		g.useAll(v, r.Arguments.Expressions, names...)
		g.useConditions(v, r.Preconditions, names...)
		g.useConditions(v, r.Postconditions, append(names, "self")...)
		g.use(v, b.expires, append(names, "self")...)
	})
	g.useDependsOn(v, r.DependsOn)
	if g.errors >= maxErrors {
		return
	}

	configuration, diags := b.module.ResolveProvider(r.ProviderRef)
	switch {
	case !g.report(diags):
	case configuration.Source != config.BuiltIn:
		b.Provider = g.provider(configuration, r.ProviderRef)
		v.forInstances(func() { g.dependOnAll(v, b.Provider, r.ProviderRef.Range) })
	case b.Ephemeral() || r.Addr.Type != remoteStateType:
		g.report(diag.Errorf(&r.TypeRange, "Unknown type", "Terraform's built-in provider has no %s type %q. It has the data source %s.", r.Addr.Mode, r.Addr.Type, remoteStateType))
	}
}

func (b *Block) visit(f *frame) *result {
	r := b.Resource
	if f.mode == surveying {
		res := &result{expansions: f.expandAll(r.Repetition, r.Range)}
		for _, x := range res.expansions {
			res.values = append(res.values, x.gather(slices.Repeat([]cty.Value{cty.DynamicVal}, x.count)))
		}
		return res
	}
	if b.Provider != nil && f.selected(b.Provider) == nil {
		return b.visitUnneeded(f)
	}
	s, diags := f.outside.Providers.BlockSchema(f.ctx, b)
	if !f.report(Placed(diags, r.TypeRange)) {
		return nil
	}
	if f.mode != evaluating {
		f.hidden.addLiterals(r.Arguments.Body, s)
	}
	expansions := f.expandAll(r.Repetition, r.Range)
	if f.diags.HasErrors() || expansions == nil {
		return nil
	}
	res := &result{object: s.ImpliedType(), instances: neededInstances(b, f, expansions)}
	res.instances.prepare(f.decoder(s))
	if f.mode != evaluating && !b.check(f, res) {
		return nil
	}
	return res
}

// visitUnneeded is visit for a block of which no instance is needed, as when its
// count is 0. Its provider is left alone, since configuring that may open leases.
func (b *Block) visitUnneeded(f *frame) *result {
	r := b.Resource
	expansions := f.expandAll(r.Repetition, r.Range)
	if expansions == nil {
		return nil
	}
	in := neededInstances(b, f, expansions)
	if in.Len() > 0 { // a file has changed since the needs were worked out
		f.report(instancesChanged(b.name, r.Range))
		return nil
	}
	return &result{instances: in, values: in.gather(nil, cty.DynamicVal)}
}

// check gives res unknown values, and finds the errors that do not depend on them.
func (b *Block) check(f *frame, res *result) bool {
	in, self := res.instances, cty.UnknownVal(res.object)
	if b.Ephemeral() {
		self = self.Mark(marks.Ephemeral)
	}
	res.values = in.gather(nil, self)
	for _, u := range b.uses {
		if u.self {
			f.report(u.checkAttribute(b.Resource, res))
		}
	}
	if f.diags.HasErrors() {
		return false
	}
	if in.Len() == 0 {
		s := f.blindScope().with(anyInstance(b.Resource.Repetition))
		args, diags := s.decode(b.Resource.Arguments.Body, in.decoder)
		if !f.report(diags) {
			return false
		}
		f.drafts = append(f.drafts, Draft{Of: b, Args: args})
	}
	for n, i := range in.distinct() {
		inst, diags := in.evaluate(f.ctx, i, f.secrets)
		draft := Draft{Of: b, Args: inst.Args}
		if b.perInstance || b.home != nil {
			draft.Instance = inst.Addr
		}
		if !diags.HasErrors() {
			if n < earlyValidations || f.mode == validating {
				f.drafts = append(f.drafts, draft)
			}
			diags = append(diags, inst.withResult(self).Postconditions()...)
		}
		if !f.report(draft.About(diags)) {
			return false
		}
	}
	return true
}

// About says in diags which instance the draft is for, if it is for one.
func (d Draft) About(diags hcl.Diagnostics) hcl.Diagnostics {
	if d.Instance == (addrs.AbsResourceInstance{}) {
		return diags
	}
	return OfInstance(d.Instance, diags)
}
