package renewal

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tflease/tflease/internal/core/confine"
)

// callContext is the context of one Renew call. It has the values of the
// lease's context without its cancellation, which goes through the machine, and
// is itself a key, so that Halt can know its caller. It also names the Renewer
// for the tracker, which then needs no context of its own around it.
//
// The real context is made only when someone looks. Garbage is what makes
// renewals late: each collection walks every lease.
type callContext struct {
	lease *Lease
	made  atomic.Pointer[cancellable]
	ended atomic.Bool
}

type cancellable struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (c *callContext) real() *cancellable {
	if c.made.Load() == nil {
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(c.lease.ctx))
		c.made.CompareAndSwap(nil, &cancellable{ctx, cancel})
	}
	made := c.made.Load()
	if c.ended.Load() {
		made.cancel(nil)
	}
	return made
}

func (c *callContext) cancel(cause error) { c.real().cancel(cause) }

// end cancels the context, and returns the cause if it was cancelled before.
func (c *callContext) end() (cause error) {
	if made := c.made.Load(); made != nil {
		cause = context.Cause(made)
	}
	c.ended.Store(true)
	if made := c.made.Load(); made != nil {
		made.cancel(nil)
	}
	return cause
}

func (c *callContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *callContext) Done() <-chan struct{}       { return c.real().Done() }
func (c *callContext) Err() error                  { return c.real().Err() }

// String keeps fmt from reading the lease, which is locked and has private data.
func (c *callContext) String() string { return "renewal.callContext" }

func (c *callContext) Value(key any) any {
	switch key {
	case c:
		return true
	case confine.CallerKey[Supervisor]{Owner: c.lease.supervisor}:
		return c.lease.renewer
	}
	return c.real().Value(key)
}
