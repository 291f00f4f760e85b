// Package schema describes the blocks that a provider declares.
package schema

import (
	"fmt"

	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/zclconf/go-cty/cty"
)

// A Schema describes the body of a block: a provider's configuration, a data
// source, an ephemeral resource, or something nested in one. Those that come
// from a provider are shared, and must not be changed.
type Schema struct {
	Description string
	Deprecated  bool
	Attributes  map[string]*Attribute
	Blocks      map[string]*Nested

	// implied saves ImpliedType its work. original points to the Schema that it
	// was computed for, so that a copy, which may be changed, does not use it.
	implied  cty.Type
	original *Schema
}

// An Attribute is an argument, a result, or both.
type Attribute struct {
	// Type is the type of the attribute's value, also where Nested is set.
	Type cty.Type

	// Nested describes the members of a nested attribute, which is written
	// as "name = { ... }". It is nil for a plain one.
	Nested *Nested

	Description string
	Required    bool // must be configured
	Optional    bool // may be configured
	Computed    bool // set by the provider where it is not configured
	Sensitive   bool
	Deprecated  bool
}

// Nested describes the objects of a nested block type or nested attribute.
type Nested struct {
	Schema  *Schema
	Nesting Nesting

	// MinItems and MaxItems limit the number of blocks. Zero is no limit.
	MinItems, MaxItems int
}

// Nesting says how nested objects are gathered into one value.
type Nesting int

// The nesting modes, numbered as in the plugin protocol.
const (
	NestingSingle Nesting = iota + 1 // one object, or null
	NestingList                      // a list of objects
	NestingSet                       // a set of objects
	NestingMap                       // a map of objects; a block's label is its key
	NestingGroup                     // one object, empty where the block is absent
)

// String returns the mode's name in lower case, such as "list".
func (n Nesting) String() string {
	if n < NestingSingle || n > NestingGroup {
		return fmt.Sprintf("Nesting(%d)", int(n))
	}
	return [...]string{"single", "list", "set", "map", "group"}[n-NestingSingle]
}

// Seal computes the implied type of s once and for all. s must not change afterwards.
func Seal(s *Schema) {
	s.implied = s.ImpliedType()
	s.original = s
}

// ImpliedType returns the object type of the values that s describes.
func (s *Schema) ImpliedType() cty.Type {
	if s.original == s {
		return s.implied
	}
	types := make(map[string]cty.Type, len(s.Attributes)+len(s.Blocks))
	for name, attr := range s.Attributes {
		types[name] = attr.Type
	}
	for name, block := range s.Blocks {
		types[name] = block.impliedType()
	}
	return cty.Object(types)
}

func (n *Nested) impliedType() cty.Type {
	object := n.Schema.ImpliedType()
	if n.Nesting.isMixed(object) {
		return cty.DynamicPseudoType
	}
	return Gather(n.Nesting, object)
}

// Spec returns the specification with which [hcldec.Decode] turns a block's
// body into a configuration.
func (s *Schema) Spec() hcldec.Spec {
	spec := make(hcldec.ObjectSpec, len(s.Attributes)+len(s.Blocks))
	for name, attr := range s.Attributes {
		spec[name] = &hcldec.AttrSpec{Name: name, Type: attr.constraint(), Required: attr.Required}
	}
	for name, block := range s.Blocks {
		spec[name] = block.spec(name)
	}
	return spec
}

func (n *Nested) spec(name string) hcldec.Spec {
	body := n.Schema.Spec()
	mixed := n.Nesting.isMixed(n.Schema.ImpliedType())
	switch {
	case n.Nesting == NestingList && mixed:
		return &hcldec.BlockTupleSpec{TypeName: name, Nested: body, MinItems: n.MinItems, MaxItems: n.MaxItems}
	case n.Nesting == NestingList:
		return &hcldec.BlockListSpec{TypeName: name, Nested: body, MinItems: n.MinItems, MaxItems: n.MaxItems}
	case n.Nesting == NestingSet:
		return &hcldec.BlockSetSpec{TypeName: name, Nested: body, MinItems: n.MinItems, MaxItems: n.MaxItems}
	case n.Nesting == NestingMap && mixed:
		return &hcldec.BlockObjectSpec{TypeName: name, Nested: body, LabelNames: []string{"key"}}
	case n.Nesting == NestingMap:
		return &hcldec.BlockMapSpec{TypeName: name, Nested: body, LabelNames: []string{"key"}}
	case n.Nesting == NestingGroup:
		return &hcldec.DefaultSpec{
			Primary: &hcldec.BlockSpec{TypeName: name, Nested: body},
			Default: &hcldec.LiteralSpec{Value: n.absent()},
		}
	default:
		return &hcldec.BlockSpec{TypeName: name, Nested: body, Required: n.MinItems > 0}
	}
}

// absent returns the value of a block type that has no blocks.
func (n *Nested) absent() cty.Value {
	object := n.Schema.ImpliedType()
	mixed := n.Nesting.isMixed(object)
	switch {
	case n.Nesting == NestingList && mixed:
		return cty.EmptyTupleVal
	case n.Nesting == NestingList:
		return cty.ListValEmpty(object)
	case n.Nesting == NestingSet:
		return cty.SetValEmpty(object)
	case n.Nesting == NestingMap && mixed:
		return cty.EmptyObjectVal
	case n.Nesting == NestingMap:
		return cty.MapValEmpty(object)
	case n.Nesting == NestingGroup:
		members := make(map[string]cty.Value)
		for name, attr := range n.Schema.Attributes {
			members[name] = cty.NullVal(attr.Type)
		}
		for name, block := range n.Schema.Blocks {
			members[name] = block.absent()
		}
		return cty.ObjectVal(members)
	default:
		return cty.NullVal(object)
	}
}

// constraint returns the type that a configured value is converted to. Unlike
// Type, it lets a nested attribute leave out the members that are not required.
func (a *Attribute) constraint() cty.Type {
	if a.Nested == nil {
		return a.Type
	}
	types := make(map[string]cty.Type)
	var optional []string
	for name, member := range a.Nested.Schema.Attributes {
		types[name] = member.constraint()
		if !member.Required {
			optional = append(optional, name)
		}
	}
	return Gather(a.Nested.Nesting, cty.ObjectWithOptionalAttrs(types, optional))
}

// Gather returns the type that holds objects in a mode.
func Gather(n Nesting, object cty.Type) cty.Type {
	switch n {
	case NestingList:
		return cty.List(object)
	case NestingSet:
		return cty.Set(object)
	case NestingMap:
		return cty.Map(object)
	default:
		return object
	}
}

// isMixed reports whether blocks in this mode may differ in type, so that a
// tuple or an object must stand in for their list or map.
func (n Nesting) isMixed(object cty.Type) bool {
	return (n == NestingList || n == NestingMap) && object.HasDynamicTypes()
}
