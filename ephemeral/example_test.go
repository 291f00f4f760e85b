package ephemeral_test

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// login stands for a lease in a secret store. Its private data is the lease's ID.
type login struct{ renewed chan struct{} }

func (l login) Renew(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	fmt.Printf("renewing %s\n", req.Private)
	defer close(l.renewed)
	return &renewal.Request{RenewAt: time.Now().Add(time.Hour), Private: []byte("lease-2")}, nil
}

func (login) Close(_ context.Context, private []byte) hcl.Diagnostics {
	fmt.Printf("revoking %s\n", private)
	return nil
}

func Example() {
	ctx := context.Background()
	leases := ephemeral.NewResources()
	defer func() {
		for _, d := range leases.Close(ctx) {
			fmt.Println(d)
		}
	}()

	db, _ := addrs.ParseAbsResourceInstance("ephemeral.database_login.app")
	impl := login{renewed: make(chan struct{})}
	diags := leases.RegisterInstance(ctx, db, ephemeral.ResourceInstanceRegistration{
		Value:   cty.StringVal("app-7f3a"),
		Impl:    impl,
		RenewAt: time.Now(),
		Private: []byte("lease-1"),
	})
	if diags.HasErrors() {
		fmt.Println(diags)
		return
	}

	<-impl.renewed
	user, live := leases.InstanceValue(db)
	fmt.Println(user.AsString(), live)
	// Output:
	// renewing lease-1
	// app-7f3a true
	// revoking lease-2
}

func ExampleResources_NextWave() {
	ctx := context.Background()
	leases := ephemeral.NewResources()
	defer func() { _ = leases.Close(ctx) }()

	// A token cannot be renewed, so it has an expiry and no RenewAt.
	token := func(name string, lifetime time.Duration) ephemeral.ResourceInstanceRegistration {
		return ephemeral.ResourceInstanceRegistration{
			Value: cty.StringVal(name), Impl: login{}, Private: []byte(name), ExpiresAt: time.Now().Add(lifetime),
		}
	}
	reg := token("token-1", time.Hour)
	reg.ReplaceAt = time.Now() // only to spare this example the wait
	reg.Reopen = func(context.Context) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
		return token("token-2", time.Hour), nil
	}
	addr, _ := addrs.ParseAbsResourceInstance("ephemeral.cluster_token.deploy")
	if diags := leases.RegisterInstance(ctx, addr, reg); diags.HasErrors() {
		fmt.Println(diags)
		return
	}

	wave, err := leases.NextWave(ctx)
	if err != nil {
		return // ctx has ended, or Close has begun
	}
	value, _ := leases.InstanceValue(addr)
	fmt.Println("switching to", value.AsString())
	if diags := wave.Release(ctx); diags.HasErrors() {
		fmt.Println(diags)
	}
	// Output:
	// switching to token-2
	// revoking token-1
	// revoking token-2
}
