package guardian

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A Call is one that the guardian makes for the host. It runs until the plugin
// answers or ends, or until it is cancelled.
type Call struct {
	plugin  *Plugin
	id      uint64
	kind    orderKind
	lease   *Lease // nil unless it opens, renews or closes one
	request []byte // kept only where it is needed again

	cancelled bool // guarded by link.mu

	done   chan struct{}
	answer Answer
}

// An Answer is the outcome of a call.
type Answer struct {
	Response []byte // encoded
	Err      error  // a gRPC status, if the plugin did not answer

	// Opened is the lease that an Open has left to be closed, if any.
	Opened *Lease

	// Fresh says that the plugin had died, so that a Close was meant for a fresh process.
	Fresh bool
}

// Call begins a call that leaves nothing behind. The method is its full gRPC name.
func (p *Plugin) Call(method string, request []byte) *Call {
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	return p.begin(order{Kind: callOther, Method: method, Request: request}, nil)
}

// Configure begins the call that a fresh process would be sent too.
func (p *Plugin) Configure(request []byte) *Call {
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	return p.begin(order{Kind: callConfigure, Request: request}, nil)
}

// begin is called with link.mu held.
func (p *Plugin) begin(o order, lease *Lease) *Call {
	o.ID, o.Plugin = lastID.Add(1), p.id
	c := &Call{plugin: p, id: o.ID, kind: o.Kind, lease: lease, done: make(chan struct{})}
	switch o.Kind {
	case callOpen:
		lease.id = c.id
	case callRenew:
		o.Lease = lease.id
	case callClose:
		o.Lease, lease.closing, c.request = lease.id, c, o.Request
	case callConfigure:
		c.request = o.Request
	}
	switch {
	case p.link.ended:
		c.finish(unanswered(ErrLost))
	case p.stopping:
		c.finish(unanswered(errStopped))
	default:
		p.link.calls[c.id] = c
		p.link.send(o)
		p.link.keepAwake()
	}
	return c
}

// finish brings the host's copy of the books up to date, whether or not anyone
// still waits for the call. It is called with link.mu held.
func (c *Call) finish(r report) {
	delete(c.plugin.link.calls, c.id)
	c.answer = Answer{Response: r.Response, Fresh: r.Fresh}
	if r.Code != codes.OK {
		c.answer.Err = status.Error(r.Code, r.Text)
	}
	switch {
	case r.Change == configured:
		c.plugin.configuration = c.request
	case r.Change == opened:
		c.lease.private, c.answer.Opened = r.Private.bytes(), c.lease
		c.plugin.leases[c.lease] = struct{}{}
	case r.Change == renewed:
		c.lease.private = r.Private.bytes()
	case r.Change == closed:
		c.lease.closed = true
		c.lease.drop()
	case c.kind == callOpen:
		c.lease.drop()
	}
	if c.kind == callClose {
		c.lease.closing, c.lease.closeTried = nil, true
	}
	close(c.done)
}

// Wait returns the answer, or false if ctx ends first. The call then runs on.
func (c *Call) Wait(ctx context.Context) (Answer, bool) {
	select {
	case <-c.done:
		return c.answer, true
	case <-ctx.Done():
		return Answer{}, false
	}
}

// Cancel cancels the call, if it is still running.
func (c *Call) Cancel() {
	l := c.plugin.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls[c.id] == c && !c.cancelled {
		c.cancelled = true
		l.send(order{Kind: cancelCall, ID: c.id})
	}
}

// WaitOrCancel is Wait, but cancels the call if ctx ends first.
func (c *Call) WaitOrCancel(ctx context.Context) (Answer, bool) {
	answer, ok := c.Wait(ctx)
	if !ok {
		c.Cancel()
	}
	return answer, ok
}
