package builtin

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/vault/api"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// A roundingVault runs on virtual time, and counts in whole seconds as Vault does.
type roundingVault struct {
	ttl, maxTTL time.Duration // of a lease; with no maximum it cannot be renewed
	tokenTTL    time.Duration
	tokenEnds   time.Time
	tokenIsLast bool // it cannot be renewed
	issued      time.Time
}

func (v *roundingVault) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(5 * time.Millisecond)
	w, now := httptest.NewRecorder(), time.Now()
	switch path.Base(r.URL.Path) {
	case "lookup-self":
		fmt.Fprintf(w, `{"data":{"id":"t","ttl":%d,"creation_ttl":%d,"renewable":%t}}`,
			v.tokenEnds.Sub(now).Round(time.Second)/time.Second, v.tokenTTL/time.Second, !v.tokenIsLast)
	case "renew-self":
		v.tokenEnds = now.Add(v.tokenTTL)
		fmt.Fprintf(w, `{"auth":{"lease_duration":%d,"renewable":true}}`, v.tokenTTL/time.Second)
	case "lease":
		v.issued = now
		fmt.Fprintf(w, `{"lease_id":"lease/1","lease_duration":%d,"renewable":%t}`, v.ttl/time.Second, v.maxTTL > 0)
	case "certificate":
		fmt.Fprintf(w, `{"data":{"certificate":"PEM","expiration":%d}}`, now.Add(v.ttl).Unix())
	case "renew":
		left := v.issued.Truncate(time.Second).Add(v.maxTTL).Sub(now.Truncate(time.Second))
		if left <= 0 {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprintf(w, `{"lease_duration":%d,"renewable":true}`, min(left, v.ttl)/time.Second)
	}
	return answerTo(r, w), nil
}

// newVirtualHost has a Vault that is reached without a network, as virtual time requires.
func newVirtualHost(t *testing.T, vault http.RoundTripper) *host {
	h := newHost(t, vaultSecret)
	client, err := api.NewClient(&api.Config{Address: "http://vault.invalid", HttpClient: &http.Client{Transport: vault}})
	must(t, err)
	h.vault().clients.put(vaultServer{}.key(), sharedClient{Client: client, made: time.Now().AddDate(1, 0, 0)})
	return h
}

// trackedLease lets a tracker renew through a host.
type trackedLease struct{ *host }

func (l trackedLease) Renew(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	r := l.renew(reply{private: req.Private})
	if r.errors != "" {
		return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: r.errors}}
	}
	return &renewal.Request{RenewAt: r.renewAt, ExpiresAt: r.expiry(), Private: r.private}, nil
}

func (trackedLease) Close(context.Context, []byte) hcl.Diagnostics { return nil }

// shareLeft returns the share of its first lifetime that a lease has left when
// a tracker asks for its successor. It is opened when the token has the given age.
func (v roundingVault) shareLeft(t *testing.T, block string, age time.Duration) float64 {
	v.tokenEnds = time.Now().Add(v.tokenTTL)
	h := newVirtualHost(t, &v)
	h.open(`token = "t", path = "lease"`).succeeds() // so that the token is known
	time.Sleep(age)
	opened := h.open(`token = "t", ` + block)
	lifetime := time.Until(opened.expiry())

	tracker, asked := ephemeral.NewResources(), make(chan struct{}, 1)
	defer tracker.Close(t.Context()) //nolint:errcheck // It tells of the Reopen that never succeeds.
	addr, _ := addrs.ParseAbsResourceInstance("ephemeral.tflease_vault_secret.x")
	if diags := tracker.RegisterInstance(t.Context(), addr, ephemeral.ResourceInstanceRegistration{
		Value: cty.True, Impl: trackedLease{h}, Private: opened.private, RenewAt: opened.renewAt, ExpiresAt: opened.expiry(),
		Reopen: func(ctx context.Context) (none ephemeral.ResourceInstanceRegistration, _ hcl.Diagnostics) {
			asked <- struct{}{}
			<-ctx.Done()
			return none, hcl.Diagnostics{{Severity: hcl.DiagError}}
		},
	}); diags.HasErrors() {
		t.Fatal(diags)
	}
	<-asked
	return float64(time.Until(tracker.Leases()[0].ExpiresAt)) / float64(lifetime)
}

// A host takes a Renew before the expiry for a promise that it may help. So one
// that only tends the token must not keep it from replacing the lease in time.
func TestSuccessorIsAskedForInTime(t *testing.T) {
	const s, lease = time.Second, `path = "lease"`
	for name, c := range map[string]struct {
		vault roundingVault
		block string
	}{
		"short lease at its maximum": {roundingVault{ttl: 6 * s, maxTTL: 9 * s, tokenTTL: 9 * s}, lease},
		"lease that is not renewed":  {roundingVault{ttl: 3600 * s, tokenTTL: 10800 * s}, lease},
		"certificate":                {roundingVault{ttl: 3600 * s, tokenTTL: 10800 * s}, `path = "certificate", write = {}`},
		"token that is not renewed":  {roundingVault{ttl: 3600 * s, maxTTL: 7200 * s, tokenTTL: 1300 * s, tokenIsLast: true}, lease},
	} {
		t.Run(name, func(t *testing.T) {
			const ages = 15
			least := 1.0
			for _, start := range []time.Duration{0, 600 * time.Millisecond} {
				for age := range time.Duration(ages) {
					synctest.Test(t, func(t *testing.T) {
						time.Sleep(start)
						least = min(least, c.vault.shareLeft(t, c.block, c.vault.tokenTTL/3*age/ages))
					})
				}
			}
			if least < 0.25 {
				t.Errorf("a successor was asked for with %.1f%% of the lifetime left, want about a third", 100*least)
			}
		})
	}
}

func answerTo(r *http.Request, w *httptest.ResponseRecorder) *http.Response {
	response := w.Result()
	response.Request = r
	return response
}
