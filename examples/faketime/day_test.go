package faketime

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/ephemeraltest"
)

// dayDigest pins the timeline, so that go test -count=100 compares all its
// runs, and both clocks. It changes when the timeline's wording does.
const dayDigest = "a921a74e39d1ee7929279381eea4e3648d0a2419061ec54d279b0e6bf898c2d6"

// TestDay takes 100 leases through 24 hours of renewals every five minutes.
func TestDay(t *testing.T) {
	onBothClocks(t, func(t *testing.T, clk clock.Clock) {
		timeline := day(t, clk)
		if got, want := strings.Count(timeline, "renewed"), 100*24*12; got != want {
			t.Errorf("%d renewals, want %d", got, want)
		}
		if got := fmt.Sprintf("%x", sha256.Sum256([]byte(timeline))); got != dayDigest {
			t.Errorf("the timeline's digest is %s, want %s", got, dayDigest)
		}
	})
}

func day(t *testing.T, clk clock.Clock) (timeline string) {
	rec := ephemeraltest.NewRecorder(clk)
	tracker := ephemeral.NewResources(ephemeral.WithClock(clk))
	token := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "vault_token", Name: "app"}
	script := ephemeraltest.Script{
		RenewAfter: 5 * time.Minute,
		TTL:        6 * time.Minute,
		Renew:      []ephemeraltest.Step{{Rotate: true}},
	}
	for i := range 100 {
		addr := token.Instance(addrs.IntKey(i)).Absolute(addrs.RootModuleInstance)
		if diags := tracker.RegisterInstance(t.Context(), addr, rec.Open(addr, script).Registration()); diags != nil {
			t.Error(diags)
		}
	}

	ephemeraltest.Advance(clk, 24*time.Hour)

	diags := tracker.Close(t.Context())
	if diags != nil {
		t.Error(diags)
	}
	if err := rec.Check(diags); err != nil {
		t.Error(err)
	}
	return rec.Timeline()
}
