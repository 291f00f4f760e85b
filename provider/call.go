package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/locate"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/wire"
)

// A timeout is the cause of a context that ran into one of our limits.
type timeout time.Duration

func (t timeout) Error() string { return fmt.Sprint("timed out after ", time.Duration(t)) }
func (timeout) Unwrap() error   { return context.DeadlineExceeded }

func endedBy(ctx context.Context) ephemeral.FaultKind {
	if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return ephemeral.FaultTimeout
	}
	return ephemeral.FaultCancelled
}

type response interface {
	proto.Message
	GetDiagnostics() []*wire.Diagnostic
}

// limited adds the call timeout to ctx.
func (p *Provider) limited(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.opts.Limits.Open, timeout(p.opts.Limits.Open))
}

// call makes one call within the call timeout. It returns the provider's
// diagnostics if it answered, and else an error that says why not.
func (p *Provider) call(ctx context.Context, m wire.Method, request proto.Message, into response) (diags hcl.Diagnostics, answered bool) {
	ctx, cancel := p.limited(ctx)
	defer cancel()
	return p.invoke(ctx, m, request, into)
}

// invoke is call with no bound but ctx.
func (p *Provider) invoke(ctx context.Context, m wire.Method, request proto.Message, into response) (diags hcl.Diagnostics, answered bool) {
	if ctx.Err() != nil {
		return p.gaveUp(ctx, m), false
	}
	var c *guardian.Call
	if m == wire.Configure {
		c = p.plugin.Configure(encode(request))
	} else {
		c = p.plugin.Call(m.Path(p.ProtocolVersion()), encode(request))
	}
	answer, ok := c.WaitOrCancel(ctx)
	if !ok {
		return p.gaveUp(ctx, m), false
	}
	if isCrash(answer.Err) {
		p.noteCrashReported()
	}
	return p.decode(m, answer, into)
}

func isCrash(err error) bool {
	_, ok := errors.AsType[*guardian.Crash](err)
	return ok
}

func encode(message proto.Message) []byte {
	encoded, _ := proto.Marshal(message) // Ours have no required fields, and allow any string.
	return encoded
}

// decode reads the answer to a call, and returns what call does.
func (p *Provider) decode(m wire.Method, answer guardian.Answer, into response) (diags hcl.Diagnostics, answered bool) {
	if answer.Err != nil {
		return p.unanswered(m.String(), answer.Err), false
	}
	if err := wire.Unmarshal(answer.Response, into); err != nil {
		return p.unanswered(m.String(), status.Error(codes.Internal, "its answer cannot be decoded: "+err.Error())), false
	}
	return wire.Diagnostics(into.GetDiagnostics(), providerFault), true
}

// unanswered describes the Err of a [guardian.Answer].
func (p *Provider) unanswered(call string, err error) hcl.Diagnostics {
	if crash, ok := errors.AsType[*guardian.Crash](err); ok {
		return p.crashed(crash)
	}
	if restart, ok := errors.AsType[*guardian.RestartError](err); ok {
		return fault(ephemeral.FaultProvider, "Cannot restart provider",
			"The provider %s has ended, and a fresh process of it failed: %s.", p.name, strings.TrimSuffix(restart.Cause, "."))
	}
	if errors.Is(err, guardian.ErrStopped) {
		return p.isStopped()
	}
	why := status.Convert(err)
	return fault(ephemeral.FaultProvider, "Provider call failed", "%s of %s failed (%s): %s", call, p.name, why.Code(), why.Message())
}

func (p *Provider) gaveUp(ctx context.Context, m wire.Method) hcl.Diagnostics {
	kind, summary := endedBy(ctx), "Provider call cancelled"
	if kind == ephemeral.FaultTimeout {
		summary = "Provider call timed out"
	}
	return fault(kind, summary, "Stopped waiting for %s of %s: %v.", m, p.name, context.Cause(ctx))
}

// isStopped is the error of a call that comes too late.
func (p *Provider) isStopped() hcl.Diagnostics {
	return final(fault(ephemeral.FaultMisuse, "Provider is stopped", "Stop has been called on %s.", p.name))
}

// final marks an error of ours as one that another call cannot make good.
func final(diags hcl.Diagnostics) hcl.Diagnostics {
	extra(diags[0]).Final = true
	return diags
}

// providerFault is the Extra of a diagnostic that the provider sent.
func providerFault(at cty.Path, final bool) any {
	return &ephemeral.DiagnosticExtra{Kind: ephemeral.FaultProvider, Path: at, Final: final}
}

// extra returns the Extra that every diagnostic of this package has.
func extra(d *hcl.Diagnostic) *ephemeral.DiagnosticExtra {
	return d.Extra.(*ephemeral.DiagnosticExtra)
}

// pointAt sets the subject of each diagnostic to the place in body that it is about.
func pointAt(body hcl.Body, diags hcl.Diagnostics) hcl.Diagnostics {
	for _, d := range diags {
		d.Subject = locate.In(body, extra(d).Path)
	}
	return diags
}
