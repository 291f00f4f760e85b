package builtin

import (
	"context"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/vault/api"
)

// A vaultLease is a secret's lease or a login's token. With neither, there is
// nothing to renew or revoke.
type vaultLease struct {
	Server  vaultServer // its token is the one that renews and revokes
	LeaseID string      `json:",omitempty"`
	IsToken bool        `json:",omitempty"`
	Seconds int         // the first TTL, which each renewal asks for again
	Term    term
}

func (l vaultLease) times() term { return l.Term }

func (l *vaultLease) holdSecret(secret *api.Secret, sent time.Time) {
	l.LeaseID = secret.LeaseID
	l.begin(sent, secret.LeaseDuration, secret.Renewable)
}

func (l *vaultLease) holdToken(auth *api.SecretAuth, sent time.Time) (diags diag.Diagnostics) {
	switch token := auth.ClientToken; {
	case token == *l.Server.Token:
		// A path such as auth/token/renew-self gives back the user's own token.
		l.begin(sent, auth.LeaseDuration, false)
	case strings.HasPrefix(token, "hvb.") || strings.HasPrefix(token, "b."):
		l.begin(sent, auth.LeaseDuration, false)
		diags.AddWarning("Token cannot be revoked", "Vault gave a batch token, which works until it expires. Set the role's token_type to service.")
	default:
		l.IsToken, l.Server.Token = true, &token
		l.begin(sent, auth.LeaseDuration, auth.Renewable)
	}
	return diags
}

func (l *vaultLease) begin(sent time.Time, seconds int, renewable bool) {
	if l.Seconds = seconds; seconds > 0 { // Zero means that it never expires.
		l.Term = newTerm(sent, time.Duration(seconds)*time.Second, renewable)
	}
}

func (vaultType) renew(ctx context.Context, l *vaultLease) diag.Diagnostics {
	if !l.IsToken && l.LeaseID == "" {
		return nil
	}
	sent := time.Now()
	secret, err := l.do(ctx, "renew", map[string]any{"increment": l.Seconds})
	switch {
	case tokenIsGone(err):
		return errorf("Vault did not renew the lease", "%v\n\nThe token has expired or has been revoked, and its leases ended with it.", err)
	case err != nil:
		return errorf("Vault did not renew the lease", "%v%s", err, l.hint("renew", err))
	case secret.Auth == nil && secret.LeaseID == "" && secret.LeaseDuration == 0:
		return errorf("Vault did not renew the lease", "Its answer names no lease.")
	}
	granted, renewable := secret.LeaseDuration, secret.Renewable
	if secret.Auth != nil {
		granted, renewable = secret.Auth.LeaseDuration, secret.Auth.Renewable
	}
	// Vault grants less than it is asked for when the maximum TTL is in the way.
	// No later renewal could then move the expiry.
	l.Term = newTerm(sent, time.Duration(granted)*time.Second, renewable && granted >= l.Seconds)
	return nil
}

func (vaultType) close(ctx context.Context, l *vaultLease) diag.Diagnostics {
	if !l.IsToken && l.LeaseID == "" {
		return nil
	}
	body := map[string]any{}
	if !l.IsToken {
		body["sync"] = true // Vault then answers only once the credential is gone.
	}
	_, err := l.do(ctx, "revoke", body)
	if err == nil || tokenIsGone(err) || leaseIsGone(err) { // A token's leases end with it.
		return nil
	}
	return errorf("Vault did not revoke the lease", "%v%s", err, l.hint("revoke", err))
}

// do sends the operation "renew" or "revoke".
func (l *vaultLease) do(ctx context.Context, operation string, body map[string]any) (*api.Secret, error) {
	if l.IsToken {
		return l.Server.send(ctx, vaultRequest{path: "auth/token/" + operation + "-self", body: body})
	}
	// A policy may allow either of two forms. The vault command puts the ID in
	// the body; only an ID in the path can be confined to one role.
	body["lease_id"] = l.LeaseID
	secret, err := l.Server.send(ctx, vaultRequest{path: "sys/leases/" + operation, body: body})
	if !hasStatus(err, http.StatusForbidden) || tokenIsGone(err) {
		return secret, err
	}
	delete(body, "lease_id")
	return l.Server.send(ctx, vaultRequest{path: "sys/leases/" + operation + "/" + l.LeaseID, body: body})
}

// hint names the policy line whose absence would explain err.
func (l *vaultLease) hint(operation string, err error) string {
	switch {
	case !hasStatus(err, http.StatusForbidden):
		return ""
	case l.IsToken:
		return policyHint("auth/token/"+operation+"-self", "update")
	}
	return policyHint(path.Join("sys/leases", operation, path.Dir(l.LeaseID), "*"), "update")
}
