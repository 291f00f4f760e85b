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

// login stands for a lease in a secret store.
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
	leases := ephemeral.NewResources(ephemeral.WithRetries(3))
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
