package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// maxSchemaDepth is far beyond the nesting of any real schema.
const maxSchemaDepth = 64

// schemas is what a provider declares. It does not change after Start.
type schemas struct {
	config          *Schema
	hasMeta         bool
	ephemeralTypes  catalog
	dataSourceTypes catalog
	resourceTypes   catalog
	functions       map[string]*wire.Function
}

// ConfigSchema returns the schema of the provider's own configuration.
func (p *Provider) ConfigSchema() *Schema { return p.config }

// EphemeralResourceTypes returns the sorted names of the provider's ephemeral
// resource types.
func (p *Provider) EphemeralResourceTypes() []string { return p.ephemeralTypes.names() }

// DataSourceTypes returns the sorted names of the provider's data sources.
func (p *Provider) DataSourceTypes() []string { return p.dataSourceTypes.names() }

// EphemeralResourceSchema returns the schema of an ephemeral resource type,
// without a call to the provider. It returns nil and an error if there is no
// such type, or if its schema is invalid.
func (p *Provider) EphemeralResourceSchema(typeName string) (*Schema, hcl.Diagnostics) {
	return p.ephemeralTypes.schema(typeName)
}

// DataSourceSchema is [Provider.EphemeralResourceSchema] for a data source.
func (p *Provider) DataSourceSchema(typeName string) (*Schema, hcl.Diagnostics) {
	return p.dataSourceTypes.schema(typeName)
}

func (p *Provider) readSchema(ctx context.Context, cached *cachedSchema) hcl.Diagnostics {
	response, diags := p.fetchSchema(ctx, cached)
	if diags.HasErrors() {
		return diags
	}
	var err error
	if p.config, err = decodeBlock(response.GetProvider().GetBlock(), 0); err != nil {
		return append(diags, invalidSchema(p.name, "its configuration", err)...)
	}
	p.hasMeta = response.GetProviderMeta().GetBlock() != nil
	p.ephemeralTypes = catalog{provider: p.name, kind: "ephemeral resource type", validate: wire.ValidateEphemeral, encoded: response.GetEphemeralResourceSchemas()}
	p.dataSourceTypes = catalog{provider: p.name, kind: "data source", validate: wire.ValidateDataSource, encoded: response.GetDataSourceSchemas()}
	p.resourceTypes = catalog{provider: p.name, kind: "resource type", encoded: response.GetResourceSchemas()}
	p.functions = response.GetFunctions()
	return diags
}

func invalidSchema(provider, of string, err error) hcl.Diagnostics {
	return fault(ephemeral.FaultProvider, "Invalid provider schema", "%s has an invalid schema for %s: %v. This is a bug in the provider.", provider, of, err)
}

// A catalog holds a provider's types of one kind, and decodes each on first use.
type catalog struct {
	provider, kind string
	validate       wire.Method
	encoded        map[string][]byte

	decoded sync.Map // from a type's name to its *Schema
	valid   sync.Map // from a type's name to the digest of its last configuration that got no diagnostics
}

func (c *catalog) names() []string { return slices.Sorted(maps.Keys(c.encoded)) }

func (c *catalog) schema(typeName string) (*Schema, hcl.Diagnostics) {
	if schema, ok := c.decoded.Load(typeName); ok {
		return schema.(*Schema), nil
	}
	encoded, ok := c.encoded[typeName]
	if !ok {
		return nil, fault(ephemeral.FaultMisuse, "Unknown "+c.kind, "%s has no %s %q.%s", c.provider, c.kind, typeName, diag.DidYouMean(typeName, c.names()))
	}
	schema, err := decodeSchema(encoded)
	if err != nil {
		return nil, invalidSchema(c.provider, typeName, err)
	}
	c.decoded.Store(typeName, schema)
	return schema, nil
}

func decodeSchema(encoded []byte) (*Schema, error) {
	var schema wire.Schema
	if err := wire.Unmarshal(encoded, &schema); err != nil {
		return nil, err
	}
	decoded, err := decodeBlock(schema.GetBlock(), 0)
	if err == nil {
		decoded.version = schema.GetVersion()
	}
	return decoded, err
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
		name, err := s.newName(from.GetName())
		if err == nil {
			s.Attributes[name], err = decodeAttribute(from, depth)
		}
		if err != nil {
			return nil, fmt.Errorf("attribute %q: %w", name, err)
		}
	}
	for _, from := range block.GetBlockTypes() {
		name, err := s.newName(from.GetTypeName())
		if err == nil {
			s.Blocks[name], err = decodeNested(from, NestingGroup, depth)
		}
		if err != nil {
			return nil, fmt.Errorf("block %q: %w", name, err)
		}
	}
	s.implied = s.ImpliedType()
	s.original = s
	return s, nil
}

// newName normalises a member's name as cty will, and refuses one that s already has.
func (s *Schema) newName(name string) (string, error) {
	if name = cty.NormalizeString(name); s.Attributes[name] != nil || s.Blocks[name] != nil {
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
	if a.Nested, err = decodeNested(asBlock, NestingMap, depth); err != nil {
		return nil, err
	}
	a.Type = a.Nested.Nesting.gather(a.Nested.Schema.ImpliedType())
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
