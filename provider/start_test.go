//go:build unix

package provider

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/wire"
)

func writeFile(t *testing.T, text string, mode os.FileMode) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "terraform-provider-bad")
	if err := os.WriteFile(path, []byte(text), mode); err != nil {
		t.Fatal(err)
	}
	return path
}

// The tests of this file write programs and then run them. They are not
// parallel, because another test's fork could hold the file open for writing.

func TestStartRefusesFile(t *testing.T) {
	for _, test := range []struct {
		path, want string
		opt        Option
	}{
		{path: "", want: "does not exist"},
		{path: filepath.Join(t.TempDir(), "missing"), want: "does not exist"},
		{path: t.TempDir(), want: "is a directory"},
		{path: writeFile(t, "#!/bin/sh\n", 0o644), want: "not executable"},
		{path: writeFile(t, "MZ for another system", 0o755), want: "not a program that"},
		{path: writeFile(t, "#!/no/such/shell\n", 0o755), want: "interpreter or loader"},
		{path: self, opt: WithEnv("A=\x00"), want: "could not be run"},
		{path: self, opt: WithDir("/no/such/folder"), want: "working directory"},
		{path: self, opt: WithEnv("FAKE_PROVIDER_PROTOCOL=7"), want: "(exit status 1), saying:\n\nterraform-provider-fake: FAKE_PROVIDER_PROTOCOL is"},
	} {
		p, diags := Start(t.Context(), test.path, test.opt)
		wantError(t, diags, ephemeral.FaultProvider, test.path, test.want)
		if p != nil {
			t.Errorf("Start(%q) returned a provider", test.path)
		}
	}
}

func TestStartRefusesHandshake(t *testing.T) {
	for name, test := range map[string]struct{ script, want string }{
		"exits":           {"exit 0", "may not be a provider plugin"},
		"not a plugin":    {`printf 'usage: \033[2J\n'`, `not a provider plugin: in place of a handshake it printed "usage: \x1b[2J"`},
		"endless line":    {`yes | tr -d '\n'`, "not a provider plugin"},
		"protocol 4":      {"echo '1|4|unix|none|grpc|'", "does not speak plugin protocol 5 or 6"},
		"net/rpc":         {"echo '1|5|unix|none|netrpc|'", "does not speak plugin protocol 5 or 6"},
		"no TLS":          {"echo '1|6|unix|none|grpc|'", "no certificate"},
		"bad certificate": {"echo '1|6|unix|none|grpc|" + strings.Repeat("A", 80) + "'", "server cert"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			_, diags := Start(t.Context(), writeFile(t, "#!/bin/sh\necho $$ $PLUGIN_UNIX_SOCKET_DIR >about\n"+test.script+"\nexec sleep 60\n", 0o755), WithDir(dir))
			wantError(t, diags, ephemeral.FaultProvider, test.want)
			about := strings.Fields(string(must(os.ReadFile(filepath.Join(dir, "about")))))
			if proc.Alive(must(strconv.Atoi(about[0]))) {
				t.Error("it is still running")
			}
			if _, err := os.Stat(filepath.Dir(about[1])); err == nil {
				t.Error("its socket folder is left")
			}
		})
	}
}

func TestCrashKeepsLogsOut(t *testing.T) {
	// The script stands beside the fake, and logs to the same stderr when told to.
	dir := t.TempDir()
	script := `#!/bin/sh
(until [ -e go ]; do sleep 0.01; done; printf '[DEBUG] request:\nAuthorization: hunter2\n' >&2; kill -9 $$) &
exec "$FAKE"`
	p := mustPass(Start(t.Context(), writeFile(t, script, 0o755), WithDir(dir), WithEnv("FAKE="+self)))
	must(0, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	eventually(t, "the crash", func() bool { return latch.Closed(p.Done()) })
	diags := p.Stop()
	wantError(t, diags, ephemeral.FaultProvider, "signal: killed")
	if strings.Contains(render(diags), "hunter2") {
		t.Errorf("a log is in the error: %s", render(diags))
	}
}

func TestStartGivesUpOnSilence(t *testing.T) {
	dir := t.TempDir()
	silent := writeFile(t, "#!/bin/sh\necho $$ >new; mv new pid\nexec sleep 60\n", 0o755)
	_, diags := Start(t.Context(), silent, WithDir(t.TempDir()), WithStartTimeout(100*time.Millisecond))
	wantError(t, diags, ephemeral.FaultTimeout, "timed out after 100ms")

	ctx, cancel := context.WithCancel(t.Context())
	var pid []byte
	go func() {
		defer cancel()
		for ; pid == nil && ctx.Err() == nil; time.Sleep(time.Millisecond) {
			pid, _ = os.ReadFile(filepath.Join(dir, "pid"))
		}
	}()
	_, diags = Start(ctx, silent, WithDir(dir))
	wantError(t, diags, ephemeral.FaultCancelled, "sent no plugin handshake")
	if proc.Alive(must(strconv.Atoi(strings.TrimSpace(string(pid))))) {
		t.Error("it is still running")
	}
}

func TestPluginRefusesAnotherClient(t *testing.T) {
	stop := func(p *guardian.Plugin) {
		guardian.Stop([]*guardian.Plugin{p}, patience, 0)
		must(p.AwaitExit(t.Context()))
	}
	process := must(guardian.StartPlugin(guardian.Launch{Spec: proc.Spec{Path: self}}, guardian.Output{}))
	defer stop(process)
	endpoint := must(process.Ready(t.Context()))
	call := func() error {
		client := must(wire.Dial(endpoint, new(net.Dialer).DialContext))
		defer func() { must(0, client.Conn.Close()) }()
		return client.Call(t.Context(), wire.GetSchema, &wire.Empty{}, &wire.SchemaResponse{})
	}
	if err := call(); err != nil {
		t.Errorf("with our certificate: %v", err)
	}
	other := must(guardian.StartPlugin(guardian.Launch{Spec: proc.Spec{Path: self}}, guardian.Output{}))
	defer stop(other)
	theirs := must(other.Ready(t.Context()))
	endpoint.ClientCert, endpoint.ClientKey = theirs.ClientCert, theirs.ClientKey
	if call() == nil {
		t.Error("another certificate was accepted")
	}
}

func TestStartInHostThatIsAPlugin(t *testing.T) {
	t.Setenv("PLUGIN_MULTIPLEX_GRPC", "true")
	t.Setenv("PLUGIN_UNIX_SOCKET_GROUP", "no such group")
	wantNone(t, startFake(t, 6).Stop())
}

func TestStartWithAwkwardTempDir(t *testing.T) {
	base := t.TempDir()
	short := must(os.MkdirTemp("/tmp", "a|b")) //nolint:usetesting // The path must be short.
	t.Cleanup(func() { _ = os.RemoveAll(short) })
	long := filepath.Join(base, strings.Repeat("long", 50))
	must(0, os.Mkdir(long, 0o700))
	for _, dir := range []string{long, short, "/no/such/folder"} {
		t.Setenv("TMPDIR", dir)
		wantNone(t, mustPass(Start(t.Context(), self)).Stop())
	}
}
