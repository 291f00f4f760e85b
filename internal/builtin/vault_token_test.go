package builtin

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	parentsRead  = `token = "hvs.parent", path = "p"`
	openLogin    = "GET /v1/p hvs.parent"
	renewToken   = "PUT /v1/auth/token/renew-self hvs.parent {}"
	renewLogin   = `PUT /v1/sys/leases/renew hvs.parent {"increment":60,"lease_id":"database/creds/app/id1"}`
	revokeLogin  = `PUT /v1/sys/leases/revoke hvs.parent {"lease_id":"database/creds/app/id1","sync":true}`
	shortToken   = `"ttl":3,"creation_ttl":3,"renewable":true`
	tokenRenewed = `200 {"auth":{"lease_duration":30,"renewable":true}}`
	// OpenBao says no more of a token that has ended.
	baoDenied = `403 {"errors":["permission denied"]}`
)

// withToken is a Vault that describes the token with these answers.
func withToken(t *testing.T, lookups []string, answers ...string) (*scriptedVault, *host) {
	t.Parallel()
	v := newVault(t, answers...)
	v.lookups = lookups
	v.Start()
	return v, newHost(t, vaultSecret)
}

// withVirtualToken is withToken on virtual time, for a token so short that a delay would make it due.
func withVirtualToken(t *testing.T, lookups []string, answers ...string) (*scriptedVault, *host) {
	v := &scriptedVault{t: t, answers: answers, lookups: lookups, onRequest: func() {}}
	return v, newVirtualHost(t, v)
}

func (v *scriptedVault) looked(t *testing.T, want int) {
	t.Helper()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.looks != want {
		t.Errorf("the token was looked at %d times, want %d", v.looks, want)
	}
}

func TestTokenIsTendedOnceForAllItsLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, h := withVirtualToken(t, []string{lookedUp(`"ttl":9,"creation_ttl":9,"renewable":true`)}, databaseLogin, databaseLogin, tokenRenewed, "204", "204")
		began := time.Now()
		a, b := h.open(parentsRead), h.open(parentsRead)
		a.lasts(began, 9*time.Second, true)
		began = time.Now()
		a, b = h.renewWhenDue(a).lasts(began, 30*time.Second, true), h.renewWhenDue(b).lasts(began, 30*time.Second, true)
		h.close(a).succeeds()
		h.close(b).succeeds()
		v.saw(t, openLogin, openLogin, renewToken, revokeLogin, revokeLogin)
		v.looked(t, 1)
	})
}

func TestFreshProcessTendsTheToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, h := withVirtualToken(t, []string{lookedUp(`"ttl":6,"creation_ttl":6,"renewable":true`)}, databaseLogin, sealed, deadToken, tokenRenewed)
		r, fresh := h.open(parentsRead), newVirtualHost(t, v)
		fresh.renewWhenDue(r).fails("did not renew the token", "sealed")
		fresh.renew(r).failsForGood("The token has expired")
		began := time.Now()
		fresh.renew(r).lasts(began, 30*time.Second, true)
		v.looked(t, 1)
	})
}

func TestTokenThatIsNearItsEndIsRenewedAtOnce(t *testing.T) {
	v, h := withToken(t, []string{lookedUp(`"ttl":5,"creation_ttl":30,"renewable":true`)}, databaseLogin, tokenRenewed)
	began := time.Now()
	h.open(v.block(`path = "p"`)).lasts(began, 30*time.Second, true)
}

func TestLeaseIsRenewedWhileItsTokenCannotBe(t *testing.T) {
	const down = `500 {"errors":["failed to renew entry: LDAP is down"]}`
	v, h := withToken(t, []string{lookedUp(`"ttl":3600,"creation_ttl":86400,"renewable":true`)}, databaseLogin, down, down, databaseLogin)
	r := h.open(v.block(`path = "p"`))
	began := time.Now()
	h.renew(r).lasts(began, time.Minute, true)
	v.saw(t, openLogin, renewToken, renewToken, renewLogin)
}

func TestLeaseIsRenewedWhileItsTokensRenewalHangs(t *testing.T) {
	t.Parallel()
	var opened atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has left.
		switch path.Base(r.URL.Path) {
		case "lookup-self":
			fmt.Fprint(w, `{"data":{"id":"t","ttl":3600,"creation_ttl":86400,"renewable":true}}`)
		case "renew-self":
			if opened.Load() {
				<-r.Context().Done()
			}
			w.WriteHeader(http.StatusInternalServerError)
		default:
			fmt.Fprint(w, `{"lease_id":"p/1","lease_duration":6,"renewable":true}`)
		}
	}))
	defer server.Close()
	h := newHost(t, vaultSecret)
	r := h.open(fmt.Sprintf(`address = %q, token = "t", path = "p"`, server.URL))
	opened.Store(true)
	ctx, cancel := context.WithTimeout(h.ctx, 20*time.Second)
	defer cancel()
	h.ctx = ctx
	began := time.Now()
	h.renew(r).lasts(began, 6*time.Second, true)
}

func TestTokenThatCannotBeRenewedCapsTheLease(t *testing.T) {
	v, h := withToken(t, []string{lookedUp(`"ttl":15,"creation_ttl":30`)}, databaseLogin, tokenLogin, strings.Replace(tokenLogin, `"policies"`, `"orphan":true,"policies"`, 1))
	began := time.Now()
	h.open(v.block(`path = "p"`)).lasts(began, 15*time.Second, false)
	h.open(v.block(`path = "auth/token/create", write = {}`)).lasts(began, 15*time.Second, false)
	h.open(v.block(`path = "auth/token/create-orphan", write = {}`)).lasts(began, time.Minute, true)
}

func TestTokenThatMayNotLookAtItself(t *testing.T) {
	v, h := withToken(t, []string{denied}, databaseLogin, denied, denied, denied, denied)
	began := time.Now()
	r := h.open(v.block(`path = "p"`)).lasts(began, time.Minute, true)
	h.close(r).failsForGood("sys/leases/revoke/") // and not taken for a token that has ended
	v.looked(t, 1)
}

func TestSecretWithoutLeaseKeepsItsTokenButOutlivesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, h := withVirtualToken(t, []string{lookedUp(shortToken)}, `200 {"data":{"a":1}}`, sealed, deadToken)
		r := h.open(parentsRead)
		r = h.renewWhenDue(h.renewWhenDue(r).succeeds()).succeeds()
		h.renewWhenDue(r).lastsForever()
		v.saw(t, openLogin, renewToken, renewToken)
	})
}

func TestLastUseIsKeptForClose(t *testing.T) {
	v, h := withToken(t, []string{lookedUp(`"ttl":0,"num_uses":2`)}, databaseLogin, databaseLogin, "204")
	r := h.renew(h.open(v.block(`path = "p"`))).succeeds()
	r = newHost(t, vaultSecret).renew(r).warns("one use left")
	if !r.renewAt.IsZero() {
		t.Errorf("it asks for a renewal at %v", r.renewAt)
	}
	h.close(r).succeeds()
	v.saw(t, openLogin, renewLogin, revokeLogin)
}

func TestOpenDoesNotEndOtherLeasesWithTheLastUse(t *testing.T) {
	const secret = `200 {"data":{"a":1}}`
	v, h := withToken(t, []string{lookedUp(`"ttl":0,"num_uses":2`)}, databaseLogin, secret, "204")
	r := h.open(v.block(`path = "p"`))
	h.open(v.block(`path = "p"`)).succeeds()
	h.open(v.block(`path = "p"`)).fails("one use left")
	h.close(r).succeeds()
	v.saw(t, openLogin, openLogin, revokeLogin)
}

func TestOnlyUseMayReadASecret(t *testing.T) {
	v, h := withToken(t, []string{denied}, strings.Replace(tokenLogin, `"policies"`, `"num_uses":1,"policies"`, 1), `200 {"data":{"a":1}}`)
	h.open(v.block(`path = "auth/approle/login", write = {}`)).succeeds()
	h.open(fmt.Sprintf(`address = %q, token = "hvs.child", path = "p"`, v.URL)).has("data", `{"a":1}`)
}

func TestOutageSpendsNoUse(t *testing.T) {
	v, h := withToken(t, []string{lookedUp(`"ttl":0,"num_uses":2`)}, databaseLogin, sealed, "429", databaseLogin)
	r := h.open(v.block(`path = "p"`))
	h.renew(r).fails("sealed")
	h.renew(r).fails("429")
	began := time.Now()
	h.renew(r).lasts(began, time.Minute, true)
}

func TestLookThatEndsTheTokenFailsTheOpen(t *testing.T) {
	v, h := withToken(t, []string{lookedUp(`"ttl":60,"num_uses":-1`)}, databaseLogin, deadToken)
	h.open(v.block(`path = "p"`)).fails("num_uses")
}

func TestLoginWithFewUsesSpendsNone(t *testing.T) {
	v, h := withToken(t, []string{denied}, strings.Replace(tokenLogin, `"policies"`, `"num_uses":2,"policies"`, 1), databaseLogin)
	began := time.Now()
	h.open(v.block(`path = "auth/approle/login", write = {}`)).lasts(began, time.Minute, false)
	h.renew(h.open(fmt.Sprintf(`address = %q, token = "hvs.child", path = "p"`, v.URL))).warns("one use left")
	v.looked(t, 0)
}

func TestProxysOwnTokenIsNeverRevoked(t *testing.T) {
	for name, made := range map[string]string{"login": `"issue_time":"then"`, "root": `"creation_time":1700000000`} {
		t.Run(name, func(t *testing.T) {
			v, h := withToken(t, []string{`200 {"data":{"ttl":0,` + made + `}}`}, tokenLogin, tokenLogin, "204")
			h.close(h.renew(h.open(v.block(`path = "auth/approle/login", write = {}`))).succeeds()).succeeds()
			v.saw(t, "PUT /v1/auth/approle/login hvs.parent {}",
				`PUT /v1/auth/token/renew hvs.child {"increment":60,"token":"hvs.child"}`, `PUT /v1/auth/token/revoke hvs.child {"token":"hvs.child"}`)
		})
	}
}

func TestLeaseEndsWithTheTokenThatAProxyHasReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, h := withVirtualToken(t, []string{
			`200 {"data":{"issue_time":"first","ttl":6,"creation_ttl":6,"renewable":true}}`,
			`200 {"data":{"issue_time":"second","ttl":30,"creation_ttl":30,"renewable":true}}`,
		}, databaseLogin, databaseLogin)
		began, block := time.Now(), `token = "", path = "p"`
		h.renewWhenDue(h.open(block)).lasts(began, 6*time.Second, false)
		h.open(block).lasts(began, 30*time.Second, true)
	})
}

func TestOpenBaoTokenThatHasEnded(t *testing.T) {
	v, h := withToken(t, []string{lookedUp(`"ttl":0`), baoDenied}, append([]string{databaseLogin, tokenLogin}, slices.Repeat([]string{baoDenied}, 6)...)...)
	for _, r := range []reply{h.open(v.block(`path = "p"`)), h.open(v.block(`path = "auth/approle/login", write = {}`))} {
		h.renew(r).failsForGood("The token has expired")
		h.close(r).succeeds()
	}
}

func TestOpenBaoVariablesComeFirst(t *testing.T) {
	v, other := startVault(t, `200 {}`), startVault(t)
	for name, value := range map[string]string{
		"BAO_ADDR": v.URL, "BAO_TOKEN": "s.bao", "BAO_NAMESPACE": "team", "VAULT_ADDR": other.URL, "VAULT_TOKEN": "hvs.other", "VAULT_NAMESPACE": "",
	} {
		t.Setenv(name, value)
	}
	h := newHost(t, vaultSecret)
	h.open(`path = "p"`).succeeds()
	v.saw(t, "GET /v1/p team s.bao")
	if inherited := h.vault().inherited; !slices.Contains(inherited, "VAULT_TOKEN=hvs.other") {
		t.Error("programs would get OpenBao's token as Vault's")
	}
}

func TestUnwrappedLease(t *testing.T) {
	const unwrap = `path = "sys/wrapping/unwrap", write = {}`
	v, h := startVault(t, databaseLogin, strings.Replace(databaseLogin, "60", "45", 1), "204"), newHost(t, vaultSecret)
	t.Setenv("VAULT_TOKEN", "hvs.own")
	began := time.Now()
	r := h.open(v.block(unwrap))
	r.isAfter("it expires", r.expiry(), began, 45*time.Second)
	h.close(r).succeeds()
	own := strings.NewReplacer("hvs.parent", "hvs.own")
	v.saw(t, "PUT /v1/sys/wrapping/unwrap hvs.parent {}", own.Replace(renewLogin), own.Replace(revokeLogin))

	// The lease does not end with the token that unwrapped it.
	v = startVault(t, databaseLogin, deadToken, deadToken, deadToken)
	h.close(h.open(v.block(unwrap)).warns("could not be renewed")).failsForGood("The lease was unwrapped")
}
