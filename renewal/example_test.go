package renewal_test

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/renewal"
)

// token can be renewed once.
type token struct{}

func (token) Renew(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	if string(req.Private) == "second" {
		// Without Final, Renew would be tried again.
		return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Token revoked", Extra: &renewal.DiagnosticExtra{Final: true}}}
	}
	return &renewal.Request{RenewAt: time.Now(), Private: []byte("second")}, nil
}

func Example() {
	lost := make(chan struct{})
	supervisor := renewal.NewSupervisor(renewal.Config{
		MinInterval: -1,
		Notify: func(e renewal.Event) {
			if e.Kind == renewal.EventLost {
				close(lost)
			}
		},
	})
	lease := supervisor.Start(context.Background(), token{}, renewal.Request{RenewAt: time.Now(), Private: []byte("first")})
	<-lost
	fmt.Println("live:", lease.Live())

	// Stop waits this long for a Renew in flight.
	grace, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	private, diags := lease.Stop(grace)
	fmt.Printf("%s: %s\n", private, diags[0].Summary)
	// Output:
	// live: false
	// second: Token revoked
}
