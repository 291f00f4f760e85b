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
	"google.golang.org/grpc/codes"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/settings"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/renewal"
)

func (f fake) crash() {
	must(0, syscall.Kill(f.entries()[0].PID, syscall.SIGKILL))
	<-f.Done()
}

func TestFreshProcess(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startUnconfigured(t, protocol, WithStopTimeout(patience), WithCloseRetries(0))
		wantNone(t, f.Configure(t.Context(), cty.ObjectVal(members{"label": cty.StringVal("alike")}), nil))
		login := f.lease(t, "login", "portable = true\nrenew_after = \"1h\"\nrenew { rotate = true }")
		mustPass(login.Impl.Renew(t.Context(), renewal.Request{}))
		tunnel := f.lease(t, "tunnel", "")
		f.lease(t, "left", "portable = true")
		if login.Alive != nil || tunnel.Alive.Err() != nil {
			t.Fatal("the wrong lease depends on the process")
		}
		f.crash()

		if cause := context.Cause(tunnel.Alive); cause == nil || !strings.Contains(cause.Error(), "signal: killed") {
			t.Errorf("the tunnel was lost with %v", cause)
		}
		if next := mustPass(login.Impl.Renew(t.Context(), renewal.Request{})); next.RenewAt.IsZero() {
			t.Error("the fresh process asked for no renewal")
		}
		wantNone(t, login.Impl.Close(t.Context(), nil)) // The fresh process has shown that it knows the lease.
		wantPrivates(t, f.journal, "closed", "login", "private-1")
		wantError(t, tunnel.Impl.Close(t.Context(), nil)[:1], ephemeral.FaultProvider, "No such lease")
		if later := f.lease(t, "later", ""); later.Alive.Err() != nil {
			t.Error("a later lease is lost too")
		}

		diags := f.Stop()
		if len(diags) != 2 || diags[0].Summary != "Closed through a fresh process" || !strings.Contains(diags[0].Detail, "ephemeral.fake_lease.left: ") {
			t.Fatalf("Stop returned %s", render(diags))
		}
		wantError(t, diags[1:], ephemeral.FaultProvider, "Provider crashed", "signal: killed")
		wantStopped(t, f)

		// One fresh process did for all, and none starts after Stop.
		wantError(t, tunnel.Impl.Close(t.Context(), nil), ephemeral.FaultMisuse, "Provider is stopped")
		if got := f.entries().Names("configure"); !slices.Equal(got, []string{"alike", "alike"}) {
			t.Errorf("configured %q", got)
		}
	})
}

func TestFreshProcessesArePaced(t *testing.T) {
	t.Parallel()
	f := startFake(t, 6)
	start := time.Now()
	for range 4 {
		_, diags := f.try(t.Context(), "bomb", `on_open = "exit"`)
		wantError(t, diags, ephemeral.FaultProvider, "exit status 3")
	}
	// The first restart does not wait.
	if least := pacing.Brisk.Wait(1) + pacing.Brisk.Wait(2); time.Since(start) < least {
		t.Errorf("three restarts took less than %v", least)
	}
}

func withSilence(d time.Duration) Option { return func(o *settings.Provider) { o.Limits.Silence = d } }

func TestSilenceIsDeath(t *testing.T) {
	t.Parallel()
	const silence = 3 * time.Second
	s := stubs{startFake(t, 6, withSilence(silence), WithStopTimeout(patience))}
	login := s.lease(t, "login", "portable = true")
	if err := s.read(t.Context(), (silence + time.Second).String()); err != nil {
		t.Fatalf("a slow call failed: %v", err)
	}
	must(0, syscall.Kill(s.pids()[0], syscall.SIGSTOP))
	wantStatus(t, s.read(t.Context(), "1h"), codes.Unavailable, "answered no health check for 3s")
	mustPass(0, login.Impl.Close(t.Context(), nil))
	wantPrivates(t, s.journal, "closed", "login", "private-0")
}

// The provider has not been silent for long enough to count as dead, and the tracker has used up the time.
func TestStopClosesPastAFrozenProcess(t *testing.T) {
	t.Parallel()
	tracker := ephemeral.NewResources(ephemeral.WithShutdownTimeout(8 * time.Second))
	f := startFake(t, 6, WithLimits(tracker.Limits()), withSilence(12*time.Second), WithStopTimeout(patience))
	req := leaseRequest(f.Provider, "db", "portable = true\non_close = \"freeze\"")
	wantNone(t, tracker.RegisterInstance(t.Context(), req.Addr, mustPass(f.Open(t.Context(), req))))
	if diags := tracker.Close(t.Context()); !diags.HasErrors() {
		t.Fatalf("Close returned %s", render(diags))
	}
	if said := render(f.Stop()); !strings.Contains(said, "closed in the end") || !strings.Contains(said, "no health check") {
		t.Errorf("Stop returned %s", said)
	}
	wantPrivates(t, f.journal, "closed", "db", "private-0")
}

func TestStopProviderIsBounded(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol, WithStopTimeout(time.Second))
		id := proc.Identify(f.pids()[0])
		id.Signal(syscall.SIGSTOP)
		eventually(t, "the provider to freeze", id.Suspended)
		start := time.Now()
		wantStatus(t, f.Conn().Invoke(t.Context(), wire.Interrupt.Path(protocol), &wire.Empty{}, &wire.Empty{}), codes.DeadlineExceeded)
		took := time.Since(start)
		t.Log("it failed after", took)
		if took < time.Second || took > 4*time.Second { // less than the default
			t.Fail()
		}
	})
}

func TestFreshProcessCannotStart(t *testing.T) {
	t.Parallel()
	binary, j := filepath.Join(t.TempDir(), "terraform-provider-fake"), newJournal(t)
	must(0, os.Symlink(self, binary))
	f := fake{mustPass(Start(t.Context(), binary, fakeEnv(6, j))), j}
	defer func() { _ = f.Stop() }()
	wantNone(t, f.Configure(t.Context(), cty.NilVal, nil))
	reg := f.lease(t, "db", "portable = true")
	f.crash()

	must(0, os.Remove(binary))
	wantError(t, reg.Impl.Close(t.Context(), nil), ephemeral.FaultProvider, "Cannot restart provider", "no such file")

	// A retry gets another, even if the folder for its socket is gone.
	must(0, os.Symlink(self, binary))
	must(0, os.RemoveAll(f.plugin.SocketDir()))
	eventually(t, "a Close to succeed", func() bool { return !reg.Impl.Close(t.Context(), nil).HasErrors() })
	wantPrivates(t, j, "closed", "db", "private-0")
}

func TestBackgroundClose(t *testing.T) {
	t.Parallel()
	f := startFake(t, 6, WithOpenGrace(time.Millisecond))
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
	wantError(t, diags, ephemeral.FaultTimeout, "may yet open")
	wantNone(t, f.Stop())

	must(0, syscall.Kill(pid, syscall.SIGCONT))
	<-f.life.Done()
	wantPrivates(t, f.journal, "closed", "late", "private-0")
	wantStopped(t, f)
}
