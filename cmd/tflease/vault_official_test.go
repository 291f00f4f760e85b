//go:build linux && integration

package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/testing/testbed"
)

// These tests use hashicorp/vault, as most existing folders do.

const (
	databaseSecret = `
		ephemeral "vault_database_secret" "db" {
		  mount = "database"
		  name  = "@role"
		}`
	genericSecret = `ephemeral "vault_generic_secret" "db" { path = "database/creds/@role" }`
)

var genericLoginInFile = []string{
	"-file", `LOGIN="${ephemeral.vault_generic_secret.db.data.username} ${ephemeral.vault_generic_secret.db.data.password}\n"`,
}

// officialRoot has a token with only what the provider needs for its own child token.
func (s vaultServers) officialRoot(t *testing.T, role string, ttl, maxTTL time.Duration, config string) *vaultRoot {
	r := s.root(t, role, ttl, maxTTL)
	r.write("main.tf", config)
	r.beUser("direct", testbed.Object{}, "database/creds/@role", "auth/token/create")
	return r
}

func fromMirror(t *testing.T) string { return "-plugin-dir=" + testbed.PluginDir(t) }

func (r *vaultRoot) awaitNoLogins() {
	r.t.Helper()
	r.await("the logins to go", func() bool { return len(r.pg.Logins(r.t, r.role)) == 0 })
}

// The lease lasts an hour, so only a revocation can end it.
func (s vaultServers) testOfficialLoginIsRevoked(t *testing.T) {
	r := s.officialRoot(t, "child", time.Hour, time.Hour, databaseSecret+strings.Replace(databaseSecret, `"db"`, `"second"`, 1))
	output := r.run(0, "tflease", runWorker(1, officialLoginInEnv, fromMirror(t), "-target=ephemeral.vault_database_secret.second")...)
	r.everyLoginWorked(1)
	r.awaitNoLogins()
	if strings.Count(output, "cannot be renewed") != 1 || !strings.Contains(output, `{ path = "database/creds/child" }`) {
		t.Errorf("want one warning, with the block to use, in:\n%s", output)
	}

	r.write("logins", "")
	r.write("end", fmt.Sprintln(time.Now().Add(time.Minute).Unix()))
	tflease := r.start("tflease", runWorker(60, officialLoginInEnv, fromMirror(t))...)
	r.await("a login", func() bool { return r.lines("logins") > 0 })
	r.kill(tflease)
	r.awaitGuardian()
	r.awaitNoLogins()
}

// The child token is as short as the lease, so both must be renewed.
func (s vaultServers) testOfficialLeaseIsRenewed(t *testing.T) {
	r := s.officialRoot(t, "generic", 9*time.Second, time.Hour, `provider "vault" { max_lease_ttl_seconds = 9 }`+"\n"+genericSecret)
	login := []string{"-env", "PGUSER=ephemeral.vault_generic_secret.db.data.username", "-env", "PGPASSWORD=ephemeral.vault_generic_secret.db.data.password"}
	if output := r.run(0, "tflease", runWorker(27, login, fromMirror(t))...); strings.Contains(output, "Warning") {
		t.Errorf("unexpected warning:\n%s", output)
	}
	if users := r.everyLoginWorked(27); users != 1 {
		t.Errorf("the job had %d users, want 1", users)
	}
	r.awaitNoLogins()
}

// The provider's token comes from a login that ends, so the child and the provider's process are replaced too.
func (s vaultServers) testOfficialTokenIsReplaced(t *testing.T) {
	r := s.root(t, "replaced", time.Hour, time.Hour)
	roleID, secretID := r.appRole(testbed.Object{"token_ttl": "18s", "token_max_ttl": "18s"}, "database/creds/@role", "auth/token/create")
	r.write("main.tf", genericSecret+fmt.Sprintf(`
		ephemeral "tflease_vault_secret" "login" {
		  path  = "auth/approle/login"
		  write = { role_id = %q, secret_id = %q }
		}
		provider "vault" { token = ephemeral.tflease_vault_secret.login.client_token }`, roleID, secretID))
	r.env = append(r.env, "VAULT_TOKEN=")
	r.run(0, "tflease", runWorker(18, genericLoginInFile, fromMirror(t))...)
	if users := r.everyLoginWorked(18); users < 2 {
		t.Errorf("the job had %d users, want at least 2", users)
	}
	r.awaitNoLogins()
}

// The provider's token is in a file, which is rewritten before the first one ends.
func (s vaultServers) testOfficialTokenFile(t *testing.T) {
	r := s.root(t, "tokenfile", time.Hour, time.Hour)
	r.write("main.tf", `provider "vault" { token = file("token") }`+"\n"+genericSecret)
	rotate := func(ttl string) {
		r.write("token", r.beUser("direct", testbed.Object{"token_explicit_max_ttl": ttl}, "database/creds/@role", "auth/token/create"))
		r.env = append(r.env, "VAULT_TOKEN=")
	}
	rotate("15s")
	tflease := r.start("tflease", runWorker(16, genericLoginInFile, fromMirror(t))...)
	r.await("a login", func() bool { return r.lines("logins") > 0 })
	rotate("1h")
	r.succeeds(tflease)
	if users := r.everyLoginWorked(16); users != 2 {
		t.Errorf("the job had %d users, want 2", users)
	}
	r.awaitNoLogins()
}

// An Agent's own token can have a child, unless the Agent sends it in the child's place.
func (s vaultServers) testOfficialThroughAnAgent(t *testing.T, use testbed.AgentToken) {
	r := s.root(t, "agent-"+string(use), time.Hour, time.Hour)
	r.write("main.tf", databaseSecret)
	roleID, secretID := r.appRole(testbed.Object{}, "database/creds/@role", "auth/token/create")
	token := r.useAgent(s.vault.StartAgent(t, "auth/approle", roleID, secretID, use))
	r.env = append(r.env, "VAULT_TOKEN="+token)
	r.run(0, "tflease", runWorker(1, officialLoginInEnv, fromMirror(t))...)
	r.everyLoginWorked(1)
	if use == testbed.Always {
		r.outputHas("forces its own token")
	} else {
		r.awaitNoLogins()
	}
	if !r.tokenWorks(token) {
		t.Error("the Agent's token was revoked")
	}
}

func (s vaultServers) testOfficialWithItsOwnLogin(t *testing.T) {
	r := s.root(t, "own", time.Hour, time.Hour)
	roleID, secretID := r.appRole(testbed.Object{}, "database/creds/@role", "auth/token/create")
	r.write("main.tf", databaseSecret+fmt.Sprintf(`
		provider "vault" {
		  auth_login {
		    path       = "auth/approle/login"
		    parameters = { role_id = %q, secret_id = %q }
		  }
		}`, roleID, secretID))
	r.env = append(r.env, "VAULT_TOKEN=")
	output := r.run(0, "tflease", slices.Concat([]string{"run", fromMirror(t)}, officialLoginInEnv, psqlOnce(t))...)
	r.outputHas("v-db-own-", "a token that tflease never sees", "tflease_vault_secret")
	if strings.Count(output, "Warning") != 1 {
		t.Errorf("want one warning in:\n%s", output)
	}
}
