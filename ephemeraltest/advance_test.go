package ephemeraltest_test

import (
	"context"
	"crypto/sha256"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	et "github.com/tflease/tflease/ephemeraltest"
	"github.com/tflease/tflease/renewal"
)

func TestAdvanceIsExact(t *testing.T) {
	onEveryClock(t, func(t *testing.T, clk clock.Clock) {
		rec := et.NewRecorder(clk)
		tracker := ephemeral.NewResources(ephemeral.WithClock(clk))
		defer func() { noDiags(t, tracker.Close(t.Context())) }()
		// Each timer is set by the work of the one before.
		script := et.Script{RenewAfter: 59 * time.Second, Renew: []et.Step{{Delay: time.Second}}}
		for _, addr := range []addrs.AbsResourceInstance{address("a"), address("b")} {
			noDiags(t, tracker.RegisterInstance(t.Context(), addr, rec.Open(addr, script).Registration()))
		}
		for _, step := range []struct {
			by   time.Duration
			want int
		}{{time.Hour - 1, 2 * 59}, {0, 2 * 59}, {-time.Hour, 2 * 59}, {1, 2 * 60}} {
			et.Advance(clk, step.by)
			if got := strings.Count(rec.Timeline(), "renewed"); got != step.want {
				t.Errorf("after Advance(%v): %d renewals, want %d", step.by, got, step.want)
			}
		}
	})
}

// A Mock's own Add gives the work of a timer a millisecond, and this takes longer.
func TestAdvanceWaitsForSlowWork(t *testing.T) {
	clk, ticks := clock.NewMock(), make(chan time.Time, 10)
	var tick func()
	tick = func() {
		sha256.Sum256(make([]byte, 8<<20))
		ticks <- clk.Now()
		clk.AfterFunc(time.Minute, tick)
	}
	go tick()
	et.Advance(clk, 5*time.Minute)
	if len(ticks) != 6 {
		t.Fatalf("%d ticks, want 6", len(ticks))
	}
	for i := range int64(6) {
		if got := (<-ticks).Unix(); got != 60*i {
			t.Errorf("tick %d came after %d s", i, got)
		}
	}
}

// A remote is an instance whose Renew is served from the far end of real pipes.
type remote struct {
	ephemeral.ResourceInstance
	requests io.Writer
	answers  io.Reader
	next     chan *renewal.Request
}

func serveRemotely(t *testing.T, impl ephemeral.ResourceInstance, transit time.Duration) *remote {
	pipe := func() (io.Reader, io.Writer) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = w.Close(), r.Close() })
		return r, w
	}
	serverIn, clientOut := pipe()
	clientIn, serverOut := pipe()
	r := &remote{impl, clientOut, clientIn, make(chan *renewal.Request, 1)}
	go func() {
		for private := make([]byte, len("private-0")); ; {
			if _, err := io.ReadFull(serverIn, private); err != nil {
				return
			}
			time.Sleep(transit) // as another process would
			next, _ := impl.Renew(t.Context(), renewal.Request{Private: private})
			r.next <- next
			time.Sleep(transit)
			_, _ = serverOut.Write([]byte{0}) // fails only when the test is over
		}
	}()
	return r
}

func (r *remote) Renew(_ context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	_, _ = r.requests.Write(req.Private)
	if _, err := r.answers.Read([]byte{0}); err != nil {
		return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: err.Error()}}
	}
	return <-r.next, nil
}

func TestAdvanceWaitsForRealPipes(t *testing.T) {
	clk := clock.NewMock()
	go clk.Sleep(10 * time.Minute) // a job, which waits for the clock and serves no call
	rec, tracker := et.NewRecorder(clk), ephemeral.NewResources(ephemeral.WithClock(clk))
	reg := rec.Open(address("a"), et.Script{RenewAfter: 59 * time.Second, Renew: []et.Step{{Delay: time.Second}}}).Registration()
	reg.Impl = serveRemotely(t, reg.Impl, 5*time.Millisecond)
	noDiags(t, tracker.RegisterInstance(t.Context(), address("a"), reg))
	et.Advance(clk, 10*time.Minute)
	noDiags(t, rec.Shutdown(t.Context(), tracker.Close))
	if timeline := rec.Timeline(); strings.Count(timeline, "renewed") != 10 || !strings.Contains(timeline, "renewed, due at 10m59s") {
		t.Errorf("want a renewal at each of ten minutes:\n%s", timeline)
	}
}

// The test takes longer, in real time, than Advance waits for a call's I/O.
func TestAdvanceWaitsForTheAnswerToAnOldCall(t *testing.T) {
	clk := clock.NewMock()
	rec, tracker := et.NewRecorder(clk), ephemeral.NewResources(ephemeral.WithClock(clk))
	reg := rec.Open(address("a"), et.Script{RenewAfter: time.Minute, Renew: []et.Step{{Delay: time.Second, Final: true}}}).Registration()
	reg.Impl = serveRemotely(t, reg.Impl, 100*time.Millisecond)
	noDiags(t, tracker.RegisterInstance(t.Context(), address("a"), reg))
	et.Advance(clk, time.Minute)
	time.Sleep(2 * time.Second)
	et.Advance(clk, time.Hour)
	noDiags(t, rec.Shutdown(t.Context(), tracker.Close))
}

type hungClose struct{ ephemeral.ResourceInstance }

func (hungClose) Close(ctx context.Context, _ []byte) hcl.Diagnostics {
	<-ctx.Done()
	return nil
}

func TestAdvanceGoesOnPastACallThatHangs(t *testing.T) {
	clk := clock.NewMock()
	tracker := ephemeral.NewResources(ephemeral.WithClock(clk), ephemeral.WithCloseRetries(0))
	noDiags(t, tracker.RegisterInstance(t.Context(), address("a"), ephemeral.ResourceInstanceRegistration{Impl: hungClose{}}))
	diags := et.NewRecorder(clk).Shutdown(t.Context(), tracker.Close)
	if took := clk.Since(time.Unix(0, 0)); !diags.HasErrors() || took != 10*time.Second {
		t.Errorf("got %v after %v, want a timeout after 10s", diags, took)
	}
}

func TestAdvanceRefusesRealTime(t *testing.T) {
	defer func() {
		if text, _ := recover().(string); !strings.Contains(text, "needs a *clock.Mock") {
			t.Errorf("got the panic %q", text)
		}
	}()
	et.Advance(nil, time.Hour)
}
