package provider

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// schemas is what a provider declares. It does not change once it has been read.
type schemas struct {
	config          *Schema
	hasMeta         bool
	ephemeralTypes  catalog
	dataSourceTypes catalog
	resourceTypes   catalog
	functions       map[string]*wire.Function
}

// A schemaLoader reads a provider's schemas when they are first needed.
type schemaLoader struct {
	cached *cachedSchema // nil without a cache
	turn   chan struct{} // holds a value while someone reads them
	loaded atomic.Pointer[schemas]

	// untold is the failure that a method with no error to return has met.
	untold atomic.Pointer[hcl.Diagnostics]
}

// unreported returns a failure to read the schemas that no caller has been given.
func (l *schemaLoader) unreported() hcl.Diagnostics {
	if diags := l.untold.Swap(nil); diags != nil {
		return *diags
	}
	return nil
}

// LoadSchema reads the provider's schemas, within ctx and the start timeout,
// unless they have been read. Every method that needs them does so too. But
// ConfigSchema, the lists of types and Functions cannot say that it failed: they
// return nothing, and leave the error to Stop.
func (p *Provider) LoadSchema(ctx context.Context) hcl.Diagnostics {
	_, diags := p.loadSchemas(ctx)
	return diags
}

// loadSchemas returns nil with an error.
func (p *Provider) loadSchemas(ctx context.Context) (*schemas, hcl.Diagnostics) {
	l := &p.schemas
	if loaded := l.loaded.Load(); loaded != nil {
		return loaded, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.opts.Limits.Start, timeout(p.opts.Limits.Start))
	defer cancel()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, p.gaveUp(ctx, wire.GetSchema)
	}
	if loaded := l.loaded.Load(); loaded != nil {
		return loaded, nil
	}
	loaded, diags := p.readSchemas(ctx)
	l.loaded.Store(loaded)
	if loaded == nil {
		l.untold.Store(nil) // This caller is told.
	}
	return loaded, diags
}

// schemasOrNone is loadSchemas for a method that returns no error.
func (p *Provider) schemasOrNone(ctx context.Context) *schemas {
	loaded, diags := p.loadSchemas(ctx)
	if diags != nil {
		p.schemas.untold.Store(&diags)
	}
	if loaded == nil {
		return &schemas{config: new(Schema)}
	}
	return loaded
}

// ConfigSchema returns the schema of the provider's own configuration.
func (p *Provider) ConfigSchema() *Schema { return p.schemasOrNone(p.life).config }

// EphemeralResourceTypes returns the sorted names of the provider's ephemeral
// resource types.
func (p *Provider) EphemeralResourceTypes() []string {
	return p.schemasOrNone(p.life).ephemeralTypes.names()
}

// DataSourceTypes returns the sorted names of the provider's data sources.
func (p *Provider) DataSourceTypes() []string { return p.schemasOrNone(p.life).dataSourceTypes.names() }

// EphemeralResourceSchema returns the schema of an ephemeral resource type. It
// returns nil and an error if there is no such type, or if its schema is invalid
// or cannot be read.
func (p *Provider) EphemeralResourceSchema(typeName string) (*Schema, hcl.Diagnostics) {
	declared, diags := p.lookUp(p.life, ephemeralTypes, typeName)
	return declared.schema, diags
}

// DataSourceSchema is [Provider.EphemeralResourceSchema] for a data source.
func (p *Provider) DataSourceSchema(typeName string) (*Schema, hcl.Diagnostics) {
	declared, diags := p.lookUp(p.life, dataSourceTypes, typeName)
	return declared.schema, diags
}

// A typeKind picks one of a provider's catalogs.
type typeKind func(*schemas) *catalog

func ephemeralTypes(s *schemas) *catalog  { return &s.ephemeralTypes }
func dataSourceTypes(s *schemas) *catalog { return &s.dataSourceTypes }
func resourceTypes(s *schemas) *catalog   { return &s.resourceTypes }

// lookUp returns a type with no schema if there is an error.
func (p *Provider) lookUp(ctx context.Context, kind typeKind, typeName string) (declaredType, hcl.Diagnostics) {
	loaded, diags := p.loadSchemas(ctx)
	if loaded == nil {
		return declaredType{}, diags
	}
	declared, more := kind(loaded).lookUp(typeName)
	return declared, append(diags, more...)
}

func (p *Provider) readSchemas(ctx context.Context) (*schemas, hcl.Diagnostics) {
	response, fromCache, diags := p.fetchSchema(ctx, p.schemas.cached)
	if diags.HasErrors() {
		return nil, diags
	}
	config, err := decodeBlock(response.GetProvider().GetBlock(), 0)
	if err != nil {
		return nil, append(diags, invalidSchema(p.name, "its configuration", err)...)
	}
	if fromCache {
		relax(config)
	}
	return &schemas{
		config:          config,
		hasMeta:         response.GetProviderMeta().GetBlock() != nil,
		ephemeralTypes:  catalog{provider: p.name, kind: "ephemeral resource type", validate: wire.ValidateEphemeral, encoded: response.GetEphemeralResourceSchemas()},
		dataSourceTypes: catalog{provider: p.name, kind: "data source", validate: wire.ValidateDataSource, encoded: response.GetDataSourceSchemas(), relaxed: fromCache},
		resourceTypes:   catalog{provider: p.name, kind: "resource type", encoded: response.GetResourceSchemas()},
		functions:       response.GetFunctions(),
	}, diags
}

// relax makes the required arguments of a cached schema optional, and so leaves
// them to the provider's validation. The older SDK calls an argument optional
// whenever the environment has a default for it, and the environment may have
// changed. It offers no ephemeral resources.
func relax(s *Schema) {
	for _, a := range s.Attributes {
		a.Optional, a.Required = a.Optional || a.Required, false
	}
	for _, block := range s.Blocks {
		relax(block.Schema)
	}
}

func invalidSchema(provider, of string, err error) hcl.Diagnostics {
	return fault(ephemeral.FaultProvider, "Invalid provider schema", "%s has an invalid schema for %s: %v. This is a bug in the provider.", provider, of, err)
}

// A catalog holds a provider's types of one kind, and decodes each on first use.
type catalog struct {
	provider, kind string
	validate       wire.Method
	encoded        map[string][]byte
	relaxed        bool // see relax

	decoded sync.Map // from a type's name to its declaredType
}

func (c *catalog) names() []string { return slices.Sorted(maps.Keys(c.encoded)) }

// A declaredType is what a provider declares of one type.
type declaredType struct {
	schema   *Schema
	version  int64
	validate wire.Method

	// lastValid is the digest of its last configuration that got no diagnostics.
	lastValid *atomic.Pointer[[sha256.Size]byte]
}

func (c *catalog) lookUp(typeName string) (declaredType, hcl.Diagnostics) {
	if declared, ok := c.decoded.Load(typeName); ok {
		return declared.(declaredType), nil
	}
	encoded, ok := c.encoded[typeName]
	if !ok {
		return declaredType{}, fault(ephemeral.FaultMisuse, "Unknown "+c.kind, "%s has no %s %q.%s", c.provider, c.kind, typeName, diag.DidYouMean(typeName, c.names()))
	}
	declared, err := decodeSchema(encoded)
	if err != nil {
		return declaredType{}, invalidSchema(c.provider, typeName, err)
	}
	if c.relaxed {
		relax(declared.schema)
	}
	declared.validate, declared.lastValid = c.validate, new(atomic.Pointer[[sha256.Size]byte])
	c.decoded.Store(typeName, declared)
	return declared, nil
}
