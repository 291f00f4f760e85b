package provider

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

func (f fake) crash() {
	must(0, syscall.Kill(f.entries()[0].PID, syscall.SIGKILL))
	<-f.Done()
}

func TestFreshProcess(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startUnconfigured(t, protocol, WithFreshProcess(), WithStopTimeout(patience))
		wantNone(t, f.Configure(t.Context(), cty.ObjectVal(members{"label": cty.StringVal("alike")}), nil))
		login := f.lease(t, "login", "portable = true\nrenew { rotate = true }")
		mustPass(login.Impl.Renew(t.Context(), renewal.Request{}))
		inMemory := f.lease(t, "in_memory", "")
		f.lease(t, "left", "portable = true")
		f.crash()

		_, diags := login.Impl.Renew(t.Context(), renewal.Request{})
		wantError(t, diags, ephemeral.FaultProvider, "Provider crashed")
		if diags := login.Impl.Close(t.Context(), nil); len(diags) != 1 || diags.HasErrors() || diags[0].Summary != "Closed through a fresh process" {
			t.Errorf("Close returned %s", render(diags))
		}
		wantPrivates(t, f.journal, "closed", "login", "private-1")
		wantError(t, inMemory.Impl.Close(t.Context(), nil)[:1], ephemeral.FaultProvider, "No such lease")

		diags = f.Stop()
		if len(diags) != 2 || !strings.Contains(diags[0].Detail, "ephemeral.fake_lease.left: ") {
			t.Fatalf("Stop returned %s", render(diags))
		}
		wantError(t, diags[1:], ephemeral.FaultProvider, "Provider crashed", "signal: killed")
		wantStopped(t, f)

		// One fresh process did for all, and none starts after Stop.
		wantError(t, inMemory.Impl.Close(t.Context(), nil), ephemeral.FaultProvider, "Provider crashed")
		if got := f.entries().Names("configure"); !slices.Equal(got, []string{"alike", "alike"}) {
			t.Errorf("configured %q", got)
		}
	})
}

func TestFreshProcessCannotStart(t *testing.T) {
	t.Parallel()
	binary, j := filepath.Join(t.TempDir(), "terraform-provider-fake"), newJournal(t)
	must(0, os.Symlink(self, binary))
	f := fake{mustPass(Start(t.Context(), binary, fakeEnv(6, j), WithFreshProcess())), j}
	defer func() { _ = f.Stop() }()
	wantNone(t, f.Configure(t.Context(), cty.NilVal, nil))
	reg := f.lease(t, "db", "portable = true")
	f.crash()

	must(0, os.Remove(binary))
	wantError(t, reg.Impl.Close(t.Context(), nil), ephemeral.FaultProvider, "Cannot close through a fresh process", "no such file")

	// A retry gets another, even if the folder for its socket is gone.
	must(0, os.Symlink(self, binary))
	must(0, os.RemoveAll(f.plugin.SocketDir()))
	eventually(t, "a Close to succeed", func() bool { return !reg.Impl.Close(t.Context(), nil).HasErrors() })
	wantPrivates(t, j, "closed", "db", "private-0")
}

func TestBackgroundClose(t *testing.T) {
	t.Parallel()
	f := startFake(t, 6, WithBackgroundClose(), WithOpenGrace(time.Millisecond))
	// The provider answers once it has been continued.
	pid := f.pids()[0]
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); strings.Contains(string(status), "(stopped)") {
				return
			}
		}
	}()
	_, diags := f.try(ctx, "late", `on_open = "freeze"`)
	wantError(t, diags, ephemeral.FaultTimeout, "within the call timeout of 5m0s")
	wantNone(t, f.Stop())

	must(0, syscall.Kill(pid, syscall.SIGCONT))
	<-f.life.Done()
	wantPrivates(t, f.journal, "closed", "late", "private-0")
	wantStopped(t, f)
}
