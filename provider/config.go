package provider

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/msgpack"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// A configuration is a caller's value, made ready to send.
type configuration struct {
	schema  *Schema
	ty      cty.Type
	value   cty.Value // complete, and without its marks
	marks   []cty.PathValueMarks
	encoded *wire.DynamicValue
}

func newConfiguration(schema *Schema, given cty.Value) (*configuration, hcl.Diagnostics) {
	if given == cty.NilVal || given.IsNull() {
		given = cty.EmptyObjectVal
	}
	value, err := schema.complete(given, nil)
	if err != nil {
		return nil, invalidConfig(err)
	}
	c := &configuration{schema: schema, ty: schema.ImpliedType(), value: value}
	if value.ContainsMarked() {
		c.value, c.marks = value.UnmarkDeepWithPaths()
	}
	encoded, err := msgpack.Marshal(c.value, c.ty)
	if err != nil {
		return nil, invalidConfig(schema.pathOf(err).NewErrorf("this value cannot be sent to a provider"))
	}
	c.encoded = &wire.DynamicValue{Msgpack: encoded}
	return c, nil
}

// checkKnown refuses unknown values, which only validation may be given.
func (c *configuration) checkKnown() hcl.Diagnostics {
	if c.value.IsWhollyKnown() {
		return nil
	}
	return invalidConfig(cty.Walk(c.value, func(path cty.Path, v cty.Value) (bool, error) {
		if !v.IsKnown() {
			return false, path[:min(len(path), 1)].NewErrorf("the value is not known yet")
		}
		return true, nil
	}))
}

func invalidConfig(err error) hcl.Diagnostics {
	var at cty.PathError
	errors.As(err, &at)
	diags := fault(ephemeral.FaultMisuse, "Invalid configuration", "In %s: %s.", describe(at.Path, "the block"), strings.TrimRight(err.Error(), "."))
	extra(diags[0]).Path = at.Path
	return diags
}

// describe names the attributes along a path, or gives root if there are none.
// It leaves out map keys, which may be secret.
func describe(path cty.Path, root string) string {
	var names []string
	for _, step := range path {
		if attr, ok := step.(cty.GetAttrStep); ok {
			names = append(names, attr.Name)
		}
	}
	if names == nil {
		return root
	}
	return `"` + strings.Join(names, ".") + `"`
}

// pathOf returns the member of s that an error from cty is about, if any. It
// goes no deeper, since the names in a dynamic value may be secret.
func (s *Schema) pathOf(err error) cty.Path {
	var at cty.PathError
	if !errors.As(err, &at) || len(at.Path) == 0 {
		return nil
	}
	var name string
	switch step := at.Path[0].(type) {
	case cty.GetAttrStep:
		name = step.Name
	case cty.IndexStep: // cty's decoders use this step for an object's attributes too.
		if step.Key.Type() == cty.String {
			name = step.Key.AsString()
		}
	}
	if s.Attributes[name] == nil && s.Blocks[name] == nil {
		return nil
	}
	return cty.GetAttrPath(name)
}

// complete converts an object to the type of s, and fills in what it leaves out.
func (s *Schema) complete(object cty.Value, path cty.Path) (cty.Value, error) {
	if s.isComplete(object) {
		return object, nil
	}
	object, marks := object.Unmark()
	switch ty := object.Type(); {
	case !object.IsKnown():
		return cty.UnknownVal(s.ImpliedType()).WithMarks(marks), nil
	case object.IsNull() || !ty.IsObjectType() && !ty.IsMapType():
		return cty.NilVal, path.NewErrorf("an object is required")
	}
	given := object.AsValueMap()
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.Attributes)), maps.Keys(s.Blocks))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if s.Attributes[name] == nil && s.Blocks[name] == nil {
			return cty.NilVal, path.NewErrorf("there is no argument named %q.%s", name, diag.DidYouMean(name, names))
		}
	}
	slices.Sort(names) // So that the error is always the same one.
	members := make(map[string]cty.Value, len(names))
	for _, name := range names {
		var err error
		if attr := s.Attributes[name]; attr != nil {
			members[name], err = attr.complete(given[name], path.GetAttr(name))
		} else {
			members[name], err = s.Blocks[name].complete(given[name], path.GetAttr(name))
		}
		if err != nil {
			return cty.NilVal, err
		}
	}
	return cty.ObjectVal(members).WithMarks(marks), nil
}

// isComplete recognises the usual case cheaply: an object decoded with Spec.
func (s *Schema) isComplete(object cty.Value) bool {
	if object.IsNull() || !object.Type().Equals(s.ImpliedType()) {
		return false
	}
	// An object of the right type may still have null where it needs an empty
	// collection of blocks, at any depth.
	for name, block := range s.Blocks {
		if len(block.Schema.Blocks) > 0 || block.Nesting != NestingSingle && object.GetAttr(name).IsNull() {
			return false
		}
	}
	return true
}

func (a *Attribute) complete(v cty.Value, path cty.Path) (cty.Value, error) {
	switch {
	case v == cty.NilVal && a.Required:
		return cty.NilVal, path.NewErrorf("the argument is required")
	case v == cty.NilVal:
		return cty.NullVal(a.Type), nil
	case v.Type().Equals(a.Type):
		return v, nil
	}
	converted, err := convert.Convert(v, a.constraint())
	if err != nil && v.ContainsMarked() { // The message may quote keys.
		return cty.NilVal, path.NewErrorf("%s is required", a.Type.FriendlyNameForConstraint())
	} else if err != nil {
		return cty.NilVal, path.NewErrorf("%v", err)
	}
	return converted, nil
}

func (n *Nested) complete(blocks cty.Value, path cty.Path) (cty.Value, error) {
	if blocks == cty.NilVal || blocks.IsNull() {
		return n.absent(), nil
	}
	if n.Nesting == NestingSingle || n.Nesting == NestingGroup {
		return n.Schema.complete(blocks, path)
	}
	blocks, marks := blocks.Unmark()
	labelled := blocks.Type().IsMapType() || blocks.Type().IsObjectType()
	switch {
	case !blocks.IsKnown():
		return cty.UnknownVal(n.impliedType()).WithMarks(marks), nil
	case !blocks.CanIterateElements() || labelled != (n.Nesting == NestingMap):
		return cty.NilVal, path.NewErrorf("a %s of objects is required", n.Nesting)
	case blocks.LengthInt() == 0:
		return n.absent().WithMarks(marks), nil
	}

	var list []cty.Value
	byLabel := make(map[string]cty.Value)
	for key, block := range blocks.Elements() {
		at := path
		if !blocks.Type().IsSetType() { // A path into a set would hold the element, which may be secret.
			at = path.Index(key)
		}
		block, err := n.Schema.complete(block, at)
		if err != nil {
			return cty.NilVal, err
		}
		if list = append(list, block); labelled {
			byLabel[key.AsString()] = block
		}
	}
	switch mixed := n.impliedType() == cty.DynamicPseudoType; {
	case labelled && mixed:
		blocks = cty.ObjectVal(byLabel)
	case mixed:
		blocks = cty.TupleVal(list)
	case !cty.CanListVal(list):
		return cty.NilVal, path.NewErrorf("all the blocks must have the same type")
	case labelled:
		blocks = cty.MapVal(byLabel)
	case n.Nesting == NestingList:
		blocks = cty.ListVal(list)
	default:
		blocks = cty.SetVal(list)
	}
	return blocks.WithMarks(marks), nil
}
