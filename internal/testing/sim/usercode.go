package sim

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/ephemeraltest"
	"github.com/tflease/tflease/renewal"
)

// What the scripted instances say, and must not be seen to say.
const (
	interruptedSummary = "The call was interrupted"
	secretPrefix       = "secret-"
	privatePrefix      = "private-"
)

// An impl writes a scripted instance's calls into the history, and makes the
// lease's callbacks.
type impl struct {
	*runner
	lease    *lease
	scripted ephemeral.ResourceInstance
}

func (m *impl) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	return m.call(ctx, req, &m.lease.renews, m.lease.op.InRenew, func() (*renewal.Request, hcl.Diagnostics) {
		next, diags := m.scripted.Renew(ctx, req)
		if m.lease.op.Creeps && next != nil && !req.ExpiresAt.IsZero() {
			next.ExpiresAt = req.ExpiresAt.Add(time.Millisecond)
		}
		return next, diags
	})
}

func (m *impl) Close(ctx context.Context, private []byte) hcl.Diagnostics {
	_, diags := m.call(ctx, renewal.Request{Private: private}, &m.lease.closes, m.lease.op.InClose, func() (*renewal.Request, hcl.Diagnostics) {
		return nil, m.scripted.Close(ctx, private)
	})
	return diags
}

// Backend names the lease's back end for the tracker.
func (m *impl) Backend() string { return m.lease.backend() }

// reopen writes a Reopen call of first into the history, and the successor that it returns.
func (r *runner) reopen(ctx context.Context, first *lease,
	scripted func(context.Context) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics),
) (reg ephemeral.ResourceInstanceRegistration, diags hcl.Diagnostics) {
	m := impl{runner: r, lease: first}
	_, diags = m.call(ctx, renewal.Request{}, &first.reopens, Callback{}, func() (*renewal.Request, hcl.Diagnostics) {
		reg, diags = scripted(ctx)
		return nil, diags
	})
	if reg.Impl != nil {
		r.log(func(now stamp) {
			origin := first.reopens[slices.IndexFunc(first.reopens, func(c *call) bool { return c.ctx == ctx })]
			r.addLease(&lease{addr: first.addr, op: first.op, register: span{now, now}, origin: origin}, &reg)
		})
	}
	return reg, diags
}

func (m *impl) call(ctx context.Context, req renewal.Request, calls *[]*call, callback Callback,
	play func() (*renewal.Request, hcl.Diagnostics),
) (next *renewal.Request, diags hcl.Diagnostics) {
	c := &call{lease: m.lease, request: req, ctx: ctx, ctxDone: never}
	c.request.Private = slices.Clone(req.Private)
	c.closing, _ = ctx.Value(closingKey{}).(*closing)
	m.log(func(now stamp) {
		c.span = span{now, notYet}
		*calls = append(*calls, c)
		if len(*calls) > 1 {
			callback = Callback{}
		}
	})
	stop := context.AfterFunc(ctx, func() { m.log(func(now stamp) { c.ctxDone = now.at }) })

	returned := false
	defer func() {
		stop()
		m.log(func(now stamp) {
			c.end, c.returned = now, returned
			if next != nil {
				c.next = *next
				c.next.Private = slices.Clone(next.Private)
			}
			for _, d := range diags {
				c.diags = append(c.diags, *d)
				c.interrupted = d.Summary == interruptedSummary
			}
		})
	}()
	m.callBack(ctx, callback, caller{call: c})
	next, diags = play()
	returned = true
	return next, diags
}

func (r *runner) callBack(ctx context.Context, cb Callback, from caller) {
	r.do(ctx, Op{Op: ephemeraltest.Op{Kind: cb.Kind, Addr: cb.Addr}}, from)
}

func (r *runner) observe(ctx context.Context, e ephemeral.Event) {
	var heard int
	r.log(func(now stamp) {
		r.events = append(r.events, event{now, e})
		heard = len(r.events)
	})
	if heard == 3 {
		r.callBack(ctx, r.options.InObserver, caller{observer: true})
	}
	switch r.options.Observer {
	case slowObserver:
		done := make(chan struct{})
		r.clock.AfterFunc(700*time.Millisecond, func() { close(done) })
		<-done
	case stuckObserver:
		<-r.released
	case panickingObserver:
		if heard%3 == 0 {
			runtime.Goexit()
		}
		panic("the observer panics")
	}
}
