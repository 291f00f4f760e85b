package renewal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/hcl/v2"
)

const second = time.Second

// A script answers each call with its next step, and goes on with the last.
type script struct {
	steps []renewFunc
	start time.Time

	mu    sync.Mutex
	calls []time.Duration
}

func (s *script) Renew(ctx context.Context, _ Request) (*Request, hcl.Diagnostics) {
	s.mu.Lock()
	step := s.steps[min(len(s.calls), len(s.steps)-1)]
	s.calls = append(s.calls, time.Since(s.start))
	s.mu.Unlock()
	return step(ctx)
}

// play starts a lease that is due after 4 s, and expires after ttl unless that is zero.
func play(t *testing.T, cfg Config, ttl time.Duration, steps ...renewFunc) (*Lease, *script) {
	s := &script{steps: steps, start: time.Now()}
	first := Request{RenewAt: s.start.Add(4 * second), Private: []byte("first")}
	if ttl != 0 {
		first.ExpiresAt = s.start.Add(ttl)
	}
	return NewSupervisor(cfg).Start(t.Context(), s, first), s
}

func (s *script) at(d time.Duration) []time.Duration {
	time.Sleep(d - time.Since(s.start))
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

func fails(context.Context) (*Request, hcl.Diagnostics) {
	return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "503"}}
}

func failsFinally(context.Context) (*Request, hcl.Diagnostics) {
	return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "403", Extra: &DiagnosticExtra{Final: true}}}
}

func hangs(ctx context.Context) (*Request, hcl.Diagnostics) {
	<-ctx.Done()
	return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: ctx.Err().Error()}}
}

// timesOut marks its error as an interruption, as a provider's does.
func timesOut(ctx context.Context) (*Request, hcl.Diagnostics) {
	<-ctx.Done()
	return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "No answer: " + context.Cause(ctx).Error(), Extra: &DiagnosticExtra{Kind: FaultTimeout}}}
}

// renews ignores its context, and after d gives a lease of an hour.
func renews(d time.Duration, private string) renewFunc {
	return func(context.Context) (*Request, hcl.Diagnostics) {
		time.Sleep(d)
		return &Request{ExpiresAt: time.Now().Add(time.Hour), Private: []byte(private)}, nil
	}
}

func wantStop(t *testing.T, l *Lease, live bool, want ...string) {
	t.Helper()
	if l.Live() != live {
		t.Errorf("live is %v", !live)
	}
	private, diags := l.Stop(t.Context())
	got := []string{string(private)}
	for _, d := range diags {
		got = append(got, fmt.Sprint(map[hcl.DiagnosticSeverity]string{hcl.DiagError: "error ", hcl.DiagWarning: "warning "}[d.Severity], d.Summary))
	}
	if !slices.Equal(got, want) {
		t.Errorf("Stop gave %q, want %q", got, want)
	}
}

func TestTimeEndsRetries(t *testing.T) {
	for ttl, end := range map[time.Duration]time.Duration{time.Hour: time.Hour, 0: 4*second + 5*time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			l, s := play(t, Config{}, ttl, fails)
			s.at(end - 1)
			if next, _ := l.Times(); !l.Live() || !next.After(time.Now()) {
				t.Errorf("live %v just before %v, with the next call at %v", l.Live(), end, next)
			}
			if calls := s.at(end + 100*time.Millisecond); l.Live() || calls[len(calls)-1] < end-second {
				t.Errorf("live %v after %v, with calls at %v", l.Live(), end, calls)
			}
			if _, diags := l.Stop(t.Context()); !diags.HasErrors() {
				t.Errorf("got %v", diags)
			}
		})
	}
}

func TestCapAndFinalEndRetries(t *testing.T) {
	for _, tc := range []struct {
		retries, calls int
		step           renewFunc
		want           string
	}{{-1, 1, fails, "error 503"}, {2, 3, fails, "error 503"}, {0, 1, failsFinally, "error 403"}} {
		synctest.Test(t, func(t *testing.T) {
			l, s := play(t, Config{Retries: tc.retries}, time.Hour, tc.step)
			if calls := s.at(time.Minute); len(calls) != tc.calls {
				t.Errorf("with Retries %d, calls at %v", tc.retries, calls)
			}
			wantStop(t, l, false, "first", tc.want)
		})
	}
}

func TestFailureOfALeaseThatLastedIsAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, s := play(t, Config{}, time.Hour, fails)
		s.at(time.Minute)
		wantStop(t, l, true, "first", "warning 503")
	})
}

func TestHungCallLeavesTimeForAnother(t *testing.T) {
	for name, tc := range map[string]struct {
		steps   []renewFunc
		private string
	}{
		"it heeds its context":         {[]renewFunc{hangs, renews(0, "second")}, "second"},
		"it says that it timed out":    {[]renewFunc{timesOut, renews(0, "second")}, "second"},
		"it succeeds after the retry":  {[]renewFunc{renews(20*second, "late"), renews(0, "second")}, "second"},
		"it succeeds during the retry": {[]renewFunc{renews(5500*time.Millisecond, "late"), hangs}, "late"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, s := play(t, Config{}, 12*second, tc.steps...)
				if calls := s.at(time.Minute); len(calls) != 2 || calls[1] < 8*second || calls[1] > 9*second {
					t.Errorf("calls at %v", calls)
				}
				wantStop(t, l, true, tc.private, "warning Renewal timed out")
			})
		})
	}
}

func TestTimeoutsFold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, s := play(t, Config{}, time.Minute, hangs)
		if calls := s.at(2 * time.Minute); len(calls) < 4 {
			t.Errorf("calls at %v", calls)
		}
		wantStop(t, l, false, "first", "error Renewal timed out", "error Lease expired")
	})
}

func TestSlowCallGetsWhatEarlierOnesNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, s := play(t, Config{}, time.Minute, func(ctx context.Context) (*Request, hcl.Diagnostics) {
			time.Sleep(3 * second)
			if ctx.Err() != nil {
				return fails(ctx)
			}
			return &Request{RenewAt: time.Now().Add(4 * second), ExpiresAt: time.Now().Add(8 * second)}, nil
		})
		s.at(time.Minute)
		wantStop(t, l, true, "first")
	})
}

func TestEqualRunsOnAFakeClockAreEqual(t *testing.T) {
	run := func(delay time.Duration) (calls []time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(delay)
			l, s := play(t, Config{}, 0, fails)
			calls = s.at(time.Minute)
			wantStop(t, l, true, "first", "warning 503")
		})
		return calls
	}
	if a, b, later := run(0), run(0), run(1); !slices.Equal(a, b) || slices.Equal(a, later) {
		t.Errorf("calls at %v and %v, and at %v for a later start", a, b, later)
	}
}

func TestLose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []EventKind
		l, s := play(t, Config{Notify: func(e Event) { events = append(events, e.Kind) }}, 0, fails)
		l.Lose(errors.New("the tunnel ended"))
		l.Lose(errors.New("again"))
		if calls := s.at(time.Minute); len(calls) > 0 || !slices.Equal(events, []EventKind{EventLost}) {
			t.Errorf("calls at %v, and events %v", calls, events)
		}
		wantStop(t, l, false, "first", "error Lease lost")
	})
}

// suspend keeps l's supervisor from acting until the given time.
func (s *script) suspend(l *Lease, until time.Duration) {
	sup := l.supervisor
	sup.mu.Lock()
	sup.alarm.Stop()
	sup.spare = true
	sup.mu.Unlock()
	s.at(until)
	sup.mu.Lock()
	sup.spare = false
	sup.mu.Unlock()
}

func TestOneRenewDecidesAfterASuspension(t *testing.T) {
	stale := func(context.Context) (*Request, hcl.Diagnostics) {
		next := &Request{RenewAt: time.Now().Add(4 * second), ExpiresAt: time.Now().Add(12 * second)}
		time.Sleep(time.Minute - 4*second + time.Millisecond)
		return next, nil
	}
	for name, tc := range map[string]struct {
		from  time.Duration
		steps []renewFunc
		calls int
		want  []string
	}{
		"renewed meanwhile": {second, []renewFunc{renews(second, "new")}, 1, []string{"new"}},
		"expired":           {second, []renewFunc{fails}, 1, []string{"first", "error 503", "error Lease expired"}},
		"call in flight":    {5 * second, []renewFunc{hangs, renews(second, "new")}, 2, []string{"new"}},
		"stale answer":      {5 * second, []renewFunc{stale, renews(second, "new")}, 2, []string{"new"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, s := play(t, Config{}, 12*second, tc.steps...)
				s.at(tc.from)
				s.suspend(l, time.Minute)
				if !l.Live() {
					t.Error("the lease is lost before Renew was asked")
				}
				if calls := s.at(2 * time.Minute); len(calls) != tc.calls {
					t.Errorf("calls at %v", calls)
				}
				wantStop(t, l, tc.want[0] == "new", tc.want...)
			})
		})
	}
}
