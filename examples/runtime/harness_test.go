//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var fakeProvider string // the path of its binary

// The test binary doubles as the runtime and its guardian.
func TestMain(m *testing.M) {
	if os.Getenv("RUNTIME_UNDER_TEST") != "" {
		main()
		return
	}
	dir, err := os.MkdirTemp("", "runtime")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	fakeProvider = filepath.Join(dir, "terraform-provider-fake")
	build := exec.Command("go", "build", "-C", "../..", "-o", fakeProvider, "./internal/fakeprovider/terraform-provider-fake")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	m.Run()
}

// patience ends a run that hangs. No sound one comes near it, even on a busy machine.
const patience = 3 * time.Minute

// A process is one run of the runtime.
type process struct {
	*testing.T
	cmd    *exec.Cmd
	dir    string
	stdout io.Reader
	stderr bytes.Buffer
}

// launch runs a configuration in parallel with other tests.
func launch(t *testing.T, config string) *process {
	t.Parallel()
	return start(t, config)
}

func start(t *testing.T, config string) *process {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	p := &process{T: t, dir: t.TempDir()}
	config = strings.ReplaceAll(config, `"terraform-provider-fake"`, fmt.Sprintf("%q", fakeProvider))
	if err := os.WriteFile(filepath.Join(p.dir, "main.hcl"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	p.cmd = exec.CommandContext(ctx, self, "main.hcl")
	p.cmd.Dir, p.cmd.Stderr, p.cmd.WaitDelay = p.dir, &p.stderr, patience
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd.Env = append(os.Environ(), "RUNTIME_UNDER_TEST=1", "FAKE_PROVIDER_PROTOCOL=5", "FAKE_PROVIDER_JOURNAL="+filepath.Join(p.dir, "journal"))
	p.stdout, _ = p.cmd.StdoutPipe() // Start reports a lack of descriptors too.
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

// hold returns a configuration with one provider, and a job that uses the
// resource "db" for the given time.
func hold(duration, providerBody, dbBody string) string {
	return fmt.Sprintf(`
		provider "fake" {
			source = "terraform-provider-fake"
			%s
		}
		ephemeral "fake_lease" "db" {
			name = "db${count.index < 0 ? "" : count.index}"
			%s
		}
		job "work" {
			duration = %q
			uses     = ephemeral.fake_lease.db
		}
	`, providerBody, dbBody, duration)
}

// awaitJob returns once the job is running, and so all its leases are registered.
func (p *process) awaitJob() {
	if _, err := bufio.NewReader(p.stdout).ReadString('\n'); err != nil {
		_ = p.cmd.Wait()
		p.Fatalf("the job did not start:\n%s", &p.stderr)
	}
}

func (p *process) signal(pid int, sig syscall.Signal) {
	if err := syscall.Kill(pid, sig); err != nil {
		p.Fatal(err)
	}
}

// finish waits for the runtime and its guardian, which shares its stderr. It
// requires the given end and messages, and that no provider or child of one is left.
func (p *process) finish(end string, messages ...string) journal {
	p.Helper()
	_ = p.cmd.Wait() // judged by ProcessState
	missing := slices.ContainsFunc(messages, func(m string) bool { return !strings.Contains(p.stderr.String(), m) })
	if got := p.cmd.ProcessState.String(); got != end || missing || end == "exit status 0" && len(messages) == 0 && p.stderr.Len() > 0 {
		p.Errorf("got %s, want %s and %q:\n%s", got, end, messages, &p.stderr)
	}
	j := p.journal()
	for _, e := range j {
		if syscall.Kill(e.pid, 0) == nil {
			p.Fatalf("process %d is left: %v", e.pid, j)
		}
	}
	return j
}
