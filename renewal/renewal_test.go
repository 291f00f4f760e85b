package renewal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"
	"go.uber.org/goleak"
)

// The tracker's tests cover the contract. These cover what only a direct user can reach.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type renewFunc func(context.Context) (*Request, hcl.Diagnostics)

func (f renewFunc) Renew(ctx context.Context, _ Request) (*Request, hcl.Diagnostics) { return f(ctx) }

func TestStopWaitsAsLongAsItsContext(t *testing.T) {
	for grace, want := range map[time.Duration]string{time.Second: "old", time.Minute: "new"} {
		synctest.Test(t, func(t *testing.T) {
			lease := NewSupervisor(Config{}).Start(t.Context(), renewFunc(func(context.Context) (*Request, hcl.Diagnostics) {
				time.Sleep(2 * time.Second)
				return &Request{RenewAt: time.Now(), Private: []byte("new")}, hcl.Diagnostics{nil, {Severity: hcl.DiagWarning, Summary: "Odd"}}
			}), Request{RenewAt: time.Now(), Private: []byte("old")})
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), grace)
			defer cancel()
			start := time.Now()
			private, diags := lease.Stop(ctx)
			warning := map[string]string{"old": "Renewal still running at close", "new": "Odd"}[want]
			if string(private) != want || len(diags) != 1 || diags.HasErrors() || diags[0].Summary != warning || time.Since(start) != min(grace, 2*time.Second) || lease.Live() {
				t.Errorf("after %v: %s, %v", time.Since(start), private, diags)
			}
			time.Sleep(time.Hour)
			if private, diags := lease.Stop(ctx); string(private) != want || diags != nil {
				t.Errorf("a second Stop gave %s, %v", private, diags)
			}
		})
	}
}

func TestPrintedContextShowsNothingOfTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var printed string
		lease := NewSupervisor(Config{}).Start(t.Context(), renewFunc(func(ctx context.Context) (*Request, hcl.Diagnostics) {
			printed = fmt.Sprintf("%s %+v", ctx, ctx)
			return nil, nil
		}), Request{RenewAt: time.Now(), Private: []byte("secret")})
		synctest.Wait()
		if _, diags := lease.Stop(t.Context()); diags != nil || strings.Contains(printed, "secret") || strings.Contains(printed, "115 101 99") {
			t.Errorf("the context prints as %s: %v", printed, diags)
		}
	})
}

func TestExtremeTimesDoNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		s := NewSupervisor(Config{Timeout: math.MaxInt64, MinInterval: math.MaxInt64})
		r := renewFunc(func(context.Context) (*Request, hcl.Diagnostics) {
			calls++
			return &Request{RenewAt: time.Now()}, nil
		})
		time.Sleep(time.Second)
		far := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
		leases := []*Lease{
			s.Start(t.Context(), r, Request{RenewAt: far, ExpiresAt: far}),
			s.Start(t.Context(), r, Request{RenewAt: time.Time{}.Add(1)}),
		}
		time.Sleep(time.Hour)
		for _, l := range leases {
			live := l.Live()
			if _, diags := l.Stop(t.Context()); !live || diags != nil || calls != 1 {
				t.Errorf("live %v after %d calls: %v", live, calls, diags)
			}
		}
	})
}

// A real clock's running time stands still in a sleep, which no fake time.Time can show.
func TestSleepRequeuesByTheWallClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		s := NewSupervisor(Config{})
		l := s.Start(t.Context(), renewFunc(func(context.Context) (*Request, hcl.Diagnostics) {
			calls++
			return nil, nil
		}), Request{RenewAt: time.Now().Add(time.Second)})
		// As things would stand had the lease been queued eight hours before a sleep of eight hours.
		s.mu.Lock()
		s.origin = s.origin.Add(-8 * time.Hour)
		s.queue.Set(&l.queued, 8*time.Hour)
		s.mu.Unlock()
		time.Sleep(time.Minute)
		if _, diags := l.Stop(t.Context()); calls != 1 || diags != nil {
			t.Errorf("%d calls: %v", calls, diags)
		}
	})
}

// Holding the lock keeps a call that has returned from saying so, as a loaded machine may.
func TestReturnBeatsTimeout(t *testing.T) {
	mock, entered, proceed := clock.NewMock(), make(chan struct{}), make(chan struct{})
	s := NewSupervisor(Config{Clock: mock})
	l := s.Start(t.Context(), renewFunc(func(context.Context) (*Request, hcl.Diagnostics) {
		close(entered)
		<-proceed
		return nil, nil
	}), Request{RenewAt: mock.Now()})
	<-entered
	s.mu.Lock()
	for close(proceed); !l.call.ended.Load(); {
		runtime.Gosched()
	}
	mock.Add(time.Hour)
	s.work()
	live := l.Live()
	if _, diags := l.Stop(t.Context()); !live || diags != nil {
		t.Errorf("live %v: %v", live, diags)
	}
}

// A worker may be held up between deciding on a call and making it, or reporting it.
func TestStopOvertakesAWorker(t *testing.T) {
	for _, madeFirst := range []bool{false, true} {
		calls := 0
		s := NewSupervisor(Config{})
		s.spare = true // this test is the only worker
		l := s.Start(t.Context(), renewFunc(func(context.Context) (*Request, hcl.Diagnostics) {
			calls++
			return &Request{Private: []byte("new")}, nil
		}), Request{RenewAt: time.Unix(0, 0)})
		c := s.nextCall(s.now())
		if madeFirst {
			c.run(nil)
		}
		noGrace, cancel := context.WithCancel(t.Context())
		cancel()
		private, _ := l.Stop(noGrace)
		if !madeFirst {
			c.run(nil)
		}
		if (calls == 1) != madeFirst || (string(private) == "new") != madeFirst {
			t.Errorf("made first %v: %d calls, private data %q", madeFirst, calls, private)
		}
	}
}

func TestCallContext(t *testing.T) {
	type key struct{}
	for _, looks := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var kept context.Context
			parent, cancel := context.WithTimeout(context.WithValue(t.Context(), key{}, "kept"), time.Hour)
			defer cancel()
			l := NewSupervisor(Config{}).Start(parent, renewFunc(func(ctx context.Context) (*Request, hcl.Diagnostics) {
				kept = ctx
				if looks && ctx.Err() != nil {
					t.Error("the context ended before its call")
				}
				return nil, nil
			}), Request{RenewAt: time.Now()})
			synctest.Wait()
			<-kept.Done()
			_, hasDeadline := kept.Deadline()
			if _, diags := l.Stop(parent); diags != nil || hasDeadline || kept.Value(key{}) != "kept" || !errors.Is(context.Cause(kept), context.Canceled) {
				t.Errorf("after the call: %v, %v, %v, %v", diags, hasDeadline, kept.Value(key{}), context.Cause(kept))
			}
		})
	}
}
