package builtin

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/mitchellh/go-homedir"
)

const (
	vaultSecret = "tflease_vault_secret"

	databaseLogin = `200 {"lease_id":"database/creds/app/id1","lease_duration":60,"renewable":true,"data":{"password":"hunter2-hunter2"}}`
	tokenLogin    = `200 {"auth":{"client_token":"hvs.child","policies":["default"],"lease_duration":60,"renewable":true}}`
	denied        = `403 {"errors":["1 error occurred:\n\t* permission denied\n\n"]}`
	sealed        = `503 {"errors":["Vault is sealed"]}`
	deadToken     = `403 {"errors":["2 errors occurred:\n\t* permission denied\n\t* invalid token\n\n"]}`
)

// A scriptedVault gives its answers, each "STATUS BODY", in turn. Looks at a
// token have a script of their own, whose last answer is repeated.
type scriptedVault struct {
	*httptest.Server
	t         *testing.T
	onRequest func()

	mu       sync.Mutex
	answers  []string
	lookups  []string // @token stands for the token that was sent
	looks    int
	requests []string // each "METHOD URL NAMESPACE TOKEN BODY", less what is empty
}

func newVault(t *testing.T, answers ...string) *scriptedVault {
	v := &scriptedVault{t: t, answers: answers, lookups: []string{lookedUp(`"ttl":0`)}, onRequest: func() {}}
	v.Server = httptest.NewUnstartedServer(v)
	v.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(v.Close)
	return v
}

func (v *scriptedVault) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.onRequest()
	v.mu.Lock()
	defer v.mu.Unlock()
	respond := func(answer string) {
		status, _ := strconv.Atoi(answer[:3])
		w.WriteHeader(status)
		fmt.Fprint(w, strings.ReplaceAll(answer[3:], "@token", r.Header.Get("X-Vault-Token")))
	}
	if r.URL.Path == "/v1/auth/token/lookup-self" {
		respond(v.lookups[min(v.looks, len(v.lookups)-1)])
		v.looks++
		return
	}
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	request := fmt.Sprintln(r.Method, r.URL.RequestURI(), r.Header.Get("X-Vault-Namespace"), r.Header.Get("X-Vault-Token"), r.Header.Get("X-Vault-Wrap-TTL"), string(body))
	v.requests = append(v.requests, strings.Join(strings.Fields(request), " "))
	if len(v.answers) == 0 {
		v.t.Errorf("unexpected request: %s", request)
		return
	}
	respond(v.answers[0])
	v.answers = v.answers[1:]
}

// RoundTrip answers without a network, for virtual time.
func (v *scriptedVault) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	v.ServeHTTP(w, r)
	return answerTo(r, w), nil
}

// lookedUp is the answer to lookup-self, with more members of its data.
func lookedUp(members string) string {
	return `200 {"data":{"id":"@token","issue_time":"2030-01-01T00:00:00Z",` + members + `}}`
}

func startVault(t *testing.T, answers ...string) *scriptedVault {
	v := newVault(t, answers...)
	v.Start()
	return v
}

// block adds this server and a token to the arguments.
func (v *scriptedVault) block(arguments string) string {
	return fmt.Sprintf("address = %q\ntoken = \"hvs.parent\"\n%s", v.URL, arguments)
}

func (v *scriptedVault) saw(t *testing.T, requests ...string) {
	t.Helper()
	v.mu.Lock()
	defer v.mu.Unlock()
	if diff := cmp.Diff(requests, v.requests); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
}

func TestVaultLease(t *testing.T) {
	v := startVault(t, databaseLogin,
		`200 {"lease_id":"database/creds/app/id1","lease_duration":60,"renewable":true}`,
		`200 {"lease_id":"database/creds/app/id1","lease_duration":45,"renewable":true}`, "204")
	began := time.Now()
	r := newHost(t, vaultSecret).open(v.block(`path = "database/creds/app", namespace = "team"`)).lasts(began, time.Minute, true)
	r.has("data", `{"password":"hunter2-hunter2"}`).has("lease_id", `"database/creds/app/id1"`).has("client_token", "null")

	// Each call goes to a provider that has only the private data.
	r = newHost(t, vaultSecret).renew(r).lasts(began, time.Minute, true)
	r = newHost(t, vaultSecret).renew(r).lasts(began, 45*time.Second, true) // A smaller grant is not the end.
	h := newHost(t, vaultSecret)
	h.close(r).succeeds()
	h.close(r).succeeds()
	h.renew(r).failsForGood("Lease is closed")

	const renewal = `PUT /v1/sys/leases/renew team hvs.parent {"increment":60,"lease_id":"database/creds/app/id1"}`
	v.saw(t, "GET /v1/database/creds/app team hvs.parent", renewal, renewal,
		`PUT /v1/sys/leases/revoke team hvs.parent {"lease_id":"database/creds/app/id1","sync":true}`)
}

func TestVaultLogin(t *testing.T) {
	v := startVault(t, tokenLogin, tokenLogin, "204")
	h, began := newHost(t, vaultSecret), time.Now()
	r := h.open(v.block(`path = "/auth/approle/login", write = { id = "x", n = 12345678901234567890, more = [true, null, {}] }`))
	r.has("client_token", `"hvs.child"`).has("data", "null").lasts(began, time.Minute, true)
	h.close(h.renew(r).lasts(began, time.Minute, true)).succeeds()
	v.saw(t, `PUT /v1/auth/approle/login hvs.parent {"id":"x","more":[true,null,{}],"n":12345678901234567890}`,
		`PUT /v1/auth/token/renew-self hvs.child {"increment":60}`, "PUT /v1/auth/token/revoke-self hvs.child {}")
}

func TestVaultSecretWithoutLease(t *testing.T) {
	const data = `{"big":12345678901234567890,"empty":[],"list":[1.5,"a",null],"none":null,"object":{"on":true}}`
	v := startVault(t, `200 {"lease_duration":2764800,"warnings":["mind hvs.parent"],"data":`+data+`}`, "204")
	h := newHost(t, vaultSecret)
	r := h.open(v.block(`path = "secret/data/db?version=2"`)).has("data", data)
	if want := "Warning from Vault: mind (sensitive value)\n"; r.warnings != want {
		t.Errorf("warnings are %q, want %q", r.warnings, want)
	}
	if v.looks > 0 {
		t.Error("a short job spent a use of its token on a look")
	}
	h.close(h.renew(r).lastsForever()).succeeds()
	h.close(h.open(v.block(`path = "transit/keys/k", write = {}`)).has("data", "null")).succeeds()
	v.saw(t, "GET /v1/secret/data/db?version=2 hvs.parent", "PUT /v1/transit/keys/k hvs.parent {}")
}

func TestVaultAnswerOfItsOwnShape(t *testing.T) {
	v, h := startVault(t, `200 {"keys":[{"kid":"a"}]}`, `200 {"request_id":"1","data":null}`), newHost(t, vaultSecret)
	h.open(v.block(`path = "identity/oidc/.well-known/keys"`)).has("data", `{"keys":[{"kid":"a"}]}`)
	h.open(v.block(`path = "p"`)).has("data", "null")
}

func TestVaultTokensThatAreNotRevoked(t *testing.T) {
	for token, warning := range map[string]string{"hvs.parent": "", "hvb.batch": "Token cannot be revoked"} {
		v := startVault(t, strings.Replace(tokenLogin, "hvs.child", token, 1))
		v.lookups = []string{lookedUp(`"ttl":60`)}
		h, began := newHost(t, vaultSecret), time.Now()
		r := h.open(v.block(`path = "auth/token/x", write = {}`)).lasts(began, time.Minute, false)
		if summary, _, _ := strings.Cut(r.warnings, ":"); summary != warning {
			t.Errorf("%s: warnings are %q, want %q", token, r.warnings, warning)
		}
		h.close(r).succeeds()
		v.saw(t, "PUT /v1/auth/token/x hvs.parent {}")
	}
}

func TestVaultTokenThatWasPassedInIsNotRevoked(t *testing.T) {
	v, h := startVault(t, tokenLogin), newHost(t, vaultSecret)
	h.close(h.open(v.block(`path = "auth/token/renew", write = { token = "hvs.child" }`)).succeeds()).succeeds()
	v.saw(t, `PUT /v1/auth/token/renew hvs.parent {"token":"hvs.child"}`)
}

func TestVaultClose(t *testing.T) {
	for name, c := range map[string]struct {
		answers []string
		want    string // in the error; empty for none
	}{
		"lease gone":     {[]string{databaseLogin, `400 {"errors":["lease not found"]}`}, ""},
		"its token gone": {[]string{databaseLogin, deadToken}, ""},
		"login gone":     {[]string{tokenLogin, deadToken}, ""},
		"policy by role": {[]string{databaseLogin, denied, "204"}, ""},
		"not retried":    {[]string{databaseLogin, sealed}, "503 Service Unavailable: Vault is sealed."},
		"not followed":   {[]string{databaseLogin, "308"}, "308 Permanent Redirect"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("VAULT_MAX_RETRIES", "5")
			v, h := startVault(t, c.answers...), newHost(t, vaultSecret)
			opened := h.open(v.block(`path = "database/creds/app"`)).succeeds()
			if c.want == "" {
				h.close(opened).succeeds()
				return
			}
			h.close(opened).fails(c.want)
			v.mu.Lock()
			v.answers = []string{"204"}
			v.mu.Unlock()
			h.close(opened).succeeds()
			if len(v.requests) != len(c.answers)+1 {
				t.Errorf("a Close after a failure did not reach Vault once: %q", v.requests)
			}
		})
	}
}

func TestVaultCloseWithoutPolicy(t *testing.T) {
	v, h := startVault(t, databaseLogin, denied, denied, denied, denied, tokenLogin, denied, denied), newHost(t, vaultSecret)
	h.close(h.open(v.block(`path = "p"`))).failsForGood(`path "sys/leases/revoke/database/creds/app/*" { capabilities = ["update"] }`)
	h.close(h.open(v.block(`path = "p"`))).failsForGood(`path "auth/token/revoke-self" { capabilities = ["update"] }`)
}

func TestVaultCutsShortWhatItMayNotRevoke(t *testing.T) {
	t.Parallel()
	v := startVault(t, databaseLogin, denied, denied, `200 {"wrap_info":{}}`, `200 {"data":{"ttl":0}}`, `400 {"errors":["invalid lease"]}`)
	h := newHost(t, vaultSecret)
	h.close(h.open(v.block(`path = "p"`))).succeeds()
	const id = `"lease_id":"database/creds/app/id1"`
	v.saw(t, "GET /v1/p hvs.parent", `PUT /v1/sys/leases/revoke hvs.parent {`+id+`,"sync":true}`,
		`PUT /v1/sys/leases/revoke/database/creds/app/id1 hvs.parent {"sync":true}`, `PUT /v1/sys/leases/renew hvs.parent 1s {"increment":1,`+id+`}`,
		`PUT /v1/sys/leases/lookup hvs.parent {`+id+`}`, `PUT /v1/sys/leases/lookup hvs.parent {`+id+`}`)
}

func TestVaultRenewFailures(t *testing.T) {
	v, h := startVault(t, databaseLogin, denied, denied, deadToken, "204", `400 {"errors":["lease not found"]}`, sealed, "429"), newHost(t, vaultSecret)
	r := h.open(v.block(`path = "database/creds/app"`))
	h.renew(r).fails(`path "sys/leases/renew/database/creds/app/*" { capabilities = ["update"] }`)
	h.renew(r).failsForGood("The token has expired")
	h.renew(r).fails("names no lease")
	h.renew(r).failsForGood("lease not found")
	h.renew(r).fails("Vault is sealed")
	h.renew(r).fails("429")
	h.renew(reply{private: []byte("{}")}).failsForGood("Invalid private data")
}

func TestVaultOpenFailures(t *testing.T) {
	for answer, want := range map[string]string{
		denied:              `path "p" { capabilities = ["update"] }`,
		deadToken:           "permission denied; invalid token.\n\nThe token has expired",
		`404 {"errors":[]}`: "PUT p was answered with 404 Not Found.",
		`404 {"data":{"data":null,"metadata":{"destroyed":true}}}`: "404 Not Found",
		`404 {"warnings":["Invalid path for a versioned K/V"]}`:    "Not Found: Invalid path for a versioned K/V.",
		`400 {"errors":["bad password hunter2-hunter2"]}`:          "bad password (sensitive value).",
		"502 <html>\xff" + strings.Repeat("x", 5000):               "<html>\uFFFDxxx",
		`200 hunter2-hunter2`:                                      "is not Vault's JSON",
		`200 {"wrap_info":{"token":"t"}}`:                          "is wrapped",
		`200 {"auth":{"mfa_requirement":{}}}`:                      "second factor",
	} {
		r := newHost(t, vaultSecret).open(startVault(t, answer).block(`path = "p", write = { password = "hunter2-hunter2" }`))
		r.fails(want).hides("hunter2", strings.Repeat("x", maxVaultMessage))
	}
}

func TestVaultRevokesWhatItCannotReturn(t *testing.T) {
	revoked := []string{"GET /v1/p hvs.parent", `PUT /v1/sys/leases/revoke hvs.parent {"lease_id":"p/1","sync":true}`}
	v := startVault(t, `200 {"lease_id":"p/1","data":{"n":1e999999999}}`, "204")
	newHost(t, vaultSecret).open(v.block(`path = "p"`)).fails("thousands of digits")
	v.saw(t, revoked...)

	v, h := newVault(t, `200 {"lease_id":"p/1"}`, "204"), newHost(t, vaultSecret)
	var cancel context.CancelFunc
	h.ctx, cancel = context.WithCancel(h.ctx)
	defer cancel()
	v.onRequest = cancel
	v.Start()
	h.open(v.block(`path = "p"`)).fails("Open cancelled")
	v.saw(t, revoked...)
}

func TestVaultValidation(t *testing.T) {
	h := newHost(t, vaultSecret)
	h.validate(`path = unknown, write = unknown, address = unknown`).succeeds()
	h.validate(`path = "/"`).fails("is empty")
	h.validate(`path = "https://vault/v1/p"`).fails("is a URL")
	h.validate(`path = "p?a=%zz"`).fails("query")
	h.validate(`path = "p", write = "a=b"`).fails("must be an object")
	h.open(`path = "p", address = ""`).fails("set VAULT_ADDR or address")
	h.open(`path = "p", address = "no-scheme"`).fails("is not a URL")
}

func TestVaultSettingsFromTheEnvironment(t *testing.T) {
	const empty = `200 {"data":{}}`
	v, other, h := startVault(t, empty, empty, empty, empty, denied, denied), startVault(t, empty), newHost(t, vaultSecret)
	home := t.TempDir()
	t.Setenv("HOME", home)
	homedir.Reset() // Vault's library looks for the home folder only once.
	t.Cleanup(homedir.Reset)
	t.Setenv("VAULT_ADDR", v.URL)
	t.Setenv("VAULT_NAMESPACE", "team")
	t.Setenv("VAULT_WRAP_TTL", "1m")
	must(t, os.WriteFile(filepath.Join(home, ".vault-token"), []byte("stored\r\n"), 0o600))
	h.open(`path = "p"`).succeeds()
	must(t, os.WriteFile(filepath.Join(home, ".vault-token"), []byte("rotated"), 0o600))
	h.open(`path = "p"`).succeeds()
	t.Setenv("VAULT_TOKEN", "variable")
	h.open(`path = "p"`).succeeds()
	h.open(`path = "p", token = "argument\n", namespace = ""`).succeeds()
	h.open(`path = "p", token = ""`).fails("No token was sent")
	v.saw(t, "GET /v1/p team stored", "GET /v1/p team rotated", "GET /v1/p team variable", "GET /v1/p argument",
		"GET /v1/p team", "GET /v1/sys/internal/ui/mounts/p team")

	if runtime.GOOS == "windows" {
		return
	}
	helper := filepath.Join(home, "helper")
	must(t, os.WriteFile(helper, []byte("#!/bin/sh\necho \"$1-$VAULT_ADDR\"\n"), 0o700))
	must(t, os.WriteFile(filepath.Join(home, ".vault"), fmt.Appendf(nil, "token_helper = %q", helper), 0o600))
	t.Setenv("VAULT_TOKEN", "")
	t.Setenv("VAULT_AGENT_ADDR", v.URL)
	h.open(fmt.Sprintf(`path = "p", address = %q`, other.URL)).succeeds()
	other.saw(t, "GET /v1/p team get-"+other.URL)
}

func TestVaultTLS(t *testing.T) {
	v, h := newVault(t, databaseLogin, "204", databaseLogin, databaseLogin), newHost(t, vaultSecret)
	v.StartTLS()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: v.Certificate().Raw}), 0o600))
	trusting := fmt.Sprintf(`path = "p", ca_cert_file = %q`, ca)

	h.open(v.block(`path = "p"`)).fails("certificate")
	newHost(t, vaultSecret).close(h.open(v.block(trusting)).succeeds()).succeeds()
	h.open(v.block(trusting + `, tls_server_name = "other.invalid"`)).fails("not other.invalid")
	h.open(v.block(trusting + `, client_cert_file = "missing.pem", client_key_file = "missing.key"`)).fails("missing.pem")
	t.Setenv("VAULT_SKIP_VERIFY", "true")
	h = newHost(t, vaultSecret)
	h.open(v.block(`path = "p"`)).succeeds()
	h.open(v.block(`path = "p", skip_tls_verify = false`)).fails("certificate")
	t.Setenv("VAULT_CACERT", ca)
	h = newHost(t, vaultSecret)
	h.open(v.block(`path = "p", skip_tls_verify = false`)).succeeds()
}
