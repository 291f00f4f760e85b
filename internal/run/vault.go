package run

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

const (
	vaultSecretType = "tflease_vault_secret"
	// childTokenSeconds is the TTL that hashicorp/vault gives its own child token.
	childTokenSeconds = "1200"
)

// A vaultAdapter serves a configuration of hashicorp/vault, which renews nothing
// and revokes little. In place of the provider's own child token it gives it one
// that the built-in provider holds. When that is revoked, Vault ends every lease
// that the provider has obtained.
type vaultAdapter struct {
	engine *Engine
	node   *eval.Provider
	token  addrs.AbsResourceInstance // of the child token

	// The first call of arguments sets these.
	decided        bool
	under          []addrs.ConfigResource
	reachable      bool // the built-in provider can speak to Vault as this one does
	hasToken       bool
	tokenNamespace string // of the user's token, where the provider would make its child

	builtin          func() (*process, hcl.Diagnostics)
	warnedOfDatabase atomic.Bool
}

var notInNames = regexp.MustCompile(`[^\pL\pN_-]+`)

// vaultAdapterFor gives the adapter of a provider, if that is hashicorp/vault.
func (e *Engine) vaultAdapterFor(n *eval.Provider) adapter {
	if source := n.Need.Source; source.Namespace != "hashicorp" || source.Type != "vault" || e.req.Builtin.Path == "" {
		return unadapted{}
	}
	a := &vaultAdapter{engine: e, node: n}
	a.token.Resource.Resource = addrs.Resource{
		Mode: addrs.EphemeralResourceMode, Type: vaultSecretType, Name: "for_provider_" + notInNames.ReplaceAllString(n.Label, "_"),
	}
	a.builtin = sync.OnceValues(func() (*process, hcl.Diagnostics) {
		need := eval.ProviderNeed{Source: builtinSource, Module: e.cfg, Name: builtinSource.Type, At: n.Block.Range}
		p, diags := e.start(e.lifetime, need, builtinSource.Type)
		if diags.HasErrors() {
			return nil, diags
		}
		p.leased.Store(true)
		return p, p.provider.Configure(e.lifetime, cty.EmptyObjectVal, nil)
	})
	return a
}

func (a *vaultAdapter) leases() []addrs.AbsResourceInstance {
	if !a.hasToken {
		return nil
	}
	return []addrs.AbsResourceInstance{a.token}
}

func (a *vaultAdapter) arguments(ctx context.Context, written cty.Value, under []addrs.ConfigResource) (_ cty.Value, diags hcl.Diagnostics) {
	if !a.decided {
		a.decided, a.under = true, under
		diags = a.begin(ctx, a.settings(written))
	}
	if !a.hasToken {
		return written, diags
	}
	token := plainAttribute(a.engine.readLease(a.token), "client_token")
	if token.IsNull() {
		return written, append(diags, diag.Errorf(nil, "Lease lost", "The token of %s has been closed.", a.node.Label)...)
	}
	written, marks := written.Unmark()
	args := written.AsValueMap()
	args["token"], args["skip_child_token"] = token.Mark(provider.Ephemeral), cty.True
	return cty.ObjectVal(args).WithMarks(marks), diags
}

// begin opens the child token, or says why there is none.
func (a *vaultAdapter) begin(ctx context.Context, s vaultSettings) hcl.Diagnostics {
	if obstacle := s.obstacle(); obstacle != "" {
		return diag.Warningf(nil, "Leases of this provider are not renewed or revoked",
			"The provider %s %s. Use %s blocks instead: one can log in, and give its client_token to another block or to the provider as token.",
			a.node.Label, obstacle, vaultSecretType)
	}
	a.reachable = s.address() != "" // Without one, the provider's own error is the one to show.
	if !a.reachable || s.flag("skip_child_token", "TERRAFORM_VAULT_SKIP_CHILD_TOKEN") {
		return nil
	}
	facts, diags := a.lookUpToken(ctx, s)
	if diags.HasErrors() {
		return diags
	}
	a.tokenNamespace = strings.Trim(textOf(plainAttribute(facts, "namespace_path")), "/")
	if a.isForced(ctx, s, facts) {
		return diag.Warningf(nil, "Leases of this provider are not all revoked",
			"The provider %s reaches Vault through a proxy that forces its own token, so only a lease that it names can be revoked. Use %s blocks instead.",
			a.node.Label, vaultSecretType)
	}
	e := a.engine
	return e.newTask(ctx, e.req.Hooks).announced(a.token, func() hcl.Diagnostics {
		reg, diags := a.openToken(ctx, s)
		if diags.HasErrors() {
			return diags
		}
		if e.replaceable != nil {
			reg.Reopen = a.reopenToken
		}
		diags = append(diags, e.tracker.RegisterInstance(context.WithoutCancel(ctx), a.token, reg)...)
		a.hasToken = !diags.HasErrors()
		if leased := e.req.Hooks.Leased; leased != nil && a.hasToken {
			leased(a.token, reg.RenewAt, reg.ExpiresAt)
		}
		return diags
	})
}

// lookUpToken gives what Vault says of the token.
func (a *vaultAdapter) lookUpToken(ctx context.Context, s vaultSettings) (cty.Value, hcl.Diagnostics) {
	reg, diags := a.open(ctx, a.token, s.block("auth/token/lookup-self", s.namespace(), nil), a.under)
	if diags.HasErrors() {
		return cty.NilVal, diags
	}
	return plainAttribute(reg.Value, "data"), reg.Impl.Close(ctx, reg.Private)
}

// isForced reports whether a proxy would send its own token in place of a child.
// A proxy leaves out the ID of its own, and one that forces it accepts any other.
func (a *vaultAdapter) isForced(ctx context.Context, s vaultSettings, facts cty.Value) bool {
	if textOf(plainAttribute(facts, "id")) != "" {
		return false
	}
	args := s.args.AsValueMap()
	args["token"] = cty.StringVal("no-token")
	_, diags := a.lookUpToken(ctx, vaultSettings{cty.ObjectVal(args), s.environ})
	return !diags.HasErrors()
}

func (a *vaultAdapter) openToken(ctx context.Context, s vaultSettings) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
	reg, diags := a.open(ctx, a.token, s.block("auth/token/create", a.tokenNamespace, map[string]cty.Value{
		"display_name": cty.StringVal(cmp.Or(s.text("token_name", "VAULT_TOKEN_NAME"), "terraform")),
		"ttl":          cty.StringVal(cmp.Or(s.text("max_lease_ttl_seconds", "TERRAFORM_VAULT_MAX_TTL"), childTokenSeconds)),
	}), a.under)
	if diags.HasErrors() {
		return reg, diags
	}
	secrets, forget := a.engine.secrets.Scope()
	secrets.AddText(textOf(plainAttribute(reg.Value, "client_token")))
	if a.engine.replaceable != nil {
		on, _ := a.builtin() // It has served the Open.
		a.engine.keepUntilDone(&reg, on, forget)
	}
	return reg, diags
}

// reopenToken opens a successor, with the provider's arguments evaluated anew.
func (a *vaultAdapter) reopenToken(ctx context.Context) (none ephemeral.ResourceInstanceRegistration, _ hcl.Diagnostics) {
	a.engine.outdated.Store(true)
	t := a.engine.newTask(ctx, Hooks{})
	var written cty.Value
	ok := t.inTurn(func() bool {
		needs := t.plan.Dependencies(a.node)
		if !t.refresh(needs) || !t.report(t.values.Reread(ctx, a.node)) || !t.refresh(needs) {
			return false
		}
		var diags hcl.Diagnostics
		written, diags = t.values.Configuration(ctx, a.node)
		return t.report(diags) && written != cty.NilVal
	})
	if !ok {
		return none, t.notReopened()
	}
	reg, diags := a.openToken(ctx, a.settings(written))
	return reg, t.fromProvider(diags, a.node.Block.Range)
}

// open opens a tflease_vault_secret.
func (a *vaultAdapter) open(ctx context.Context, addr addrs.AbsResourceInstance, block cty.Value, under []addrs.ConfigResource) (none ephemeral.ResourceInstanceRegistration, _ hcl.Diagnostics) {
	on, diags := a.builtin()
	if diags.HasErrors() {
		return none, diags
	}
	return on.provider.Open(ctx, provider.OpenRequest{Addr: addr, Config: block, DependsOn: slices.Clone(under)})
}
