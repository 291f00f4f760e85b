package provider

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/wire"
)

// An OpenRequest says which instance of an ephemeral resource to open, and how.
type OpenRequest struct {
	// Addr is the instance's address, which names its type.
	Addr addrs.AbsResourceInstance

	// Config must be wholly known.
	Config cty.Value

	// ConfigBody, if set, is the block that diagnostics point into.
	ConfigBody hcl.Body

	// DependsOn lists the resources that must stay open until this instance is
	// closed, by the tracker or by the guardian. They may be other providers'.
	// Include those that this provider's own configuration came from, and those
	// behind anything that Open did not open: the guardian knows only leases.
	// For a long list that many instances share, see [ephemeral.ShareDependsOn].
	DependsOn []addrs.ConfigResource
}

// Open validates a configuration and opens an instance. The caller must pass
// the registration to [ephemeral.Resources.RegisterInstance], or close its Impl.
// Its Value has the mark [Ephemeral], and the configuration's marks within.
//
// With an error the registration is zero, and the caller has nothing to close.
// Open itself closes an instance whose result is null, unknown, of the wrong
// type or at odds with the configuration. If ctx ends or the call times out, it
// waits for the grace of [WithOpenGrace] to close what the provider opens
// regardless; an answer that is later still is closed in the background, for as
// long as the provider runs.
//
// The Impl keeps the private data of the last successful Open or Renew itself,
// and ignores what it is passed. A Renew that its caller gave up on counts too,
// if it succeeds before the lease's next call. Once a Close has succeeded, no
// other reaches the provider; after one that failed, the next does.
//
// ExpiresAt is set, here and by Renew, if the provider tells it: see the
// package's documentation.
func (p *Provider) Open(ctx context.Context, req OpenRequest) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
	reg, diags := p.open(ctx, req)
	for _, d := range diags {
		extra(d).Addr = req.Addr
	}
	return reg, pointAt(req.ConfigBody, diags)
}

func (p *Provider) open(ctx context.Context, req OpenRequest) (none ephemeral.ResourceInstanceRegistration, diags hcl.Diagnostics) {
	resource := req.Addr.Resource.Resource
	if resource.Mode != addrs.EphemeralResourceMode {
		return none, fault(ephemeral.FaultMisuse, "Not an ephemeral resource", "Only an address that has the ephemeral mode can be opened, and %q does not.", req.Addr)
	}
	c, diags := p.prepare(ctx, &p.ephemeralTypes, resource.Type, req.Config)
	if c == nil {
		return none, diags
	}
	subject := guardian.Subject{Addr: req.Addr, DependsOn: ephemeral.ShareDependsOn(req.DependsOn), Secrets: c.secrets()}
	var response wire.OpenResponse
	opened, more := p.awaitOpen(ctx, subject, encode(&wire.ConfigRequest{TypeName: resource.Type, Config: c.encoded}), &response)
	if diags = append(diags, more...); opened == nil {
		return none, diags
	}
	l := lease{p, opened}
	if !diags.HasErrors() {
		result, more := p.checkOpened(resource.Type, c, &response)
		if diags = append(diags, more...); more == nil {
			expiresAt, warnings := p.expiry(response.GetPrivate())
			return ephemeral.ResourceInstanceRegistration{
				Value:      c.restoreMarks(result).Mark(Ephemeral),
				ConfigBody: req.ConfigBody,
				Impl:       l,
				RenewAt:    response.GetRenewAt().Time(),
				ExpiresAt:  expiresAt,
				Private:    response.GetPrivate(),
				DependsOn:  req.DependsOn,
			}, append(diags, warnings...)
		}
	}
	return none, append(diags, l.discard(ctx)...)
}

func (p *Provider) checkOpened(typeName string, c *configuration, response *wire.OpenResponse) (cty.Value, hcl.Diagnostics) {
	result, err := c.decodeResult(response.GetResult())
	if err == nil {
		err = c.checkKept(result)
	}
	if err != nil {
		return cty.NilVal, p.invalidResult(typeName, err)
	}
	return result, nil
}

// awaitOpen makes the call, and returns the lease that it left to be closed, if
// any. It never cancels the call: a provider may open regardless, and only its
// answer says how to close.
func (p *Provider) awaitOpen(ctx context.Context, subject guardian.Subject, request []byte, into *wire.OpenResponse) (_ *guardian.Lease, diags hcl.Diagnostics) {
	if ctx.Err() != nil {
		return nil, p.gaveUp(ctx, wire.Open)
	}
	if isClosed(p.Done()) || !p.beginOpen() {
		return nil, p.ended()
	}
	defer p.opening.Done()
	ctx, cancel := p.limited(ctx)
	defer cancel()

	deadline := time.Now().Add(p.opts.callTimeout)
	call := p.plugin.Open(subject, request)
	answer, ok := call.Wait(ctx)
	if !ok {
		diags = p.gaveUp(ctx, wire.Open)
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), p.opts.openGrace)
		defer cancel()
		if answer, ok = call.Wait(ctx); !ok {
			p.closeWhenOpened(call, deadline)
			extra(diags[0]).Kind = ephemeral.FaultTimeout // Even after a cancellation, this is news.
			until := "before it is stopped"
			if p.opts.backgroundClose && time.Now().Before(deadline) {
				until = fmt.Sprint("within the call timeout of ", p.opts.callTimeout)
			}
			diags[0].Detail += " The provider may yet open the instance, which is closed only if it answers " + until + "."
			return nil, diags
		}
	}
	more, answered := p.decode(ctx, wire.Open, answer, into)
	switch {
	case !answered && (status.Code(answer.Err) == codes.Unavailable || isClosed(p.Done())):
		more[0].Detail += "\n\nThe provider never answered this Open. If it had opened the instance, nothing can close it."
	case into.GetDeferred() != nil:
		more = append(more, p.deferred(subject.Addr.Resource.Resource.Type, into.GetDeferred())...)
	case answer.Opened != nil && diags == nil && isClosed(p.stopping):
		more = append(more, p.ended()...)
	}
	return answer.Opened, append(diags, more...)
}

func (p *Provider) beginOpen() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isClosed(p.stopping) {
		return false
	}
	p.opening.Add(1)
	return true
}
