package eval

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// decoder holds what decoding needs of a schema, worked out once.
type decoder struct {
	schema *schema.Schema
	spec   hcldec.Spec
	legacy bool // some attribute may be written as blocks

	// omitted has the values of the arguments that spec leaves out.
	omitted map[string]cty.Value
}

// decoder gives the one decoder of a schema.
func (g *Graph) decoder(s *schema.Schema) *decoder {
	if g.decoders[s] == nil {
		g.decoders[s] = newDecoder(s)
	}
	return g.decoders[s]
}

func newDecoder(s *schema.Schema) *decoder {
	return &decoder{schema: s, spec: s.Spec(), legacy: hasBlockAttributes(s)}
}

func (d *decoder) decode(body hcl.Body, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if d.legacy {
		body = legacyBody{Body: body, schema: d.schema}
	}
	val, diags := hcldec.Decode(body, d.spec, ctx)
	if len(d.omitted) == 0 || diags.HasErrors() {
		return val, diags
	}
	args := maps.Clone(d.omitted)
	for name := range val.Type().AttributeTypes() {
		args[name] = val.GetAttr(name)
	}
	return cty.ObjectVal(args), diags
}

// forBody gives a decoder that is quicker for many instances of one body. Most
// of a schema's arguments are not written, and it decodes those only once.
func (d *decoder) forBody(body hcl.Body) *decoder {
	whole, ok := d.spec.(hcldec.ObjectSpec)
	if !ok {
		return d
	}
	s := hcldec.ImpliedSchema(whole)
	s.Blocks = append(s.Blocks, hcl.BlockHeaderSchema{Type: "dynamic", LabelNames: []string{"type"}})
	content, diags := body.Content(s)
	if len(diags) > 0 { // the whole schema is needed to explain them
		return d
	}
	names := slices.Collect(maps.Keys(content.Attributes))
	for _, block := range content.Blocks {
		if block.Type == "dynamic" {
			names = append(names, block.Labels[0])
		} else {
			names = append(names, block.Type)
		}
	}
	written, omitted := hcldec.ObjectSpec{}, maps.Clone(whole)
	for _, name := range names {
		if whole[name] == nil {
			return d
		}
		written[name] = whole[name]
		delete(omitted, name)
	}
	defaults, diags := hcldec.Decode(hcl.EmptyBody(), omitted, nil)
	if len(diags) > 0 {
		return d
	}
	return &decoder{schema: d.schema, spec: written, legacy: d.legacy, omitted: defaults.AsValueMap()}
}

// asBlocks reports whether attr may be written as nested blocks. Providers on
// Terraform's older SDK describe some of their blocks as such attributes.
func asBlocks(attr *schema.Attribute) bool {
	return attr != nil && attr.Nested == nil && (attr.Type.IsListType() || attr.Type.IsSetType()) && attr.Type.ElementType().IsObjectType()
}

func hasBlockAttributes(s *schema.Schema) bool {
	for _, attr := range s.Attributes {
		if asBlocks(attr) {
			return true
		}
	}
	for _, block := range s.Blocks {
		if hasBlockAttributes(block.Schema) {
			return true
		}
	}
	return false
}

// legacyBody presents blocks as the attribute that they stand for.
type legacyBody struct {
	hcl.Body
	schema *schema.Schema
}

func (b legacyBody) Content(wanted *hcl.BodySchema) (*hcl.BodyContent, hcl.Diagnostics) {
	written := &hcl.BodySchema{Blocks: slices.Clone(wanted.Blocks)}
	for _, attr := range wanted.Attributes {
		if asBlocks(b.schema.Attributes[attr.Name]) && b.writtenAsBlocks(attr.Name) {
			written.Blocks = append(written.Blocks, hcl.BlockHeaderSchema{Type: attr.Name})
		} else {
			written.Attributes = append(written.Attributes, attr)
		}
	}
	content, diags := b.Body.Content(written)

	adapted := &hcl.BodyContent{Attributes: hcl.Attributes{}, MissingItemRange: content.MissingItemRange}
	for name, attr := range content.Attributes {
		adapted.Attributes[name] = attr
	}
	for _, block := range content.Blocks {
		if nested := b.schema.Blocks[block.Type]; nested != nil {
			child := *block
			child.Body = legacyBody{Body: block.Body, schema: nested.Schema}
			adapted.Blocks = append(adapted.Blocks, &child)
		} else if adapted.Attributes[block.Type] == nil {
			expr := blocksExpr{
				Expression: hcl.StaticExpr(cty.DynamicVal, block.DefRange),
				blocks:     content.Blocks.OfType(block.Type),
				element:    b.schema.Attributes[block.Type].Type.ElementType(),
			}
			adapted.Attributes[block.Type] = &hcl.Attribute{Name: block.Type, Expr: expr, Range: block.DefRange, NameRange: block.TypeRange}
		}
	}
	return adapted, diags
}

// writtenAsBlocks reports whether name is to be read as blocks. A dynamic block
// that generates none leaves no trace, so an absent optional argument counts too.
func (b legacyBody) writtenAsBlocks(name string) bool {
	content, _, _ := b.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}})
	if content.Attributes[name] != nil {
		return false
	}
	if !b.schema.Attributes[name].Required {
		return true
	}
	content, _, _ = b.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: name}}})
	return len(content.Blocks) > 0
}

// Unknown passes on that a dynamic block's for_each is not yet known.
func (b legacyBody) Unknown() bool {
	inner, ok := b.Body.(hcldec.UnknownBody)
	return ok && inner.Unknown()
}

// BodyValueMarks passes on the marks of a dynamic block's for_each.
func (b legacyBody) BodyValueMarks() cty.ValueMarks {
	if inner, ok := b.Body.(hcldec.MarkedBody); ok {
		return inner.BodyValueMarks()
	}
	return nil
}

// blocksExpr is the value of blocks that stand for an attribute.
type blocksExpr struct {
	hcl.Expression // for the range
	blocks         hcl.Blocks
	element        cty.Type
}

func (e blocksExpr) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	s := &schema.Schema{Attributes: map[string]*schema.Attribute{}}
	for name, ty := range e.element.AttributeTypes() {
		s.Attributes[name] = &schema.Attribute{Type: ty, Optional: true}
	}
	spec := s.Spec()
	var elements []cty.Value
	var diags hcl.Diagnostics
	for _, block := range e.blocks {
		body := legacyBody{Body: block.Body, schema: s}
		val, more := hcldec.Decode(body, spec, ctx)
		diags = append(diags, more...)
		if body.Unknown() {
			return cty.DynamicVal, diags
		}
		elements = append(elements, val)
	}
	return cty.TupleVal(elements), diags
}

// emptyBody stands for a provider block that was not written, at the place
// that needs the provider.
type emptyBody struct {
	hcl.Body
	at hcl.Range
}

func (b emptyBody) Content(s *hcl.BodySchema) (*hcl.BodyContent, hcl.Diagnostics) {
	var diags hcl.Diagnostics
	for _, attr := range s.Attributes {
		if attr.Required {
			diags = append(diags, diag.Errorf(&b.at, "Missing provider block", "This block's provider needs a provider block that sets %q.", attr.Name)...)
		}
	}
	return &hcl.BodyContent{MissingItemRange: b.at}, diags
}

func (b emptyBody) MissingItemRange() hcl.Range { return b.at }
