//go:build linux && integration

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/testing/testbed"
)

// TestIntegrationVault judges by what Vault and PostgreSQL see. The tests of a
// group run side by side, and the groups in turn, so that short leases do not
// compete with heavy programs for the processor.
//
// A renewal has two thirds of a TTL to get through. A replacement has one third,
// less what Vault's whole seconds take. The TTLs leave each about three seconds.
func TestIntegrationVault(t *testing.T) {
	s := startVaultServers(t)
	group := func(name string, tests map[string]func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			for name, test := range tests {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(t)
				})
			}
		})
	}
	t.Run("killed", s.testKilled)

	var memory sync.WaitGroup // It is slow but light, so it runs beside all the groups.
	defer memory.Wait()
	memory.Go(func() { t.Run("memory", testMemoryIsFlat) })

	group("jobs", map[string]func(*testing.T){
		"renewed": s.testRenewed, "restarted": s.testRestarted, "file": s.testReplacedInFile, "token": s.testTokenReplaced,
	})
	group("more_jobs", map[string]func(*testing.T){
		"draining": s.testKilledWhileDraining, "expires": s.testExpiresFlag, "token": s.testTokenRenewed,
	})
	group("long_jobs", map[string]func(*testing.T){
		"kinds":       func(t *testing.T) { s.testEveryKind(t, "direct") },
		"kinds_agent": func(t *testing.T) { s.testEveryKind(t, "agent") },
		"agent_token": func(t *testing.T) { s.testAgentReplacesItsToken(t, "proxy") },
		"agent_sink":  func(t *testing.T) { s.testAgentReplacesItsToken(t, "sink") },
		"sealed":      testSealed,
	})
	group("servers", map[string]func(*testing.T){
		"default_policy":       func(t *testing.T) { s.testDefaultPolicy(t, "direct") },
		"default_policy_agent": func(t *testing.T) { s.testDefaultPolicy(t, "agent") },
		"two_jobs":             s.testTwoJobsThroughAnAgent, "forced": s.testAgentThatForcesItsToken,
		"last_use": s.testLastUseOutlastsAReplacement, "unwrapped": s.testUnwrapped, "uses": s.testFewUses, "operator": s.testRevokedByAnOperator,
		"secret_id": s.testRefusedThenRotated, "recipes": s.testRecipes,
	})
	group("official", map[string]func(*testing.T){
		"revoked": s.testOfficialLoginIsRevoked, "renewed": s.testOfficialLeaseIsRenewed,
		"replaced": s.testOfficialTokenIsReplaced, "token_file": s.testOfficialTokenFile, "auth_login": s.testOfficialWithItsOwnLogin,
		"agent":  func(t *testing.T) { s.testOfficialThroughAnAgent(t, testbed.IfNoneIsSent) },
		"forced": func(t *testing.T) { s.testOfficialThroughAnAgent(t, testbed.Always) },
	})
	group("hosts", map[string]func(*testing.T){
		"terraform": func(t *testing.T) { s.testApply(t, "terraform") },
		"tofu":      func(t *testing.T) { s.testApply(t, "tofu") },
	})
	group("short", map[string]func(*testing.T){
		"module": s.testLoginInModule, "check": s.testCheckBuiltIn, "check_official": s.testCheckOfficial,
		"policy": s.testMissingPolicy, "gone": s.testAlreadyGone, "kv": s.testNoLease, "example": s.testCommandExample,
		"opening": s.testKilledWhileOpening, // Its slow statement holds up the database engine for all.
	})
}

func (s vaultServers) testRenewed(t *testing.T) {
	r := s.root(t, "renewed", 6*time.Second, time.Hour)
	control := s.vault.Must(t, http.MethodGet, "database/creds/app", nil)
	s.vault.Must(t, http.MethodPut, "sys/leases/renew", testbed.Object{"lease_id": control.LeaseID, "increment": 4})

	r.run(0, "tflease", runWorker(18, loginInEnv)...)
	r.nothingIsLeft()
	if users := r.everyLoginWorked(18); users != 1 {
		t.Errorf("the job had %d users, want 1", users)
	}
	if s.pg.HasRole(t, control.Data["username"].(string)) {
		t.Error("a login that nobody renewed is still there")
	}
}

func (s vaultServers) testRestarted(t *testing.T) {
	r := s.root(t, "restarted", 12*time.Second, 24*time.Second)
	r.run(0, "tflease", runWorker(48, loginInEnv, "-on-replace=restart")...)
	r.nothingIsLeft()
	// The last start may come too late for a login.
	if users, starts := r.everyLoginWorked(48), r.lines("starts"); users < 3 || starts > users+1 {
		t.Errorf("the job had %d users and %d starts, want at least 3 users and a start for each", users, starts)
	}
}

func (s vaultServers) testReplacedInFile(t *testing.T) {
	r := s.root(t, "file", 12*time.Second, 24*time.Second)
	r.run(0, "tflease", runWorker(48, loginInFile, "-on-replace=SIGHUP", "-drain=3s")...)
	r.nothingIsLeft()
	if users, starts, signals := r.everyLoginWorked(48), r.lines("starts"), r.lines("signals"); users < 3 || starts != 1 || signals < users-1 {
		t.Errorf("the job had %d users, %d starts and %d signals, want at least 3 users, 1 start and a signal for each change", users, starts, signals)
	}
}

// The lease lasts an hour, so only a revocation can end it. That must take under
// a second. A busy machine may slow one try, but a wait of our own slows them all.
func (s vaultServers) testKilled(t *testing.T) {
	var seen []time.Duration
	for try := range 5 {
		r := s.root(t, fmt.Sprint("killed", try), time.Hour, time.Hour)
		tflease := r.start("tflease", runWorker(60, loginInEnv)...)
		r.await("a login", func() bool { return r.lines("logins") > 0 })
		killed := time.Now()
		r.kill(tflease)
		var lastSeen time.Duration
		r.await("the role to go", func() bool {
			asked := time.Since(killed)
			gone := len(s.pg.Logins(t, r.role)) == 0
			if !gone {
				lastSeen = asked
			}
			return gone
		})
		r.awaitGuardian()
		r.everyLoginWorked(1)
		r.nothingIsLeft()
		if lastSeen <= time.Second {
			return
		}
		seen = append(seen, lastSeen)
	}
	t.Errorf("the role was still there %s after kill -9", seen)
}

func (s vaultServers) testTokenRenewed(t *testing.T) {
	r := s.root(t, "kept", 6*time.Second, time.Hour)
	login := r.logInThroughAppRole(6*time.Second, time.Hour)
	r.run(0, "tflease", runWorker(18, loginInEnv, "-on-replace=restart")...)
	r.nothingIsLeft(login)
	if users := r.everyLoginWorked(18); users != 1 {
		t.Errorf("the job had %d users, want 1", users)
	}
}

// The database's lease could last an hour, but it ends with the token that read it.
func (s vaultServers) testTokenReplaced(t *testing.T) {
	r := s.root(t, "chained", time.Hour, time.Hour)
	login := r.logInThroughAppRole(18*time.Second, 18*time.Second)
	r.run(0, "tflease", runWorker(34, loginInEnv, "-on-replace=restart")...)
	r.nothingIsLeft(login)
	if users := r.everyLoginWorked(34); users < 3 {
		t.Errorf("the job had %d users, want at least 3", users)
	}
}

// tflease dies with the second token open, and the second login on its way.
func (s vaultServers) testKilledWhileOpening(t *testing.T) {
	r := s.root(t, "opening", time.Hour, time.Hour, "SELECT pg_sleep(1)")
	login := r.logInThroughAppRole(21*time.Second, 21*time.Second)
	tflease := r.start("tflease", runWorker(60, loginInEnv, "-on-replace=restart")...)
	r.await("the second login to be asked for", func() bool { return s.audit.Requests(t, "database/creds/"+r.role) >= 2 })
	r.kill(tflease)
	r.awaitGuardian()
	r.nothingIsLeft(login)
	if granted, _ := s.audit.Leases(t, "database/creds/"+r.role); granted != 2 {
		t.Errorf("Vault granted %d logins, want 2", granted)
	}
}

// tflease dies with two generations of both blocks open.
func (s vaultServers) testKilledWhileDraining(t *testing.T) {
	r := s.root(t, "draining", time.Hour, time.Hour)
	login := r.logInThroughAppRole(21*time.Second, 21*time.Second)
	tflease := r.start("tflease", runWorker(60, loginInFile, "-on-replace=SIGHUP", "-drain=1m")...)
	r.await("the signal", func() bool { return r.lines("signals") > 0 && r.lines("logins") >= 5 })
	if logins := s.pg.Logins(t, r.role); len(logins) != 2 {
		t.Errorf("PostgreSQL has %q, want two generations", logins)
	}
	r.kill(tflease)
	r.awaitGuardian()
	r.nothingIsLeft(login)
	r.everyLoginWorked(5)
}

const officialLogin = `
provider "vault" { skip_child_token = true }` + databaseSecret

var officialLoginInEnv = []string{
	"-env", "PGUSER=ephemeral.vault_database_secret.db.username", "-env", "PGPASSWORD=ephemeral.vault_database_secret.db.password",
}

func (s vaultServers) testExpiresFlag(t *testing.T) {
	r := s.root(t, "expires", 12*time.Second, time.Hour)
	r.write("main.tf", officialLogin)
	r.run(0, "tflease", runWorker(36, officialLoginInEnv, fromMirror(t),
		"-on-replace=restart", "-expires", "ephemeral.vault_database_secret.db=12")...)
	if users := r.everyLoginWorked(36); users < 4 {
		t.Errorf("the job had %d users, want at least 4", users)
	}
}

func (s vaultServers) testApply(t *testing.T, tool string) {
	r := s.root(t, tool, 6*time.Second, time.Hour)
	mirror := t.TempDir()
	binary := filepath.Join(mirror, "registry.terraform.io/tflease/tflease/1.0.0", runtime.GOOS+"_"+runtime.GOARCH, "terraform-provider-tflease")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../terraform-provider-tflease").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	r.write("main.tf", `
		terraform {
		  required_providers {
		    tflease = { source = "registry.terraform.io/tflease/tflease" }
		  }
		}
		ephemeral "tflease_vault_secret" "db" { path = "database/creds/@role" }
		ephemeral "tflease_command" "typed" {
		  format = "json"
		  open   = ["echo", jsonencode({ value = { list = [1, null], none = null } })]
		  close  = ["touch", "closed"]
		}
		resource "terraform_data" "job" {
		  provisioner "local-exec" {
		    command = "echo $TYPED >typed; rm closed; sh worker.sh 18"
		    environment = {
		      PGUSER     = ephemeral.tflease_vault_secret.db.data.username
		      PGPASSWORD = ephemeral.tflease_vault_secret.db.data.password
		      TYPED      = jsonencode(ephemeral.tflease_command.typed.value)
		    }
		  }
		}`)
	r.run(0, testbed.Tool(t, tool), "init", "-plugin-dir="+mirror)
	r.run(0, testbed.Tool(t, tool), "apply", "-auto-approve", "-no-color")
	r.nothingIsLeft()
	r.everyLoginWorked(18)
	if got, want := r.read("typed"), `{"list":[1,null],"none":null}`+"\n"; got != want {
		t.Errorf("tflease_command gave %q, want %q", got, want)
	}
	r.run(0, "test", "-e", "closed")
}

// psqlOnce is a command that logs in, and prints who it is.
func psqlOnce(t *testing.T) []string {
	return []string{"--", testbed.Tool(t, "psql"), "-X", "-w", "-Atc", "select current_user"}
}

func (s vaultServers) testLoginInModule(t *testing.T) {
	r := s.root(t, "module", time.Hour, time.Hour)
	r.write("main.tf", fmt.Sprintf(`
		resource "vault_mount" "db" {
		  path = "managed"
		  type = "database"
		}
		resource "vault_database_secret_backend_connection" "pg" {
		  backend       = vault_mount.db.path
		  name          = "pg"
		  allowed_roles = ["*"]
		  postgresql {
		    connection_url    = %q
		    username          = %q
		    password          = %q
		    username_template = "v-db-{{.RoleName}}-{{random 12}}"
		  }
		}
		resource "vault_database_secret_backend_role" "app" {
		  backend             = vault_mount.db.path
		  db_name             = vault_database_secret_backend_connection.pg.name
		  name                = "@role"
		  creation_statements = [%q]
		}
		module "login" {
		  source = "./login"
		  role   = vault_database_secret_backend_role.app
		}`, s.pg.ConnectionTemplate(), s.pg.User, s.pg.Password, testbed.CreateLogin))
	r.write("login/main.tf", `
		variable "role" { type = object({ id = string, backend = string, name = string }) }
		ephemeral "vault_database_secret" "db" {
		  mount    = var.role.backend
		  name     = var.role.name
		  mount_id = var.role.id # unknown in the first plan, which then opens nothing
		}
		output "login" {
		  value     = ephemeral.vault_database_secret.db
		  ephemeral = true
		}`)
	r.run(0, testbed.Tool(t, "terraform"), "init", fromMirror(t))
	r.run(0, testbed.Tool(t, "terraform"), "apply", "-auto-approve", "-no-color")
	r.run(0, "tflease", slices.Concat([]string{"run", "-env", "PGUSER=module.login.login.username", "-env", "PGPASSWORD=module.login.login.password"}, psqlOnce(t))...)
	r.outputHas("\nv-db-module-")
}

func (s vaultServers) testCheckBuiltIn(t *testing.T) {
	r := s.root(t, "check", time.Hour, 24*time.Hour)
	login := r.logInThroughAppRole(time.Hour, time.Hour)
	r.run(0, "tflease", slices.Concat([]string{"check"}, loginInEnv, []string{"ephemeral.tflease_vault_secret.db"}, psqlOnce(t))...)
	r.outputHas("and 1 that the block needs", "renews after ", "0 faults and 0 warnings. 5 leases opened, 5 closed.")
	r.nothingIsLeft(login)
}

func (s vaultServers) testCheckOfficial(t *testing.T) {
	r := s.root(t, "official", time.Hour, time.Hour)
	r.write("main.tf", officialLogin)
	example := readRecipes(t, "check.md")["# Checking a provider"]["sh"]
	r.env = append(r.env, "PATH="+filepath.Dir(testbed.Tool(t, "psql"))+":"+os.Getenv("PATH"))
	r.run(1, "sh", "-c", strings.NewReplacer("check", "check "+fromMirror(t), "db.internal -d app", s.pg.Host).Replace(example))
	r.outputHas("ephemeral.vault_database_secret.db is not renewed and tells no expiry.", "fault (not renewed)\n  Fault: The lease still works after Close")
	if logins := s.pg.Logins(t, r.role); len(logins) != 4 {
		t.Errorf("PostgreSQL has %q, want the 4 logins that the check reported", logins)
	}
}

// Without the default policy, a token cannot even renew its lease for one second.
// The line that the error gives must be enough.
func (s vaultServers) testMissingPolicy(t *testing.T) {
	r := s.root(t, "policy", time.Hour, time.Hour)
	setPolicy := func(more string) {
		s.vault.Must(t, http.MethodPut, "sys/policies/acl/reader", testbed.Object{"policy": `path "database/creds/policy" { capabilities = ["read"] }` + "\n" + more})
	}
	setPolicy("")
	token := s.vault.Must(t, http.MethodPut, "auth/token/create", testbed.Object{"policies": []string{"reader"}, "no_default_policy": true}).Auth["client_token"].(string)
	r.env = append(r.env, "VAULT_TOKEN="+token)
	args := slices.Concat([]string{"run"}, loginInEnv, psqlOnce(t))

	const line = `path "sys/leases/revoke/database/creds/policy/*" { capabilities = ["update"] }`
	if output := r.run(125, "tflease", args...); !strings.Contains(output, line) || strings.Contains(output, token) {
		t.Errorf("want the policy line and no token in:\n%s", output)
	}
	setPolicy(line)
	r.run(0, "tflease", args...)
	if logins := s.pg.Logins(t, r.role); len(logins) != 1 {
		t.Errorf("PostgreSQL has %q, want only the first run's login", logins)
	}
}

// The token is revoked from outside, and takes the lease with it.
func (s vaultServers) testAlreadyGone(t *testing.T) {
	r := s.root(t, "gone", time.Hour, time.Hour)
	r.logInThroughAppRole(time.Hour, time.Hour)
	output := r.run(0, "tflease", "run", "-quiet", "-target=ephemeral.tflease_vault_secret.db",
		"-env", "VAULT_TOKEN=ephemeral.tflease_vault_secret.login.client_token", "--", testbed.Tool(t, "vault"), "token", "revoke", "-address="+s.vault.Addr, "-self")
	if strings.Contains(output, "Warning") {
		t.Errorf("unexpected warning:\n%s", output)
	}
	r.awaitNoLogins()
}

func (s vaultServers) testNoLease(t *testing.T) {
	r := s.root(t, "kv", time.Hour, time.Hour)
	s.vault.Must(t, http.MethodPut, "secret/data/typed", testbed.Object{"data": testbed.Object{"port": 5432, "hosts": []any{"a", nil}}})
	r.write("main.tf", `ephemeral "tflease_vault_secret" "kv" { path = "secret/data/typed" }`)
	args := []string{"run", "-quiet", "-env", "V=ephemeral.tflease_vault_secret.kv.data.data", "--", "printenv", "V"}
	if got, want := r.run(0, "tflease", args...), `{"hosts":["a",null],"port":5432}`+"\n"; got != want {
		t.Errorf("the command got %q, want %q", got, want)
	}
	s.vault.Must(t, http.MethodDelete, "secret/data/typed", nil)
	r.run(125, "tflease", args...)
	r.outputHas("404 Not Found")
}
