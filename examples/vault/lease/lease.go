// Package lease opens Vault tokens as registrations for tflease's tracker, which
// then renews and revokes them. It shows the least that an Impl has to do; for
// secrets and logins of every kind, the built-in provider is the tool.
//
// Turn off the client's own retries, with SetMaxRetries(0). The tracker's know
// when the lease expires, and are reported.
package lease

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/vault/api"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

var errNoToken = errors.New("the answer has no token")

// Token creates a renewable child of the client's token, with the default policy,
// that lasts for ttl at a time. Its value has the attribute token. Vault counts
// in whole seconds.
func Token(ctx context.Context, client *api.Client, ttl time.Duration) (ephemeral.ResourceInstanceRegistration, error) {
	if ttl < time.Second {
		// Vault would read zero as its default, which is 32 days.
		return ephemeral.ResourceInstanceRegistration{}, errors.New("a token's TTL must be at least 1s")
	}
	// A request that is abandoned halfway could make a token that nobody knows
	// of, so only the client's own timeout ends this one.
	tokens, sent := client.Auth().Token(), time.Now()
	secret, err := tokens.CreateWithContext(context.WithoutCancel(ctx), &api.TokenCreateRequest{TTL: ttl.String(), Policies: []string{"default"}})
	if err == nil && (secret == nil || secret.Auth == nil) {
		err = errNoToken
	}
	if err != nil {
		return ephemeral.ResourceInstanceRegistration{}, fmt.Errorf("creating a token: %w", err)
	}
	first := schedule(secret.Auth, sent)
	return ephemeral.ResourceInstanceRegistration{
		Value:     cty.ObjectVal(map[string]cty.Value{"token": cty.StringVal(secret.Auth.ClientToken)}),
		Impl:      token{tokens: tokens, seconds: secret.Auth.LeaseDuration},
		Private:   []byte(secret.Auth.Accessor),
		RenewAt:   first.RenewAt,
		ExpiresAt: first.ExpiresAt,
	}, nil
}

// token is an ephemeral.ResourceInstance. Its private data is the accessor by
// which Vault knows it.
type token struct {
	tokens  *api.TokenAuth
	seconds int // to ask for at each renewal
}

func (t token) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	sent := time.Now()
	secret, err := t.tokens.RenewAccessorWithContext(ctx, string(req.Private), t.seconds)
	if err == nil && (secret == nil || secret.Auth == nil) {
		err = errNoToken
	}
	if err != nil {
		return nil, failure("Vault did not renew the lease", err)
	}
	return schedule(secret.Auth, sent), nil
}

func (t token) Close(ctx context.Context, private []byte) hcl.Diagnostics {
	if err := t.tokens.RevokeAccessorWithContext(ctx, string(private)); err != nil {
		return failure("Vault did not revoke the lease", err)
	}
	return nil
}

// schedule renews a third of the way in, which leaves the rest for retries. It
// counts from when the request was sent, since Vault's count began after that.
func schedule(auth *api.SecretAuth, sent time.Time) *renewal.Request {
	ttl := time.Duration(auth.LeaseDuration) * time.Second
	next := &renewal.Request{ExpiresAt: sent.Add(ttl)}
	if auth.Renewable {
		next.RenewAt = sent.Add(ttl / 3)
	}
	return next
}

func failure(summary string, err error) hcl.Diagnostics {
	// Vault has understood such a request and refused it, so the tracker need not retry.
	answer, answered := errors.AsType[*api.ResponseError](err)
	final := answered && (answer.StatusCode == http.StatusBadRequest || answer.StatusCode == http.StatusForbidden)
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Detail: err.Error(), Extra: &ephemeral.DiagnosticExtra{Final: final}}}
}
