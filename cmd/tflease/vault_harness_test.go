//go:build linux && integration

package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/testing/testbed"
)

// worker logs in to PostgreSQL five times a second, and writes each answer to
// the file logins. It ends $1 seconds after its first start, however often it is
// restarted, but on a slow machine not before $1 answers. With $LOGIN, it reads
// "USER PASSWORD" from that file each time. A psql that is stopped has no answer.
const worker = `
trap 'exit 0' TERM
trap 'echo >>signals' HUP
echo >>starts
: >>logins
test -e end || echo $(($(date +%s) + $1 + 1)) >end
read -r end <end
while test "$(date +%s)" -lt "$end" || test "$(wc -l <logins)" -lt "$1"; do
	test -z "$LOGIN" || read -r PGUSER PGPASSWORD <"$LOGIN"
	answer=$(PGUSER=$PGUSER PGPASSWORD=$PGPASSWORD "$PSQL" -X -w -Atc 'select current_user' 2>&1)
	test $? -gt 128 || echo "$answer" >>logins
	sleep 0.2
done
`

// The flags that give the worker the login of the block db.
var (
	loginInEnv = []string{
		"-env", "PGUSER=ephemeral.tflease_vault_secret.db.data.username",
		"-env", "PGPASSWORD=ephemeral.tflease_vault_secret.db.data.password",
	}
	loginInFile = []string{
		"-file", `LOGIN="${ephemeral.tflease_vault_secret.db.data.username} ${ephemeral.tflease_vault_secret.db.data.password}\n"`,
	}
)

// vaultServers are a Vault and the PostgreSQL that it makes logins for. Tests
// share them, and each has roles of its own.
type vaultServers struct {
	vault *testbed.Vault
	pg    *testbed.Postgres
	audit testbed.Audit
}

func startVaultServers(t *testing.T) vaultServers {
	s := vaultServers{vault: testbed.StartVault(t), pg: testbed.StartPostgres(t)}
	s.vault.MountDatabase(t, s.pg, "app", time.Hour)
	s.audit = s.vault.StartAudit(t)
	for _, write := range []struct {
		path string
		body testbed.Object
	}{
		{"sys/auth/approle", testbed.Object{"type": "approle"}},
		{"sys/mounts/kv", testbed.Object{"type": "kv"}},
		{"sys/mounts/pki", testbed.Object{"type": "pki"}},
		{"pki/root/generate/internal", testbed.Object{"common_name": "root", "key_type": "ec", "ttl": "48h"}},
		{"sys/mounts/ssh", testbed.Object{"type": "ssh"}},
		{"ssh/config/ca", testbed.Object{"key_type": "ed25519"}},
	} {
		s.vault.Must(t, http.MethodPut, write.path, write.body)
	}
	return s
}

// A vaultRoot is a folder with a configuration, and the database role that it uses.
type vaultRoot struct {
	vaultServers
	t         *testing.T
	dir, role string
	env       []string
}

// root makes a role, and a folder whose block db is a login of it.
func (s vaultServers) root(t *testing.T, role string, ttl, maxTTL time.Duration, statements ...string) *vaultRoot {
	s.vault.AddRole(t, role, ttl, maxTTL, statements...)
	r := &vaultRoot{vaultServers: s, t: t, dir: t.TempDir(), role: role}
	r.env = slices.Concat(testbed.Environ(t), s.pg.Environ(), []string{
		"VAULT_ADDR=" + s.vault.Addr, "VAULT_TOKEN=" + s.vault.Token, "PSQL=" + testbed.Tool(t, "psql"), "TFLEASE_TEST_ROOT=" + r.dir,
	})
	r.write("worker.sh", worker)
	r.write("main.tf", `ephemeral "tflease_vault_secret" "db" { path = "database/creds/@role" }`)
	t.Cleanup(func() {
		if left := r.processes().Members(); len(left) > 0 {
			t.Errorf("processes are left: %v", left)
			r.processes().End(0)
		}
	})
	return r
}

func (r *vaultRoot) processes() proc.Job { return proc.Job{Marker: "TFLEASE_TEST_ROOT=" + r.dir} }

// write replaces @role in text.
func (r *vaultRoot) write(name, text string) {
	r.t.Helper()
	path := filepath.Join(r.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(strings.ReplaceAll(text, "@role", r.role)), 0o600)); err != nil {
		r.t.Fatal(err)
	}
}

func (r *vaultRoot) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(r.dir, name)) // It may not be written yet.
	return string(text)
}

func (r *vaultRoot) lines(name string) int { return strings.Count(r.read(name), "\n") }

// logInThroughAppRole makes db's token that of another block, which lasts for
// ttl at a time and maxTTL in all. It has only the policy that the manual gives.
func (r *vaultRoot) logInThroughAppRole(ttl, maxTTL time.Duration) (loginPath string) {
	t, mount := r.t, "auth/"+r.role
	r.vault.Must(t, http.MethodPut, "sys/policies/acl/"+r.role, testbed.Object{"policy": fmt.Sprintf(`
		path "database/creds/%s" { capabilities = ["read"] }
		path "sys/leases/revoke/database/creds/%[1]s/*" { capabilities = ["update"] }`, r.role)})
	r.vault.Must(t, http.MethodPut, "sys/"+mount, testbed.Object{"type": "approle"})
	r.vault.Must(t, http.MethodPut, mount+"/role/job", testbed.Object{"token_policies": r.role, "token_ttl": ttl.String(), "token_max_ttl": maxTTL.String()})
	r.write("main.tf", fmt.Sprintf(`
		ephemeral "tflease_vault_secret" "login" {
		  path  = "auth/@role/login"
		  write = { role_id = %q, secret_id = %q }
		}
		ephemeral "tflease_vault_secret" "db" {
		  path  = "database/creds/@role"
		  token = ephemeral.tflease_vault_secret.login.client_token
		}`,
		r.vault.Must(t, http.MethodGet, mount+"/role/job/role-id", nil).Data["role_id"],
		r.vault.Must(t, http.MethodPut, mount+"/role/job/secret-id", testbed.Object{}).Data["secret_id"]))
	r.env = append(r.env, "VAULT_TOKEN=")
	return mount + "/login"
}

// put writes to Vault as root. It replaces @role in the path.
func (r *vaultRoot) put(path string, body testbed.Object) testbed.Reply {
	r.t.Helper()
	return r.vault.Must(r.t, http.MethodPut, strings.ReplaceAll(path, "@role", r.role), body)
}

// appRole makes an AppRole with these settings, and a policy that allows the paths.
func (r *vaultRoot) appRole(settings testbed.Object, paths ...string) (roleID, secretID string) {
	r.t.Helper()
	policy := "# for " + r.role
	for _, path := range paths {
		policy += fmt.Sprintf("\npath %q { capabilities = [\"read\", \"update\"] }", strings.ReplaceAll(path, "@role", r.role))
	}
	r.put("sys/policies/acl/@role", testbed.Object{"policy": policy})
	settings["token_policies"] = r.role
	r.put("auth/approle/role/@role", settings)
	return r.vault.Must(r.t, http.MethodGet, "auth/approle/role/"+r.role+"/role-id", nil).Data["role_id"].(string), r.newSecretID()
}

func (r *vaultRoot) newSecretID() string {
	r.t.Helper()
	return r.put("auth/approle/role/@role/secret-id", testbed.Object{}).Data["secret_id"].(string)
}

// beUser replaces the root token by that of an AppRole. The route is "direct",
// or "agent" for a caching Agent that holds the token. It returns the token.
func (r *vaultRoot) beUser(route string, settings testbed.Object, paths ...string) string {
	r.t.Helper()
	roleID, secretID := r.appRole(settings, paths...)
	if route == "agent" {
		return r.useAgent(r.vault.StartAgent(r.t, "auth/approle", roleID, secretID, testbed.IfNoneIsSent))
	}
	token := r.put("auth/approle/login", testbed.Object{"role_id": roleID, "secret_id": secretID}).Auth["client_token"].(string)
	r.env = append(r.env, "VAULT_TOKEN="+token)
	return token
}

func (r *vaultRoot) useAgent(agent *testbed.Agent) (token string) {
	r.t.Helper()
	r.env = append(r.env, "VAULT_TOKEN=", "VAULT_AGENT_ADDR="+agent.Addr)
	r.await("the Agent's token", func() bool {
		text, _ := os.ReadFile(agent.Sink) // It may not be written yet.
		token = string(text)
		return token != ""
	})
	return token
}

func (r *vaultRoot) tokenWorks(token string) bool {
	reply, err := r.vault.Request(http.MethodPut, "auth/token/lookup", testbed.Object{"token": token})
	return err == nil && reply.Status == http.StatusOK
}

// succeeds waits for a program that start has started.
func (r *vaultRoot) succeeds(cmd *exec.Cmd) {
	r.t.Helper()
	if err := cmd.Wait(); err != nil {
		r.t.Fatalf("%v:\n%s", err, r.read("output"))
	}
}

// start starts a program here. Its stdout and stderr go to the file output.
func (r *vaultRoot) start(program string, args ...string) *exec.Cmd {
	r.t.Helper()
	output, err := os.Create(filepath.Join(r.dir, "output"))
	if err != nil {
		r.t.Fatal(err)
	}
	defer output.Close() //nolint:errcheck // The child has its own copy.
	cmd := exec.CommandContext(r.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.dir, r.env, output, output
	if err := cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	return cmd
}

// run requires an exit status, and returns the output.
func (r *vaultRoot) run(status int, program string, args ...string) string {
	r.t.Helper()
	cmd := r.start(program, args...)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != status {
		r.t.Fatalf("%s: %v, want exit status %d:\n%s", program, err, status, r.read("output"))
	}
	return r.read("output")
}

// runWorker returns the arguments of a tflease that runs the worker.
func runWorker(seconds int, login []string, flags ...string) []string {
	return slices.Concat([]string{"run"}, flags, login, []string{"--", "sh", "worker.sh", fmt.Sprint(seconds)})
}

func (r *vaultRoot) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("after %s, still waiting for %s:\n%s", patience, what, r.read("output"))
		}
	}
}

// kill sends SIGKILL to tflease alone.
func (r *vaultRoot) kill(tflease *exec.Cmd) {
	r.t.Helper()
	if err := tflease.Process.Kill(); err != nil {
		r.t.Fatal(err)
	}
	_ = tflease.Wait() // It was killed.
}

func (r *vaultRoot) awaitGuardian() {
	r.t.Helper()
	r.await("the guardian to finish", func() bool { return len(r.processes().Members()) == 0 })
}

// everyLoginWorked requires a login for each second of the job, and returns how many
// different users PostgreSQL saw.
func (r *vaultRoot) everyLoginWorked(seconds int) (users int) {
	r.t.Helper()
	answers := slices.Collect(strings.Lines(r.read("logins")))
	failed := slices.DeleteFunc(slices.Clone(answers), func(answer string) bool { return strings.HasPrefix(answer, "v-db-"+r.role+"-") })
	if len(failed) > 0 || len(answers) < seconds {
		r.t.Fatalf("of %d logins in %d s, these failed: %q\n%s", len(answers), seconds, failed, r.read("output"))
	}
	users = len(slices.Compact(slices.Clone(answers)))
	r.t.Logf("all %d logins worked, as %d users", len(answers), users)
	return users
}

// nothingIsLeft requires that PostgreSQL has no login of the role, and that
// Vault was asked to revoke all that the other paths granted.
func (r *vaultRoot) nothingIsLeft(otherPaths ...string) {
	r.t.Helper()
	if left := r.pg.Logins(r.t, r.role); len(left) > 0 {
		r.t.Errorf("PostgreSQL still has %q:\n%s", left, r.read("output"))
	}
	for _, path := range append(otherPaths, "database/creds/"+r.role) {
		if granted, unrevoked := r.audit.Leases(r.t, path); granted == 0 || unrevoked > 0 {
			r.t.Errorf("%s granted %d leases, of which %d were not revoked:\n%s", path, granted, unrevoked, r.read("output"))
		}
	}
}

func (r *vaultRoot) outputHas(parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.read("output"), part) {
			r.t.Errorf("%q is not in the output:\n%s", part, r.read("output"))
		}
	}
}
