// Command terraform-provider-bench is the benchmark's provider. It is built on
// terraform-plugin-framework, as most real ones are, so a call costs what theirs
// cost before they reach their server.
package main

import (
	"context"
	"crypto/rand"
	"log"
	"strconv"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func main() {
	err := providerserver.Serve(context.Background(), func() provider.Provider { return bench{} },
		providerserver.ServeOpts{Address: "registry.terraform.io/hashicorp/bench"})
	if err != nil {
		log.Fatal(err)
	}
}

type bench struct{}

func (bench) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "bench"
}

func (bench) Schema(context.Context, provider.SchemaRequest, *provider.SchemaResponse)          {}
func (bench) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {}
func (bench) DataSources(context.Context) []func() datasource.DataSource                        { return nil }
func (bench) Resources(context.Context) []func() resource.Resource                              { return nil }

func (bench) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{func() ephemeral.EphemeralResource { return lease{} }}
}

// A lease is a random secret, whose Close takes close_ms milliseconds.
type lease struct{}

const closeKey = "close_ms"

func (lease) Metadata(_ context.Context, _ ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = "bench_lease"
}

func (lease) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		closeKey: schema.Int64Attribute{Optional: true},
		"secret": schema.StringAttribute{Computed: true, Sensitive: true},
	}
}

func (lease) Open(ctx context.Context, req ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	var block struct {
		CloseMS types.Int64  `tfsdk:"close_ms"`
		Secret  types.String `tfsdk:"secret"`
	}
	resp.Diagnostics.Append(req.Config.Get(ctx, &block)...)
	block.Secret = types.StringValue(rand.Text())
	resp.Diagnostics.Append(resp.Result.Set(ctx, &block)...)
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, closeKey, strconv.AppendInt(nil, block.CloseMS.ValueInt64(), 10))...)
}

func (lease) Close(ctx context.Context, req ephemeral.CloseRequest, resp *ephemeral.CloseResponse) {
	text, diags := req.Private.GetKey(ctx, closeKey)
	resp.Diagnostics.Append(diags...)
	delay, err := strconv.Atoi(string(text))
	if err != nil {
		resp.Diagnostics.AddError("Invalid private data", err.Error())
	}
	time.Sleep(time.Duration(delay) * time.Millisecond)
}
