package eval

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// MaxProviders bounds the provider configurations, each of which is a process.
const MaxProviders = 256

// Provider is a provider's configuration.
type Provider struct {
	vertex
	Need  ProviderNeed
	Block *config.Provider // an empty one, if none is written
	Label string           // NAME or NAME.ALIAS, after its module's path
}

// provider gives the node of a configuration that ref resolves to.
func (g *Graph) provider(c config.ProviderConfig, ref config.ProviderRef) *Provider {
	if g.providers[c] != nil {
		return g.providers[c]
	}
	block := c.Block
	if block == nil {
		body := emptyBody{Body: hcl.EmptyBody(), at: ref.Range}
		block = &config.Provider{Name: ref.Name, Range: ref.Range, Arguments: config.Arguments{Body: body}}
	}
	label := config.ProviderName{Name: block.Name, Alias: block.Alias}.String()
	g.providers[c] = &Provider{
		vertex: vertex{name: qualified(c.In, "provider."+label), module: c.In},
		Need:   ProviderNeed{c.Source, c.In, block.Name, block.Range},
		Block:  block,
		Label:  qualified(c.In, label),
	}
	if len(g.providers) == MaxProviders+1 {
		g.report(diag.Errorf(&block.Range, "Too many providers", "A run may use at most %d provider configurations.", MaxProviders))
	}
	return g.providers[c]
}

func (n *Provider) link(g *Graph) {
	g.report(n.Block.Faults)
	g.useAll(&n.vertex, n.Block.Arguments.Expressions)
}

func (n *Provider) visit(f *frame) *result {
	s, diags := f.outside.Providers.ConfigSchema(f.ctx, n)
	f.report(f.unavailable(&n.vertex, diags))
	switch {
	case diags.HasErrors():
		return nil
	case f.mode == validating && len(n.Block.Arguments.Expressions) == 0:
		return &result{} // Terraform leaves an empty configuration to the plan
	case len(f.modules.all) == 0:
		return &result{}
	}
	body := n.Block.Arguments.Body
	if f.mode != evaluating {
		f.hidden.addLiterals(body, s)
	}
	args, diags := f.scopeIn(f.modules.all[0]).decode(body, f.decoder(s))
	if !f.report(diags) {
		return nil
	}
	if f.mode != evaluating {
		f.drafts = append(f.drafts, Draft{Of: n, Args: args})
	}
	return &result{values: []cty.Value{args}}
}

// A Mention is a place where a configuration names a provider.
type Mention struct {
	Module *config.Tree
	Name   string // the provider's local name
	At     hcl.Range
	// Implied says that only the type of a managed resource names it.
	Implied bool
}

// Mentions lists the providers that a tree of modules names, the root's first.
func Mentions(root *config.Tree) []Mention {
	var all []Mention
	for module := range root.All() {
		for _, name := range sortedKeys(module.Requirements) {
			all = append(all, Mention{module, name, module.Requirements[name].Range, false})
		}
		for _, block := range providersOf(module) {
			all = append(all, Mention{module, block.Name, block.Range, false})
		}
		for _, addr := range resourcesOf(module) {
			ref := module.Resources[addr].ProviderRef
			all = append(all, Mention{module, ref.Name, ref.Range, addr.Mode == addrs.ManagedResourceMode})
		}
	}
	return all
}
