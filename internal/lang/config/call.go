package config

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/leaf/diag"
)

var callSchema = schemaOf(
	[]string{"source", "version", "count", "for_each", "depends_on", "providers", "ignore_nested_deprecations"},
	"lifecycle", escapeBlock)

func decodeCall(b *block) *ModuleCall {
	c := &ModuleCall{Name: b.Labels[0], Inputs: map[string]*hcl.Attribute{}, Range: b.DefRange, faults: b.faults}
	content, _, diags := overlay(b.layers).PartialContent(callSchema)
	c.report(diags)
	c.source, c.version = content.Attributes["source"], content.Attributes["version"]
	if c.source == nil {
		c.report(diag.Errorf(&c.Range, "Missing required argument", `A module block needs the argument "source".`))
	}
	c.DependsOn, diags = decodeDependsOn(content.Attributes["depends_on"])
	c.report(diags)

	lifecycles, diags := lifecycleBodies(b.layers)
	c.report(diags)
	lifecycle, diags := lifecycles.Content(enabledSchema)
	c.report(diags)
	c.Repetition, diags = decodeRepetition(content, lifecycle)
	c.report(diags)

	if attr := content.Attributes["providers"]; attr != nil {
		c.decodeProviders(attr.Expr)
	}
	for _, layer := range b.layers {
		c.addInputs(layer)
	}
	return c
}

func (c *ModuleCall) report(diags hcl.Diagnostics) { c.faults = append(c.faults, diags...) }

// addInputs takes the arguments of a body that are not meta-arguments.
func (c *ModuleCall) addInputs(body hcl.Body) {
	content, rest, _ := body.PartialContent(callSchema) // decodeCall has reported the errors
	inputs, diags := rest.JustAttributes()
	if native, ok := body.(*hclsyntax.Body); ok {
		diags = nil // HCL objects even to the blocks that the schema took
		for _, b := range native.Blocks {
			if b.Type != "lifecycle" && b.Type != escapeBlock {
				c.report(diag.Errorf(&b.TypeRange, "Unsupported block type", "A module block takes no %q block. An input is written NAME = VALUE.", b.Type))
			}
		}
	}
	c.report(diags)
	maps.Copy(c.Inputs, inputs)
	for _, escape := range content.Blocks.OfType(escapeBlock) {
		inputs, diags := escape.Body.JustAttributes()
		c.report(diags)
		maps.Copy(c.Inputs, inputs)
	}
}

func (c *ModuleCall) decodeProviders(expr hcl.Expression) {
	pairs, diags := hcl.ExprMap(expr)
	c.report(diags)
	seen := map[ProviderName]hcl.Range{}
	for _, pair := range pairs {
		child, diags := decodeProviderRef(pair.Key)
		parent, more := decodeProviderRef(pair.Value)
		passed := passedProvider{child: child, parent: parent}
		if name := indexedProvider(pair.Value); name != "" && more.HasErrors() {
			passed.parent.Name, more = name, nil
			passed.faults = diag.Errorf(&parent.Range, "Unsupported provider instance",
				"tflease does not repeat provider blocks, so it cannot use an instance of one. Write one block with an alias for each configuration.")
		}
		diags = append(diags, more...)
		if diags.HasErrors() {
			c.report(diags)
		} else if first, ok := seen[child.ProviderName]; ok {
			c.report(duplicate("The provider configuration "+child.String(), child.Range, first))
		} else {
			seen[child.ProviderName] = child.Range
			c.providers = append(c.providers, passed)
		}
	}
}

// check reports where a call in parent does not fit the module that it calls.
func (c *ModuleCall) check(parent, child *Module) hcl.Diagnostics {
	return append(c.checkInputs(child), c.checkProviders(parent, child)...)
}

func (c *ModuleCall) checkInputs(child *Module) (diags hcl.Diagnostics) {
	declared := slices.Sorted(maps.Keys(child.Variables))
	for _, attr := range inSourceOrder(c.Inputs) {
		// No more are shown, and each suggestion reads every name.
		if child.Variables[attr.Name] == nil && len(diags) <= diag.MaxPlaces {
			diags = append(diags, diag.Errorf(&attr.NameRange, "Unsupported argument",
				"module.%s has no variable named %q.%s", c.Name, attr.Name, diag.DidYouMean(attr.Name, declared))...)
		}
	}
	for _, name := range declared {
		if c.Inputs[name] == nil && child.Variables[name].Default == cty.NilVal {
			diags = append(diags, diag.Errorf(&c.Range, "Missing required argument",
				"module.%s needs the argument %q, because that variable has no default.", c.Name, name)...)
		}
	}
	return diags
}

func (c *ModuleCall) checkProviders(parent, child *Module) (diags hcl.Diagnostics) {
	passed := map[ProviderName]bool{}
	for _, p := range c.providers {
		passed[p.child.ProviderName] = true
		// An invalid source is reported where the provider is used.
		want, wantErr := child.source(p.child.Name)
		got, gotErr := parent.source(p.parent.Name)
		if wantErr == nil && gotErr == nil && want.Key() != got.Key() {
			diags = append(diags, diag.Errorf(&p.parent.Range, "Provider type mismatch",
				"%s is a configuration of %s, but in module.%s the name %q stands for %s. Each module says in its own required_providers what a name stands for.",
				p.parent, got, c.Name, p.child.Name, want)...)
		}
		if block := child.Providers[p.child.ProviderName]; block != nil && !block.empty {
			diags = append(diags, diag.Errorf(&p.child.Range, "Cannot override provider configuration",
				"module.%s has its own provider block for %s, at %s:%d.", c.Name, p.child, block.Range.Filename, block.Range.Start.Line)...)
		}
	}
	for _, local := range slices.Sorted(maps.Keys(child.Requirements)) {
		for _, alias := range child.Requirements[local].Aliases {
			if name := (ProviderName{local, alias}); !passed[name] && child.Providers[name] == nil {
				diags = append(diags, diag.Errorf(&c.Range, "Missing required provider configuration",
					"module.%s lists %s in configuration_aliases. Pass it with providers = { %[2]s = ... }.", c.Name, name)...)
			}
		}
	}
	return diags
}
