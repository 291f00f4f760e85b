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

func onBothClocks(t *testing.T, test func(*testing.T, clock.Clock)) {
	t.Run("synctest", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, clock.New()) })
	})
	t.Run("mock", func(t *testing.T) { test(t, clock.NewMock()) })
}

func TestFailedRenewal(t *testing.T) {
	onBothClocks(t, func(t *testing.T, clk clock.Clock) {
		rec := ephemeraltest.NewRecorder(clk)
		defer rec.Release()
		tracker := ephemeral.NewResources(ephemeral.WithClock(clk), ephemeral.WithObserver(rec.Observe))

		addr, _ := addrs.ParseAbsResourceInstance("ephemeral.vault_token.app")
		token := rec.Open(addr, ephemeraltest.Script{
			RenewAfter: 5 * time.Minute,
			Renew: []ephemeraltest.Step{
				{Rotate: true},
				{Outcome: ephemeraltest.Fail, Final: true, Message: "Permission denied"},
			},
		})
		diags := tracker.RegisterInstance(t.Context(), addr, token.Registration())

		ephemeraltest.Advance(clk, 10*time.Minute)
		if _, live := tracker.InstanceValue(addr); live {
			t.Error("the token is live after a denied renewal")
		}

		diags = append(diags, rec.Shutdown(t.Context(), tracker.Close)...)
		if err := rec.Check(diags); err != nil {
			t.Error(err)
		}
		t.Log("\n" + rec.Timeline())
	})
}

func TestBusyBackend(t *testing.T) {
	onBothClocks(t, func(t *testing.T, clk clock.Clock) {
		rec := ephemeraltest.NewRecorder(clk)
		tracker := ephemeral.NewResources(ephemeral.WithClock(clk))

		vault := ephemeraltest.Backend{Name: "vault", Capacity: 12, Latency: 100 * time.Millisecond}
		var diags hcl.Diagnostics
		for i := range 50 {
			addr, _ := addrs.ParseAbsResourceInstance(fmt.Sprintf("ephemeral.vault_token.app[%d]", i))
			token := rec.Open(addr, ephemeraltest.Script{Backend: vault})
			diags = append(diags, tracker.RegisterInstance(t.Context(), addr, token.Registration())...)
		}

		diags = append(diags, rec.Shutdown(t.Context(), tracker.Close)...)
		if err := rec.Check(diags); err != nil || diags.HasErrors() {
			t.Error(err, diags)
		}
	})
}

func TestLoginOutlivesItsMaxTTL(t *testing.T) {
	onBothClocks(t, func(t *testing.T, clk clock.Clock) {
		rec := ephemeraltest.NewRecorder(clk)
		tracker := ephemeral.NewResources(ephemeral.WithClock(clk))

		addr, _ := addrs.ParseAbsResourceInstance("ephemeral.vault_login.db")
		login := rec.Open(addr, ephemeraltest.Script{
			RenewAfter: 2 * time.Minute,
			TTL:        3 * time.Minute,
			MaxTTL:     6 * time.Minute,
			Reopen:     []ephemeraltest.Step{{Outcome: ephemeraltest.Fail}, {}},
			Backend:    ephemeraltest.Backend{DownAfter: 2 * time.Minute, DownFor: 20 * time.Second},
		})
		diags := tracker.RegisterInstance(t.Context(), addr, login.Registration())

		for range 20 {
			ephemeraltest.Advance(clk, time.Minute)
			if _, live := tracker.InstanceValue(addr); !live {
				t.Fatal("the login has lapsed:\n" + rec.Timeline())
			}
		}

		diags = append(diags, rec.Shutdown(t.Context(), tracker.Close)...)
		if err := rec.Check(diags); err != nil || diags.HasErrors() {
			t.Error(err, diags)
		}
	})
}

func TestHungClose(t *testing.T) {
	onBothClocks(t, func(t *testing.T, clk clock.Clock) {
		rec := ephemeraltest.NewRecorder(clk)
		defer rec.Release()
		tracker := ephemeral.NewResources(ephemeral.WithClock(clk))

		addr, _ := addrs.ParseAbsResourceInstance("ephemeral.tunnel_ssh.db")
		tunnel := rec.Open(addr, ephemeraltest.Script{
			Close: ephemeraltest.Step{Outcome: ephemeraltest.Hang, IgnoreContext: true},
		})
		diags := tracker.RegisterInstance(t.Context(), addr, tunnel.Registration())

		diags = append(diags, rec.Shutdown(t.Context(), tracker.Close)...)
		if err := rec.Check(diags); err != nil || !diags.HasErrors() {
			t.Errorf("want an error about the tunnel and no breach, got %v and %v", diags, err)
		}
	})
}
