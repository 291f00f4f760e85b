package renewal

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tflease/tflease/internal/core/confine"
)

// A call is one Renew in flight. A worker uses the same one for each of its calls.
type call struct {
	lease   *Lease
	ctx     *callContext
	req     Request
	next    Request
	reply   reply
	ended   atomic.Bool   // set before the lock is taken, so that a return beats its timeout
	dropped atomic.Bool   // the lease has stopped, and wants no call and no reply
	idle    chan struct{} // made for whoever waits for the call
}

func (c *call) begin(l *Lease) {
	*c = call{lease: l, req: l.req, ctx: &callContext{lease: l}}
	l.call = c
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
	c.reply.cause = c.ctx.end()
	c.ended.Store(true)
}
