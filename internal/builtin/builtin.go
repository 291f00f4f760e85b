// Package builtin is the provider named tflease. It has two ephemeral resource
// types, tflease_vault_secret and tflease_command, and is an ordinary plugin:
// the tflease binary runs itself again to serve it.
//
// A lease's private data holds all that it takes to renew and close it, so any
// process of this provider can do either.
package builtin

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

const (
	// Source is the provider's address.
	Source = "registry.terraform.io/tflease/tflease"

	// Env is the entry of the environment that makes [Main] serve the provider.
	Env = "TFLEASE_SERVE_PROVIDER=1"
)

// Main serves the provider and exits if the environment has [Env]. Otherwise it
// returns at once.
func Main() {
	name, value, _ := strings.Cut(Env, "=")
	if os.Getenv(name) != value {
		return
	}
	_ = os.Unsetenv(name) // A program that we run may be tflease. The name is valid, so this cannot fail.
	Serve()
}

// Serve serves the provider until its host shuts it down, and then exits.
func Serve() {
	if err := providerserver.Serve(context.Background(), newProvider, providerserver.ServeOpts{Address: Source}); err != nil {
		fmt.Fprintln(os.Stderr, "terraform-provider-tflease:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// tfleaseProvider has no arguments. Each block says where its lease comes from,
// which lets one block log in for another without a provider alias.
type tfleaseProvider struct {
	vault   leaseResource[vaultLease]
	command leaseResource[commandLease]
}

func newProvider() provider.Provider {
	return &tfleaseProvider{
		vault:   leaseResource[vaultLease]{leaseType: vaultType{}},
		command: leaseResource[commandLease]{leaseType: commandType{}},
	}
}

func (*tfleaseProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "tflease"
}

func (p *tfleaseProvider) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{
		func() ephemeral.EphemeralResource { return &p.vault },
		func() ephemeral.EphemeralResource { return &p.command },
	}
}

func (*tfleaseProvider) Schema(context.Context, provider.SchemaRequest, *provider.SchemaResponse) {}

func (*tfleaseProvider) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {
}

func (*tfleaseProvider) DataSources(context.Context) []func() datasource.DataSource { return nil }
func (*tfleaseProvider) Resources(context.Context) []func() resource.Resource       { return nil }
