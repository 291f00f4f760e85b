package builtin

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/tflease/tflease/internal/core/pacing"
)

const (
	// lookDelay puts off the look at a token that no lease depends on. It costs a
	// use, which a short job, or a block that is yet to be opened, may need.
	lookDelay = time.Second
	// tendPause is the usual wait after a failure to tend a token. One with long to live waits longer.
	tendPause = 5 * time.Second
	// tendPatience is the longest that a token holds up the renewal of a lease that it outlasts.
	tendPatience = 10 * time.Second

	// expiryPatience bounds the wait for a lease that was renewed for one second to end.
	expiryPatience = 5 * time.Second
)

// A vaultLease is a secret's lease, a token that a block obtained, or a secret
// with nothing to renew or revoke.
type vaultLease struct {
	Server vaultServer

	// Token is the one that asked. It is kept, since the token helper's may change.
	Token      string
	TokenFacts tokenFacts
	// TendAt is when Token is next looked at or renewed, so that it can serve this
	// lease and its successors. It is never revoked.
	TendAt time.Time `json:",omitzero"`
	Bound  bool      `json:",omitzero"` // the lease ends with Token

	LeaseID  string     `json:",omitzero"`
	Asked    time.Time  `json:",omitzero"` // when its Open was sent
	IDInPath bool       `json:",omitzero"` // the policy wants it there
	Held     *heldToken `json:",omitzero"`

	Seconds   int // the first TTL, which each renewal asks for again
	Term      term
	ReplaceAt time.Time `json:",omitzero"`
}

// A heldToken is a token that a block obtained, and that Close revokes.
type heldToken struct {
	Token string
	Facts tokenFacts
	// Checked says that Facts.Proxied has been found out.
	Checked bool `json:",omitzero"`
}

func (l vaultLease) status() status {
	s := status{renewAt: pacing.Earliest(l.Term.RenewAt, l.TendAt), expiresAt: l.Term.ExpiresAt, replaceAt: l.ReplaceAt, identity: l.LeaseID, noClose: !l.isRevocable()}
	if l.Held != nil {
		s.identity = l.Held.Token
	}
	if l.Bound {
		s.expiresAt = pacing.Earliest(s.expiresAt, l.TokenFacts.Term.ExpiresAt)
	}
	if !s.expiresAt.IsZero() && !s.renewAt.Before(s.expiresAt) {
		s.renewAt = time.Time{}
	}
	return s
}

func (l *vaultLease) isCappedByToken() bool { return !l.status().expiresAt.Equal(l.Term.ExpiresAt) }

// showFixedExpiry brings the next Renew forward if that cannot move the expiry.
// A host counts on any Renew that is due before the expiry, however late, and
// plans a replacement only once it has seen the expiry stand still.
func (l *vaultLease) showFixedExpiry() {
	deciding := l.Term
	if l.isCappedByToken() {
		deciding = l.TokenFacts.Term
	}
	if s := l.status(); deciding.RenewAt.IsZero() && !s.renewAt.IsZero() && !s.expiresAt.IsZero() {
		l.TendAt = pacing.Earliest(l.TendAt, time.Now().Add(time.Until(s.expiresAt)/10))
	}
}

func (l *vaultLease) hasExpired() bool {
	return !l.Term.ExpiresAt.IsZero() && time.Now().After(l.Term.ExpiresAt)
}

func (l *vaultLease) isRevocable() bool { return l.LeaseID != "" || l.Held != nil }

// tend keeps the token that asked alive, and notes when that is next due.
func (v *vaultType) tend(ctx context.Context, l *vaultLease, since time.Time) error {
	s := v.session(l.Server, l.Token, l.TokenFacts)
	err := s.tend(ctx, since)
	switch facts := s.facts(); {
	case errors.Is(err, errTokenEnded):
		l.TendAt = time.Time{}
	case l.TokenFacts.Issued != "" && facts.Issued != l.TokenFacts.Issued:
		l.TendAt = time.Time{} // The proxy has moved on, and ours is out of reach.
	case err != nil:
		l.TokenFacts, l.TendAt = facts, time.Now().Add(tendPause)
		if left := time.Until(facts.Term.ExpiresAt); left > 0 {
			l.TendAt = time.Now().Add(min(max(tendPause, left/10), left/3))
		}
	default:
		l.TokenFacts, l.TendAt = facts, facts.Term.RenewAt
	}
	return err
}

const notRenewed = "Vault did not renew the lease"

func tokenEndedError() diagnostics {
	return errorf(notRenewed, "The token has expired or has been revoked, and its leases ended with it.").final()
}

func (v *vaultType) renew(ctx context.Context, r *record[vaultLease]) diagnostics {
	l, before := &r.Lease, r.Lease.status().expiresAt
	diags := v.renewWhatIsDue(ctx, l)
	if before.IsZero() || l.status().expiresAt.After(before) {
		l.showFixedExpiry()
	}
	return diags
}

func (v *vaultType) renewWhatIsDue(ctx context.Context, l *vaultLease) diagnostics {
	now := time.Now()
	onlyForToken := !l.TendAt.IsZero() && !now.Before(l.TendAt) && !l.Term.due(now)
	if !l.TendAt.IsZero() {
		// A failure matters only once the token is what ends the lease. Until then the
		// lease must go on being renewed: a token's login method may fail or hang for days.
		tending := ctx
		if l.TokenFacts.Known && !l.Term.RenewAt.IsZero() && !l.isCappedByToken() {
			var cancel context.CancelFunc
			tending, cancel = context.WithTimeout(ctx, min(tendPatience, l.Term.margin()/8))
			defer cancel()
		}
		err := v.tend(tending, l, now.Add(-lookDelay))
		switch {
		case l.Bound && errors.Is(err, errTokenEnded):
			return tokenEndedError()
		case err != nil && l.isCappedByToken():
			return errorf("Vault did not renew the token", "%v\n\nThe lease ends with the token that obtained it.", err)
		}
	}
	if onlyForToken || l.Term.RenewAt.IsZero() {
		return nil
	}
	return v.extend(ctx, l)
}

// extend renews the lease itself.
func (v *vaultType) extend(ctx context.Context, l *vaultLease) diagnostics {
	answer, err := v.operate(ctx, l, "renew", vaultRequest{body: map[string]any{"increment": l.Seconds}, optional: true})
	switch {
	case errors.Is(err, errLastUse):
		l.Term.RenewAt = time.Time{}
		return warningf("The lease is no longer renewed", "Its token has one use left, and to spend that would end the lease.")
	case errors.Is(err, errTokenEnded):
		return tokenEndedError()
	case saysLeaseIsGone(err):
		return errorf(notRenewed, "%v", err).final()
	case err != nil:
		return errorf(notRenewed, "%v%s", err, l.hint("renew", err))
	case answer.Auth == nil && answer.LeaseID == "" && answer.Seconds == 0:
		return errorf(notRenewed, "Its answer names no lease.")
	}
	grant := answer.vaultGrant
	if answer.Auth != nil {
		grant = answer.Auth.vaultGrant
	}
	l.Term = l.Term.renewed(answer.sent, grant.ttl(), grant.Renewable)
	return nil
}

func isGone(err error) bool { return errors.Is(err, errTokenEnded) || saysLeaseIsGone(err) }

func (v *vaultType) close(ctx context.Context, r *record[vaultLease]) diagnostics {
	l := &r.Lease
	if !l.isRevocable() {
		return nil
	}
	const summary = "Vault did not revoke the lease"
	body := map[string]any{}
	if l.Held == nil {
		body["sync"] = true // Vault then answers only once the credential is gone.
		v.session(l.Server, l.Token, l.TokenFacts).shared.uses.forget(l.LeaseID)
	}
	_, err := v.operate(ctx, l, "revoke", vaultRequest{body: body, closes: l.Asked})
	switch {
	case err == nil || isGone(err), errors.Is(err, errLastUse) && l.hasExpired():
		return nil
	case errors.Is(err, errLastUse):
		return errorf(summary, "The token has one use left, and to spend that would end a newer lease. This one ends with that one at the latest.")
	}
	diags := errorf(summary, "%v%s", err, l.hint("revoke", err))
	if !isDenied(err) {
		return diags
	}
	switch err := v.cutShort(ctx, l); {
	case err == nil || isGone(err):
		return nil
	case isRefused(err) && l.hasExpired():
		return nil
	case isRefused(err):
		return diags.final()
	default:
		return errorf(summary, "The token may not revoke it, so it was to be renewed for one second. %v", err)
	}
}

// cutShort ends a lease with no more than Vault's default policy allows: it
// renews it for one second, and waits for it to expire.
func (v *vaultType) cutShort(ctx context.Context, l *vaultLease) error {
	// A caching proxy that saw the answer would renew the lease again, in full.
	if _, err := v.operate(ctx, l, "renew", vaultRequest{body: map[string]any{"increment": 1}, wrapped: true, closes: l.Asked}); err != nil {
		return err
	}
	renewed := time.Now()
	waiting, cancel := context.WithTimeout(ctx, expiryPatience)
	defer cancel()
	for polling.Sleep(waiting, 1) {
		if time.Since(renewed) < time.Second {
			continue
		}
		// A token that may not look, or has no use to spare, has to take Vault's word for the second.
		_, err := v.operate(ctx, l, "lookup", vaultRequest{body: map[string]any{}, optional: true})
		if isGone(err) || isRefused(err) || errors.Is(err, errLastUse) {
			return nil
		}
	}
	return &vaultError{text: "It has not been seen to end."}
}

// operate sends "renew", "revoke" or "lookup" for the lease. The error is
// errTokenEnded if the lease has ended with a token.
func (v *vaultType) operate(ctx context.Context, l *vaultLease, operation string, r vaultRequest) (*vaultAnswer, error) {
	if l.Held != nil {
		return l.Held.operate(ctx, v.session(l.Server, l.Held.Token, l.Held.Facts), operation, r)
	}
	s := v.session(l.Server, l.Token, l.TokenFacts)
	defer func() { l.TokenFacts.Uses = s.facts().Uses }()

	// A policy may allow either of two forms. The vault command puts the ID in
	// the body; only an ID in the path can be confined to one role.
	send := func(inPath bool) (*vaultAnswer, error) {
		r.path, r.body["lease_id"] = "sys/leases/"+operation, l.LeaseID
		if inPath {
			r.path += "/" + l.LeaseID
			delete(r.body, "lease_id")
		}
		return s.send(ctx, r)
	}
	inPath := l.IDInPath && operation != "lookup" // which has only one form
	answer, err := send(inPath)
	if isDenied(err) && !saysInvalidToken(err) && operation != "lookup" {
		answer, err = send(!inPath)
		if err == nil {
			l.IDInPath = !inPath
		}
	}
	if l.Bound && s.hasEnded(ctx, err) {
		return nil, errTokenEnded
	}
	return answer, err
}

// operate first finds out whether the token reaches Vault. A proxy may send its
// own in its place, which revoke-self would then revoke.
func (h *heldToken) operate(ctx context.Context, s session, operation string, r vaultRequest) (*vaultAnswer, error) {
	if !h.Checked {
		answer, err := s.send(ctx, lookUpSelf)
		if saysInvalidToken(err) {
			return nil, errTokenEnded
		}
		if err != nil && !isRefused(err) {
			return nil, err
		}
		h.Checked, h.Facts.Proxied = true, err == nil && s.isProxied(answer)
	}
	r.path = h.path(operation)
	if h.Facts.Proxied {
		r.body["token"] = h.Token
	}
	answer, err := s.send(ctx, r)
	if s.hasEnded(ctx, err) {
		return nil, errTokenEnded
	}
	return answer, err
}

func (h *heldToken) path(operation string) string {
	if h.Facts.Proxied {
		return "auth/token/" + operation
	}
	return "auth/token/" + operation + "-self"
}

// hint says what would mend a denial.
func (l *vaultLease) hint(operation string, err error) string {
	switch {
	case !isDenied(err):
		return ""
	case l.Held != nil:
		return policyHint(l.Held.path(operation), "update")
	case !l.Bound && (l.Token == "" || saysInvalidToken(err)):
		return fmt.Sprintf("\n\nThe lease was unwrapped, and it takes a token to %s it. Set VAULT_TOKEN, or pass the wrapping token as write = { token = ... }.", operation)
	}
	return policyHint(path.Join("sys/leases", operation, path.Dir(l.LeaseID), "*"), "update")
}

func policyHint(location, capability string) string {
	return fmt.Sprintf("\n\nThe token needs a policy with this line:\n\n  path %q { capabilities = [%q] }", location, capability)
}
