package renewal

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/tally"
)

// A call is one Renew in flight. A worker uses the same one for each of its calls.
type call struct {
	lease *Lease
	ctx   *callContext
	req   Request
	next  Request
	reply reply
	ended atomic.Bool   // set before the lock is taken, so that waiting for the lock cannot time it out
	taken atomic.Bool   // by the worker as it calls Renew, or before that by Stop, which prevents the call
	idle  chan struct{} // made by the first to wait for the call, and closed when it ends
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
	if c.taken.Swap(true) {
		return
	}
	next, diags := c.lease.renewer.Renew(c.ctx, req)
	c.reply.diags = adopt(diags)
	c.reply.failed = slices.ContainsFunc(c.reply.diags, func(d tally.Item) bool { return d.Severity == hcl.DiagError })
	if next != nil {
		c.next = Request{next.RenewAt, next.ExpiresAt, slices.Clone(next.Private)}
		c.reply.next = &c.next
	}
}

func (c *call) end(crash *confine.Crash) {
	if crash != nil {
		var ok bool
		if crash.Text, ok = new(confine.Redactor).Redact(crash.Text, slices.Values([][]byte{c.req.Private})); !ok {
			crash.Text = confine.Withheld
		}
		d := fault(FaultPanic, "Renewal crashed", fmt.Sprintf("Renew %v.", crash))
		d.Extra.(*DiagnosticExtra).Wrapped = crash // for the tracker, which has more secrets to remove
		c.reply = reply{diags: tally.Items(d), failed: true, crashed: true}
	}
	c.reply.cause = c.ctx.end()
	c.ended.Store(true)
}
