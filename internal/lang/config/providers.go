package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/registry"
)

// BuiltIn is the source of the provider that is a part of Terraform itself.
var BuiltIn = registry.Source{Host: "terraform.io", Namespace: "builtin", Type: "terraform"}

// ProviderConfig is one configuration of a provider. Equal values are the same
// configuration.
type ProviderConfig struct {
	In     *Tree // where Block is evaluated; that module has one instance
	Source registry.Source
	Alias  string
	Block  *Provider // nil if none is written

	owner addrs.Module // whose block it is
}

// String gives an address such as module.a.provider.vault.eu.
func (p ProviderConfig) String() string {
	name := ProviderName{p.Source.Type, p.Alias}
	if p.Block != nil {
		name.Name = p.Block.Name
	}
	return strings.TrimPrefix(p.owner.String()+".provider."+name.String(), ".")
}

// Version is a constraint on a provider's version.
type Version struct {
	Text  string
	Range hcl.Range
}

// Versions gives the constraints that all the modules together put on a source
// from [Tree.ProviderSource].
func (s *Shared) Versions(source registry.Source) []Version { return s.versions[source] }

// ProviderSource gives the source that a local name stands for in t. A source
// has one spelling throughout the tree.
func (t *Tree) ProviderSource(name string) (registry.Source, hcl.Diagnostics) {
	source, err := t.source(name)
	if err != nil {
		var at *hcl.Range
		if req := t.Requirements[name]; req != nil {
			at = &req.Range
		}
		text := strings.TrimSuffix(err.Error(), ".")
		return source, diag.Errorf(at, "Invalid provider source", "%s%s.", strings.ToUpper(text[:1]), text[1:])
	}
	return t.withHost(source), nil
}

// source is what a local name stands for, as m spells it.
func (m *Module) source(name string) (registry.Source, error) {
	if req := m.Requirements[name]; req != nil && req.Source != "" {
		return registry.ParseSource(req.Source)
	}
	if name == "terraform" {
		return BuiltIn, nil
	}
	return registry.ParseSource(name)
}

// withHost gives a source that has no host the default registry that some
// module names for it, since to Terraform or OpenTofu the two are the same.
func (s *Shared) withHost(source registry.Source) registry.Source {
	source.Host = cmp.Or(source.Host, s.hosts[source])
	return source
}

// indexProviders gathers what modules say of each source. It passes over an
// invalid one, which is an error only where it is used.
func (s *Shared) indexProviders(modules []*Module) {
	s.hosts, s.versions = map[registry.Source]string{}, map[registry.Source][]Version{}
	for _, m := range modules {
		for name := range m.Requirements {
			source, _ := m.source(name)
			if short := source.Key(); short != source && s.hosts[short] != registry.Terraform {
				s.hosts[short] = source.Host
			}
		}
	}
	for _, m := range modules {
		add := func(name string, version Version) {
			if source, err := m.source(name); err == nil && version.Text != "" {
				source = s.withHost(source)
				s.versions[source] = append(s.versions[source], version)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(m.Requirements)) {
			add(name, Version{m.Requirements[name].Version, m.Requirements[name].Range})
		}
		for _, block := range m.sortedProviders() {
			add(block.Name, Version{block.Version, block.Range})
		}
	}
}

func (m *Module) sortedProviders() []*Provider {
	return slices.SortedFunc(maps.Values(m.Providers), func(a, b *Provider) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Alias, b.Alias))
	})
}

// ResolveProvider finds the configuration that a reference in t stands for: a
// block of t, one that its caller passes, or else the default that it inherits.
func (t *Tree) ResolveProvider(ref ProviderRef) (ProviderConfig, hcl.Diagnostics) {
	source, diags := t.ProviderSource(ref.Name)
	if diags.HasErrors() {
		diags[0].Subject = cmp.Or(diags[0].Subject, &ref.Range)
		return ProviderConfig{}, diags
	}
	for ; ; t = t.Parent {
		block := t.blockFor(source, ref.ProviderName)
		passed := t.passedFor(source, ref.ProviderName)
		switch {
		case block != nil && !block.empty:
			return ProviderConfig{In: t, Source: source, Alias: ref.Alias, Block: block, owner: t.Path}, nil
		case passed != nil && passed.faults != nil:
			return ProviderConfig{}, passed.faults
		case passed != nil:
			ref = passed.parent
		case block != nil: // it has nothing to evaluate, and t may have any number of instances
			return ProviderConfig{In: t.Root, Source: source, Alias: ref.Alias, Block: block, owner: t.Path}, nil
		case ref.Alias != "":
			return ProviderConfig{}, t.undeclaredProvider(ref)
		case t.Parent == nil:
			return ProviderConfig{In: t, Source: source}, nil
		}
	}
}

// standsFor reports whether a local name in t means a source.
func (t *Tree) standsFor(name string, source registry.Source) bool {
	own, err := t.source(name)
	return err == nil && t.withHost(own) == source
}

// blockFor finds t's block for a source and an alias. If several local names
// stand for that source, the one asked for comes first.
func (t *Tree) blockFor(source registry.Source, name ProviderName) *Provider {
	if block := t.Providers[name]; block != nil && t.standsFor(name.Name, source) {
		return block
	}
	var found *Provider
	for _, block := range t.Providers {
		if block.Alias == name.Alias && (found == nil || block.Name < found.Name) && t.standsFor(block.Name, source) {
			found = block
		}
	}
	return found
}

// passedFor is like blockFor for the entries of the call's providers argument.
func (t *Tree) passedFor(source registry.Source, name ProviderName) *passedProvider {
	if t.Call == nil {
		return nil
	}
	var found *passedProvider
	for i, p := range t.Call.providers {
		if p.child.Alias == name.Alias && (found == nil || p.child.Name == name.Name) && t.standsFor(p.child.Name, source) {
			found = &t.Call.providers[i]
		}
	}
	return found
}

func (t *Tree) undeclaredProvider(ref ProviderRef) hcl.Diagnostics {
	var names []string
	for name := range t.Providers {
		names = append(names, name.String())
	}
	hint := diag.DidYouMean(ref.String(), names)
	if hint == "" && t.Parent != nil {
		hint = " A module inherits no alias: its caller passes one in the argument providers."
	}
	return diag.Errorf(&ref.Range, "Reference to undeclared provider configuration", "No provider block has the name and alias %s.%s", ref, hint)
}
