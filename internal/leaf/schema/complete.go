package schema

import (
	"errors"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tflease/tflease/internal/leaf/diag"
)

// PathOf returns the member of s that an error from cty is about, if any. It
// goes no deeper, since the names in a dynamic value may be secret.
func PathOf(s *Schema, err error) cty.Path {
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

// Complete converts an object to the type of s, and fills in what it leaves out.
func Complete(s *Schema, object cty.Value) (cty.Value, error) { return s.complete(object, nil) }

func (s *Schema) complete(object cty.Value, path cty.Path) (cty.Value, error) {
	if s.isComplete(object) {
		return object, nil
	}
	object, held := object.Unmark()
	switch ty := object.Type(); {
	case !object.IsKnown():
		return cty.UnknownVal(s.ImpliedType()).WithMarks(held), nil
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
	return cty.ObjectVal(members).WithMarks(held), nil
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
	blocks, held := blocks.Unmark()
	labelled := blocks.Type().IsMapType() || blocks.Type().IsObjectType()
	switch {
	case !blocks.IsKnown():
		return cty.UnknownVal(n.impliedType()).WithMarks(held), nil
	case !blocks.CanIterateElements() || labelled != (n.Nesting == NestingMap):
		return cty.NilVal, path.NewErrorf("a %s of objects is required", n.Nesting)
	case blocks.LengthInt() == 0:
		return n.absent().WithMarks(held), nil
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
		list = append(list, block)
		if labelled {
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
	return blocks.WithMarks(held), nil
}
