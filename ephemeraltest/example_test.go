package ephemeraltest_test

import (
	"context"
	"fmt"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/ephemeraltest"
)

// A runtime opens two leases and forgets to register one. In a test this would
// run inside synctest.Test, with Advance to move the time.
func Example() {
	ctx, clk := context.Background(), clock.NewMock()
	rec := ephemeraltest.NewRecorder(clk)
	defer rec.Release()
	tracker := ephemeral.NewResources(ephemeral.WithClock(clk))

	token, _ := addrs.ParseAbsResourceInstance("ephemeral.vault_token.app")
	tunnel, _ := addrs.ParseAbsResourceInstance("ephemeral.tunnel_ssh.db")
	script := ephemeraltest.Script{Close: ephemeraltest.Step{Warning: "Already revoked"}}
	diags := tracker.RegisterInstance(ctx, token, rec.Open(token, script).Registration())
	rec.Open(tunnel, ephemeraltest.Script{})

	diags = append(diags, tracker.Close(ctx)...)
	fmt.Print(rec.Timeline())
	fmt.Println(rec.Check(diags))
	// Output:
	//        0s  ephemeral.tunnel_ssh.db  opened as "private-0"
	//        0s  ephemeral.vault_token.app  opened as "private-0"
	//        0s  ephemeral.vault_token.app  close with "private-0"
	//        0s  ephemeral.vault_token.app  closed, warning "Already revoked"
	// ephemeral.tunnel_ssh.db: never closed
	//         0s  ephemeral.tunnel_ssh.db  opened as "private-0"
}
