package closer

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/confine"
)

// A call is one call of Close.
type call struct {
	turn
	flight *flight // nil without retries
	until  time.Duration
	cancel context.CancelCauseFunc
	heapEntry
	number uint32 // orders the calls that time out together

	// over is set by the return or the timeout, whichever comes first. A return
	// does not need the lock for that, so waiting for the lock cannot make it late.
	over atomic.Bool
}

func (c *call) before(other *call) bool {
	return c.until < other.until || c.until == other.until && c.number < other.number
}

// An outcome is how a call ended.
type outcome uint8

const (
	succeeded outcome = iota
	failed
	timedOut
	crashed
)

// outcomeOf calls the methods of err, which are user code.
func outcomeOf(err error) outcome {
	if diags, ok := err.(interface{ HasErrors() bool }); err == nil || ok && !diags.HasErrors() {
		return succeeded
	}
	if errors.Is(err, ErrPanic) {
		return crashed
	}
	return failed
}

// call calls Close, and releases the lock meanwhile.
func (b *batch) call(t turn, closer Closer) {
	ctx, cancel := context.WithCancelCause(b.ctx)
	now := b.alarm.Now().Elapsed
	c := &call{turn: t, number: b.made, until: alarm.Add(now, b.cfg.CallTimeout), cancel: cancel}
	b.made++
	if b.cfg.Retries > 0 {
		c.flight = t.lane.backend.begin(now)
	}
	heap.Push(&b.calls, c)
	b.alarm.RingBy(c.until)
	if b.phase == overdue {
		b.alarm.RingBy(0)
	}
	b.entering.Add(1)
	b.recruit()
	b.mu.Unlock()

	var err error
	var how outcome
	crash := confine.Call(func() {
		b.entering.Done()
		err = closer.Close(ctx)
		if b.cfg.Retries > 0 {
			how = outcomeOf(err)
		}
	}, func(crash *confine.Crash) {
		// Close called runtime.Goexit, so this worker ends here.
		b.lockAndReturn(c, crashed, &crashError{crash})
		b.recruit()
		b.mu.Unlock()
	})
	if crash != nil {
		how, err = crashed, &crashError{crash}
	}
	b.lockAndReturn(c, how, err)
}

// lockAndReturn takes the lock, and records the result of a call unless it
// has been abandoned.
func (b *batch) lockAndReturn(c *call, how outcome, err error) {
	if c.over.Swap(true) {
		b.mu.Lock()
		return
	}
	c.cancel(nil)
	b.mu.Lock()
	if c.inHeap() {
		heap.Remove(&b.calls, c.index())
	}
	b.retryOrConclude(c, how, err)
	b.finish()
}

// expireCalls abandons the calls whose time is up, and returns when the next one's is.
func (b *batch) expireCalls(now time.Duration) time.Duration {
	for len(b.calls) > 0 {
		c := b.calls[0]
		if c.until > now && b.phase < overdue {
			return c.until
		}
		heap.Pop(&b.calls)
		if c.over.Swap(true) {
			continue
		}
		err := &timeoutError{limit: b.cfg.CallTimeout}
		if c.until > now {
			err = &timeoutError{limit: b.cfg.Timeout, whole: true}
		}
		c.cancel(err)
		b.abandoned = true
		b.retryOrConclude(c, timedOut, err)
	}
	return alarm.Never
}

// A grace is one wait in [Staged.Prepare].
type grace struct {
	until time.Duration
	over  chan struct{}
}

func (b *batch) waitInGrace(idle <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if idle == nil || b.cfg.Grace < 0 || b.phase >= noGrace {
		return
	}
	g := &grace{alarm.Add(b.alarm.Now().Elapsed, b.cfg.Grace), make(chan struct{})}
	element := b.graces.PushBack(g)
	b.alarm.RingBy(g.until)
	b.unlocked(func() {
		select {
		case <-idle:
		case <-g.over:
		}
	})
	b.graces.Remove(element)
}

// expireGraces ends the graces whose time is up, and returns when the next one's is.
func (b *batch) expireGraces(now time.Duration) time.Duration {
	for b.graces.Len() > 0 {
		g := b.graces.Front().Value.(*grace)
		if g.until > now && b.phase < noGrace {
			return g.until
		}
		b.graces.Remove(b.graces.Front())
		close(g.over)
	}
	return alarm.Never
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
