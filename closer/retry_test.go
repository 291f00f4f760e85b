package closer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/hcl/v2"
)

const (
	ms      = time.Millisecond
	latency = 100 * ms
)

var errBusy = errors.New("busy")

// A probe is a Closer that records its calls, and what it is told.
type probe struct {
	answer func(ctx context.Context, call int) error // call counts from 1
	start  time.Time

	mu       sync.Mutex
	calls    []time.Duration
	retrying []error
	prepared int
	results  []error
	ended    time.Duration
}

func (p *probe) Prepare(func(<-chan struct{})) { p.prepared++ }
func (p *probe) Retrying(err error)            { p.retrying = append(p.retrying, err) }
func (p *probe) Finish(err error)              { p.results, p.ended = append(p.results, err), time.Since(p.start) }

func (p *probe) Close(ctx context.Context) error {
	p.mu.Lock()
	p.calls = append(p.calls, time.Since(p.start))
	call := len(p.calls)
	p.mu.Unlock()
	return p.answer(ctx, call)
}

// A fleet is the tasks of a test.
type fleet []Task[int]

func (f *fleet) add(n int, backend string, answer func(context.Context, int) error) (added []*probe) {
	for range n {
		p := &probe{answer: answer, start: time.Now()}
		*f, added = append(*f, Task[int]{Key: len(*f), Backend: backend, Closer: p}), append(added, p)
	}
	return added
}

// run returns how long Run took, and how many tasks it reports.
func (f *fleet) run(t *testing.T, cfg Config) (took time.Duration, failures int) {
	start := time.Now()
	if err := Run(t.Context(), cfg, *f); err != nil {
		failures = len(err.(interface{ Unwrap() []error }).Unwrap())
	}
	took = time.Since(start)
	time.Sleep(time.Hour) // for the abandoned calls
	for _, task := range *f {
		p := task.Closer.(*probe)
		p.mu.Lock()
		if p.prepared != 1 || len(p.results) != 1 || len(p.retrying) != len(p.calls)-1 {
			t.Fatalf("%d calls came with %d Prepare, %d Retrying and %d Finish", len(p.calls), p.prepared, len(p.retrying), len(p.results))
		}
		p.mu.Unlock()
	}
	return took, failures
}

func lastEnd(probes []*probe) (last time.Duration) {
	for _, p := range probes {
		last = max(last, p.ended)
	}
	return last
}

func healthy(context.Context, int) error       { time.Sleep(latency); return nil }
func denied(context.Context, int) error        { time.Sleep(latency); return errBusy }
func hanging(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }

func failsFirst(_ context.Context, call int) error {
	time.Sleep(latency)
	if call == 1 {
		return errBusy
	}
	return nil
}

// throttling refuses calls beyond its capacity, which takes it the given time.
func throttling(capacity int, refusal time.Duration) func(context.Context, int) error {
	places := make(chan struct{}, capacity)
	return func(context.Context, int) error {
		select {
		case places <- struct{}{}:
			time.Sleep(latency)
			<-places
			return nil
		default:
			time.Sleep(refusal)
			return errBusy
		}
	}
}

// queueing works on one call at a time. If it is dogged, it also works on
// those whose caller has gone.
func queueing(dogged bool) func(context.Context, int) error {
	places := make(chan struct{}, 1)
	return func(ctx context.Context, _ int) error {
		done := make(chan struct{})
		go func() {
			places <- struct{}{}
			if dogged || ctx.Err() == nil {
				time.Sleep(latency)
				close(done)
			}
			<-places
		}()
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A cap of one retry is enough too, because failures from overload do not count.
func TestBusyBackEndGetsEveryClose(t *testing.T) {
	type answer = func(context.Context, int) error
	for _, tc := range []struct {
		name    string
		leases  int
		backend func() answer
		within  time.Duration
	}{
		{"429 beyond 12", 50, func() answer { return throttling(12, 0) }, 3 * time.Second},
		{"slow 429 beyond 12", 50, func() answer { return throttling(12, latency) }, 3 * time.Second},
		{"429 beyond 12", 2000, func() answer { return throttling(12, ms) }, 25 * time.Second},
		{"429 beyond 1", 150, func() answer { return throttling(1, 0) }, 20 * time.Second},
		{"queue", 150, func() answer { return queueing(false) }, 16 * time.Second},
		{"queue", 250, func() answer { return queueing(false) }, 30 * time.Second},
		{"queue that finishes abandoned calls", 150, func() answer { return queueing(true) }, 21 * time.Second},
		{"queue that finishes abandoned calls", 190, func() answer { return queueing(true) }, 29 * time.Second},
		{"first call fails", 50, func() answer { return failsFirst }, time.Second},
		{"first call fails", 3000, func() answer { return failsFirst }, 6 * time.Second},
	} {
		t.Run(fmt.Sprint(tc.name, "/", tc.leases), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var once fleet
				once.add(tc.leases, "", tc.backend())
				if _, failures := once.run(t, Config{Retries: -1}); failures == 0 {
					t.Error("the back end is no trouble even without retries")
				}
				for _, cfg := range []Config{{}, {Retries: 1}} {
					var f fleet
					f.add(tc.leases, "", tc.backend())
					took, failures := f.run(t, cfg)
					t.Log(took)
					if failures > 0 || took > tc.within {
						t.Errorf("with Retries %d, %d are left open after %v, want none within %v", cfg.Retries, failures, took, tc.within)
					}
				}
			})
		})
	}
}

func TestWhatIsRetried(t *testing.T) {
	always := func(err error) func(context.Context, int) error {
		return func(context.Context, int) error { return err }
	}
	warning := hcl.Diagnostics{{Severity: hcl.DiagWarning}}
	for name, tc := range map[string]struct {
		answer func(context.Context, int) error
		calls  []time.Duration
	}{
		"error":        {always(errBusy), []time.Duration{0, 250 * ms, 750 * ms, 1750 * ms, 3750 * ms, 5750 * ms}},
		"timeout":      {hanging, []time.Duration{0, 10250 * ms, 20750 * ms}},
		"final":        {always(fmt.Errorf("denied: %w", ErrFinal)), []time.Duration{0}},
		"warning":      {always(warning), []time.Duration{0}},
		"caught panic": {always(fmt.Errorf("caught: %w", ErrPanic)), []time.Duration{0}},
		"panic":        {func(context.Context, int) error { panic("boom") }, []time.Duration{0}},
		"Goexit":       {func(context.Context, int) error { runtime.Goexit(); return nil }, []time.Duration{0}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var f fleet
				p := f.add(1, "", tc.answer)[0]
				if took, failures := f.run(t, Config{Retries: 5}); failures != 1 || took > 30*time.Second || !slices.Equal(p.calls, tc.calls) {
					t.Errorf("calls at %v, want %v; %d errors after %v", p.calls, tc.calls, failures, took)
				}
			})
		})
	}
}

type calledOnce struct{ *probe }

func (calledOnce) Once() bool { return true }

func TestOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fleet
		p := f.add(1, "", hanging)[0]
		err := Run(t.Context(), Config{}, []Task[int]{{Closer: calledOnce{p}}})
		if !errors.Is(err, ErrTimeout) || p.ended != 10*time.Second || len(p.retrying) > 0 {
			t.Errorf("%v after %v and %d retries", err, p.ended, len(p.retrying))
		}
	})
}

func TestDependencyStaysOpenDuringRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fleet
		tunnel, login := f.add(1, "ssh", healthy)[0], f.add(1, "vault", failsFirst)[0]
		f[1].DependsOn = []int{0}
		if _, failures := f.run(t, Config{}); failures > 0 || tunnel.calls[0] != 450*ms || !errors.Is(login.retrying[0], errBusy) {
			t.Errorf("%d errors, the tunnel is closed at %v, and the login heard %v", failures, tunnel.calls, login.retrying)
		}
	})
}

func TestBadLeaseNeitherSpinsNorSlowsOthers(t *testing.T) {
	for name, answer := range map[string]func(context.Context, int) error{"denied": denied, "hanging": hanging} {
		for _, limit := range []int{2, 256} {
			t.Run(fmt.Sprint(name, "/", limit), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var ends [2]time.Duration
					for i, retries := range []int{-1, 3} {
						var f fleet
						bad, good := f.add(1, "", answer)[0], f.add(4*limit-1, "", healthy)
						if _, failures := f.run(t, Config{Retries: retries, Limit: limit}); failures != 1 || len(bad.calls) > 6 {
							t.Errorf("%d errors, and the bad lease is called at %v", failures, bad.calls)
						}
						ends[i] = lastEnd(good)
					}
					if ends[0] != ends[1] {
						t.Errorf("the healthy leases take %v, and %v without retries", ends[1], ends[0])
					}
				})
			})
		}
	}
}

func TestManyBadLeasesDoNotBuryHealthyOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fleet
		f.add(600, "", denied)
		good := f.add(600, "", healthy)
		if took, failures := f.run(t, Config{}); failures != 600 || took > 30*time.Second || lastEnd(good) > 2*time.Second {
			t.Errorf("%d errors after %v, and the healthy leases take %v", failures, took, lastEnd(good))
		}
	})
}

func TestTroubledBackEndStarvesNoOther(t *testing.T) {
	for name, answer := range map[string]func(context.Context, int) error{"denied": denied, "hanging": hanging} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var f fleet
				f.add(600, "troubled", answer)
				good := f.add(600, "healthy", healthy)
				if _, failures := f.run(t, Config{}); failures != 600 || lastEnd(good) > 5*latency {
					t.Errorf("%d errors, and the healthy back end takes %v", failures, lastEnd(good))
				}
			})
		})
	}
}

func TestFailuresNarrowAndSuccessesWiden(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fleet
		probes := f.add(64, "", downUntil(400*ms, latency))
		f.run(t, Config{})
		starts := map[time.Duration]int{}
		for _, p := range probes {
			for _, at := range p.calls {
				starts[at]++
			}
		}
		want := map[time.Duration]int{0: 64, 350 * ms: 32, 451 * ms: 16, 552 * ms: 16, 950 * ms: 32}
		if !maps.Equal(starts, want) {
			t.Errorf("calls start at %v, want %v", starts, want)
		}
	})
}

// downUntil refuses the calls that start before the given time, which takes it as long as refusal.
func downUntil(end, refusal time.Duration) func(context.Context, int) error {
	start := time.Now()
	return func(ctx context.Context, call int) error {
		if time.Since(start) >= end {
			return healthy(ctx, call)
		}
		time.Sleep(refusal)
		return errBusy
	}
}

func TestOutageIsOutlasted(t *testing.T) {
	for _, leases := range []int{1, 50, 2000} {
		for _, refusal := range []time.Duration{0, latency, time.Minute} {
			synctest.Test(t, func(t *testing.T) {
				var f fleet
				f.add(leases, "", downUntil(8*time.Second, refusal))
				if took, failures := f.run(t, Config{}); failures > 0 || took > 13*time.Second {
					t.Errorf("with refusals of %v, %d of %d are left open after %v", refusal, failures, leases, took)
				}
			})
		}
	}
}

func TestOnlyTheBoundEndsRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fleet
		p := f.add(1, "", denied)[0]
		if took, failures := f.run(t, Config{}); failures != 1 || took < 28*time.Second || took > 30*time.Second || len(p.calls) > 18 {
			t.Errorf("%d errors after %v, and calls at %v", failures, took, p.calls)
		}
	})
}

// The one place is held by hanging calls until order gives way.
func TestFirstCallsAreNotLostToRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fleet
		probes := f.add(20, "", hanging)
		if took, failures := f.run(t, Config{Limit: 1}); failures != 20 || took != 30*time.Second {
			t.Errorf("%d errors after %v", failures, took)
		}
		for _, p := range probes {
			if p.calls[0] > 19*time.Second || len(p.calls) > 1 && p.calls[1] < 19*time.Second || !errors.Is(p.results[0], ErrTimeout) {
				t.Errorf("calls at %v end in %v", p.calls, p.results[0])
			}
		}
	})
}
