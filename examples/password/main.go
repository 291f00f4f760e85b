// Command password holds a lease of the provider hashicorp/random, whose binary
// is its one argument. It is the whole of a small embedding.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/provider"
)

func main() {
	provider.Guard() // If this process dies, a second one closes its leases.
	if len(os.Args) != 2 {
		log.Fatal("usage: password PROVIDER-BINARY")
	}
	ctx := context.Background()
	p, diags := provider.Start(ctx, os.Args[1])
	if diags.HasErrors() {
		log.Fatal(diags)
	}
	diags = p.Configure(ctx, cty.EmptyObjectVal, nil)
	if !diags.HasErrors() {
		diags = withPassword(ctx, p, func(result cty.Value) {
			password, _ := result.GetAttr("result").Unmark()
			fmt.Printf("holding a password of %d characters\n", len(password.AsString()))
		})
	}
	diags = append(diags, p.Stop()...)
	if diags.HasErrors() {
		log.Fatal(diags)
	}
}

func withPassword(ctx context.Context, p *provider.Provider, use func(cty.Value)) (diags hcl.Diagnostics) {
	leases := ephemeral.NewResources()
	defer func() { diags = append(diags, leases.Close(ctx)...) }() // Every lease, within 30 s.

	addr, _ := addrs.ParseAbsResourceInstance("ephemeral.random_password.db")
	config := cty.ObjectVal(map[string]cty.Value{"length": cty.NumberIntVal(20)})
	lease, diags := p.Open(ctx, provider.OpenRequest{Addr: addr, Config: config})
	if !diags.HasErrors() {
		diags = append(diags, leases.RegisterInstance(ctx, addr, lease)...) // Renewed from here on.
	}
	if value, live := leases.InstanceValue(addr); live {
		use(value)
	}
	return diags
}
