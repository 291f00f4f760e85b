// Package closer makes many close calls at once, under one deadline. It can be
// used without the tracker in package ephemeral.
//
// [Run] closes dependents before what they depend on, a limited number at a
// time, each under its own timeout. As the deadline nears, order and limit
// give way, so every call is made whatever the others do.
//
// A call that fails is made again until the deadline, unless its error wraps
// [ErrFinal]. A back end that throttles or queues is sent fewer retries at once.
//
// The bound is on Run's waiting. Go cannot end a call that ignores its
// context: such a call is abandoned, and its goroutine lives on until it returns.
package closer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/internal/core/bound"
)

// A Closer closes one thing.
type Closer interface {
	// Close is called until it succeeds, panics or returns an error that wraps
	// [ErrFinal], or time is up. An error whose HasErrors method reports false,
	// such as hcl.Diagnostics that only warn, is returned but is no failure.
	//
	// ctx has no deadline: a timeout cancels it with a cause that wraps
	// [ErrTimeout]. The result of that call is ignored, and a retry may overlap it.
	Close(ctx context.Context) error
}

// Func makes a function a [Closer].
type Func func(ctx context.Context) error

// Close calls f.
func (f Func) Close(ctx context.Context) error { return f(ctx) }

// Staged is a [Closer] that is also called before its first Close and after its
// last, for instance to let a renewal in flight end. Unlike Close, these two
// methods are trusted: they must not panic, and must not block except in wait.
//
// It may also have a method Once() bool, which is called after Prepare. If that
// returns true, Close is never retried.
type Staged interface {
	Closer
	// Prepare is called when the task's turn comes, before the first Close. It
	// may call wait once, which returns when idle is closed or the grace is over.
	Prepare(wait func(idle <-chan struct{}))
	// Finish is called once the last Close has ended or been abandoned, before
	// the task's dependencies start and before Run returns. The Finish calls of
	// one Run never overlap, and the Timeout cannot cut them short.
	Finish(err error)
}

// Retried is a [Closer] that is told of each failure that leads to a retry.
type Retried interface {
	Closer
	// Retrying is called just before Close is called again, with the error of
	// the call before. It must not panic or block.
	Retrying(err error)
}

// A Task is one call for [Run] to make.
type Task[K comparable] struct {
	// Key names the task in errors and in DependsOn. Tasks may share a key.
	Key K
	// DependsOn holds the keys of the tasks that start only after this one has
	// ended. Unknown keys, and those that lead back to this task, are ignored.
	// A slice that many tasks share costs time and memory only once.
	DependsOn []K
	// Closer is what to call. A task without one makes no call, but keeps its place
	// in the order: depending on its Key is depending on all of its DependsOn.
	Closer Closer
	// Await, if set, is closed when a close that someone else is making has ended.
	// A task without a Closer ends then, or at the Timeout, without an error. A task
	// with one starts then, or when order gives way. Waiting does not count against
	// the Limit.
	Await <-chan struct{}
	// Backend names the server that Close talks to. Failures slow down only the
	// retries of tasks that have the same name.
	Backend string
}

// Config configures [Run]. Its zero value gives the defaults.
type Config struct {
	// Clock is the source of all time. Nil is the real one. If it stands still,
	// Timeout holds in real time.
	Clock clock.Clock
	// CallTimeout bounds one Close call. Unless positive, it is 10 s.
	CallTimeout time.Duration
	// Timeout bounds the whole run. Unless positive, it is 30 s.
	Timeout time.Duration
	// Grace bounds the wait in [Staged.Prepare]. Zero is half the CallTimeout;
	// negative is none.
	Grace time.Duration
	// Limit is how many calls run at once. Unless positive, it is 256.
	Limit int
	// Retries caps how many times a failed Close is called again. Zero is no cap,
	// so that only Timeout ends them; negative is one call. A call that fails while
	// others to the same [Task.Backend] are in flight does not count, since the
	// server may only be overloaded.
	Retries int
}

// withDefaults returns c with the default in place of each setting that is unset.
func (c Config) withDefaults() Config {
	if c.Clock == nil {
		c.Clock = clock.New()
	}
	c.CallTimeout = cmp.Or(max(c.CallTimeout, 0), bound.Close)
	c.Timeout = cmp.Or(max(c.Timeout, 0), bound.Shutdown)
	c.Grace = cmp.Or(c.Grace, bound.Grace(c.CallTimeout))
	c.Limit = cmp.Or(max(c.Limit, 0), bound.Concurrency)
	return c
}

var (
	// ErrFinal marks a failure that another call cannot make good. A Close whose
	// error wraps it is not called again.
	ErrFinal = errors.New("close failed for good")
	// ErrTimeout is wrapped by the error of a call that was abandoned. That
	// error also wraps context.DeadlineExceeded.
	ErrTimeout = errors.New("close timed out")
	// ErrPanic is wrapped by the error of a call that panicked or called
	// runtime.Goexit.
	ErrPanic = errors.New("close crashed")
)

// Error is the failure of one task.
type Error[K comparable] struct {
	Key K
	Err error
}

// Error returns the key and the cause.
func (e *Error[K]) Error() string { return fmt.Sprintf("%v: %v", e.Key, e.Err) }

// Unwrap returns Err.
func (e *Error[K]) Unwrap() error { return e.Err }

// Run makes every task's call, and blocks until all have ended or been
// abandoned, at most for the Timeout. The calls get the values of ctx but not
// its cancellation or deadline: clean-up matters most after a cancelled run.
//
// A call that fails, panics or hangs stops no other, and one that overruns
// no longer counts against the Limit. When just enough time is left for one
// call, order and Limit give way, and every remaining task starts. That time is
// CallTimeout plus up to a second of Grace, but at most half the Timeout.
//
// The wait before a retry doubles from 250 ms to 2 s. A failure halves the number
// of retries that its back end gets at once, and a success adds one. Each Run
// learns that by itself, so give one Run all that is to close together.
//
// Run returns nil, or the [errors.Join] of an [*Error] for each task whose
// last call failed, in the order of tasks.
func Run[K comparable](ctx context.Context, cfg Config, tasks []Task[K]) error {
	if len(tasks) == 0 {
		return nil
	}
	jobOf := func(i int) job { return job{tasks[i].Closer, tasks[i].Await, tasks[i].Backend} }
	b := newBatch(context.WithoutCancel(ctx), cfg.withDefaults(), len(tasks), jobOf)
	var errs []error
	for i, err := range b.run(func() *order { return newOrder(tasks) }) {
		if err != nil {
			errs = append(errs, &Error[K]{tasks[i].Key, err})
		}
	}
	return errors.Join(errs...)
}
