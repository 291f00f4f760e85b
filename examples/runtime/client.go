package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/grpc"

	"github.com/tflease/tflease/examples/stubs/tfplugin5"
)

// A client calls a provider with generated stubs. As in Terraform, no call has a deadline.
type client struct {
	stubs  tfplugin5.ProviderClient
	schema *tfplugin5.SchemaResponse
}

// An opened is a provider's answer to an Open that succeeded.
type opened struct {
	value   cty.Value
	private []byte
}

func newClient(ctx context.Context, conn grpc.ClientConnInterface) (*client, diagnostics) {
	stubs := tfplugin5.NewProviderClient(conn)
	schema, err := stubs.GetSchema(ctx, &tfplugin5.Empty{})
	return &client{stubs, schema}, fromProvider(schema.GetDiagnostics(), err)
}

// interrupt asks the provider to cut its calls short.
func (c *client) interrupt() {
	_, _ = c.stubs.Stop(context.Background(), &tfplugin5.Empty{}) // It is stopped in any case.
}

func (c *client) configure(ctx context.Context, body hcl.Body, scope *hcl.EvalContext) diagnostics {
	_, encoded, diags := evaluate(c.schema.GetProvider(), body, scope)
	if diags.hasErrors() {
		return diags
	}
	response, err := c.stubs.Configure(ctx, &tfplugin5.ConfigureRequest{TerraformVersion: "1.13.0", Config: encoded})
	return fromProvider(response.GetDiagnostics(), err)
}

// open returns an answer whenever the provider has opened a lease, even with an error about its result.
func (c *client) open(ctx context.Context, typeName string, body hcl.Body, scope *hcl.EvalContext) (*opened, diagnostics) {
	schema := c.schema.GetEphemeralResourceSchemas()[typeName]
	if schema == nil {
		return nil, failure("Unknown resource type", "The provider has no "+typeName+".")
	}
	configured, encoded, diags := evaluate(schema, body, scope)
	if diags.hasErrors() {
		return nil, diags
	}
	response, err := c.stubs.OpenEphemeralResource(ctx, &tfplugin5.OpenRequest{TypeName: typeName, Config: encoded})
	diags = fromProvider(response.GetDiagnostics(), err)
	if diags.hasErrors() {
		return nil, diags
	}
	value, err := decodeResult(response.GetResult(), schema, configured)
	if err != nil {
		diags = append(diags, failure("Provider produced an invalid result", err.Error())...)
	}
	return &opened{value, response.GetPrivate()}, diags
}

func decodeResult(result *tfplugin5.DynamicValue, schema *tfplugin5.Schema, configured cty.Value) (cty.Value, error) {
	value, err := msgpack.Unmarshal(result.GetMsgpack(), hcldec.ImpliedType(specOf(schema.GetBlock())))
	if err != nil || value.IsNull() || !value.IsWhollyKnown() {
		return cty.DynamicVal, errors.New("it is not a known object of the resource's type")
	}
	for _, a := range schema.GetBlock().GetAttributes() {
		if want := configured.GetAttr(a.GetName()); !want.IsNull() && !want.RawEquals(value.GetAttr(a.GetName())) {
			return cty.DynamicVal, fmt.Errorf("it changed the configured value of %q", a.GetName())
		}
	}
	return value, nil
}

func evaluate(schema *tfplugin5.Schema, body hcl.Body, scope *hcl.EvalContext) (cty.Value, *tfplugin5.DynamicValue, diagnostics) {
	spec := specOf(schema.GetBlock())
	value, diags := hcldec.Decode(body, spec, scope)
	if diags.HasErrors() {
		return value, nil, fromHCL(diags)
	}
	encoded, err := msgpack.Marshal(value, hcldec.ImpliedType(spec))
	if err != nil {
		return value, nil, failure("Cannot encode the configuration", err.Error())
	}
	return value, &tfplugin5.DynamicValue{Msgpack: encoded}, nil
}

// specOf knows single blocks, and takes any other kind for a list.
func specOf(block *tfplugin5.Block) hcldec.ObjectSpec {
	spec := hcldec.ObjectSpec{}
	for _, a := range block.GetAttributes() {
		ty, err := ctyjson.UnmarshalType(a.GetType())
		if err != nil {
			ty = cty.DynamicPseudoType // The provider will reject what does not fit.
		}
		spec[a.GetName()] = &hcldec.AttrSpec{Name: a.GetName(), Type: ty}
	}
	for _, b := range block.GetBlockTypes() {
		name, nested := b.GetTypeName(), specOf(b.GetBlock())
		spec[name] = &hcldec.BlockListSpec{TypeName: name, Nested: nested}
		if b.GetNesting() == tfplugin5.NestedBlock_SINGLE {
			spec[name] = &hcldec.BlockSpec{TypeName: name, Nested: nested}
		}
	}
	return spec
}

func fromProvider(from []*tfplugin5.Diagnostic, err error) (diags diagnostics) {
	if err != nil {
		return failure("Plugin did not respond", err.Error())
	}
	for _, d := range from {
		diags = append(diags, diagnostic{warning: d.GetSeverity() == tfplugin5.Diagnostic_WARNING, summary: d.GetSummary(), detail: d.GetDetail()})
	}
	return diags
}
