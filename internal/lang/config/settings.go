package config

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/internal/leaf/diag"
)

func (l *loader) addRequirements(terraform hcl.Body, override bool) {
	content, _, diags := terraform.PartialContent(schemaOf(nil, "required_providers"))
	l.report(diags)
	for _, b := range content.Blocks {
		attrs, diags := b.Body.JustAttributes()
		l.report(diags)
		for _, attr := range inSourceOrder(attrs) {
			if base := l.Requirements[attr.Name]; base != nil && !override {
				l.report(duplicate("The requirement for "+attr.Name, attr.NameRange, base.Range))
				continue
			}
			l.Requirements[attr.Name] = l.decodeRequirement(attr)
		}
	}
}

func (l *loader) decodeRequirement(attr *hcl.Attribute) *Requirement {
	req := &Requirement{Range: attr.Range}
	pairs, diags := hcl.ExprMap(attr.Expr)
	if diags.HasErrors() { // the older form: a version alone
		req.Version, diags = constantString(attr)
		l.report(diags)
		return req
	}
	for _, pair := range pairs {
		key, diags := constantString(&hcl.Attribute{Name: "a key", Expr: pair.Key})
		l.report(diags)
		if diags.HasErrors() {
			continue
		}
		switch value := (&hcl.Attribute{Name: key, Expr: pair.Value}); key {
		case "source":
			req.Source, diags = constantString(value)
		case "version":
			req.Version, diags = constantString(value)
		case "configuration_aliases":
			req.Aliases = decodeAliases(pair.Value)
		default:
			diags = diag.Errorf(pair.Key.Range().Ptr(), "Unsupported argument",
				"A required provider takes source, version and configuration_aliases, not %q.", key)
		}
		l.report(diags)
	}
	return req
}

// decodeAliases reads configuration_aliases. An entry that it cannot read
// declares nothing, so the error comes where that alias is used.
func decodeAliases(list hcl.Expression) []string {
	var aliases []string
	entries, _ := hcl.ExprList(list)
	for _, entry := range entries {
		if ref, diags := decodeProviderRef(entry); !diags.HasErrors() && ref.Alias != "" {
			aliases = append(aliases, ref.Alias)
		}
	}
	return aliases
}

var stateSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
	{Type: "backend", LabelNames: []string{"type"}},
	{Type: "state_store", LabelNames: []string{"type"}},
	{Type: "cloud"},
	{Type: "encryption"},
}}

// addStateSettings notes where a terraform block in the file src says that state
// is kept. Finding fault with those blocks is left to Terraform.
func (l *loader) addStateSettings(terraform hcl.Body, src []byte) {
	content, _, _ := terraform.PartialContent(stateSchema)
	for _, b := range content.Blocks {
		if b.Type == "encryption" {
			l.Encryption = &Encryption{Text: bodyText(b, src), Range: b.DefRange}
			continue
		}
		l.Backend = &Backend{Type: b.Type, Range: b.DefRange}
		if b.Type == "backend" {
			l.Backend.Type = b.Labels[0]
		}
		nested, rest, _ := b.Body.PartialContent(schemaOf(nil, "workspaces"))
		l.Backend.Arguments, _ = rest.JustAttributes() // the error is for other nested blocks
		for _, workspaces := range nested.Blocks {
			l.Backend.Workspaces, _ = workspaces.Body.JustAttributes()
		}
	}
}

// bodyText gives a body in a form that parses as a file of its own.
func bodyText(b *hcl.Block, src []byte) string {
	if native, ok := b.Body.(*hclsyntax.Body); ok {
		braced := native.SrcRange.SliceBytes(src)
		return string(braced[1 : len(braced)-1])
	}
	// In JSON these two ranges are the braces.
	return string(hcl.RangeBetween(b.DefRange, b.Body.MissingItemRange()).SliceBytes(src))
}
