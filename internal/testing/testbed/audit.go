package testbed

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// An Audit is Vault's own record of what it was asked. It tells a lease that
// was revoked from one that merely expired.
type Audit struct{ path string }

// StartAudit records all later requests, with their secrets in the clear.
func (v *Vault) StartAudit(t testing.TB) Audit {
	t.Helper()
	a := Audit{path: filepath.Join(v.server.dir, "audit.log")}
	v.Must(t, http.MethodPut, "sys/audit/file", Object{"type": "file", "options": Object{"file_path": a.path, "log_raw": "true"}})
	return a
}

type auditEntry struct {
	Type    string // "request" on arrival, "response" once answered
	Error   string
	Request struct {
		Path     string
		Accessor string `json:"client_token_accessor"`
		Data     struct {
			LeaseID  string `json:"lease_id"`
			SecretID string `json:"secret_id"`
		}
	}
	Response struct {
		Auth   struct{ Accessor string }
		Secret struct {
			LeaseID string `json:"lease_id"`
		}
	}
}

func (a Audit) entries(t testing.TB) (entries []auditEntry) {
	t.Helper()
	text, err := os.ReadFile(a.path)
	must(t, err)
	for line := range bytes.Lines(text) {
		if bytes.HasSuffix(line, []byte("\n")) { // Otherwise it is still being written.
			var e auditEntry
			must(t, json.Unmarshal(line, &e))
			entries = append(entries, e)
		}
	}
	return entries
}

// Requests returns how many requests for path have arrived.
func (a Audit) Requests(t testing.TB, path string) int {
	t.Helper()
	return a.count(t, "request", func(e auditEntry) bool { return e.Request.Path == path })
}

// RefusedRenewals returns how many renewals have failed for the leases that path has granted.
func (a Audit) RefusedRenewals(t testing.TB, path string) int {
	t.Helper()
	return a.count(t, "response", func(e auditEntry) bool {
		return e.Error != "" && e.Request.Path == "sys/leases/renew" && strings.HasPrefix(e.Request.Data.LeaseID, path+"/")
	})
}

// Logins returns how many requests have arrived with an AppRole's secret ID.
func (a Audit) Logins(t testing.TB, secretID string) int {
	t.Helper()
	return a.count(t, "request", func(e auditEntry) bool { return e.Request.Data.SecretID == secretID })
}

func (a Audit) count(t testing.TB, entryType string, matches func(auditEntry) bool) (n int) {
	t.Helper()
	for _, e := range a.entries(t) {
		if e.Type == entryType && matches(e) {
			n++
		}
	}
	return n
}

// Leases returns how many leases or tokens path has granted, and how many of
// those no request has revoked.
func (a Audit) Leases(t testing.TB, path string) (granted, unrevoked int) {
	t.Helper()
	var open []string
	revoke := func(id string) { open = slices.DeleteFunc(open, func(other string) bool { return other == id }) }
	for _, e := range a.entries(t) {
		switch id := e.Response.Auth.Accessor + e.Response.Secret.LeaseID; {
		case e.Type != "response" || e.Error != "":
		case e.Request.Path == path && id != "":
			granted, open = granted+1, append(open, id)
		case e.Request.Path == "auth/token/revoke-self":
			revoke(e.Request.Accessor)
		case e.Request.Path == "sys/leases/revoke":
			revoke(e.Request.Data.LeaseID)
		default:
			revoke(strings.TrimPrefix(e.Request.Path, "sys/leases/revoke/"))
		}
	}
	return granted, len(open)
}
