//go:build linux && integration

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/testing/testbed"
)

// testSealed runs the README's job through two seals: one over its first renewal,
// and one over its end. It has a Vault of its own to seal.
func testSealed(t *testing.T) {
	const ttl, seal = 30, 8 * time.Second
	r := startVaultServers(t).root(t, "sealed", ttl*time.Second, time.Hour)
	tflease := r.start("tflease", runWorker(ttl+5, loginInEnv)...)
	r.await("a login", func() bool { return r.lines("logins") > 0 })
	began := time.Now()
	for _, at := range []time.Duration{7 * time.Second, (ttl + 3) * time.Second} {
		time.Sleep(time.Until(began.Add(at)))
		unseal := r.vault.Seal(t)
		time.Sleep(seal)
		unseal()
	}
	r.succeeds(tflease)
	r.outputHas("Vault is sealed")
	if users := r.everyLoginWorked(ttl + 5); users != 1 {
		t.Errorf("the job had %d users, want 1", users)
	}
	r.nothingIsLeft()
}

// The default policy allows renewing, but not revoking.
func (s vaultServers) testDefaultPolicy(t *testing.T, route string) {
	r := s.root(t, "default-"+route, time.Hour, time.Hour)
	r.beUser(route, testbed.Object{}, "database/creds/@role")
	r.run(0, "tflease", runWorker(1, loginInEnv)...)
	r.everyLoginWorked(1)
	r.awaitNoLogins()
}

func (s vaultServers) testTwoJobsThroughAnAgent(t *testing.T) {
	r := s.root(t, "two", time.Hour, time.Hour)
	r.beUser("agent", testbed.Object{}, "database/creds/@role", "sys/leases/revoke/*")
	inner := slices.Concat([]string{"tflease", "run"}, loginInEnv, psqlOnce(t))
	r.run(0, "tflease", slices.Concat([]string{"run"}, loginInEnv, []string{"--", "sh", "-c", `"$@" && exec sh worker.sh 1`, "-"}, inner)...)
	r.everyLoginWorked(1)
	if granted, unrevoked := s.audit.Leases(t, "database/creds/two"); granted != 2 || unrevoked != 0 {
		t.Errorf("Vault granted %d logins and %d were not revoked, want 2 and 0", granted, unrevoked)
	}
}

// The lease could last an hour, but ends with the Agent's first token. The route
// to the second is the Agent's "proxy" or its "sink".
func (s vaultServers) testAgentReplacesItsToken(t *testing.T, route string) {
	r := s.root(t, route, time.Hour, time.Hour)
	roleID, secretID := r.appRole(testbed.Object{"token_ttl": "30s", "token_max_ttl": "30s"}, "database/creds/@role", "sys/leases/revoke")
	agent := s.vault.StartAgent(t, "auth/approle", roleID, secretID, testbed.IfNoneIsSent)
	r.useAgent(agent)
	if route == "sink" {
		r.env = append(r.env, "VAULT_AGENT_ADDR=")
		r.write("main.tf", fmt.Sprintf(`
			ephemeral "tflease_vault_secret" "db" {
			  path  = "database/creds/@role"
			  token = file(%q)
			}`, agent.Sink))
	}
	r.run(0, "tflease", runWorker(33, loginInFile)...)
	if users := r.everyLoginWorked(33); users != 2 {
		t.Errorf("the job had %d users, want 2:\n%s", users, r.read("output"))
	}
	r.awaitNoLogins()
}

func (s vaultServers) testAgentThatForcesItsToken(t *testing.T) {
	r := s.root(t, "forced", time.Hour, time.Hour)
	roleID, secretID := r.appRole(testbed.Object{}, "auth/token/revoke")
	agents := r.useAgent(s.vault.StartAgent(t, "auth/approle", roleID, secretID, testbed.Always))
	r.write("main.tf", fmt.Sprintf(`
		ephemeral "tflease_vault_secret" "login" {
		  path  = "auth/approle/login"
		  write = { role_id = %q, secret_id = %q }
		}`, roleID, secretID))
	r.run(0, "tflease", "run", "-env", "T=ephemeral.tflease_vault_secret.login.client_token", "--", "sh", "-c", `printf %s "$T" >token`)
	if own := r.read("token"); own == "" || r.tokenWorks(own) || !r.tokenWorks(agents) {
		t.Errorf("the job's token works: %t, the Agent's works: %t", r.tokenWorks(own), r.tokenWorks(agents))
	}
}

func (s vaultServers) testUnwrapped(t *testing.T) {
	r := s.root(t, "unwrapped", 6*time.Second, time.Hour)
	wrap := func() {
		token := r.run(0, testbed.Tool(t, "vault"), "read", "-address="+s.vault.Addr, "-wrap-ttl=1m", "-field=wrapping_token", "database/creds/unwrapped")
		r.write("main.tf", fmt.Sprintf(`
			ephemeral "tflease_vault_secret" "db" {
			  path  = "sys/wrapping/unwrap"
			  token = %q
			  write = {}
			}`, token))
	}
	wrap()
	r.run(0, "tflease", runWorker(8, loginInEnv)...)
	r.everyLoginWorked(8)
	if left := s.pg.Logins(t, r.role); len(left) > 0 {
		t.Errorf("PostgreSQL still has %q", left)
	}

	s.vault.AddRole(t, r.role, time.Hour, time.Hour) // Nothing can renew the next one.
	wrap()
	r.env = append(r.env, "VAULT_TOKEN=")
	r.run(125, "tflease", slices.Concat([]string{"run"}, loginInEnv, psqlOnce(t))...)
	r.outputHas("v-db-unwrapped-", "The lease was unwrapped, and it takes a token to revoke it")
}

// Three uses are enough: to ask, to look at the token and to revoke.
func (s vaultServers) testFewUses(t *testing.T) {
	r := s.root(t, "uses", 15*time.Second, time.Hour) // The job ends well after the renewal is due.
	r.beUser("direct", testbed.Object{"token_num_uses": 3}, "database/creds/@role", "sys/leases/revoke")
	r.run(0, "tflease", runWorker(8, loginInEnv)...)
	r.everyLoginWorked(8)
	r.outputHas("one use left")
	r.awaitNoLogins()
}

// Four uses pay for a successor, and the Close of its predecessor must leave it the last.
func (s vaultServers) testLastUseOutlastsAReplacement(t *testing.T) {
	r := s.root(t, "last", time.Hour, time.Hour)
	r.beUser("direct", testbed.Object{"token_num_uses": 4}, "database/creds/@role", "sys/leases/revoke")
	tflease := r.start("tflease", slices.Concat([]string{"run", "-name=last", "-drain=1ms"}, loginInFile,
		[]string{"--", "sh", "-c", `echo "$LOGIN" >file; until test -e over; do sleep 0.2; done`})...)
	r.await("the job", func() bool { return r.lines("file") > 0 })
	rotate := exec.CommandContext(t.Context(), "tflease", "rotate", "-name=last")
	rotate.Dir, rotate.Env = r.dir, r.env
	if output, err := rotate.CombinedOutput(); err != nil {
		t.Fatalf("rotate: %v\n%s", err, output)
	}
	time.Sleep(2 * time.Second) // for the old lease's Close

	login, _ := os.ReadFile(strings.TrimSpace(r.read("file"))) // Without it, the query fails.
	user, password, _ := strings.Cut(strings.TrimSpace(string(login)), " ")
	if _, err := s.pg.Query(user, password, "SELECT 1"); err != nil {
		t.Errorf("the successor does not work: %v", err)
	}
	r.write("over", "")
	r.succeeds(tflease)
	r.awaitNoLogins()
}

// The refusal of the renewal is final, so the lease is replaced long before its expiry.
func (s vaultServers) testRevokedByAnOperator(t *testing.T) {
	r := s.root(t, "operator", 15*time.Second, time.Hour)
	tflease := r.start("tflease", slices.Concat([]string{"run", "-on-replace=restart"}, loginInEnv,
		[]string{"--", "sh", "-c", `echo >>starts; test "$(wc -l <starts)" = 2 || exec sleep 40`})...)
	r.await("the job", func() bool { return r.lines("starts") > 0 })
	r.put("sys/leases/revoke-prefix/database/creds/@role", testbed.Object{"sync": true})
	r.succeeds(tflease)
	if renewals := s.audit.RefusedRenewals(t, "database/creds/operator"); renewals != 1 {
		t.Errorf("the revoked lease was sent %d renewals, want 1", renewals)
	}
}

// A secret ID that has been used is refused once, and the next one is read from its file.
func (s vaultServers) testRefusedThenRotated(t *testing.T) {
	r := s.root(t, "rotated", time.Hour, time.Hour)
	roleID, secretID := r.appRole(testbed.Object{"token_ttl": "9s", "token_max_ttl": "9s", "secret_id_num_uses": 1})
	r.write("secret_id", secretID)
	r.write("main.tf", fmt.Sprintf(`
		locals { secret_id = file("secret_id") }
		ephemeral "tflease_vault_secret" "login" {
		  path  = "auth/approle/login"
		  write = { role_id = %q, secret_id = local.secret_id }
		}`, roleID))
	tflease := r.start("tflease", "run", "-on-replace=restart", "-env", "T=ephemeral.tflease_vault_secret.login.client_token",
		"--", "sh", "-c", `echo >>starts; test "$(wc -l <starts)" = 2 || exec sleep 40`)
	r.await("the refusal", func() bool { return s.audit.Logins(t, secretID) >= 2 })
	time.Sleep(5 * time.Second) // for several retries
	r.write("secret_id", r.newSecretID())
	_ = tflease.Wait() // The job was without a token for a while.
	if sent, starts := s.audit.Logins(t, secretID), r.lines("starts"); sent != 2 || starts != 2 {
		t.Errorf("the first secret ID was sent %d times and the job started %d times, want 2 and 2:\n%s", sent, starts, r.read("output"))
	}
	if locked := s.vault.Must(t, http.MethodGet, "sys/locked-users", nil).Data["total"]; locked != 0.0 {
		t.Errorf("%v users are locked out", locked)
	}
}
