package provider

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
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
// if it succeeds before the lease's next call. Only the first Close reaches the
// provider.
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
	l := &lease{provider: p, addr: req.Addr, dependsOn: slices.Clone(req.DependsOn), closed: make(chan struct{})}
	a := p.awaitOpen(ctx, l, c)
	if diags = append(diags, a.diags...); !a.opened {
		return none, diags
	}
	if !diags.HasErrors() {
		result, more := p.checkOpened(resource.Type, c, a.response)
		if diags = append(diags, more...); more == nil {
			return ephemeral.ResourceInstanceRegistration{
				Value:      c.restoreMarks(result).Mark(Ephemeral),
				ConfigBody: req.ConfigBody,
				Impl:       l,
				RenewAt:    renewalTime(a.response.GetRenewAt()),
				Private:    slices.Clone(a.response.GetPrivate()),
				DependsOn:  req.DependsOn,
			}, diags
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

// An answer is the outcome of an Open call.
type answer struct {
	response *wire.OpenResponse
	diags    hcl.Diagnostics
	opened   bool // there is something to close
}

// awaitOpen never cancels the call. A provider may open regardless, and only
// its answer says how to close.
func (p *Provider) awaitOpen(ctx context.Context, l *lease, c *configuration) answer {
	if ctx.Err() != nil {
		return answer{diags: p.gaveUp(ctx, wire.Open)}
	}
	if !p.beginOpen() {
		return answer{diags: p.ended()}
	}
	defer p.opening.Done()
	ctx, cancel := context.WithTimeoutCause(ctx, p.opts.callTimeout, timeout(p.opts.callTimeout))
	defer cancel()

	answers, abandoned := make(chan answer), make(chan struct{})
	go func() { // Ends with the process, at the latest.
		a := l.open(context.WithoutCancel(ctx), c)
		select {
		case answers <- a:
		case <-abandoned:
			if a.opened {
				p.logFailures("closing a lease that opened too late", l.discard(ctx))
			}
		}
	}()

	var why hcl.Diagnostics
	select {
	case a := <-answers:
		if a.opened && isClosed(p.stopping) {
			a.diags = append(a.diags, p.ended()...)
		}
		return a
	case <-ctx.Done():
		why = p.gaveUp(ctx, wire.Open)
	}
	select {
	case a := <-answers:
		a.diags = append(why, a.diags...)
		return a
	case <-time.After(p.opts.openGrace):
		close(abandoned)
		extra(why[0]).Kind = ephemeral.FaultTimeout // Even after a cancellation, this is news.
		why[0].Detail += " The provider may yet open the instance, which is closed only if it answers before it is stopped."
		return answer{diags: why}
	}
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

// logFailures is for diagnostics that have no caller left to return to.
func (p *Provider) logFailures(doing string, diags hcl.Diagnostics) {
	if diags.HasErrors() && p.logs != nil {
		p.logs.add("[ERROR] " + doing + ": " + diags.Error())
	}
}
