package faketime

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/ephemeraltest"
)

func TestFailedRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := ephemeraltest.NewRecorder(nil)
		defer rec.Release()
		tracker := ephemeral.NewResources(ephemeral.WithObserver(rec.Observe))

		addr, _ := addrs.ParseAbsResourceInstance("ephemeral.vault_token.app")
		token := rec.Open(addr, ephemeraltest.Script{
			RenewAfter: 5 * time.Minute,
			Renew: []ephemeraltest.Step{
				{Rotate: true},
				{Outcome: ephemeraltest.Fail, Message: "Permission denied"},
			},
		})
		diags := tracker.RegisterInstance(t.Context(), addr, token.Registration())

		ephemeraltest.Advance(nil, 10*time.Minute)
		if _, live := tracker.InstanceValue(addr); live {
			t.Error("the token is live after a failed renewal")
		}

		diags = append(diags, tracker.Close(t.Context())...)
		if err := rec.Check(diags); err != nil {
			t.Error(err)
		}
		t.Log("\n" + rec.Timeline())
	})
}

func TestBusyBackend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := ephemeraltest.NewRecorder(nil)
		rec.AllowCloseRetries()
		tracker := ephemeral.NewResources(ephemeral.WithCloseRetries(3))

		vault := ephemeraltest.Backend{Name: "vault", Capacity: 12, Latency: 100 * time.Millisecond}
		var diags hcl.Diagnostics
		for i := range 50 {
			addr, _ := addrs.ParseAbsResourceInstance(fmt.Sprintf("ephemeral.vault_token.app[%d]", i))
			token := rec.Open(addr, ephemeraltest.Script{Backend: vault})
			diags = append(diags, tracker.RegisterInstance(t.Context(), addr, token.Registration())...)
		}

		diags = append(diags, tracker.Close(t.Context())...)
		if err := rec.Check(diags); err != nil || diags.HasErrors() {
			t.Error(err, diags)
		}
	})
}

func TestLoginOutlivesItsMaxTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rec := ephemeraltest.NewRecorder(nil)
		tracker := ephemeral.NewResources()

		addr, _ := addrs.ParseAbsResourceInstance("ephemeral.vault_login.db")
		login := rec.Open(addr, ephemeraltest.Script{
			RenewAfter: 20 * time.Minute,
			TTL:        30 * time.Minute,
			MaxTTL:     time.Hour,
			Reopen:     []ephemeraltest.Step{{Outcome: ephemeraltest.Fail}, {}},
		})
		diags := tracker.RegisterInstance(t.Context(), addr, login.Registration())

		for range 24 * 60 {
			ephemeraltest.Advance(nil, time.Minute)
			if _, live := tracker.InstanceValue(addr); !live {
				t.Fatal("the login has lapsed:\n" + rec.Timeline())
			}
		}

		diags = append(diags, tracker.Close(t.Context())...)
		if err := rec.Check(diags); err != nil || diags.HasErrors() {
			t.Error(err, diags)
		}
	})
}

func TestHungCloseOnMock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clk := clock.NewMock()
		tracker := ephemeral.NewResources(ephemeral.WithClock(clk))
		tunnel := ephemeraltest.NewInstance(clk, ephemeraltest.Script{
			Close: ephemeraltest.Step{Outcome: ephemeraltest.Hang, IgnoreContext: true},
		})
		defer tunnel.Release()
		addr, _ := addrs.ParseAbsResourceInstance("ephemeral.tunnel_ssh.db")
		if diags := tracker.RegisterInstance(t.Context(), addr, tunnel.Registration()); diags.HasErrors() {
			t.Fatal(diags)
		}

		closed := make(chan hcl.Diagnostics, 1)
		go func() { closed <- tracker.Close(t.Context()) }()
		ephemeraltest.Advance(clk, 10*time.Second)
		if len(closed) == 0 || !(<-closed).HasErrors() {
			t.Error("Close has not reported the timeout")
		}
	})
}
