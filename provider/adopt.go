package provider

import (
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/wire"
)

// Adopt gives a lease that was opened on [Provider.Conn] its address and its
// dependencies, so that the guardian names it and closes it in order. private is
// the private data of the answer to its Open. Adopt makes no call, and does not block.
//
// It returns a registration as [Provider.Open] does, whose Impl renews and closes
// the lease. The caller sets its Value, and passes it to a tracker. From then on
// only that Impl may renew or close it, not the caller's stubs. It is an error if no
// such lease is open.
func (p *Provider) Adopt(addr addrs.AbsResourceInstance, private []byte, dependsOn []addrs.ConfigResource) (reg ephemeral.ResourceInstanceRegistration, diags hcl.Diagnostics) {
	resource := addr.Resource.Resource
	if resource.Mode != addrs.EphemeralResourceMode {
		diags = notEphemeral(addr)
	} else if opened := p.onConn.take(leaseKey{resource.Type, string(private)}); opened == nil {
		diags = fault(ephemeral.FaultMisuse, "No such lease", "No %s with this private data is open on the connection to %s.", resource.Type, p.name)
	} else {
		opened.SetAddr(addr, dependsOn)
		reg, diags = p.registration(opened, dependsOn)
	}
	for _, d := range diags {
		extra(d).Addr = addr
	}
	return reg, diags
}

func notEphemeral(addr addrs.AbsResourceInstance) hcl.Diagnostics {
	return fault(ephemeral.FaultMisuse, "Not an ephemeral resource", "Only an address that has the ephemeral mode can be opened, and %q does not.", addr)
}

// A leaseKey is all that a Renew or Close says of its lease. Several leases may
// have the same, and then any of them will do.
type leaseKey struct{ typeName, private string }

// connLeases finds the leases that were opened on [Provider.Conn] by their keys.
type connLeases struct {
	mu    sync.Mutex
	byKey map[leaseKey][]*listing // the oldest first
}

// A listing is a lease's place in connLeases.
type listing struct {
	lease *guardian.Lease

	// A caller may go on with the private data from Open, as Terraform does for
	// Close, or use the latest that it was given.
	first, latest leaseKey

	calls int // how many are in flight
}

func (c *connLeases) add(key leaseKey, lease *guardian.Lease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byKey == nil {
		c.byKey = make(map[leaseKey][]*listing)
	}
	c.byKey[key] = append(c.byKey[key], &listing{lease: lease, first: key, latest: key})
}

// find prefers the newest lease with no call in flight. It is called with c.mu held.
func (c *connLeases) find(key leaseKey) (found *listing) {
	for _, l := range slices.Backward(c.byKey[key]) {
		found = l
		if l.calls == 0 {
			break
		}
	}
	return found
}

// take returns nil if no lease has the key.
func (c *connLeases) take(key leaseKey) *guardian.Lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.find(key)
	if l == nil {
		return nil
	}
	c.unlist(l, l.first)
	c.unlist(l, l.latest)
	return l.lease
}

// beginCall returns the lease that a request is about, or nil if none is listed.
func (c *connLeases) beginCall(request []byte) *listing {
	var decoded wire.LeaseRequest
	if wire.Unmarshal(request, &decoded) != nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.find(leaseKey{decoded.GetTypeName(), string(decoded.GetPrivate())})
	if l != nil {
		l.calls++
	}
	return l
}

// endCall takes a closed lease off the list. If the caller has been given the
// answer, it lists any other under its latest private data.
func (c *connLeases) endCall(l *listing, answered bool) {
	state := l.lease.State()
	key := leaseKey{l.first.typeName, string(state.Private)}
	c.mu.Lock()
	defer c.mu.Unlock()
	l.calls--
	switch {
	case state.Closed:
		c.unlist(l, l.first)
		c.unlist(l, l.latest)
	case answered && key != l.latest:
		if l.latest != l.first {
			c.unlist(l, l.latest)
		}
		l.latest = key
		if key != l.first {
			c.byKey[key] = append(c.byKey[key], l)
		}
	}
}

// unlist is called with c.mu held.
func (c *connLeases) unlist(l *listing, key leaseKey) {
	list := c.byKey[key]
	for i, other := range slices.Backward(list) {
		if other == l {
			list = slices.Delete(list, i, i+1)
			break
		}
	}
	c.byKey[key] = list
	if len(list) == 0 {
		delete(c.byKey, key)
	}
}

func (p *Provider) openOnConn(ctx context.Context, request []byte) ([]byte, error) {
	var decoded wire.ConfigRequest
	if err := wire.Unmarshal(request, &decoded); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "decoding the request: %v", err)
	}
	if !p.beginOpen() {
		return nil, p.toStatus(guardian.ErrStopped)
	}
	defer p.opening.Done()
	var subject guardian.Subject
	subject.Addr.Resource.Resource.Type = decoded.GetTypeName()
	call := p.plugin.Open(subject, request)
	answer, ok := call.Wait(ctx)
	if !ok {
		p.closeWhenOpened(call, true)
		return nil, gaveUpStatus(ctx)
	}
	if answer.Opened != nil {
		p.onConn.add(leaseKey{decoded.GetTypeName(), string(answer.Opened.State().Private)}, answer.Opened)
	}
	p.noteOpenFailed(answer.Err)
	return answer.Response, p.toStatus(answer.Err)
}

// passOn makes a call about a lease that is not listed.
func (p *Provider) passOn(ctx context.Context, m wire.Method, request []byte) ([]byte, error) {
	return p.answerOf(ctx, p.plugin.Call(m.Path(p.ProtocolVersion()), request))
}

// renewOnConn leaves the call running when ctx ends, as [lease.Renew] does.
func (p *Provider) renewOnConn(ctx context.Context, request []byte) (response []byte, _ error) {
	l := p.onConn.beginCall(request)
	if l == nil {
		return p.passOn(ctx, wire.Renew, request)
	}
	defer func() { p.onConn.endCall(l, response != nil) }()
	call := l.lease.Renew()
	if call == nil {
		return p.passOn(ctx, wire.Renew, request)
	}
	answer, ok := call.Wait(ctx)
	if !ok {
		return nil, gaveUpStatus(ctx)
	}
	return answer.Response, p.toStatus(answer.Err)
}

func (p *Provider) closeOnConn(ctx context.Context, request []byte) ([]byte, error) {
	l := p.onConn.beginCall(request)
	if l == nil {
		return p.passOn(ctx, wire.Close, request)
	}
	defer p.onConn.endCall(l, false)
	answer, ok := l.lease.Close(ctx)
	if !ok {
		return nil, gaveUpStatus(ctx)
	}
	if answer.Fresh {
		// Encoded messages that follow each other are decoded as one.
		answer.Response = append(answer.Response, encode(&wire.DiagnosticsResponse{Diagnostics: p.freshWarning(l.lease.State().Closed)})...)
	}
	return answer.Response, p.toStatus(answer.Err)
}
