package provider

import (
	"context"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/latch"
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
	// Include those that this provider's own configuration came from. The guardian
	// knows only leases, so if Config uses a data source or the like, also include
	// the ephemeral resources that that one depends on.
	DependsOn []addrs.ConfigResource
}

// Open validates a configuration and opens an instance. The caller must pass
// the registration to [ephemeral.Resources.RegisterInstance], or close its Impl.
// Its Value has the mark [Ephemeral], and the configuration's marks within.
//
// With an error the registration is zero, and the caller has nothing to close.
// Open itself closes an instance whose result is null, unknown, of the wrong
// type or at odds with the configuration. It returns at once when ctx or the call
// times out, and after the grace of [WithOpenGrace] when ctx is cancelled. If
// the provider opens the instance all the same, it is closed in the background.
//
// The Impl keeps the private data of the last successful Open or Renew itself,
// and ignores what it is passed. A Renew that its caller gave up on counts too,
// if it succeeds before the lease's next call. Once a Close has succeeded, no
// other reaches the provider; after one that failed, the next does.
//
// ExpiresAt, ReplaceAt and ID are set if the provider tells them: see the
// package's documentation. A lease with no time to be renewed, to expire or to
// be replaced, such as a tunnel, is Alive only as long as the process that
// opened it.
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
		return none, notEphemeral(req.Addr)
	}
	c, diags := p.prepare(ctx, ephemeralTypes, resource.Type, req.Config)
	if c == nil {
		return none, diags
	}
	subject := guardian.Subject{Addr: req.Addr, DependsOn: req.DependsOn, Secrets: c.secrets()}
	var response wire.OpenResponse
	opened, more := p.awaitOpen(ctx, subject, encode(&wire.ConfigRequest{TypeName: resource.Type, Config: c.encoded}), &response)
	diags = append(diags, more...)
	if opened == nil {
		return none, diags
	}
	result := cty.NilVal
	if !diags.HasErrors() {
		result, more = p.checkOpened(resource.Type, c, &response)
		diags = append(diags, more...)
	}
	if diags.HasErrors() {
		opened.Discard()
		return none, diags
	}
	reg, warnings := p.registration(opened, req.DependsOn)
	reg.Value, reg.ConfigBody = c.restoreMarks(result).Mark(Ephemeral), req.ConfigBody
	return reg, append(diags, warnings...)
}

// registration returns all that a lease's Open tells a tracker, but for its value.
func (p *Provider) registration(opened *guardian.Lease, dependsOn []addrs.ConfigResource) (ephemeral.ResourceInstanceRegistration, hcl.Diagnostics) {
	state := opened.State()
	terms, warnings := p.terms(state.Private)
	reg := ephemeral.ResourceInstanceRegistration{
		Impl:    lease{p, opened.Claim(terms.ID)},
		RenewAt: state.RenewAt, ExpiresAt: terms.ExpiresAt, ReplaceAt: terms.ReplaceAt, ID: terms.ID,
		Private: slices.Clone(state.Private), DependsOn: dependsOn,
	}
	if reg.RenewAt.IsZero() && reg.ExpiresAt.IsZero() && reg.ReplaceAt.IsZero() {
		reg.Alive = state.Alive
	}
	if terms.ID == "" {
		// A tracker may find by other signs that a successor is the same lease, and then sends this one no Close.
		reg.Done = func(leftOpen bool) {
			if !leftOpen {
				opened.Disown()
			}
		}
	}
	return reg, warnings
}

func (p *Provider) checkOpened(typeName string, c *configuration, response *wire.OpenResponse) (cty.Value, hcl.Diagnostics) {
	result, err := c.decodeResult(response.GetResult())
	if err == nil {
		err = c.checkKept(result)
	}
	if err != nil {
		return cty.NilVal, p.invalidResult(typeName, err)
	}
	return result, p.checkObjectText(typeName, response.GetResult())
}

// awaitOpen makes the call, and returns the lease that it left to be closed, if
// any. It never cancels the call: a provider may open regardless, and only its
// answer says how to close.
func (p *Provider) awaitOpen(ctx context.Context, subject guardian.Subject, request []byte, into *wire.OpenResponse) (_ *guardian.Lease, diags hcl.Diagnostics) {
	if ctx.Err() != nil {
		return nil, p.gaveUp(ctx, wire.Open)
	}
	if !p.beginOpen() {
		return nil, p.isStopped()
	}
	defer p.opening.Done()
	ctx, cancel := p.limited(ctx)
	defer cancel()

	call := p.plugin.Open(subject, request)
	answer, ok := call.Wait(ctx)
	if !ok {
		diags = p.gaveUp(ctx, wire.Open)
		// A caller that has timed out needs what is left of its time for another try.
		graced := endedBy(ctx) == ephemeral.FaultCancelled
		if graced {
			grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.opts.OpenGrace)
			defer cancel()
			answer, ok = call.Wait(grace)
		}
		if !ok {
			p.closeWhenOpened(call, !graced)
			extra(diags[0]).Kind = ephemeral.FaultTimeout // Even after a cancellation, this is news.
			diags[0].Detail += " The provider may yet open the instance, which is then closed."
			return nil, diags
		}
	}
	more, _ := p.decode(wire.Open, answer, into)
	switch {
	case isCrash(answer.Err) || status.Code(answer.Err) == codes.Unavailable:
		more[0].Detail += "\n\nThe provider never answered this Open. If it had opened the instance, nothing can close it."
		p.noteOpenFailed(answer.Err)
	case into.GetDeferred() != nil:
		more = append(more, p.deferred(subject.Addr.Resource.Resource.Type, into.GetDeferred())...)
	case answer.Opened != nil && diags == nil && latch.Closed(p.stopping):
		more = append(more, p.isStopped()...)
	}
	return answer.Opened, append(diags, more...)
}

// noteOpenFailed counts a crash as reported only if no lease is open. Otherwise
// the Open may be a replacement, whose failure a later one makes a mere warning.
func (p *Provider) noteOpenFailed(err error) {
	if isCrash(err) && !p.plugin.HasLeases() {
		p.noteCrashReported()
	}
}

// closeWhenOpened closes the lease of an Open that its caller has given up on.
// With holdStop, Stop waits a moment for that. It is called between beginOpen and
// the matching Done.
func (p *Provider) closeWhenOpened(call *guardian.Call, holdStop bool) {
	if holdStop {
		p.opening.Add(1)
	}
	go func() {
		if holdStop {
			defer p.opening.Done()
		}
		if answer, _ := call.Wait(p.life); answer.Opened != nil {
			answer.Opened.Discard()
		}
	}()
}

// beginOpen reports whether an Open may begin. If so, call p.opening.Done after it.
func (p *Provider) beginOpen() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if latch.Closed(p.stopping) {
		return false
	}
	p.opening.Add(1)
	return true
}
