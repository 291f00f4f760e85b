//go:build integration && linux

package testbed

import (
	"bufio"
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

func TestIntegrationServersWorkAndStop(t *testing.T) {
	t.Parallel()
	var servers []*server
	t.Run("running", func(t *testing.T) {
		v, pg := StartVault(t), StartPostgres(t)
		servers = []*server{v.server, pg.server}

		v.MountDatabase(t, pg, "app", time.Minute)
		login := v.Must(t, http.MethodGet, "database/creds/app", nil).Data
		user, password := login["username"].(string), login["password"].(string)
		if got, err := pg.Query(user, password, "SELECT current_user"); err != nil || got != user {
			t.Errorf("logged in as %q, %v; want %q", got, err, user)
		}
		if _, err := pg.Query(user, "wrong", "SELECT 1"); err == nil {
			t.Error("a wrong password was accepted")
		}
		if !pg.HasRole(t, user) || pg.HasRole(t, "absent") {
			t.Error("HasRole does not tell a role from no role")
		}

		args, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", v.server.pid))
		must(t, err)
		if !strings.Contains(string(args), "-dev-no-store-token") || strings.Contains(string(args)+v.server.output(), v.Token) {
			t.Error("the root token is stored, in the argument list or in the log")
		}

		v.Freeze(t)
		eventually(t, "Vault is frozen", func() bool { return state(v.server.pid) == "T" })
		v.Thaw(t)
		v.Must(t, http.MethodGet, "sys/health", nil)
		v.Freeze(t) // it must stop all the same
	})
	for _, s := range servers {
		if !gone(s.pid, s.dir) {
			t.Errorf("process %d or %s is left", s.pid, s.dir)
		}
	}
}

func TestIntegrationServersEndWithAKilledTest(t *testing.T) {
	if os.Getenv("TESTBED_VICTIM") != "" {
		for _, s := range []*server{StartVault(t).server, StartPostgres(t).server} {
			fmt.Println(s.pid, s.dir)
		}
		_, _ = io.Copy(io.Discard, os.Stdin) // until killed, or until the outer test ends
		return
	}
	t.Parallel()
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), "TESTBED_VICTIM=1", "TMPDIR="+t.TempDir())
	detach(victim)
	_, err := victim.StdinPipe()
	must(t, err)
	out, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())

	var pids [2]int
	var dirs [2]string
	lines := bufio.NewReader(out)
	for i := range pids {
		if _, err := fmt.Fscanln(lines, &pids[i], &dirs[i]); err != nil || gone(pids[i], dirs[i]) {
			t.Errorf("server %d is not running: %v", i, err)
		}
	}
	killGroup(victim.Process)
	_ = victim.Wait()
	for i := range pids {
		eventually(t, dirs[i]+" and its server are gone", func() bool { return gone(pids[i], dirs[i]) })
	}
}

// As root, this takes the path on which PostgreSQL's user cannot reach the tools.
func TestIntegrationPostgresBehindAPrivateFolder(t *testing.T) {
	private := t.TempDir()
	must(t, os.Chmod(private, 0o700))
	tools := filepath.Join(private, "tools")
	must(t, os.Symlink(prefix(t), tools))
	t.Setenv("TFLEASE_TOOLS", tools)

	pg := StartPostgres(t)
	// The real folder is still within reach here, so ask which one is in use.
	share, err := pg.Query(pg.User, pg.Password, "SET TIME ZONE 'Asia/Tokyo'; SELECT setting FROM pg_config WHERE name = 'SHAREDIR'")
	must(t, err)
	if copied := strings.HasPrefix(share, pg.server.dir); copied != (os.Geteuid() == 0) {
		t.Errorf("as user %d the server reads %s", os.Geteuid(), share)
	}
}

func TestIntegrationProviders(t *testing.T) {
	for _, name := range []string{"random", "tls", "vault"} {
		if path := Provider(t, name); !strings.HasPrefix(path, PluginDir(t)) || !strings.Contains(filepath.Base(path), name) {
			t.Errorf("Provider(%q) = %s", name, path)
		}
	}
}

func state(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.Cut(string(stat), ") ")
	letter, _, _ := strings.Cut(rest, " ")
	return letter
}

func gone(pid int, dir string) bool {
	_, err := os.Stat(dir)
	return state(pid) == "" && os.IsNotExist(err)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(stopTimeout); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
