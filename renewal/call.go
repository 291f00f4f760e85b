package renewal

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/tally"
)

// A call is one Renew in flight.
type call struct {
	lease  *Lease
	ctx    context.Context
	cancel context.CancelCauseFunc
	req    Request
	reply  reply

	ended    atomic.Bool   // set before the lock is taken, so that waiting for the lock cannot time it out
	taken    atomic.Bool   // by the worker as it calls Renew, or before that by Stop, which prevents the call
	released bool          // its reply was delivered, or is no longer wanted
	idle     chan struct{} // closed when it is released
}

// newCall prepares the call that l's machine has just started. Its context has
// the values of the lease's but not the cancellation, which the machine decides on.
func newCall(l *Lease) *call {
	c := &call{lease: l, req: l.req, reply: reply{number: l.calls, startedAt: l.startedAt}, idle: make(chan struct{})}
	// By these two keys, the tracker and Halt recognise a call from within Renew.
	ctx := context.WithValue(context.WithoutCancel(l.ctx), confine.CallerKey[Supervisor]{Owner: l.supervisor}, l.renewer)
	c.ctx, c.cancel = context.WithCancelCause(context.WithValue(ctx, c, true))
	return c
}

// run makes the call and fills in the reply. If Renew ends the goroutine, run
// calls exiting instead of returning.
func (c *call) run(exiting func()) {
	crash := confine.Call(c.renew, func(crash *confine.Crash) {
		c.end(crash)
		exiting()
	})
	c.end(crash)
}

func (c *call) renew() {
	req := c.req
	req.Private = slices.Clone(req.Private)
	if c.taken.Swap(true) {
		return
	}
	next, diags := c.lease.renewer.Renew(c.ctx, req)
	c.reply.diags = tally.Items(fault.Adopt(diags)...)
	if next != nil {
		c.reply.next = Request{next.RenewAt, next.ExpiresAt, slices.Clone(next.Private)}
	}
}

func (c *call) end(crash *confine.Crash) {
	if crash != nil {
		text, ok := new(confine.Redactor).Redact(crash.Text, slices.Values([][]byte{c.req.Private}))
		if !ok {
			text = confine.Withheld
		}
		crash.Text = text
		d := fault.Error(FaultPanic, "Renewal crashed", fmt.Sprintf("Renew %v.", crash))
		fault.ExtraOf(d).Wrapped = crash // for the tracker, which has more secrets to remove
		c.reply.diags, c.reply.crashed = tally.Items(d), true
	}
	c.reply.cause = context.Cause(c.ctx)
	c.cancel(nil)
	c.ended.Store(true)
}

// release wakes whoever waits for the call. It needs the lock.
func (c *call) release() {
	c.released = true
	close(c.idle)
	if c.lease.call == c {
		c.lease.call = nil
	}
}
