// Package closer makes many close calls at once, under one deadline. It can be
// used without the tracker in package ephemeral.
//
// [Run] closes dependents before what they depend on, a limited number at a
// time, each under its own timeout. As the deadline nears, order and limit
// give way, so every call is made whatever the others do.
//
// With [Config.Retries], a call that fails is made again, and a back end that
// throttles or queues is sent fewer calls at once.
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
	// Close is called exactly once, unless [Config.Retries] is set. ctx has no
	// deadline: a timeout cancels it with a cause that wraps [ErrTimeout].
	Close(ctx context.Context) error
}

// Func makes a function a [Closer].
type Func func(ctx context.Context) error

// Close calls f.
func (f Func) Close(ctx context.Context) error { return f(ctx) }

// Staged is a [Closer] with work in flight, or that wants to know its outcome
// at once. Unlike Close, these two methods are trusted: they must not panic,
// and must not block except in wait.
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

// Retried is a [Closer] that wants the errors of the calls that were made again.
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
	// Closer is what to call. A task without one only passes order on, so it
	// can give a group of other tasks a second key.
	Closer Closer
	// Await stands for a close that someone else is making. If it is set, and
	// Closer is not, the task ends when it is closed or at the deadline,
	// without an error. It does not count against the limit.
	Await <-chan struct{}
	// Backend names the server that Close talks to. With [Config.Retries],
	// failures slow down only the tasks that have the same name.
	Backend string
}

// Config configures [Run]. Its zero value gives the defaults.
type Config struct {
	// Clock is the source of all time. Nil is the real one.
	Clock clock.Clock
	// CallTimeout bounds one Close call. Unless positive, it is 10 s.
	CallTimeout time.Duration
	// Timeout bounds the whole run. Unless positive, it is 30 s.
	Timeout time.Duration
	// Grace bounds the wait in [Staged.Prepare]. Zero is 1 s; negative is none.
	Grace time.Duration
	// Limit is how many calls run at once. Unless positive, it is 256.
	Limit int
	// Retries is how many times a Close that failed or timed out is called
	// again, within the Timeout. The wait before a retry doubles from 250 ms to
	// 2 s. A retry may overlap an abandoned call, whose result is ignored. An
	// error that wraps [ErrPanic] is not retried, and one whose HasErrors method
	// reports false, such as hcl.Diagnostics that only warn, is no failure.
	//
	// If Retries is positive, failures also lower the number of calls that a
	// [Task.Backend] gets at once, down to one, and successes raise it again. A
	// failure uses up a retry only if the call had its back end to itself, since
	// any other may have come from overload. Each Run judges that by itself, so
	// give one Run all that is to close together.
	Retries int
}

// withDefaults returns c with the default in place of each setting that is unset.
func (c Config) withDefaults() Config {
	if c.Clock == nil {
		c.Clock = clock.New()
	}
	c.CallTimeout = cmp.Or(max(c.CallTimeout, 0), bound.Close)
	c.Timeout = cmp.Or(max(c.Timeout, 0), bound.Shutdown)
	c.Grace = cmp.Or(c.Grace, time.Second)
	c.Limit = cmp.Or(max(c.Limit, 0), 256)
	return c
}

var (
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
// gives up its place. When the time left is CallTimeout plus Grace, or half
// the Timeout if that is less, every remaining task starts, ahead of any retry.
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
