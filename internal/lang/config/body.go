package config

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tflease/tflease/internal/leaf/diag"
)

// escapeBlock holds provider arguments whose names are also meta-arguments.
const escapeBlock = "_"

// overlay is a body followed by its overrides. An attribute replaces
// the one of its name, and a block all those of its type.
type overlay []hcl.Body

func (o overlay) Content(schema *hcl.BodySchema) (*hcl.BodyContent, hcl.Diagnostics) {
	return o.merge(schema, hcl.Body.Content)
}

func (o overlay) PartialContent(schema *hcl.BodySchema) (*hcl.BodyContent, hcl.Body, hcl.Diagnostics) {
	var rest overlay
	content, diags := o.merge(schema, func(b hcl.Body, schema *hcl.BodySchema) (*hcl.BodyContent, hcl.Diagnostics) {
		content, remain, diags := b.PartialContent(schema)
		rest = append(rest, remain)
		return content, diags
	})
	return content, rest, diags
}

func (o overlay) merge(schema *hcl.BodySchema, read func(hcl.Body, *hcl.BodySchema) (*hcl.BodyContent, hcl.Diagnostics)) (*hcl.BodyContent, hcl.Diagnostics) {
	// Any one layer may supply a required attribute.
	optional := &hcl.BodySchema{Blocks: schema.Blocks}
	for _, attr := range schema.Attributes {
		optional.Attributes = append(optional.Attributes, hcl.AttributeSchema{Name: attr.Name})
	}
	merged := &hcl.BodyContent{Attributes: hcl.Attributes{}, MissingItemRange: o.MissingItemRange()}
	var diags hcl.Diagnostics
	for _, layer := range o {
		content, more := read(layer, optional)
		diags = append(diags, more...)
		maps.Copy(merged.Attributes, content.Attributes)
		replaced := map[string]bool{}
		for _, b := range content.Blocks {
			replaced[generatedType(b)] = true
		}
		merged.Blocks = slices.DeleteFunc(merged.Blocks, func(b *hcl.Block) bool { return replaced[generatedType(b)] })
		merged.Blocks = append(merged.Blocks, content.Blocks...)
	}
	for _, attr := range schema.Attributes {
		if attr.Required && merged.Attributes[attr.Name] == nil {
			diags = append(diags, diag.Errorf(&merged.MissingItemRange, "Missing required argument",
				"The argument %q is required, but no definition was found.", attr.Name)...)
		}
	}
	return merged, diags
}

func (o overlay) JustAttributes() (hcl.Attributes, hcl.Diagnostics) {
	merged := hcl.Attributes{}
	var diags hcl.Diagnostics
	for _, layer := range o {
		attrs, more := layer.JustAttributes()
		diags = append(diags, more...)
		maps.Copy(merged, attrs)
	}
	return merged, diags
}

func (o overlay) MissingItemRange() hcl.Range { return o[0].MissingItemRange() }

// generatedType is the type that a block has once dynamic blocks are expanded.
func generatedType(b *hcl.Block) string {
	if b.Type == "dynamic" && len(b.Labels) > 0 {
		return b.Labels[0]
	}
	return b.Type
}

// splitArguments separates a block's meta-arguments from those for its provider.
func splitArguments(layers []hcl.Body, meta *hcl.BodySchema) (*hcl.BodyContent, Arguments, hcl.Diagnostics) {
	content, body, diags := overlay(layers).PartialContent(meta)
	byName := map[string][]Expression{}
	for _, layer := range layers {
		maps.Copy(byName, expressions(layer))
	}
	for _, attr := range meta.Attributes {
		delete(byName, attr.Name)
	}
	for _, b := range meta.Blocks {
		delete(byName, b.Type)
	}
	if len(layers) == 1 {
		body = body.(overlay)[0]
	}
	for _, escape := range content.Blocks.OfType(escapeBlock) {
		body = hcl.MergeBodies([]hcl.Body{body, escape.Body})
		for name, exprs := range expressions(escape.Body) {
			byName[name] = append(byName[name], exprs...)
		}
	}
	args := Arguments{Body: body}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		args.Expressions = append(args.Expressions, byName[name]...)
	}
	return content, args, diags
}

// expressions lists those of a body under the attribute or block type that
// they belong to. It needs no schema, so that what a block depends on is known
// before any provider starts.
func expressions(body hcl.Body) map[string][]Expression {
	byName := map[string][]Expression{}
	if native, ok := body.(*hclsyntax.Body); ok {
		for name, attr := range native.Attributes {
			byName[name] = []Expression{{Expression: attr.Expr}}
		}
		for _, b := range native.Blocks {
			name := generatedType(b.AsHCLBlock())
			byName[name] = appendNative(byName[name], b, nil)
		}
		return byName
	}
	// Only a schema tells blocks from objects in JSON, but their references are
	// the same.
	content, rest, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "dynamic", LabelNames: []string{"type"}}}})
	attrs, _ := rest.JustAttributes() // decoding reports what is wrong with the body
	for name, attr := range attrs {
		byName[name] = []Expression{{attr.Expr, jsonIterators(attr.Expr, false)}}
	}
	for _, b := range content.Blocks {
		name := b.Labels[0]
		attrs, _ := b.Body.JustAttributes()
		iterator := name
		if attr := attrs["iterator"]; attr != nil {
			iterator = hcl.ExprAsKeyword(attr.Expr)
		}
		for _, attr := range inSourceOrder(attrs) {
			byName[name] = append(byName[name], Expression{attr.Expr, append(jsonIterators(attr.Expr, false), iterator)})
		}
	}
	return byName
}

func appendNative(exprs []Expression, b *hclsyntax.Block, outer []string) []Expression {
	inner := outer
	dynamic := b.Type == "dynamic" && len(b.Labels) > 0
	if dynamic {
		iterator := b.Labels[0]
		if attr := b.Body.Attributes["iterator"]; attr != nil {
			iterator = hcl.ExprAsKeyword(attr.Expr)
		}
		inner = append(slices.Clip(outer), iterator)
	}
	for _, name := range slices.Sorted(maps.Keys(b.Body.Attributes)) {
		switch expr := b.Body.Attributes[name].Expr; {
		case dynamic && name == "iterator":
		case dynamic && name == "for_each":
			exprs = append(exprs, Expression{expr, outer})
		default:
			exprs = append(exprs, Expression{expr, inner})
		}
	}
	for _, child := range b.Body.Blocks {
		exprs = appendNative(exprs, child, inner)
	}
	return exprs
}

// jsonIterators finds the names that dynamic blocks declare anywhere in a JSON
// value. dynamic says that the value's keys are the labels of such blocks.
func jsonIterators(expr hcl.Expression, dynamic bool) []string {
	var names []string
	items, _ := hcl.ExprList(expr) // none unless it is an array
	for _, item := range items {
		names = append(names, jsonIterators(item, dynamic)...)
	}
	pairs, _ := hcl.ExprMap(expr) // none unless it is an object
	for _, pair := range pairs {
		key := hcl.ExprAsKeyword(pair.Key)
		if dynamic {
			names = append(names, key)
		} else if key == "iterator" {
			names = append(names, hcl.ExprAsKeyword(pair.Value))
		}
		names = append(names, jsonIterators(pair.Value, !dynamic && key == "dynamic")...)
	}
	return names
}
