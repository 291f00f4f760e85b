package provider

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/wire"
	"github.com/tflease/tflease/renewal"
)

// A lease is an instance that a plugin has opened. It keeps the guardian's
// books in step with the plugin.
type lease struct {
	provider  *Provider
	addr      addrs.AbsResourceInstance
	dependsOn []addrs.ConfigResource
	id        guardian.LeaseID
	closed    chan struct{} // closed when the first Close has ended

	telling sync.Mutex // held while the guardian is given new private data

	mu       sync.Mutex
	private  []byte
	calls    int                // how many have begun since Open
	source   int                // the number of the call that gave private
	endRenew context.CancelFunc // cancels the last Renew, if there was one
	closing  bool
}

// String keeps the private data out of a registration that is printed.
func (l *lease) String() string { return l.addr.String() }

func (l *lease) open(ctx context.Context, c *configuration) answer {
	p := l.provider
	a := answer{response: &wire.OpenResponse{}}
	a.diags, _ = p.invoke(ctx, wire.Open, &wire.ConfigRequest{TypeName: l.addr.Resource.Resource.Type, Config: c.encoded}, a.response)
	l.private = a.response.GetPrivate()
	if deferral := a.response.GetDeferred(); deferral != nil {
		// The SDK may have added an error of its own, after the provider had
		// opened something. Private data is the sign of that.
		a.opened = len(l.private) > 0
		a.diags = append(a.diags, p.deferred(l.addr.Resource.Resource.Type, deferral)...)
	} else {
		a.opened = !a.diags.HasErrors()
	}
	if !a.opened {
		return a
	}
	var err error
	if l.id, err = p.plugin.Opened(l.addr, l.dependsOn, l.private); err != nil {
		a.diags = append(a.diags, fault(ephemeral.FaultProvider, "Guardian lost", "The instance cannot be guarded: %v.", err)...)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leases[l] = struct{}{}
	return a
}

// begin returns the next call's request and number, or nil if Close has begun.
// It cancels a Renew that is still running. A nil endRenew begins the Close.
func (l *lease) begin(endRenew context.CancelFunc) (request *wire.LeaseRequest, number int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing {
		return nil, 0
	}
	if l.endRenew != nil {
		l.endRenew()
	}
	l.endRenew, l.closing = endRenew, endRenew == nil
	l.calls++
	return &wire.LeaseRequest{TypeName: l.addr.Resource.Resource.Type, Private: l.private}, l.calls
}

// keep records a call's private data, unless a later call has given some. Our
// own copy comes first, because the guardian's pipe may be full.
func (l *lease) keep(private []byte, number int) {
	l.mu.Lock()
	if number > l.source {
		l.private, l.source = private, number
	}
	l.mu.Unlock()

	l.telling.Lock()
	defer l.telling.Unlock()
	l.mu.Lock()
	private = l.private
	l.mu.Unlock()
	l.provider.plugin.Renewed(l.id, private)
}

// Renew leaves its call running when ctx ends, until the lease's next call or
// the call timeout. A provider may rotate the private data regardless, and only
// its answer says to what.
func (l *lease) Renew(ctx context.Context, _ renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	if ctx.Err() != nil {
		return nil, l.renewGivenUp(ctx)
	}
	callCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	request, number := l.begin(cancel)
	if request == nil {
		cancel()
		return nil, fault(ephemeral.FaultMisuse, "Instance is closed", "It was closed, or its provider stopped, before this renewal.")
	}
	var response wire.RenewResponse
	outcome := make(chan hcl.Diagnostics, 1)
	go func() {
		defer cancel()
		diags, _ := l.provider.call(callCtx, wire.Renew, request, &response)
		if !diags.HasErrors() && response.GetPrivate() != nil {
			l.keep(response.GetPrivate(), number)
		}
		outcome <- diags
	}()
	select {
	case diags := <-outcome:
		switch {
		case !diags.HasErrors():
			return &renewal.Request{RenewAt: renewalTime(response.GetRenewAt()), Private: slices.Clone(response.GetPrivate())}, diags
		case ctx.Err() == nil || extra(diags[0]).Kind != ephemeral.FaultCancelled:
			return nil, diags
		}
	case <-ctx.Done():
	}
	return nil, l.renewGivenUp(ctx)
}

func (l *lease) renewGivenUp(ctx context.Context) hcl.Diagnostics {
	diags := l.provider.gaveUp(ctx, wire.Renew)
	// A tracker reports its own cancellation, and knows our echo of it by this text.
	diags[0].Detail = context.Cause(ctx).Error()
	return diags
}

func (l *lease) Close(ctx context.Context, _ []byte) hcl.Diagnostics {
	p := l.provider
	if ctx.Err() != nil && !isClosed(l.closed) {
		return p.gaveUp(ctx, wire.Close) // Nothing is sent, so Stop can still close it.
	}
	request, _ := l.begin(nil)
	if request == nil {
		select {
		case <-l.closed:
			return nil
		case <-ctx.Done():
			return p.gaveUp(ctx, wire.Close)
		}
	}
	defer close(l.closed)
	diags, answered := p.call(ctx, wire.Close, request, &wire.DiagnosticsResponse{})
	if answered { // Otherwise it may not have arrived, and the guardian would send it again.
		p.plugin.Closed(l.id)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.leases, l)
	return diags
}

// discard closes a lease that no caller will get, even if ctx has ended.
func (l *lease) discard(ctx context.Context) hcl.Diagnostics {
	limit := l.provider.opts.closeTimeout
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), limit, timeout(limit))
	defer cancel()
	return l.Close(ctx, nil)
}

// renewalTime is zero if the provider asked for no renewal.
func renewalTime(t *wire.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	// Beyond the years 1 to 9999, time.Unix can wrap around.
	const first, last = -62135596800, 253402300799
	return time.Unix(min(max(t.GetSeconds(), first), last), int64(t.GetNanos()))
}
