package provider

import (
	"bufio"
	"encoding/json"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/proc"
)

func TestAttach(t *testing.T) {
	t.Parallel()
	j := newJournal(t)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), "TF_PLUGIN_MAGIC_COOKIE=any", "FAKE_PROVIDER_DEBUG=1", "FAKE_PROVIDER_JOURNAL="+string(j), "TF_LOG_SDK=off")
	lines := bufio.NewScanner(must(cmd.StdoutPipe()))
	must(0, cmd.Start())
	defer func() {
		must(0, cmd.Process.Signal(os.Interrupt))
		_ = cmd.Wait()
	}()
	var running map[string]struct {
		Addr struct{ Network, String string }
	}
	for running == nil && lines.Scan() {
		if _, value, ok := strings.Cut(lines.Text(), "TF_REATTACH_PROVIDERS="); ok {
			must(0, json.Unmarshal([]byte(strings.Trim(value, "'")), &running))
		}
	}
	addr := running["registry.terraform.io/tflease/fake"].Addr

	for range 2 { // It still serves after the first Stop.
		f := fake{mustPass(Attach(t.Context(), "fake", addr.Network, addr.String, 6)), j}
		wantNone(t, f.Configure(t.Context(), cty.NilVal, nil))
		f.lease(t, "db", "")
		wantNone(t, f.Stop())
	}
	wantPrivates(t, j, "closed", "db", "private-0", "private-0")
	if !proc.Alive(cmd.Process.Pid) {
		t.Error("the provider was ended")
	}

	_, diags := Attach(t.Context(), "fake", "unix", filepath.Join(t.TempDir(), "none"), 6)
	wantError(t, diags, ephemeral.FaultProvider, "Cannot start provider", "no such file")
	_, diags = Attach(t.Context(), "fake", addr.Network, addr.String, 4)
	wantError(t, diags, ephemeral.FaultMisuse, "protocol 4")
}

func TestTerraformVersion(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{"": "1.13.0", "1.99.1": "1.99.1"} {
		f := startFake(t, 6, WithTerraformVersion(given))
		if got := mustPass(f.ReadDataSource(t.Context(), "fake_echo", cty.NilVal, nil)).GetAttr("terraform_version").AsString(); got != want {
			t.Errorf("with %q the provider was told %q", given, got)
		}
	}
}

func TestLogsReachTheLogger(t *testing.T) {
	t.Parallel()
	for level, want := range map[slog.Level]bool{levelTrace: true, slog.LevelInfo: false} {
		log := must(os.Create(filepath.Join(t.TempDir(), "log")))
		f := startFake(t, 6, WithStopTimeout(patience), WithLogger(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: level}))))
		wantNone(t, f.Stop())
		must(0, log.Close())
		if text := string(must(os.ReadFile(log.Name()))); strings.Contains(text, "tf_rpc=ConfigureProvider") != want {
			t.Errorf("at level %v the log is: %s", level, text)
		}
	}
}

func TestLogsReachHCLog(t *testing.T) {
	t.Parallel()
	for level, want := range map[hclog.Level]bool{hclog.Trace: true, hclog.Info: false} {
		log := must(os.Create(filepath.Join(t.TempDir(), "log")))
		f := startFake(t, 6, WithStopTimeout(patience), WithHCLog(hclog.New(&hclog.LoggerOptions{Level: level, Output: log})))
		wantNone(t, f.Stop())
		must(0, log.Close())
		if text := must(os.ReadFile(log.Name())); regexp.MustCompile(`\[TRACE\] Received request: .*tf_rpc=ConfigureProvider`).Match(text) != want {
			t.Errorf("at level %v the log is: %s", level, text)
		}
	}
}

func TestNotices(t *testing.T) {
	t.Parallel()
	notices := make(chan string, 1)
	f := startFake(t, 6, WithNotices(func(text string) { notices <- text }))
	name := strings.Repeat("long", 1000) // more than one piece of the stream
	f.lease(t, name, `on_open = "notice"`)
	eventually(t, "the notice", func() bool { return len(notices) > 0 })
	if got := <-notices; got != name {
		t.Errorf("the notice is %q", got)
	}
}
