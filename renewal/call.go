package renewal

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tflease/tflease/internal/confine"
)

// A call is one Renew in flight.
type call struct {
	lease   *Lease
	ctx     context.Context
	cancel  context.CancelCauseFunc
	req     Request
	next    Request
	reply   reply
	ended   atomic.Bool   // set before the lock is taken, so that a return beats its timeout
	dropped atomic.Bool   // the lease has stopped, and wants no call and no reply
	idle    chan struct{} // made for whoever waits for the call
}

func newCall(l *Lease) *call {
	c := &call{lease: l, req: l.req}
	c.ctx, c.cancel = context.WithCancelCause((*callValues)(c))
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
	if c.dropped.Load() {
		return
	}
	next, diags := c.lease.renewer.Renew(c.ctx, req)
	c.reply.diags = adopt(diags)
	if next != nil {
		c.next = Request{next.RenewAt, next.ExpiresAt, slices.Clone(next.Private)}
		c.reply.next = &c.next
	}
}

func (c *call) end(crash *confine.Crash) {
	if crash != nil {
		crash.Text = confine.Redact(crash.Text, string(c.req.Private))
		c.reply.diags = append(c.reply.diags, fault(FaultPanic, "Renewal crashed", fmt.Sprintf("Renew %v.", crash)))
	}
	c.reply.cause = context.Cause(c.ctx)
	c.ended.Store(true)
	c.cancel(nil)
}

// callValues is the parent of a call's context. It has the values of the
// lease's context without its cancellation, which goes through the machine,
// and answers the call itself as a key, so that Halt can know its caller.
type callValues call

func (*callValues) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*callValues) Done() <-chan struct{}       { return nil }
func (*callValues) Err() error                  { return nil }

func (v *callValues) Value(key any) any {
	if key == (*call)(v) {
		return true
	}
	return v.lease.ctx.Value(key)
}
