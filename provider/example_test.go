package provider_test

import (
	"context"
	"fmt"
	"os"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/provider"
)

// From a plugin's path to a tracked lease, and back.
func Example() {
	provider.Guard() // First in main.
	ctx := context.Background()

	path, _ := os.Executable() // This test binary doubles as a provider.
	p, diags := provider.Start(ctx, path)
	if diags.HasErrors() {
		fmt.Println(diags)
		return
	}
	tracker := ephemeral.NewResources()
	defer func() {
		for _, d := range append(tracker.Close(ctx), p.Stop()...) {
			fmt.Println(d)
		}
	}()
	if diags := p.Configure(ctx, cty.EmptyObjectVal, nil); diags.HasErrors() {
		fmt.Println(diags)
		return
	}

	addr, _ := addrs.ParseAbsResourceInstance("ephemeral.fake_lease.db")
	lease, diags := p.Open(ctx, provider.OpenRequest{
		Addr:   addr,
		Config: cty.ObjectVal(map[string]cty.Value{"name": cty.StringVal("db")}),
	})
	if !diags.HasErrors() {
		diags = tracker.RegisterInstance(ctx, addr, lease)
	}
	if diags.HasErrors() {
		fmt.Println(diags)
		return
	}

	value, _ := tracker.InstanceValue(addr)
	secret, marks := value.GetAttr("secret").Unmark()
	fmt.Println(secret.AsString(), marks.Equal(cty.NewValueMarks(provider.Ephemeral)))
	// Output: secret-db true
}
