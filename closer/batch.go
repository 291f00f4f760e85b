package closer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/confine"
)

// A phase is how much a batch has given up to end on time.
type phase uint8

const (
	orderly   phase = iota
	rushed          // order and limit have given way
	graceless       // so has the grace
	overdue         // calls are made, but not waited for
)

// phaseStarts returns when each phase begins.
func phaseStarts(cfg Config) [overdue + 1]time.Duration {
	grace := max(cfg.Grace, 0)
	reserve := min(alarm.Add(cfg.CallTimeout, grace), cfg.Timeout/2)
	// Where the reserve is too short for both, the call keeps at least half.
	lastCall := min(cfg.CallTimeout, max(reserve-grace, reserve/2))
	return [...]time.Duration{rushed: cfg.Timeout - reserve, graceless: cfg.Timeout - lastCall, overdue: cfg.Timeout}
}

// A batch is one Run.
type batch struct {
	ctx context.Context
	cfg Config
	job func(task int) (Closer, <-chan struct{})

	// The group has no limit of its own, because an abandoned call must give
	// up its place while its goroutine lives on.
	workers  errgroup.Group
	entering sync.WaitGroup // calls that are accounted for but not yet made
	overdue  chan struct{}
	done     chan struct{}

	mu            sync.Mutex // never held during Close or Prepare
	alarm         *alarm.Alarm
	order         *order
	phase         phase
	calls, graces waits
	busy          int  // places taken
	spare         bool // a worker is on its way to the ready tasks
	left          int
	abandoned     bool
	errs          []error
}

func newBatch(ctx context.Context, cfg Config, tasks int, job func(int) (Closer, <-chan struct{})) *batch {
	b := &batch{
		ctx: ctx, cfg: cfg, job: job, left: tasks, errs: make([]error, tasks),
		overdue: make(chan struct{}), done: make(chan struct{}),
	}
	b.calls.init()
	b.graces.init()
	b.alarm = alarm.New(cfg.Clock, &b.mu, func() {
		defer b.mu.Unlock()
		b.expire()
	})
	return b
}

// run returns each task's error. The time that plan takes counts.
func (b *batch) run(plan func() *order) []error {
	b.mu.Lock()
	// Each phase has a timer from the start: the bound then rests neither on
	// what Now says nor on a timer being made in time.
	starts := phaseStarts(b.cfg)
	for p := rushed; p <= overdue; p++ {
		timer := b.cfg.Clock.AfterFunc(starts[p], func() { b.enter(p) })
		defer timer.Stop()
	}
	b.order = plan()
	b.recruit()
	b.mu.Unlock()

	<-b.done
	b.entering.Wait()
	b.mu.Lock()
	b.alarm.Stop()
	abandoned := b.abandoned
	b.mu.Unlock()
	if !abandoned {
		_ = b.workers.Wait() // workers keep their errors in errs
	}
	return b.errs
}

func (b *batch) enter(p phase) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p <= b.phase || b.left == 0 {
		return
	}
	b.phase = p
	b.order.giveWay()
	if p == overdue {
		close(b.overdue)
	}
	b.expire()
}

// expire ends the graces and abandons the calls whose time is up.
func (b *batch) expire() {
	now := b.alarm.Now().Elapsed
	upTo := func(p phase) time.Duration {
		if b.phase >= p {
			return alarm.Never
		}
		return now
	}
	b.graces.expire(upTo(graceless), func(w *wait) { close(w.over) })
	b.calls.expire(upTo(overdue), func(w *wait) {
		if w.returned.Load() {
			return
		}
		err := &timeoutError{limit: b.cfg.CallTimeout}
		if w.until > now {
			err = &timeoutError{limit: b.cfg.Timeout, whole: true}
		}
		w.cancel(err)
		w.cancel, b.abandoned = nil, true
		b.end(w.task, err)
	})
	b.alarm.RingBy(min(b.calls.earliest(), b.graces.earliest()))
	b.recruit()
}

func (b *batch) canStart() bool {
	return len(b.order.ready) > 0 && (b.busy < b.cfg.Limit || b.phase >= rushed)
}

// recruit starts a spare worker if a task could start. Each worker recruits
// before it calls out, so a call that blocks holds up no other, while quick
// calls share a few goroutines.
func (b *batch) recruit() {
	if !b.spare && b.canStart() {
		b.spare = true
		b.workers.Go(b.work)
	}
}

func (b *batch) work() error {
	wait := b.grace
	b.mu.Lock()
	b.spare = false
	for b.canStart() {
		task := b.order.take()
		closer, await := b.job(task)
		if closer == nil {
			b.await(task, await)
			continue
		}
		b.busy++
		b.recruit()
		if staged, ok := closer.(Staged); ok {
			b.mu.Unlock()
			staged.Prepare(wait)
			b.mu.Lock()
		}
		b.call(task, closer)
	}
	b.mu.Unlock()
	return nil
}

// await is a task with no call. Like call, it releases the lock meanwhile.
func (b *batch) await(task int, done <-chan struct{}) {
	if done != nil {
		b.recruit()
		b.mu.Unlock()
		select {
		case <-done:
		case <-b.overdue:
		}
		b.mu.Lock()
	}
	b.end(task, nil)
}

func (b *batch) grace(idle <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if idle == nil || b.cfg.Grace < 0 || b.phase >= graceless {
		return
	}
	w := &wait{over: make(chan struct{})}
	b.begin(&b.graces, w, b.cfg.Grace)
	b.mu.Unlock()
	select {
	case <-idle:
	case <-w.over:
	}
	b.mu.Lock()
	w.remove()
}

func (b *batch) begin(list *waits, w *wait, length time.Duration) {
	w.until = alarm.Add(b.alarm.Now().Elapsed, length)
	list.push(w)
	b.alarm.RingBy(w.until)
}

func (b *batch) call(task int, closer Closer) {
	ctx, cancel := context.WithCancelCause(b.ctx)
	w := &wait{task: task, cancel: cancel}
	b.entering.Add(1)
	b.begin(&b.calls, w, b.cfg.CallTimeout)
	if b.phase == overdue {
		b.alarm.RingBy(0)
	}
	b.mu.Unlock()

	// settle takes the lock.
	settle := func(err error) {
		w.returned.Store(true)
		cancel(nil)
		b.mu.Lock()
		if w.cancel != nil {
			w.remove()
			b.end(task, err)
		}
	}
	var err error
	crash := confine.Call(func() {
		b.entering.Done()
		err = closer.Close(ctx)
	}, func(crash *confine.Crash) {
		settle(&crashError{crash})
		b.recruit()
		b.mu.Unlock()
	})
	if crash != nil {
		err = &crashError{crash}
	}
	settle(err)
}

func (b *batch) end(task int, err error) {
	if closer, _ := b.job(task); closer != nil {
		b.busy--
		if staged, ok := closer.(Staged); ok {
			staged.Finish(err)
		}
	}
	b.errs[task] = err
	b.order.ended(task)
	if b.left--; b.left == 0 {
		close(b.done)
	}
}

type timeoutError struct {
	limit time.Duration
	whole bool
}

func (e *timeoutError) Error() string {
	if e.whole {
		return fmt.Sprintf("Close had not returned when the %s for all closing were up", e.limit)
	}
	return fmt.Sprintf("Close did not return within %s", e.limit)
}

func (e *timeoutError) Unwrap() []error { return []error{ErrTimeout, context.DeadlineExceeded} }

type crashError struct{ crash *confine.Crash }

func (e *crashError) Error() string   { return "Close " + e.crash.Error() }
func (e *crashError) Unwrap() []error { return []error{ErrPanic, e.crash} }
