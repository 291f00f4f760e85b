package renewal

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tflease/tflease/internal/core/confine"
)

// callContext is the context of one Renew call. It has the values of the lease's
// context but not its cancellation, which the machine decides on. It answers two
// more keys, by which Halt and the tracker recognise a call from within Renew:
// itself, and a confine.CallerKey, for which it gives the Renewer.
//
// The cancellable context behind it is made on first use. That saves garbage,
// and it is garbage collection, which walks every lease, that makes renewals late.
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
