package guardian

import (
	"context"
	"time"
)

// A Call is one that the guardian makes for the host. It runs until the plugin
// answers or dies, or until it is cancelled. If the plugin's process had died
// before, the call goes to a fresh one.
type Call struct {
	plugin  *Plugin
	id      uint64
	kind    orderKind
	lease   *Lease // nil unless it opens, renews or closes one
	leaseID uint64 // the lease's when the call began; see [Lease.Claim]
	request []byte // of a Configure

	done   chan struct{}
	answer Answer
}

// An Answer is how a call ended.
type Answer struct {
	Response []byte // encoded

	// Err is set if the plugin did not answer. It is a [*Crash], a
	// [*RestartError], [ErrStopped] or a gRPC status.
	Err error

	// Opened is the lease that an Open has left to be closed, if any.
	Opened *Lease

	// Fresh says that a Close went to a process that had not seen the lease before.
	Fresh bool

	// Stale says that a Close cut a Renew short, so its private data may be old.
	Stale bool
}

func (r result) answer() Answer {
	return Answer{Response: r.Response, Err: r.Failure.err(), Fresh: r.Fresh, Stale: r.Stale}
}

// Call begins a call that leaves nothing behind. The method is its full gRPC name.
func (p *Plugin) Call(method string, request []byte) *Call {
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	return p.begin(order{Kind: callOther, Method: method, Request: request}, nil)
}

// Configure begins the call that every fresh process will be sent too.
func (p *Plugin) Configure(request []byte) *Call {
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	return p.begin(order{Kind: callConfigure, Request: request}, nil)
}

// begin is called with link.mu held.
func (p *Plugin) begin(o order, lease *Lease) *Call {
	o.ID, o.Plugin = lastID.Add(1), p.id
	c := &Call{plugin: p, id: o.ID, kind: o.Kind, lease: lease, done: make(chan struct{})}
	switch {
	case o.Kind == callOpen:
		lease.id = c.id
	case o.Kind == callConfigure:
		c.request = o.Request
	case lease != nil:
		o.Lease, c.leaseID = lease.id, lease.id
	}
	switch {
	case p.stop != nil:
		c.finish(failed(ErrStopped))
	case p.link.ended:
		c.finish(failed(lostWith(errLost)))
	default:
		p.link.calls[c.id] = c
		p.link.send(o)
		p.link.keepAwake()
	}
	return c
}

// finish brings the host's copy of the books up to date, whether or not anyone
// still waits for the call. It is called with link.mu held.
func (c *Call) finish(r result) {
	p, l := c.plugin, c.lease
	delete(p.link.calls, c.id)
	c.answer = r.answer()
	switch {
	case r.Change == configured:
		p.configuration = c.request
	case r.Change == opened:
		l.private, l.renewAt, l.alive = r.Private.bytes(), r.RenewAt, p.alive
		p.leases[l.id], c.answer.Opened = l, l
	case c.kind == callOpen:
		l.drop()
	case r.Change == renewed && l.id == c.leaseID:
		l.private, l.renewAt = r.Private.bytes(), r.RenewAt
	case r.Change == unrenewable && l.id == c.leaseID:
		l.renewAt = time.Time{}
	case r.Change == closed:
		l.closed = true
		l.drop()
	case c.kind == callClose && p.leases[l.id] == l:
		l.closeFailed(c.answer)
	}
	close(c.done)
}

// Wait returns the answer, or false if ctx ends first. The call then runs on.
func (c *Call) Wait(ctx context.Context) (Answer, bool) {
	if !await(ctx, c.done) {
		return Answer{}, false
	}
	return c.answer, true
}

// Cancel cancels the call, if it is still running.
func (c *Call) Cancel() {
	l := c.plugin.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls[c.id] == c {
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

// await reports whether done is closed before ctx ends.
func await(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// offer sends a value unless the channel is full.
func offer[T any](c chan<- T, value T) {
	select {
	case c <- value:
	default:
	}
}
