package run

import (
	"cmp"
	"context"
	"path"
	"strconv"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/renewal"
)

// opened follows the expiry of a result that names its lease, and has the
// built-in provider renew and revoke that.
func (a *vaultAdapter) opened(ctx context.Context, args cty.Value, addr addrs.AbsResourceInstance, reg *ephemeral.ResourceInstanceRegistration) hcl.Diagnostics {
	reg.Alive = nil // What Vault has issued outlives the provider's process.
	if addr.Resource.Resource.Type == "vault_database_secret" {
		return a.warnOfDatabase(reg.Value)
	}
	id := leaseID(reg.Value)
	seconds, _ := strconv.Atoi(textOf(plainAttribute(reg.Value, "lease_duration")))
	if id == "" || seconds <= 0 || !reg.RenewAt.IsZero() {
		return nil
	}
	reg.ExpiresAt = time.Now().Add(time.Duration(seconds) * time.Second)
	if !a.reachable || textOf(plainAttribute(reg.Value, "lease_renewable")) == "false" {
		return nil
	}

	// The answer to a renewal names the lease, so a block that asks for one holds it.
	s := a.settings(args)
	namespace := path.Join(cmp.Or(s.namespace(), a.tokenNamespace), textOf(plainAttribute(reg.Value, "namespace")))
	block := s.block("sys/leases/renew", namespace, map[string]cty.Value{"lease_id": cty.StringVal(id), "increment": cty.NumberIntVal(int64(seconds))})
	// As an instance of the token's resource, a guardian closes it after all that stands on this provider.
	holder := a.token
	holder.Resource.Key = addrs.StringKey(addr.String())
	held, diags := a.open(ctx, holder, block, a.under)
	if diags.HasErrors() {
		return diag.Warningf(nil, "The lease will not be renewed", "%s", diags[len(diags)-1].Detail)
	}
	reg.Impl, reg.RenewAt, reg.ExpiresAt = heldLease{wrapper{reg.Impl}, held.Impl}, held.RenewAt, held.ExpiresAt
	return diags
}

func (a *vaultAdapter) warnOfDatabase(result cty.Value) hcl.Diagnostics {
	if !a.reachable || a.warnedOfDatabase.Swap(true) {
		return nil
	}
	fate := "ends at its TTL, even during the job"
	if !a.hasToken {
		fate += ", and is not revoked afterwards"
	}
	return diag.Warningf(nil, "vault_database_secret cannot be renewed",
		"It does not name its lease, so the login %s. Use this block instead, whose data has the username and the password:\n\n"+
			"  ephemeral %q \"db\" { path = \"%s/creds/%s\" }",
		fate, vaultSecretType, textOf(plainAttribute(result, "mount")), textOf(plainAttribute(result, "name")))
}

// A heldLease is a result of hashicorp/vault whose lease the built-in provider
// holds. Each Impl keeps its own private data.
type heldLease struct {
	wrapper
	holder ephemeral.ResourceInstance
}

func (l heldLease) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	return l.holder.Renew(ctx, req)
}

func (l heldLease) Close(ctx context.Context, private []byte) hcl.Diagnostics {
	return append(l.wrapper.Close(ctx, private), l.holder.Close(ctx, private)...)
}
