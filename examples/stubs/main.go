// Command stubs is a runtime that makes its own gRPC calls, with generated stubs,
// and uses package provider only to run the plugin. Its lease is guarded all the
// same: kill it with SIGKILL, and the lease is closed.
//
// It holds a database login from the provider hashicorp/vault until its input
// ends. Vault's address and token come from VAULT_ADDR and VAULT_TOKEN.
//
//	stubs PROVIDER-BINARY MOUNT ROLE
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"

	"github.com/tflease/tflease/examples/stubs/tfplugin5"
	"github.com/tflease/tflease/provider"
)

// Of that provider's types that read a database login, this one revokes it on Close.
const typeName = "vault_terraform_token"

func main() {
	provider.Guard()
	if len(os.Args) != 4 {
		log.Fatal("usage: stubs PROVIDER-BINARY MOUNT ROLE")
	}
	p, diags := provider.Start(context.Background(), os.Args[1])
	if diags.HasErrors() {
		log.Fatal(diags)
	}
	err := hold(p, os.Args[2], os.Args[3])
	if diags := p.Stop(); diags.HasErrors() {
		err = errors.Join(err, diags)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func hold(p *provider.Provider, mount, role string) error {
	schema, diags := p.EphemeralResourceSchema(typeName)
	if diags.HasErrors() {
		return diags
	}
	settings, settingsErr := encode(p.ConfigSchema(), map[string]cty.Value{"skip_child_token": cty.True})
	config, configErr := encode(schema, map[string]cty.Value{"mount": cty.StringVal(mount), "role_name": cty.StringVal(role)})
	if err := errors.Join(settingsErr, configErr); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client := tfplugin5.NewProviderClient(p.Conn())
	if err := check(client.Configure(ctx, &tfplugin5.ConfigureRequest{TerraformVersion: "1.13.0", Config: settings})); err != nil {
		return err
	}
	lease, err := client.OpenEphemeralResource(ctx, &tfplugin5.OpenRequest{TypeName: typeName, Config: config})
	if err := check(lease, err); err != nil {
		return err
	}

	fmt.Println("holding a login")
	_, _ = io.Copy(io.Discard, os.Stdin) // An error ends the input too.

	ctx, cancel = context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return check(client.CloseEphemeralResource(ctx, &tfplugin5.CloseRequest{TypeName: typeName, Private: lease.GetPrivate()}))
}

// encode makes a configuration in which all other arguments are null.
func encode(schema *provider.Schema, arguments map[string]cty.Value) (*tfplugin5.DynamicValue, error) {
	for name, ty := range schema.ImpliedType().AttributeTypes() {
		if _, given := arguments[name]; !given {
			arguments[name] = cty.NullVal(ty)
		}
	}
	encoded, err := msgpack.Marshal(cty.ObjectVal(arguments), schema.ImpliedType())
	return &tfplugin5.DynamicValue{Msgpack: encoded}, err
}

type response interface {
	GetDiagnostics() []*tfplugin5.Diagnostic
}

// check joins the errors of a call.
func check(r response, err error) error {
	for _, d := range r.GetDiagnostics() {
		if d.GetSeverity() != tfplugin5.Diagnostic_WARNING {
			err = errors.Join(err, fmt.Errorf("%s: %s", d.GetSummary(), d.GetDetail()))
		}
	}
	return err
}
