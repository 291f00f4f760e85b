//go:build linux && integration

package main

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/tflease/tflease/internal/testing/testbed"
)

// lifetime is that of each credential of testEveryKind, and of the token that asks for them.
const lifetime = 18 * time.Second

const everyKind = `
ephemeral "tflease_vault_secret" "login" { path = "database/creds/@role" }
ephemeral "tflease_vault_secret" "static" { path = "database/static-creds/@role-static" }
ephemeral "tflease_vault_secret" "kv1" { path = "kv/@role" }
ephemeral "tflease_vault_secret" "kv2" {
  path    = "secret/data/@role"
  refresh = "2s"
}
ephemeral "tflease_vault_secret" "token" {
  path  = "auth/token/create"
  write = { ttl = "12s", explicit_max_ttl = "18s" }
}
ephemeral "tflease_vault_secret" "pki" {
  path  = "pki/issue/@role"
  write = { common_name = "web.test" }
}
ephemeral "tflease_vault_secret" "ssh" {
  path  = "ssh/sign/@role"
  write = { public_key = file("key.pub") }
}`

// A credentialKind is a block of everyKind, and how to tell that its value works.
type credentialKind struct {
	block, attribute string
	works            func(value string) error
	lag              time.Duration // how long it may fail after its server has changed it
}

// testEveryKind has a job outlive three lifetimes of each kind of credential, with
// no flag but -file and a token that is not root. The test does the job's work.
func (s vaultServers) testEveryKind(t *testing.T, route string) {
	r := s.root(t, "kinds-"+route, 12*time.Second, lifetime)
	r.write("main.tf", everyKind)
	r.write("key.pub", newPublicKey(t))
	r.addStaticRole("5s")
	r.put("pki/roles/@role", testbed.Object{"allow_any_name": true, "key_type": "ec", "ttl": lifetime.String()})
	r.addSSHRole(lifetime)
	var stored atomic.Int32
	store := func(version int) {
		r.put("kv/@role", testbed.Object{"version": strconv.Itoa(version), "ttl": "2s"})
		r.put("secret/data/@role", testbed.Object{"data": testbed.Object{"version": strconv.Itoa(version)}})
		stored.Store(int32(version))
	}
	store(0)
	token := r.beUser(route, testbed.Object{"token_ttl": lifetime.String()}, "database/creds/@role", "database/static-creds/@role-static",
		"kv/@role", "secret/data/@role", "auth/token/create", "pki/issue/@role", "ssh/sign/@role", "sys/leases/revoke/database/creds/@role/*")

	isLatest := func(version string) error {
		if want := strconv.Itoa(int(stored.Load())); version != want {
			return fmt.Errorf("it is version %s, want %s", version, want)
		}
		return nil
	}
	var lastToken string
	kinds := []credentialKind{
		{"login", "data", r.loginWorks, 0},
		{"static", "data", r.loginWorks, 3 * time.Second},
		{"kv1", "data.version", isLatest, 4 * time.Second},
		{"kv2", "data.data.version", isLatest, 4 * time.Second},
		{"pki", "data.certificate", certificateIsValid, 0},
		{"ssh", "data.signed_key", sshCertificateIsValid, 0},
		{"token", "client_token", func(token string) error {
			lastToken = token
			if !r.tokenWorks(token) {
				return errors.New("it has ended")
			}
			return nil
		}, 0},
	}
	args, job := []string{"run"}, "echo"
	for _, kind := range kinds {
		args = append(args, "-file", fmt.Sprintf("%s=ephemeral.tflease_vault_secret.%[1]s.%s", kind.block, kind.attribute))
		job += " $" + kind.block
	}
	tflease := r.start("tflease", append(args, "--", "sh", "-c", job+" >files; until test -e over; do sleep 0.2; done")...)
	r.await("the job", func() bool { return r.lines("files") > 0 })

	began := time.Now()
	var users sync.WaitGroup
	for i, file := range strings.Fields(r.read("files")) {
		users.Go(func() { kinds[i].useUntil(t, began.Add(3*lifetime+4*time.Second), file) })
	}
	for version := 1; version <= 3; version++ {
		time.Sleep(time.Until(began.Add(time.Duration(version) * lifetime)))
		store(version)
	}
	users.Wait()
	r.write("over", "")
	r.succeeds(tflease)
	if logins := s.pg.Logins(t, r.role); len(logins) > 0 || r.tokenWorks(lastToken) || !r.tokenWorks(token) {
		t.Errorf("after the job: logins %q, its token works: %t, the user's token works: %t", logins, r.tokenWorks(lastToken), r.tokenWorks(token))
	}
	if t.Failed() {
		t.Log(r.read("output"))
	}
}

func (k credentialKind) useUntil(t *testing.T, end time.Time, file string) {
	var values []string
	var failingSince time.Time
	for ; time.Now().Before(end); time.Sleep(400 * time.Millisecond) {
		asked := time.Now()
		value, err := os.ReadFile(file)
		if err == nil {
			err = k.works(string(value))
		}
		if err == nil {
			values, failingSince = append(values, string(value)), time.Time{}
			continue
		}
		if latest, _ := os.ReadFile(file); time.Since(asked) > time.Second && string(latest) != string(value) {
			continue // The test was so slow that it used a value which had been replaced.
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if k.lag == 0 || asked.Sub(failingSince) >= k.lag {
			t.Errorf("%s failed %s before the job's end: %v", k.block, time.Until(end).Round(time.Second), err)
			return
		}
	}
	uses, different := len(values), len(slices.Compact(values))
	t.Logf("%s worked %d times, with %d values", k.block, uses, different)
	if different < 3 {
		t.Errorf("%s had %d values, want at least 3", k.block, different)
	}
}

func (r *vaultRoot) loginWorks(data string) error {
	var login struct{ Username, Password string }
	if err := json.Unmarshal([]byte(data), &login); err != nil {
		return err
	}
	_, err := r.pg.Query(login.Username, login.Password, "SELECT 1")
	return err
}

func certificateIsValid(text string) error {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return errors.New("it is not PEM")
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err == nil && time.Now().After(certificate.NotAfter) {
		err = errors.New("it has expired")
	}
	return err
}

func sshCertificateIsValid(text string) error {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil {
		return err
	}
	certificate, ok := key.(*ssh.Certificate)
	if !ok {
		return errors.New("it is a plain key")
	}
	return new(ssh.CertChecker).CheckCert("deploy", certificate)
}

func newPublicKey(t *testing.T) string {
	public, _, _ := ed25519.GenerateKey(nil) // The system's randomness does not fail.
	key, err := ssh.NewPublicKey(public)
	if err != nil {
		t.Fatal(err)
	}
	return string(ssh.MarshalAuthorizedKey(key))
}

func (r *vaultRoot) addStaticRole(period string) {
	if _, err := r.pg.Query(r.pg.User, r.pg.Password, fmt.Sprintf("CREATE ROLE %q LOGIN", r.role)); err != nil {
		r.t.Fatal(err)
	}
	r.put("database/static-roles/@role-static", testbed.Object{"db_name": "postgres", "username": r.role, "rotation_period": period})
}

func (r *vaultRoot) addSSHRole(ttl time.Duration) {
	r.put("ssh/roles/@role", testbed.Object{"key_type": "ca", "allow_user_certificates": true, "allowed_users": "deploy", "default_user": "deploy", "ttl": ttl.String()})
}
