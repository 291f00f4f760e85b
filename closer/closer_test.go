package closer

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"go.uber.org/goleak"
)

// The tracker's tests cover the contract. These cover what only a direct user can reach.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestErrorsNameTheirTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own := errors.New("own")
		err := Run(t.Context(), Config{}, []Task[string]{
			{Key: "slow", Closer: Func(func(ctx context.Context) error { <-ctx.Done(); return nil })},
			{Key: "crashing", Closer: Func(func(context.Context) error { panic("boom") })},
			{Key: "nothing"},
			{Key: "failing", Closer: Func(func(context.Context) error { return own })},
		})
		errs := err.(interface{ Unwrap() []error }).Unwrap()
		if len(errs) != 3 {
			t.Fatal(err)
		}
		for i, want := range []Error[string]{{"slow", ErrTimeout}, {"crashing", ErrPanic}, {"failing", own}} {
			if got, _ := errors.AsType[*Error[string]](errs[i]); got.Key != want.Key || !errors.Is(got, want.Err) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	})
}

func TestAwaitIsBoundedAndTakesNoPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var at [2]time.Duration
		note := func(i int) Func { return func(context.Context) error { at[i] = time.Since(start); return nil } }
		err := Run(t.Context(), Config{Limit: 1}, []Task[int]{
			{Key: 9, DependsOn: []int{1}, Await: make(chan struct{})}, {Key: 0, Closer: note(0)}, {Key: 1, Closer: note(1)},
		})
		if err != nil || at != [2]time.Duration{0, 19 * time.Second} || time.Since(start) != 30*time.Second {
			t.Errorf("calls at %v, and %v after %v", at, err, time.Since(start))
		}
	})
}

func TestCloserFollowsItsAwait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fleet
		probes, soon := f.add(2, "", healthy), make(chan struct{})
		f[0].Await, f[1].Await = soon, make(chan struct{})
		time.AfterFunc(time.Second, func() { close(soon) })
		if _, failures := f.run(t, Config{}); failures > 0 || probes[0].calls[0] != time.Second || probes[1].calls[0] != 19*time.Second {
			t.Errorf("%d errors, and calls at %v and %v", failures, probes[0].calls, probes[1].calls)
		}
	})
}

func TestExtremeTimeoutsSkipNothing(t *testing.T) {
	for _, d := range []time.Duration{1, math.MaxInt64} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int32
			task := Task[int]{Closer: Func(func(context.Context) error { calls.Add(1); time.Sleep(time.Second); return nil })}
			err := Run(t.Context(), Config{CallTimeout: d, Timeout: d, Grace: d, Limit: 2}, slices.Repeat([]Task[int]{task}, 10))
			time.Sleep(time.Second)
			if calls.Load() != 10 || errors.Is(err, ErrTimeout) != (d == 1) {
				t.Errorf("timeouts of %v: %d calls, %v", d, calls.Load(), err)
			}
		})
	}
}

func takeOne(o *order) (task int) {
	task, o.ready = o.ready[0], o.ready[1:]
	return task
}

// The naive rule: a task waits for each task that depends on its key, unless
// its key leads back to that task's.
func TestOrderAgainstReachability(t *testing.T) {
	const keys = 8
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		tasks := make([]Task[int], 1+random.IntN(12))
		var reaches [keys][keys]bool
		for i := range tasks {
			tasks[i].Key = random.IntN(keys)
			for range random.IntN(3) {
				tasks[i].DependsOn = append(tasks[i].DependsOn, random.IntN(keys))
			}
			tasks[i].DependsOn = slices.Repeat(tasks[i].DependsOn, 1+random.IntN(2))
			if random.IntN(3) == 0 {
				tasks[i].DependsOn = tasks[random.IntN(i+1)].DependsOn
			}
			for _, to := range tasks[i].DependsOn {
				reaches[tasks[i].Key][to] = true
			}
		}
		for n := range keys * keys * keys {
			via, from, to := n/keys/keys, n/keys%keys, n%keys
			reaches[from][to] = reaches[from][to] || reaches[from][via] && reaches[via][to]
		}
		o, ended := newOrder(tasks), make([]bool, len(tasks))
		for range tasks {
			for i, task := range tasks {
				want := !ended[i]
				for j, other := range tasks {
					want = want && (ended[j] || !slices.Contains(other.DependsOn, task.Key) || reaches[task.Key][other.Key])
				}
				if slices.Contains(o.ready, i) != want {
					t.Fatalf("in %v with %v ended, %v are ready", tasks, ended, o.ready)
				}
			}
			task := takeOne(o)
			o.ended(task)
			ended[task] = true
		}
	}
}

// As after a suspension, the deadline comes before anything else has been noticed.
func TestCallsAreMadeEvenAfterTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		hang := Func(func(ctx context.Context) error { calls.Add(1); <-ctx.Done(); return nil })
		b := batchOf(t, Config{Limit: 1}, hang, 50)
		start := time.Now()
		go func() {
			synctest.Wait()
			b.enter(overdue)
		}()
		errs := b.run(func() *order { return newOrder(make([]Task[int], 50)) })
		time.Sleep(time.Nanosecond)
		if calls.Load() != 50 || !errors.Is(errs[49], ErrTimeout) || time.Since(start) != 1 {
			t.Errorf("%d calls in %v: %v", calls.Load(), time.Since(start), errs[49])
		}
	})
}

func batchOf(t *testing.T, cfg Config, c Closer, tasks int) *batch {
	return newBatch(t.Context(), cfg.withDefaults(), tasks, func(int) job { return job{closer: c} })
}

// Holding the lock keeps a call that has returned from saying so, as a loaded machine may.
func TestReturnBeatsTimeout(t *testing.T) {
	mock, entered, proceed := clock.NewMock(), make(chan struct{}), make(chan struct{})
	var callCtx context.Context
	b := batchOf(t, Config{Clock: mock, Retries: -1}, Func(func(ctx context.Context) error {
		callCtx = ctx
		close(entered)
		<-proceed
		return nil
	}), 1)
	go func() {
		<-entered
		b.mu.Lock()
		defer b.mu.Unlock()
		close(proceed)
		<-callCtx.Done()
		mock.Add(15 * time.Second)
		b.expire()
	}()
	if errs := b.run(func() *order { return newOrder(make([]Task[int], 1)) }); errs[0] != nil {
		t.Error(errs[0])
	}
}

func TestSharedDependsOnIsStoredOnce(t *testing.T) {
	const n = 3000
	o := newOrder(allOnAll(n))
	stored := 0
	for _, k := range o.keys {
		stored += k.holds
	}
	if stored != n || len(o.ready) != n {
		t.Fatalf("%d dependencies are stored and %d tasks are ready, want %d of each", stored, len(o.ready), n)
	}
	for left := n; left > 0; left-- {
		if len(o.ready) != left {
			t.Fatalf("%d tasks are ready while %d dependents are left", len(o.ready), left)
		}
		o.ended(takeOne(o))
	}
	if len(o.ready) != n {
		t.Errorf("%d tasks are ready after all dependents, want %d", len(o.ready), n)
	}
}

type staged struct {
	Func
	finish func(error)
}

func (staged) Prepare(func(<-chan struct{})) {}
func (s staged) Finish(err error)            { s.finish(err) }

// A Finish that takes long delays neither a timeout nor the last calls.
func TestSlowFinishHoldsUpNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, finished := time.Now(), 0 // unguarded, since Finish calls never overlap
		var called, cancelled time.Duration
		err := Run(t.Context(), Config{Limit: 1, Retries: -1}, []Task[int]{
			{Closer: staged{instant, func(error) { time.Sleep(time.Minute); finished++ }}},
			{Closer: staged{func(ctx context.Context) error {
				called = time.Since(start)
				<-ctx.Done()
				cancelled = time.Since(start)
				return nil
			}, func(error) { finished++ }}},
		})
		if called != 19*time.Second || cancelled != 29*time.Second || finished != 2 || !errors.Is(err, ErrTimeout) {
			t.Errorf("called at %v and cancelled at %v, with %d finished: %v", called, cancelled, finished, err)
		}
	})
}

func TestBoundHoldsOnAClockThatStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f fleet
		tunnel, login, flaky := f.add(1, "", healthy)[0], f.add(1, "", hanging)[0], f.add(1, "other", failsFirst)[0]
		f[1].DependsOn = []int{0}
		took, failures := f.run(t, Config{Clock: clock.NewMock()})
		if took != 30*time.Second || failures != 1 || !errors.Is(login.results[0], ErrTimeout) || len(tunnel.calls) != 1 || len(flaky.calls) != 2 {
			t.Errorf("%d errors after %v, with calls at %v, %v and %v", failures, took, tunnel.calls, login.calls, flaky.calls)
		}
	})
}

func TestClockThatMovesSlowlyIsNotOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock := clock.NewMock()
		start := mock.Now()
		var took time.Duration
		go func() {
			_ = Run(t.Context(), Config{Clock: mock}, []Task[int]{{Await: make(chan struct{})}})
			took = mock.Since(start)
		}()
		for range 31 {
			time.Sleep(10 * time.Second)
			mock.Add(time.Second)
		}
		synctest.Wait()
		if took != 30*time.Second {
			t.Errorf("Run returned after %v on the mock", took)
		}
	})
}

func TestGraceIsHalfTheCallTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		if err := Run(t.Context(), Config{}, []Task[int]{{Closer: neverIdle{instant}}}); err != nil || time.Since(start) != 5*time.Second {
			t.Errorf("%v after %v", err, time.Since(start))
		}
	})
}

type neverIdle struct{ Func }

func (neverIdle) Prepare(wait func(<-chan struct{})) { wait(make(chan struct{})) }
func (neverIdle) Finish(error)                       {}
