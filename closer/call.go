package closer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/core/prio"
)

// A call is one call of Close.
type call struct {
	turn
	ticket  ticket
	timeout timer
	cancel  context.CancelCauseFunc

	// over is set by the return or the timeout, whichever comes first. A return
	// does not need the lock for that, so waiting for the lock cannot make it late.
	over atomic.Bool
}

// A verdict is how a call ended.
type verdict uint8

const (
	succeeded verdict = iota
	failed
	timedOut
	failedForGood // with ErrFinal or a panic, which says nothing of the server's load
)

// passing reports whether the call failed in a way that another may make good.
func (v verdict) passing() bool { return v == failed || v == timedOut }

// verdictOn calls the methods of err, which are user code.
func verdictOn(err error) verdict {
	if diags, ok := err.(interface{ HasErrors() bool }); err == nil || ok && !diags.HasErrors() {
		return succeeded
	}
	if errors.Is(err, ErrFinal) || errors.Is(err, ErrPanic) {
		return failedForGood
	}
	return failed
}

// call calls Close, and releases the lock meanwhile.
func (b *batch) call(t turn, closer Closer) {
	ctx, cancel := context.WithCancelCause(b.ctx)
	c := &call{turn: t, ticket: t.backend.begin(b.alarm.Now().Elapsed), cancel: cancel}
	b.after(&c.timeout, b.cfg.CallTimeout, func(early bool) { b.abandon(c, early) })
	b.entering.Add(1)
	b.recruit()
	b.mu.Unlock()

	var err error
	var v verdict
	crash := confine.Call(func() {
		b.entering.Done()
		err = closer.Close(ctx)
		v = verdictOn(err)
	}, func(crash *confine.Crash) {
		// Close called runtime.Goexit, so this worker ends here.
		b.lockAndReturn(c, failedForGood, &crashError{crash})
		b.recruit()
		b.mu.Unlock()
	})
	if crash != nil {
		v, err = failedForGood, &crashError{crash}
	}
	b.lockAndReturn(c, v, err)
}

// lockAndReturn takes the lock, and records the result of a call unless it
// has been abandoned.
func (b *batch) lockAndReturn(c *call, v verdict, err error) {
	if c.over.Swap(true) {
		b.mu.Lock()
		return
	}
	c.cancel(nil)
	b.mu.Lock()
	b.timers.Remove(&c.timeout)
	b.retryOrConclude(c, v, err)
	b.finish()
}

// abandon stops waiting for a call, at its own timeout or early, at the batch's.
func (b *batch) abandon(c *call, early bool) {
	if c.over.Swap(true) {
		return
	}
	err := &timeoutError{limit: b.cfg.CallTimeout}
	if early {
		err = &timeoutError{limit: b.cfg.Timeout, whole: true}
	}
	c.cancel(err)
	b.abandoned = true
	b.retryOrConclude(c, timedOut, err)
}

// A retry is a task that has failed and is to be called again.
type retry struct {
	task      int
	err       error // of the last call
	failures  int
	streak    int // the failures since the back end last closed anything
	successes int // of the back end, at the last failure
	counted   int // the failures that count against Config.Retries
	backoff   timer
	waiting   prio.Entry[int64, *retry] // for its back end, after the backoff
}

// failed records a failure, and returns the wait before the next call. That
// starts anew while the back end is getting through its work, since a longer one
// would only leave it idle.
func (r *retry) failed(err error, successes int) time.Duration {
	if successes != r.successes {
		r.streak, r.successes = 0, successes
	}
	r.err = err
	r.failures++
	r.streak++
	return pacing.Brisk.Wait(r.streak)
}

// retryOrConclude decides what follows a call. The caller goes on to call finish.
func (b *batch) retryOrConclude(c *call, v verdict, err error) {
	now := b.alarm.Now().Elapsed
	alone := c.backend.end(c, v, now)
	if len(c.backend.endings) == 1 {
		b.adjustSoon(c.backend)
	}
	if !v.passing() || b.cfg.Retries < 0 || c.once {
		b.conclude(c.turn, err)
		return
	}
	r := c.retry
	if r == nil {
		r = &retry{task: c.task}
	}
	wait := r.failed(err, c.backend.successesBefore(now))
	if alone {
		r.counted++
	}
	capped := b.cfg.Retries > 0 && r.counted > b.cfg.Retries
	if capped || alarm.Add(now, wait) >= b.cfg.Timeout {
		b.conclude(c.turn, err)
		return
	}
	b.queue.release(c.turn)
	b.after(&r.backoff, wait, func(bool) { b.queue.addRetry(c.backend, r) })
}

// adjustSoon has the back end's width adjusted to the calls that have just ended.
func (b *batch) adjustSoon(be *backend) {
	if b.phase == overdue {
		return
	}
	b.after(&be.adjusting, adjustDelay, func(bool) {
		be.adjust(b.alarm.Now().Elapsed, b.cfg.Limit)
		b.queue.rank(be)
		if len(be.endings) > 0 {
			b.adjustSoon(be)
		}
	})
}

// waitInGrace is the wait that [Staged.Prepare] is given.
func (b *batch) waitInGrace(idle <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if idle == nil || b.cfg.Grace < 0 || b.phase >= noGrace {
		return
	}
	var grace timer
	over := make(chan struct{})
	b.after(&grace, b.cfg.Grace, func(bool) { close(over) })
	b.unlocked(func() {
		select {
		case <-idle:
		case <-over:
		case <-b.begun[noGrace]:
		}
	})
	b.timers.Remove(&grace)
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
