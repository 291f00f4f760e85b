package testbed

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Vault is a running `vault server -dev`, with a KV version 2 engine at secret/.
type Vault struct {
	Addr   string // http://127.0.0.1:PORT, or https
	Token  string // the root token
	CACert string // the file of the authority to trust; empty without TLS

	server *server
	client *http.Client
}

// StartVault blocks until a new server is ready. It is stopped when the test ends, frozen or not.
func StartVault(t testing.TB) *Vault {
	t.Helper()
	return startVault(t, "http")
}

// StartVaultTLS is [StartVault] for a server that speaks TLS.
func StartVaultTLS(t testing.TB) *Vault {
	t.Helper()
	return startVault(t, "https")
}

func startVault(t testing.TB, scheme string) *Vault {
	t.Helper()
	// No proxy, and no idle connection to be taken for a leaked goroutine.
	transport := &http.Transport{DisableKeepAlives: true}
	v := &Vault{Token: "root-" + rand.Text(), client: &http.Client{Transport: transport, Timeout: time.Minute}}
	v.server = launch{
		name:   "vault",
		signal: "KILL",
		command: func(dir string, port int) *exec.Cmd {
			listen := fmt.Sprintf("127.0.0.1:%d", port)
			v.Addr = scheme + "://" + listen
			cmd := exec.Command(Tool(t, "vault"), "server", "-dev", "-dev-no-store-token", "-dev-listen-address="+listen, "-log-level=warn")
			cmd.Env = []string{"VAULT_DEV_ROOT_TOKEN_ID=" + v.Token}
			if scheme == "https" {
				v.CACert = filepath.Join(dir, "vault-ca.pem")
				cmd.Args = append(cmd.Args, "-dev-tls", "-dev-tls-cert-dir="+dir)
			}
			return cmd
		},
		ready: func(s *server) bool {
			if !strings.Contains(s.output(), "Root Token:") {
				return false
			}
			if v.CACert != "" {
				authority, err := os.ReadFile(v.CACert)
				must(t, err)
				transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
				transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(authority)
			}
			// The engine refuses requests while it upgrades its storage.
			reply, err := v.Request(http.MethodGet, "secret/config", nil)
			return err == nil && reply.Status == http.StatusOK
		},
	}.start(t)
	return v
}

// Seal makes the server answer every request with 503, until unseal is called.
func (v *Vault) Seal(t testing.TB) (unseal func()) {
	t.Helper()
	_, rest, _ := strings.Cut(v.server.rawOutput(), "Unseal Key: ")
	key, _, _ := strings.Cut(rest, "\n")
	v.Must(t, http.MethodPut, "sys/seal", nil)
	return func() { v.Must(t, http.MethodPut, "sys/unseal", Object{"key": key}) }
}

// Freeze stops the server with SIGSTOP: it accepts connections and answers nothing.
func (v *Vault) Freeze(t testing.TB) {
	t.Helper()
	must(t, freeze(v.server.pid))
}

// Thaw undoes Freeze.
func (v *Vault) Thaw(t testing.TB) {
	t.Helper()
	must(t, thaw(v.server.pid))
}

// Object is a JSON object.
type Object = map[string]any

// A Reply is Vault's answer to a request.
type Reply struct {
	Status  int      `json:"-"`
	LeaseID string   `json:"lease_id"`
	Data    Object   `json:"data"`
	Auth    Object   `json:"auth"`
	Errors  []string `json:"errors"`
}

// Request sends body, which may be nil, to /v1/path with the root token. A status
// that reports a failure is not an error.
func (v *Vault) Request(method, path string, body Object) (Reply, error) {
	var reply Reply
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return reply, err
		}
	}
	req, err := http.NewRequest(method, v.Addr+"/v1/"+path, &payload)
	if err != nil {
		return reply, err
	}
	req.Header.Set("X-Vault-Token", v.Token)
	resp, err := v.client.Do(req)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close() //nolint:errcheck // Only read.
	reply.Status = resp.StatusCode
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil && err != io.EOF {
		return reply, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return reply, nil
}

// Must is Request, but fails the test unless the request succeeds.
func (v *Vault) Must(t testing.TB, method, path string, body Object) Reply {
	t.Helper()
	reply, err := v.Request(method, path, body)
	must(t, err)
	if reply.Status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: status %d: %q", method, path, reply.Status, reply.Errors)
	}
	return reply
}

// MountDatabase mounts the database engine at database/, with one role whose
// logins to pg last for ttl at a time. Read database/creds/ROLE to get one.
func (v *Vault) MountDatabase(t testing.TB, pg *Postgres, role string, ttl time.Duration) {
	t.Helper()
	v.Must(t, http.MethodPost, "sys/mounts/database", Object{"type": "database"})
	v.Must(t, http.MethodPost, "database/config/postgres", Object{
		"plugin_name":       "postgresql-database-plugin",
		"connection_url":    pg.ConnectionTemplate(),
		"username":          pg.User,
		"password":          pg.Password,
		"allowed_roles":     "*",
		"username_template": "v-db-{{.RoleName}}-{{random 12}}",
	})
	v.AddRole(t, role, ttl, time.Hour)
}

// CreateLogin is the statement with which Vault makes a login.
const CreateLogin = `CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}'`

// AddRole adds a role to the engine of MountDatabase. Its logins last for ttl at
// a time and for maxTTL in all. The statements run before each is made.
func (v *Vault) AddRole(t testing.TB, role string, ttl, maxTTL time.Duration, statements ...string) {
	t.Helper()
	v.Must(t, http.MethodPost, "database/roles/"+role, Object{
		"db_name":             "postgres",
		"creation_statements": append(statements, CreateLogin),
		"default_ttl":         ttl.String(),
		"max_ttl":             maxTTL.String(),
	})
}
