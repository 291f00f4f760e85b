//go:build integration

package lease_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/vault/api"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/examples/vault/lease"
	"github.com/tflease/tflease/internal/testing/testbed"
)

// ttl gives each renewal 3 s, half the time left, before it is given up with a warning.
const ttl = 9 * time.Second

func TestIntegrationTokensOutliveTheirTTL(t *testing.T) {
	t.Parallel()
	h := hold(t, testbed.StartVault(t))
	tokens := h.tokens(100, ttl)
	control, err := lease.Token(t.Context(), h.client, ttl) // never registered
	must(t, err)

	time.Sleep(3 * ttl)
	for _, addr := range tokens {
		if !h.valid(h.token(addr)) {
			t.Errorf("Vault no longer accepts %s", addr)
		}
	}
	if h.valid(control.Value.GetAttr("token").AsString()) {
		t.Error("a token that nobody renewed is valid too")
	}

	// One request sees them all, well before any could have expired by itself.
	start := time.Now()
	h.closeCleanly()
	took := time.Since(start)
	if left := h.vault.Must(t, "LIST", "auth/token/accessors", nil).Data["keys"].([]any); len(left) != 1 {
		t.Errorf("%d tokens are left beside the root's", len(left)-1)
	}
	t.Logf("100 tokens with a TTL of %v were valid after %v and %d renewals; Close revoked them in %v",
		ttl, 3*ttl, h.count(ephemeral.EventRenewed), took)
}

func TestIntegrationRevokedFromOutside(t *testing.T) {
	t.Parallel()
	h := hold(t, testbed.StartVault(t))
	tokens := h.tokens(2, ttl)
	h.vault.Must(t, http.MethodPost, "auth/token/revoke", testbed.Object{"token": h.token(tokens[0])})
	revoked := time.Now()

	lost := h.await(ephemeral.EventLost)
	if _, live := h.leases.InstanceValue(tokens[0]); live || lost.Addr != tokens[0] {
		t.Errorf("%s was reported lost; the revoked token is live: %v", lost.Addr, live)
	}
	if !h.valid(h.token(tokens[1])) {
		t.Error("the other token was lost with it")
	}
	diags := h.leases.Close(t.Context())
	if len(diags) != 1 || !slices.Equal(named(diags, ephemeral.FaultProvider), tokens[:1]) || diags[0].Summary != "Vault did not renew the lease" {
		t.Errorf("Close = %v, want Vault's one refusal", diags.Errs())
	}
	t.Logf("reported lost %v after it was revoked", lost.Time.Sub(revoked))
}

func TestIntegrationOutage(t *testing.T) {
	t.Parallel()
	const ttl = 15 * time.Second // the outage ends at about 7 s
	vault, timeout := testbed.StartVault(t), ephemeral.WithRenewTimeout(2*time.Second)
	patient, control := hold(t, vault, timeout), hold(t, vault, timeout, ephemeral.WithRetries(0))
	opened := time.Now()
	addr := patient.tokens(1, ttl)[0]
	control.tokens(1, ttl)

	vault.Freeze(t)
	frozen := time.Now()
	patient.await(ephemeral.EventRetrying)
	control.await(ephemeral.EventLost)
	vault.Thaw(t)
	outage := time.Since(frozen)

	patient.await(ephemeral.EventRenewed)
	time.Sleep(time.Until(opened.Add(ttl + time.Second)))
	if !patient.valid(patient.token(addr)) {
		t.Error("Vault no longer accepts the token")
	}
	if diags := patient.leases.Close(t.Context()); len(diags) == 0 || diags.HasErrors() {
		t.Errorf("Close = %v, want the failed attempt as a warning", diags)
	}
	t.Logf("a token with a TTL of %v survived an outage of %v, which one without retries did not", ttl, outage)
}

func TestIntegrationCloseWithVaultFrozen(t *testing.T) {
	t.Parallel()
	// At 4 calls a second, 100 would take 25 s if the bound did not hold.
	const bound, slack = 3 * time.Second, 2 * time.Second
	h := hold(t, testbed.StartVault(t),
		ephemeral.WithShutdownTimeout(bound), ephemeral.WithCloseTimeout(time.Second), ephemeral.WithCloseConcurrency(4))
	tokens := h.tokens(100, time.Hour)
	h.vault.Freeze(t)
	// A signal takes a moment to reach every thread.
	for answering := true; answering; {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		_, err := h.client.Sys().HealthWithContext(ctx)
		cancel()
		answering = err == nil
	}

	start := time.Now()
	diags := h.leases.Close(t.Context())
	took := time.Since(start)
	if took > bound+slack {
		t.Errorf("Close took %v, with a bound of %v", took, bound)
	}
	if got := slices.Compact(named(diags, ephemeral.FaultTimeout)); !slices.Equal(got, tokens) {
		t.Errorf("Close named %d of %d tokens as timed out: %v", len(got), len(tokens), diags)
	}
	t.Logf("Close of 100 tokens returned after %v, with a bound of %v", took, bound)
}

func TestIntegrationTokenNeedsATTL(t *testing.T) {
	t.Parallel()
	h := hold(t, testbed.StartVault(t))
	if _, err := lease.Token(t.Context(), h.client, 0); err == nil || !strings.Contains(err.Error(), "at least 1s") {
		t.Errorf("Token with no TTL = %v", err)
	}
}

// A holder is a tracker with a client of a real Vault.
type holder struct {
	t      *testing.T
	vault  *testbed.Vault
	client *api.Client
	leases *ephemeral.Resources
	events chan ephemeral.Event
}

func hold(t *testing.T, vault *testbed.Vault, opts ...ephemeral.Option) *holder {
	t.Helper()
	transport := &http.Transport{MaxIdleConnsPerHost: 100}
	t.Cleanup(transport.CloseIdleConnections)
	client, err := api.NewClient(&api.Config{Address: vault.Addr, HttpClient: &http.Client{Transport: transport}, Timeout: time.Minute})
	must(t, err)
	client.SetToken(vault.Token)
	client.ClearNamespace()

	h := &holder{t: t, vault: vault, client: client, events: make(chan ephemeral.Event, 1<<14)}
	observe := ephemeral.WithObserver(func(_ context.Context, e ephemeral.Event) { h.events <- e })
	h.leases = ephemeral.NewResources(append(opts, observe)...)
	t.Cleanup(func() { _ = h.leases.Close(t.Context()) })
	return h
}

func (h *holder) register(key int, reg ephemeral.ResourceInstanceRegistration) addrs.AbsResourceInstance {
	h.t.Helper()
	res := addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "vault_lease", Name: "test"}
	addr := res.Instance(addrs.IntKey(key)).Absolute(addrs.RootModuleInstance)
	if diags := h.leases.RegisterInstance(h.t.Context(), addr, reg); len(diags) > 0 {
		h.t.Fatal(diags)
	}
	return addr
}

func (h *holder) tokens(count int, ttl time.Duration) (all []addrs.AbsResourceInstance) {
	h.t.Helper()
	for i := range count {
		reg, err := lease.Token(h.t.Context(), h.client, ttl)
		must(h.t, err)
		all = append(all, h.register(i, reg))
	}
	return all
}

// token reads the token of an instance, which must be live.
func (h *holder) token(addr addrs.AbsResourceInstance) string {
	h.t.Helper()
	val, live := h.leases.InstanceValue(addr)
	if !live {
		h.t.Fatalf("%s is not live: %v", addr, h.leases.Close(h.t.Context()))
	}
	return val.GetAttr("token").AsString()
}

// valid asks Vault, and not the tracker.
func (h *holder) valid(token string) bool {
	h.t.Helper()
	reply, err := h.vault.Request(http.MethodPost, "auth/token/lookup", testbed.Object{"token": token})
	must(h.t, err)
	return reply.Status == http.StatusOK
}

func (h *holder) closeCleanly() {
	h.t.Helper()
	if diags := h.leases.Close(h.t.Context()); len(diags) > 0 {
		h.t.Errorf("Close = %v", diags)
	}
}

// await returns the next event of the given kind.
func (h *holder) await(kind ephemeral.EventKind) ephemeral.Event {
	h.t.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case e := <-h.events:
			if e.Kind == kind {
				return e
			}
		case <-timeout:
			h.t.Fatalf("no instance was %s", kind)
		}
	}
}

// count drains the events so far.
func (h *holder) count(kind ephemeral.EventKind) (n int) {
	for range len(h.events) {
		if (<-h.events).Kind == kind {
			n++
		}
	}
	return n
}

// named returns the instances that have an error of the given kind.
func named(diags hcl.Diagnostics, kind ephemeral.FaultKind) (all []addrs.AbsResourceInstance) {
	for _, d := range diags {
		if extra, ok := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d); ok && extra.Kind == kind && d.Severity == hcl.DiagError {
			all = append(all, extra.Addr)
		}
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
