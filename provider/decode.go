package provider

import (
	"errors"
	"fmt"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// maxSchemaDepth is far beyond the nesting of any real schema.
const maxSchemaDepth = 64

func decodeSchema(encoded []byte) (declaredType, error) {
	var from wire.Schema
	if err := wire.Unmarshal(encoded, &from); err != nil {
		return declaredType{}, err
	}
	decoded, err := decodeBlock(from.GetBlock(), 0)
	return declaredType{schema: decoded, version: from.GetVersion()}, err
}

func decodeBlock(block *wire.Block, depth int) (*Schema, error) {
	if depth > maxSchemaDepth {
		return nil, fmt.Errorf("nested more than %d deep", maxSchemaDepth)
	}
	s := &Schema{
		Description: block.GetDescription(),
		Deprecated:  block.GetDeprecated(),
		Attributes:  make(map[string]*Attribute, len(block.GetAttributes())),
		Blocks:      make(map[string]*Nested, len(block.GetBlockTypes())),
	}
	for _, from := range block.GetAttributes() {
		name, err := newName(s, from.GetName())
		if err == nil {
			s.Attributes[name], err = decodeAttribute(from, depth)
		}
		if err != nil {
			return nil, fmt.Errorf("attribute %q: %w", name, err)
		}
	}
	for _, from := range block.GetBlockTypes() {
		name, err := newName(s, from.GetTypeName())
		if err == nil {
			s.Blocks[name], err = decodeNested(from, NestingGroup, depth)
		}
		if err != nil {
			return nil, fmt.Errorf("block %q: %w", name, err)
		}
	}
	schema.Seal(s)
	return s, nil
}

// newName normalises a member's name as cty will, and refuses one that s already has.
func newName(s *Schema, name string) (string, error) {
	name = cty.NormalizeString(name)
	if s.Attributes[name] != nil || s.Blocks[name] != nil {
		return name, errors.New("declared twice")
	}
	return name, nil
}

// decodeNested refuses a nesting mode above last, since attributes have fewer than blocks.
func decodeNested(from *wire.NestedBlock, last Nesting, depth int) (n *Nested, err error) {
	n = &Nested{Nesting: Nesting(from.GetNesting()), MinItems: int(from.GetMinItems()), MaxItems: int(from.GetMaxItems())}
	if n.Nesting < NestingSingle || n.Nesting > last {
		return nil, fmt.Errorf("unknown nesting mode %d", from.GetNesting())
	}
	n.Schema, err = decodeBlock(from.GetBlock(), depth+1)
	return n, err
}

func decodeAttribute(from *wire.Attribute, depth int) (a *Attribute, err error) {
	a = &Attribute{
		Description: from.GetDescription(),
		Required:    from.GetRequired(),
		Optional:    from.GetOptional(),
		Computed:    from.GetComputed(),
		Sensitive:   from.GetSensitive(),
		Deprecated:  from.GetDeprecated(),
	}
	nested := from.GetNestedType()
	if nested == nil {
		a.Type, err = decodeType(from.GetType())
		return a, err
	}
	asBlock := &wire.NestedBlock{Nesting: nested.GetNesting(), Block: &wire.Block{Attributes: nested.GetAttributes()}}
	a.Nested, err = decodeNested(asBlock, NestingMap, depth)
	if err != nil {
		return nil, err
	}
	a.Type = schema.Gather(a.Nested.Nesting, a.Nested.Schema.ImpliedType())
	return a, nil
}

func decodeType(text []byte) (ty cty.Type, err error) {
	defer func() {
		if recover() != nil { // cty panics on some types that are valid JSON.
			err = errors.New("invalid type")
		}
	}()
	if err := ty.UnmarshalJSON(text); err != nil {
		return cty.NilType, fmt.Errorf("invalid type: %w", err)
	}
	return ty.WithoutOptionalAttributesDeep(), nil
}
