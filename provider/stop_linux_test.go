package provider

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/host/proc"
	"github.com/tflease/tflease/internal/host/settings"
)

// stopLimit leaves each step of a Stop its slack. A stubborn provider takes a fifth of it.
const stopLimit = 8 * time.Second

// pids returns the providers and their children.
func (j journal) pids() []int { return j.entries().PIDs() }

// wantStopped stops the providers, and requires that on time they are gone,
// with no zombie, child or socket left.
func wantStopped(t *testing.T, fakes ...fake) {
	t.Helper()
	var providers []*Provider
	for _, f := range fakes {
		providers = append(providers, f.Provider)
	}
	start := time.Now()
	wantNone(t, StopAll(providers...))
	if took := time.Since(start); took > stopLimit {
		t.Errorf("stopping took %v", took)
	}
	for _, f := range fakes {
		for _, pid := range f.pids() {
			if syscall.Kill(pid, 0) == nil {
				t.Errorf("process %d is left", pid)
			}
		}
		if _, err := os.Stat(f.plugin.SocketDir()); err == nil {
			t.Error("the socket's folder is left")
		}
	}
}

// A stuckConn blocks in Close until the test ends.
type stuckConn struct {
	net.Conn
	until <-chan struct{}
}

func (c stuckConn) Close() error {
	<-c.until
	return c.Conn.Close()
}

type stuckWriter struct{ until <-chan struct{} }

func (w stuckWriter) Write(data []byte) (int, error) {
	<-w.until
	return len(data), nil
}

func TestStopWithStuckConnection(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol, WithStopTimeout(stopLimit), func(o *settings.Provider) {
			o.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				return stuckConn{conn, t.Context().Done()}, err
			}
		})
		must(grpc_health_v1.NewHealthClient(f.Conn()).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "plugin"}))
		wantStopped(t, f)
	})
}

func TestStopWithStuckLogger(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol, WithStopTimeout(stopLimit), WithLogger(slog.New(slog.NewTextHandler(stuckWriter{t.Context().Done()}, nil))))
		t.Cleanup(func() { // The logger is no longer stuck, and gets its backlog.
			eventually(t, "the backlog to be written", func() bool { return latch.Closed(f.output[0].done) })
		})
		wantNone(t, f.lease(t, "loud", `on_close = "flood"`).Impl.Close(t.Context(), nil))
		wantStopped(t, f)
	})
}

func TestStopManyStubbornProviders(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		// One after another, the six would take longer than the limit.
		var fakes []fake
		for range 3 {
			frozen := startFake(t, protocol, WithStopTimeout(stopLimit))
			must(0, syscall.Kill(frozen.pids()[0], syscall.SIGSTOP))
			fakes = append(fakes, frozen, startFake(t, protocol, WithStopTimeout(stopLimit), WithEnv("FAKE_PROVIDER_SHUTDOWN=ignore")))
		}
		wantStopped(t, fakes...)
	})
}

func TestStopFrozenWithLeaseOpen(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		f := startFake(t, protocol, WithStopTimeout(stopLimit), withSilence(12*time.Second), WithShutdownTimeout(2*stopLimit))
		f.lease(t, "cold", "portable = true\non_close = \"freeze\"")
		start := time.Now()
		wantError(t, f.Stop(), ephemeral.FaultTimeout, "ephemeral.fake_lease.cold")
		if took := time.Since(start); took < stopLimit/2 || took > stopLimit {
			t.Errorf("stopping took %v", took)
		}
		// The guardian gives up on the frozen process in time for a fresh one.
		<-f.life.Done()
		wantPrivates(t, f.journal, "closed", "cold", "private-0")
		wantStopped(t, f)
	})
}

func TestStopEndsOwnChildrenOnly(t *testing.T) {
	onUsualProtocol(t, func(t *testing.T, protocol int) {
		f, neighbour := startFake(t, protocol, WithStopTimeout(stopLimit)), startFake(t, protocol)
		for _, child := range []string{"child", "setsid_child", "bare_child"} {
			f.lease(t, child, fmt.Sprintf("on_open = %q", child))
		}
		for _, child := range []string{"child", "setsid_child"} {
			wantNone(t, neighbour.lease(t, child, fmt.Sprintf("on_open = %q", child)).Impl.Close(t.Context(), nil))
		}
		if len(f.pids()) != 4 {
			t.Fatalf("processes: %v", f.pids())
		}
		wantStopped(t, f)
		for _, pid := range neighbour.pids() {
			if !proc.Alive(pid) {
				t.Errorf("process %d of the other provider was killed", pid)
			}
		}

		// A crash that no call has seen is reported by Stop, and takes the children too.
		must(0, syscall.Kill(neighbour.entries()[0].PID, syscall.SIGKILL))
		<-neighbour.Done()
		wantError(t, neighbour.Stop(), ephemeral.FaultProvider, "Provider crashed", "signal: killed")
		wantStopped(t, neighbour)
	})
}

func TestProviderIsIsolated(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := startFake(t, 6, WithDir(dir), WithEnv("TF_LOG_SDK_PROTO_DATA_DIR="+dir))
	pid := f.pids()[0]
	about := fmt.Sprint("/proc/", pid)
	if got := must(os.Readlink(about + "/fd/0")); got != os.DevNull {
		t.Errorf("stdin is %s", got)
	}
	if got := must(os.Readlink(about + "/cwd")); got != dir {
		t.Errorf("the working directory is %s", got)
	}
	if got := must(syscall.Getpgid(pid)); got != pid {
		t.Errorf("it is in process group %d", got)
	}
	f.lease(t, "quiet", "")
	if files := must(os.ReadDir(dir)); len(files) > 0 {
		t.Errorf("it wrote its messages to disk: %v", files)
	}
	if env := string(must(os.ReadFile(about + "/environ"))); strings.Contains(env, "TFLEASE_GUARDIAN") || strings.Contains(env, "PRIVATE KEY") {
		t.Error("its environment has the guardian's variable, or a key")
	}
}
