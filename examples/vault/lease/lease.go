// Package lease opens Vault tokens and dynamic secrets as registrations for
// tflease's tracker, which then renews and revokes them.
//
// Turn off the client's own retries, with SetMaxRetries(0). The tracker's know
// when the lease expires, and are reported.
package lease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/vault/api"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// Token creates a renewable child of the client's token, with the default policy,
// that lasts for ttl at a time. Its value has the attributes token and accessor.
// Vault counts in whole seconds.
func Token(ctx context.Context, client *api.Client, ttl time.Duration) (ephemeral.ResourceInstanceRegistration, error) {
	if ttl < time.Second {
		// Vault would read zero as its default, which is 32 days.
		return ephemeral.ResourceInstanceRegistration{}, errors.New("a token's TTL must be at least 1s")
	}
	tokens, sent := client.Auth().Token(), time.Now()
	secret, err := tokens.CreateWithContext(seenThrough(ctx), &api.TokenCreateRequest{TTL: ttl.String(), Policies: []string{"default"}})
	if err == nil && (secret == nil || secret.Auth == nil) {
		err = errEmpty
	}
	if err != nil {
		return ephemeral.ResourceInstanceRegistration{}, fmt.Errorf("creating a token: %w", err)
	}
	value := cty.ObjectVal(map[string]cty.Value{
		"token":    cty.StringVal(secret.Auth.ClientToken),
		"accessor": cty.StringVal(secret.Auth.Accessor),
	})
	impl := instance{renew: tokens.RenewAccessorWithContext, revoke: tokens.RevokeAccessorWithContext}
	return impl.registration(secret, secret.Auth.Accessor, sent, value), nil
}

// Secret reads a dynamic secret, such as the login at database/creds/ROLE. Its
// value is the secret's data.
func Secret(ctx context.Context, client *api.Client, path string) (ephemeral.ResourceInstanceRegistration, error) {
	ctx, sent := seenThrough(ctx), time.Now()
	secret, err := client.Logical().ReadWithContext(ctx, path)
	if err == nil && (secret == nil || secret.LeaseID == "") {
		err = errors.New("no secret with a lease is there")
	}
	if err != nil {
		return ephemeral.ResourceInstanceRegistration{}, fmt.Errorf("reading %s: %w", path, err)
	}
	impl := instance{renew: client.Sys().RenewWithContext, revoke: client.Sys().RevokeWithContext}

	var value ctyjson.SimpleJSONValue
	data, err := json.Marshal(secret.Data)
	if err == nil {
		err = value.UnmarshalJSON(data)
	}
	if err != nil {
		// The tracker never gets this lease, so closing it falls to us.
		return ephemeral.ResourceInstanceRegistration{}, errors.Join(fmt.Errorf("decoding %s: %w", path, err), impl.revoke(ctx, secret.LeaseID))
	}
	return impl.registration(secret, secret.LeaseID, sent, value.Value), nil
}

// seenThrough is for a request that makes a lease. Abandoned halfway, it could
// make one that nobody knows of, so only the client's own timeout ends it.
func seenThrough(ctx context.Context) context.Context { return context.WithoutCancel(ctx) }

var errEmpty = errors.New("the answer was empty")

// instance is an ephemeral.ResourceInstance. Its private data is the handle by
// which Vault knows it: a token's accessor or a secret's lease ID.
type instance struct {
	renew   func(ctx context.Context, handle string, seconds int) (*api.Secret, error)
	revoke  func(ctx context.Context, handle string) error
	seconds int // to ask for at each renewal
}

func (i instance) registration(secret *api.Secret, handle string, sent time.Time, value cty.Value) ephemeral.ResourceInstanceRegistration {
	i.seconds, _ = grant(secret)
	first := schedule(secret, sent)
	return ephemeral.ResourceInstanceRegistration{
		Value: value, Impl: i, Private: []byte(handle), RenewAt: first.RenewAt, ExpiresAt: first.ExpiresAt,
	}
}

func (i instance) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	sent := time.Now()
	secret, err := i.renew(ctx, string(req.Private), i.seconds)
	if err == nil && secret == nil {
		err = errEmpty
	}
	if err != nil {
		return nil, failure("Vault did not renew the lease", err)
	}
	return schedule(secret, sent), nil
}

func (i instance) Close(ctx context.Context, private []byte) hcl.Diagnostics {
	if err := i.revoke(ctx, string(private)); err != nil {
		return failure("Vault did not revoke the lease", err)
	}
	return nil
}

// schedule renews a third of the way in, which leaves the rest for retries. It
// counts from when the request was sent, since Vault's count began after that.
func schedule(secret *api.Secret, sent time.Time) *renewal.Request {
	seconds, renewable := grant(secret)
	ttl := time.Duration(seconds) * time.Second
	next := &renewal.Request{ExpiresAt: sent.Add(ttl)}
	if renewable {
		next.RenewAt = sent.Add(ttl / 3)
	}
	return next
}

func grant(secret *api.Secret) (seconds int, renewable bool) {
	if secret.Auth != nil {
		return secret.Auth.LeaseDuration, secret.Auth.Renewable
	}
	return secret.LeaseDuration, secret.Renewable
}

func failure(summary string, err error) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Detail: err.Error()}}
}
