package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// An Agent is a running Vault Agent with a cache.
type Agent struct {
	Addr string // http://127.0.0.1:PORT
	Sink string // the file with its token
}

// AgentToken says when an Agent sends its own token.
type AgentToken string

// The values of use_auto_auth_token.
const (
	IfNoneIsSent AgentToken = "true"
	Always       AgentToken = "force"
)

const agentConfig = `
vault { address = %q }
auto_auth {
  method "approle" {
    mount_path = %q
    config     = { role_id_file_path = "role_id", secret_id_file_path = "secret_id", remove_secret_id_file_after_reading = false }
  }
  sink "file" { config = { path = %q } }
}
cache {}
api_proxy { use_auto_auth_token = %q }
listener "tcp" {
  address     = %q
  tls_disable = true
}
`

// StartAgent blocks until a new Agent has logged in at mount, such as
// auth/approle. It is stopped when the test ends.
func (v *Vault) StartAgent(t testing.TB, mount, roleID, secretID string, use AgentToken) *Agent {
	t.Helper()
	a := new(Agent)
	launch{
		name:   "agent",
		signal: "KILL",
		command: func(dir string, port int) *exec.Cmd {
			listen := fmt.Sprintf("127.0.0.1:%d", port)
			a.Addr, a.Sink = "http://"+listen, filepath.Join(dir, "sink")
			config := fmt.Sprintf(agentConfig, v.Addr, mount, a.Sink, use, listen)
			for name, text := range map[string]string{"role_id": roleID, "secret_id": secretID, "agent.hcl": config} {
				must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
			}
			return exec.Command(Tool(t, "vault"), "agent", "-config=agent.hcl")
		},
		ready: func(s *server) bool { return strings.Contains(s.output(), "renewed auth token") },
	}.start(t)
	return a
}
