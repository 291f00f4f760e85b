package provider

import (
	"context"
	"crypto/sha256"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/internal/leaf/schema"
)

// ValidateConfig asks the provider to check its own configuration, which
// may hold unknown values. It changes nothing.
func (p *Provider) ValidateConfig(ctx context.Context, config cty.Value, body hcl.Body) hcl.Diagnostics {
	c, diags := p.providerConfiguration(ctx, config)
	if c != nil {
		diags = append(diags, p.validateProvider(ctx, c)...)
	}
	return pointAt(body, diags)
}

// providerConfiguration returns nil with an error.
func (p *Provider) providerConfiguration(ctx context.Context, config cty.Value) (*configuration, hcl.Diagnostics) {
	loaded, diags := p.loadSchemas(ctx)
	if loaded == nil {
		return nil, diags
	}
	c, more := newConfiguration(loaded.config, config)
	return c, append(diags, more...)
}

func (p *Provider) validateProvider(ctx context.Context, c *configuration) hcl.Diagnostics {
	diags, _ := p.call(ctx, wire.ValidateProvider, &wire.ValidateProviderRequest{Config: c.encoded}, &wire.ValidateProviderResponse{})
	return diags
}

// Configure validates a wholly known configuration and gives it to the
// provider. It must succeed before Open or ReadDataSource, even where there is
// nothing to set. It may be tried again after an error; a call after a success,
// or during another call, is an error.
func (p *Provider) Configure(ctx context.Context, config cty.Value, body hcl.Body) hcl.Diagnostics {
	if p.configuring.Swap(true) {
		return pointAt(body, fault(ephemeral.FaultMisuse, "Provider is already configured",
			"%s takes one configuration. Start it again for another.", p.name))
	}
	diags := p.configure(ctx, config)
	p.configured.Store(!diags.HasErrors())
	p.configuring.Store(!diags.HasErrors())
	return pointAt(body, diags)
}

func (p *Provider) configure(ctx context.Context, config cty.Value) hcl.Diagnostics {
	c, diags := p.providerConfiguration(ctx, config)
	if c == nil {
		return diags
	}
	if unknown := c.checkKnown(); unknown != nil {
		return append(diags, unknown...)
	}
	diags = append(diags, p.validateProvider(ctx, c)...)
	if diags.HasErrors() {
		return diags
	}
	more, _ := p.call(ctx, wire.Configure, &wire.ConfigureRequest{
		TerraformVersion:   p.opts.TerraformVersion,
		Config:             c.encoded,
		ClientCapabilities: &wire.ClientCapabilities{WriteOnlyAttributesAllowed: true},
	}, &wire.DiagnosticsResponse{})
	return append(diags, more...)
}

// ValidateEphemeralResource asks the provider to check a configuration for one
// of its ephemeral resource types. The configuration may hold unknown values,
// and the provider need not be configured. It opens nothing.
func (p *Provider) ValidateEphemeralResource(ctx context.Context, typeName string, config cty.Value, body hcl.Body) hcl.Diagnostics {
	return pointAt(body, p.validate(ctx, ephemeralTypes, typeName, config))
}

// ValidateDataSource is [Provider.ValidateEphemeralResource] for a data source.
func (p *Provider) ValidateDataSource(ctx context.Context, typeName string, config cty.Value, body hcl.Body) hcl.Diagnostics {
	return pointAt(body, p.validate(ctx, dataSourceTypes, typeName, config))
}

func (p *Provider) validate(ctx context.Context, kind typeKind, typeName string, config cty.Value) hcl.Diagnostics {
	declared, diags := p.lookUp(ctx, kind, typeName)
	if diags.HasErrors() {
		return diags
	}
	c, more := newConfiguration(declared.schema, config)
	if c != nil {
		more = p.validateType(ctx, declared, typeName, c)
	}
	return append(diags, more...)
}

func (p *Provider) validateType(ctx context.Context, declared declaredType, typeName string, c *configuration) hcl.Diagnostics {
	diags, _ := p.call(ctx, declared.validate, &wire.ConfigRequest{TypeName: typeName, Config: c.encoded}, &wire.DiagnosticsResponse{})
	return diags
}

// prepare makes every check that comes before an Open or a read. If one fails,
// the configuration is nil.
func (p *Provider) prepare(ctx context.Context, kind typeKind, typeName string, config cty.Value) (*configuration, hcl.Diagnostics) {
	if !p.configured.Load() {
		return nil, fault(ephemeral.FaultMisuse, "Provider is not configured", "Configure must succeed on %s before %s can be used.", p.name, typeName)
	}
	declared, diags := p.lookUp(ctx, kind, typeName) // Configure has read the schemas, so it gives no warning.
	if diags != nil {
		return nil, diags
	}
	c, diags := newConfiguration(declared.schema, config)
	if c == nil {
		return nil, diags
	}
	if unknown := c.checkKnown(); unknown != nil {
		return nil, unknown
	}
	if p.opts.ValidatingOpen && declared.validate == wire.ValidateEphemeral {
		return c, nil
	}
	// The instances of a block are often alike, and then one validation serves them all.
	digest := sha256.Sum256(c.encoded.GetMsgpack())
	if last := declared.lastValid.Load(); last != nil && *last == digest {
		return c, nil
	}
	diags = p.validateType(ctx, declared, typeName, c)
	if diags.HasErrors() {
		return nil, diags
	}
	if diags == nil {
		declared.lastValid.Store(&digest)
	}
	return c, diags
}

// ReadDataSource validates a wholly known configuration and reads the data
// source. The result has the configuration's marks, and [Sensitive] where the
// schema says so. With an error it is [cty.DynamicVal].
func (p *Provider) ReadDataSource(ctx context.Context, typeName string, config cty.Value, body hcl.Body) (cty.Value, hcl.Diagnostics) {
	result := cty.DynamicVal
	c, diags := p.prepare(ctx, dataSourceTypes, typeName, config)
	if c != nil {
		var more hcl.Diagnostics
		result, more = p.read(ctx, typeName, c)
		diags = append(diags, more...)
	}
	return result, pointAt(body, diags)
}

func (p *Provider) read(ctx context.Context, typeName string, c *configuration) (cty.Value, hcl.Diagnostics) {
	request := &wire.ReadRequest{TypeName: typeName, Config: c.encoded}
	if p.schemas.loaded.Load().hasMeta {
		request.ProviderMeta = &wire.DynamicValue{Msgpack: []byte{0xc0}} // null
	}
	var response wire.ReadResponse
	diags, _ := p.call(ctx, wire.ReadDataSource, request, &response)
	if diags.HasErrors() {
		return cty.DynamicVal, diags
	}
	if response.GetDeferred() != nil {
		return cty.DynamicVal, append(diags, p.deferred(typeName, response.GetDeferred())...)
	}
	result, err := c.decodeResult(response.GetState())
	if err != nil {
		return cty.DynamicVal, append(diags, p.invalidResult(typeName, err)...)
	}
	diags = append(diags, p.checkObjectText(typeName, response.GetState())...)
	c.marks = append(c.marks, schema.SensitivePaths(c.schema, result)...)
	return c.restoreMarks(result), diags
}
