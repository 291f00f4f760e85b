//go:build integration

package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tflease/tflease/internal/testing/testbed"
)

// TestIntegrationHold judges hold and its clients by what PostgreSQL and nginx see.
func TestIntegrationHold(t *testing.T) {
	s := startVaultServers(t)
	for name, test := range map[string]func(*testing.T){
		"released": s.testHoldReleased, "timed": s.testHoldTimed, "killed": s.testHoldKilled, "rotated": s.testRunRotated, "nginx": s.testNginx,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// holdingRoot is a root whose holders no other test can see.
func (s vaultServers) holdingRoot(t *testing.T, role string) *vaultRoot {
	r := s.root(t, role, 6*time.Second, time.Hour)
	sockets, err := os.MkdirTemp("", "h") //nolint:usetesting // t.TempDir can be too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	r.env = append(r.env, "XDG_RUNTIME_DIR="+sockets)
	return r
}

// shareLogin starts a holder, has three shells log in through it, and returns its process ID.
func (r *vaultRoot) shareLogin(duration string) int {
	started := r.run(0, "tflease", slices.Concat([]string{"hold", "-detach", "-for=" + duration}, loginInEnv)...)
	for range 3 {
		r.run(0, "sh", "-c", `tflease exec -- "$PSQL" -X -w -Atc 'select current_user' >>logins`)
	}
	if users := r.everyLoginWorked(3); users != 1 || len(r.pg.Logins(r.t, r.role)) != 1 {
		r.t.Fatalf("%d users, and PostgreSQL has %q", users, r.pg.Logins(r.t, r.role))
	}
	pid, _ := strconv.Atoi(regexp.MustCompile(`as process (\d+)`).FindStringSubmatch(started)[1])
	return pid
}

func (s vaultServers) testHoldReleased(t *testing.T) {
	r := s.holdingRoot(t, "rel")
	r.shareLogin("5m")
	r.run(0, "tflease", "release")
	r.nothingIsLeft()
	r.awaitGuardian()
}

func (s vaultServers) testHoldTimed(t *testing.T) {
	r := s.holdingRoot(t, "for")
	r.shareLogin("20s")
	r.awaitGuardian()
	r.nothingIsLeft()
}

func (s vaultServers) testHoldKilled(t *testing.T) {
	r := s.holdingRoot(t, "kill")
	if err := syscall.Kill(r.shareLogin("5m"), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	r.awaitGuardian()
	r.nothingIsLeft()
}

func (s vaultServers) testRunRotated(t *testing.T) {
	r := s.holdingRoot(t, "rot")
	job := r.start("tflease", runWorker(600, loginInEnv, "-on-replace=restart")...)
	r.await("a login", func() bool { return r.lines("logins") > 0 })
	leaked := r.pg.Logins(t, r.role)[0]

	r.run(0, "tflease", "rotate")
	r.await("the old login to be revoked", func() bool { return !r.pg.HasRole(t, leaked) })
	successor := r.pg.Logins(t, r.role)[0]
	r.await("a login with the successor", func() bool { return strings.Contains(r.read("logins"), successor) })
	if starts := r.lines("starts"); starts != 2 {
		t.Errorf("%d starts, want 2", starts)
	}
	_ = job.Process.Signal(syscall.SIGTERM)
	if err := job.Wait(); err != nil {
		t.Error(err)
	}
	r.nothingIsLeft()
}

const nginxConfig = `
daemon off;
user root; # ignored unless the test runs as root, whose default group may not exist
pid %[1]s/nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
  server {
    listen %[2]s ssl;
    ssl_certificate %[1]s/tls/cert.pem;
    ssl_certificate_key %[1]s/tls/key.pem;
  }
}
`

// testNginx has a client verify the certificate of an nginx that tflease did not start.
func (s vaultServers) testNginx(t *testing.T) {
	const lifetime = 12 * time.Second
	r := s.holdingRoot(t, "web")
	s.vault.Must(t, http.MethodPut, "sys/mounts/web-pki", testbed.Object{"type": "pki"})
	ca := s.vault.Must(t, http.MethodPut, "web-pki/root/generate/internal", testbed.Object{"common_name": "root", "ttl": "1h", "key_type": "ec"})
	s.vault.Must(t, http.MethodPut, "web-pki/roles/web", testbed.Object{"allow_any_name": true, "key_type": "ec", "ttl": lifetime.String()})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca.Data["certificate"].(string)))

	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().String()
	_ = free.Close()
	r.write("nginx.conf", fmt.Sprintf(nginxConfig, r.dir, address))
	r.write("main.tf", `ephemeral "tflease_vault_secret" "cert" {
		path  = "web-pki/issue/web"
		write = { common_name = "web.test" }
	}`)
	nginx := []string{testbed.Tool(t, "nginx"), "-p", r.dir, "-e", filepath.Join(r.dir, "nginx.log"), "-c", filepath.Join(r.dir, "nginx.conf")}

	// The first reload fails, since nginx cannot start before it has the files.
	r.run(0, "tflease", slices.Concat([]string{
		"hold", "-detach", "-for=5m", "-file-dir=tls",
		"-file", "CERT=ephemeral.tflease_vault_secret.cert.data.certificate", "-file-name", "CERT=cert.pem",
		"-file", "KEY=ephemeral.tflease_vault_secret.cert.data.private_key", "-file-name", "KEY=key.pem", "--",
	}, nginx, []string{"-s", "reload"})...)
	server := exec.Command(nginx[0], nginx[1:]...)
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = server.Process.Signal(syscall.SIGTERM)
		_ = server.Wait() // It was told to end.
	}()
	r.await("nginx", func() bool { return r.read("nginx.pid") != "" })

	serials, handshakes := map[string]bool{}, 0
	for end := time.Now().Add(5 * lifetime); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		conn, err := tls.DialWithDialer(&net.Dialer{Timeout: patience}, "tcp", address, &tls.Config{RootCAs: roots, ServerName: "web.test"})
		if err != nil {
			t.Fatalf("after %d handshakes: %v\n%s", handshakes, err, r.read("nginx.log"))
		}
		serials[conn.ConnectionState().PeerCertificates[0].SerialNumber.String()] = true
		handshakes++
		_ = conn.Close()
	}
	t.Logf("all %d handshakes worked, with %d certificates", handshakes, len(serials))
	r.run(0, "tflease", "release")
	if left, err := os.ReadDir(filepath.Join(r.dir, "tls")); err != nil || len(left) > 0 {
		t.Errorf("files left: %v, %v", left, err)
	}
	r.awaitGuardian()
}
