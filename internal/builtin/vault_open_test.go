package builtin

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/tflease/tflease/internal/host/wire"
)

func (h *host) vault() *vaultType {
	return h.server.resources[vaultSecret].(*leaseResource[vaultLease]).leases.(*vaultType)
}

func TestRefresh(t *testing.T) {
	for name, c := range map[string]struct {
		arguments, answer string
		want              time.Duration
	}{
		"version 2":          {``, `"data":{"data":{"ttl":"1s"}}`, 5 * time.Minute},
		"version 1":          {``, `"lease_duration":2764800,"data":{"a":1}`, 5 * time.Minute},
		"version 1 with ttl": {``, `"lease_duration":90,"data":{"ttl":90,"last_vault_rotation":"x"}`, 90 * time.Second},
		"argument":           {`refresh = "2s"`, `"lease_duration":90,"data":{"ttl":"90s"}`, 2 * time.Second},
		"write":              {`refresh = "2s", write = {}`, `"data":{"a":1}`, 0},
	} {
		t.Run(name, func(t *testing.T) {
			answer := "200 {" + c.answer + "}"
			v, h, began := startVault(t, answer, answer), newHost(t, vaultSecret), time.Now()
			r := h.open(v.block("path = \"p\"\n" + c.arguments))
			terms := h.renew(r).lastsForever().terms()
			if c.want > 0 {
				r.isAfter("it is read again", terms.ReplaceAt, began, c.want)
			} else if !terms.ReplaceAt.IsZero() {
				t.Errorf("it is written again at %v", terms.ReplaceAt)
			}
			if again := h.open(v.block("path = \"p\"\n" + c.arguments)).terms(); again.ID == "" || again.ID != terms.ID {
				t.Errorf("its IDs are %q and %q, want the same", terms.ID, again.ID)
			}
		})
	}
	newHost(t, vaultSecret).validate(`path = "p", write = {}, refresh = "1m"`).warns("never repeated")
	newHost(t, vaultSecret).validate(`path = "p", refresh = "5"`).fails("Invalid refresh")
}

func TestEachLeaseHasItsOwnID(t *testing.T) {
	answers := []string{databaseLogin, strings.Replace(databaseLogin, "id1", "id2", 1), tokenLogin, strings.Replace(tokenLogin, "child", "other", 1)}
	v, h, ids := startVault(t, answers...), newHost(t, vaultSecret), map[string]bool{}
	for range answers {
		id := h.open(v.block(`path = "p"`)).terms().ID
		if ids[id] || strings.Contains(id, "hvs.") {
			t.Errorf("the ID %q is repeated, or shows a token", id)
		}
		ids[id] = true
	}
}

func TestStaticRoleIsReadAfterItsRotation(t *testing.T) {
	t.Parallel()
	role := func(password string, ttl int) string {
		return fmt.Sprintf(`200 {"data":{"last_vault_rotation":"then","password":%q,"ttl":%d}}`, password, ttl)
	}
	v, h, began := startVault(t, role("old", 0), role("old", 0), role("new", 3600), role("stuck", 0)), newHost(t, vaultSecret), time.Now()
	r := h.open(v.block(`path = "p"`)).has("data", `{"last_vault_rotation":"then","password":"new","ttl":3600}`)
	r.isAfter("it expires", r.expiry(), began, time.Hour)
	r.isAfter("it is read again", r.terms().ReplaceAt, began, time.Hour+afterRotation)

	h.vault().openPatience = 0
	r = h.open(v.block(`path = "p"`))
	r.isAfter("an overdue one expires", r.expiry(), began, overdueTerm)
}

func TestCertificatesTellTheirExpiry(t *testing.T) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	signed := func(validBefore uint64) string {
		certificate := &ssh.Certificate{Key: signer.PublicKey(), CertType: ssh.UserCert, ValidBefore: validBefore}
		must(t, certificate.SignCert(rand.Reader, signer))
		return fmt.Sprintf(`"signed_key":%q`, ssh.MarshalAuthorizedKey(certificate))
	}
	end := time.Unix(4102444800, 0)
	for data, want := range map[string]time.Time{
		`"certificate":"PEM","expiration":4102444800`: end,
		`"expiration":4102444800`:                     {},
		signed(4102444800):                            end,
		signed(ssh.CertTimeInfinity):                  {},
		`"signed_key":"something else"`:               {},
	} {
		h := newHost(t, vaultSecret)
		r := h.open(startVault(t, `200 {"data":{`+data+`}}`).block(`path = "p", write = {}`))
		if first, later := r.expiry(), h.renew(r).expiry(); !first.Equal(want) || !later.Equal(want) {
			t.Errorf("%.40s expires at %v and then at %v, want %v", data, first, later, want)
		}
	}
}

func TestOpenIsRepeatedOnlyIfNothingWasIssued(t *testing.T) {
	t.Parallel()
	v, h := startVault(t, sealed, "429", "412", databaseLogin, "500", "502", sealed), newHost(t, vaultSecret)
	h.open(v.block(`path = "p"`)).succeeds()
	h.open(v.block(`path = "p"`)).fails("500")
	h.open(v.block(`path = "p"`)).fails("502")
	h.vault().openPatience = 0
	h.open(v.block(`path = "p"`)).fails("sealed")
}

func TestOpenWaitsForAServerThatIsStarting(t *testing.T) {
	v, h := newVault(t, databaseLogin), newHost(t, vaultSecret)
	socket := t.TempDir() + "/s"
	var starting sync.WaitGroup
	defer starting.Wait()
	starting.Go(func() {
		time.Sleep(300 * time.Millisecond)
		listener, err := net.Listen("unix", socket)
		if err != nil {
			t.Error(err)
			return
		}
		_ = v.Listener.Close()
		v.Listener = listener
		v.Start()
	})
	h.open(fmt.Sprintf(`path = "p", address = %q`, "unix://"+socket)).succeeds()
}

func TestRefusedLoginIsNotSentAgain(t *testing.T) {
	const refused = `400 {"errors":["invalid role or secret ID"]}`
	v, h := startVault(t, refused, tokenLogin, "500", tokenLogin), newHost(t, vaultSecret)
	login := func(secret string) reply {
		return h.open(v.block(fmt.Sprintf(`path = "auth/approle/login", write = { secret_id = %q }`, secret)))
	}
	var all sync.WaitGroup
	for range 10 {
		all.Go(func() { login("first").fails("invalid role or secret ID") })
	}
	all.Wait()
	login("first").fails("is not sent again before")
	login("second").succeeds()

	for key, earlier := range h.vault().refusals.values {
		earlier.at = earlier.at.Add(-refusalMemory)
		h.vault().refusals.put(key, earlier)
	}
	login("first").fails("500")
	login("first").succeeds()
}

func TestHintForAVersionedPath(t *testing.T) {
	for _, answer := range []string{denied, `404 {"warnings":["Invalid path for a versioned K/V secrets engine."]}`} {
		v := startVault(t, answer, `200 {"data":{"path":"team/kv/","options":{"version":"2"}}}`)
		newHost(t, vaultSecret).open(v.block(`path = "team/kv/app/db"`)).fails(`"team/kv/data/app/db"`)
	}
	v := startVault(t, denied, `200 {"data":{"path":"kv/","options":{"version":"1"}}}`)
	newHost(t, vaultSecret).open(v.block(`path = "kv/db"`)).fails(`path "kv/db" { capabilities = ["read"] }`)
}

func TestConnectionsAreSharedButNoRequestIsSentTwice(t *testing.T) {
	for _, secure := range []bool{false, true} {
		var connections, drops atomic.Int32
		var seen sync.Map
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// To a caching proxy, each request must look new.
			if _, repeated := seen.LoadOrStore(r.Header.Get("X-Tflease-Request"), true); repeated {
				t.Errorf("%s came twice", r.URL)
			}
			if r.Method == http.MethodGet && (r.ContentLength != 0 || r.TransferEncoding != nil) {
				t.Error("a GET has a body, which a load balancer may refuse")
			}
			if r.URL.Path == "/v1/dropped" {
				drops.Add(1)
				panic(http.ErrAbortHandler) // closes the connection without an answer
			}
			fmt.Fprintln(w, `{"data":{"a":1}}`)
		}))
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		if secure {
			server.EnableHTTP2 = true
			server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
			server.StartTLS()
		} else {
			server.Start()
		}
		defer server.Close()

		h, common := newHost(t, vaultSecret), fmt.Sprintf(`address = %q, token = "t", skip_tls_verify = true, `, server.URL)
		const reads = 50
		for range reads {
			h.open(common + `path = "p"`).succeeds()
		}
		if n := connections.Load(); n > reads/5 {
			t.Errorf("%d reads took %d connections", reads, n)
		}
		for _, request := range []string{`path = "dropped"`, `path = "dropped", write = {}`} {
			h.open(common + `path = "p"`).succeeds()
			h.open(common + request).fails("The request failed")
		}
		if drops.Load() != 2 {
			t.Errorf("2 requests whose connection broke arrived %d times", drops.Load())
		}
	}
}

func TestOnlyWhatCanBeRevokedAsksForAClose(t *testing.T) {
	for answer, want := range map[string]bool{`200 {"data":{"a":1}}`: true, databaseLogin: false, tokenLogin: false} {
		v, h := startVault(t, answer), newHost(t, vaultSecret)
		if got := h.open(v.block(`path = "p"`)).terms().NoClose; got != want {
			t.Errorf("NoClose is %t for %s", got, answer)
		}
	}
}

func TestOpenReportsWhatValidationWould(t *testing.T) {
	v, h := startVault(t, `200 {"data":{"a":1}}`), newHost(t, vaultSecret)
	for _, arguments := range []string{`path = ""`, `path = "p", refresh = "5"`, `path = "p", write = {}, refresh = "1m"`} {
		want := h.validate(v.block(arguments))
		opened := h.server.open(h.ctx, &wire.ConfigRequest{TypeName: h.typeName, Config: h.config(v.block(arguments))})
		got := h.reply(opened.GetDiagnostics(), nil, nil)
		if want.errors+want.warnings == "" || got.errors != want.errors || got.warnings != want.warnings {
			t.Errorf("with %s, Open says %q and validation %q", arguments, got.errors+got.warnings, want.errors+want.warnings)
		}
	}
}
