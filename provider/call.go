package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/locate"
	"github.com/tflease/tflease/internal/host/wire"
)

// crashWait is how long a broken connection waits for news of a crash, which
// explains it better.
const crashWait = 2 * time.Second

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

// call makes one call within the call timeout. It returns the provider's
// diagnostics if it answered, and else an error that says why not.
func (p *Provider) call(ctx context.Context, m wire.Method, request proto.Message, into response) (diags hcl.Diagnostics, answered bool) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.opts.callTimeout, timeout(p.opts.callTimeout))
	defer cancel()
	return p.invoke(ctx, m, request, into)
}

// invoke is call with no bound but ctx.
func (p *Provider) invoke(ctx context.Context, m wire.Method, request proto.Message, into response) (diags hcl.Diagnostics, answered bool) {
	if isClosed(p.Done()) {
		return p.ended(), false
	}
	err := p.send(ctx, m, request, into)
	if err == nil {
		return wire.Diagnostics(into.GetDiagnostics(), providerFault), true
	}
	code := status.Code(err)
	// The provider is sent our deadline, and may be the first to notice it.
	deadline, bounded := ctx.Deadline()
	if code == codes.Unavailable || bounded && time.Until(deadline) < 10*time.Millisecond {
		select {
		case <-p.Done():
		case <-ctx.Done():
		case <-time.After(crashWait):
		}
	}
	switch {
	case isClosed(p.Done()):
		return p.ended(), false
	case ctx.Err() != nil:
		return p.gaveUp(ctx, m), false
	default:
		return fault(ephemeral.FaultProvider, "Provider call failed", "%s of %s failed (%s): %s", m, p.name, code, status.Convert(err).Message()), false
	}
}

// send lets a Close wait for a lost connection to come back, for as long as the
// provider lives. gRPC would fail it unsent, and it gets no second try.
func (p *Provider) send(ctx context.Context, m wire.Method, request proto.Message, into response) error {
	if m != wire.Close {
		return p.client.Call(ctx, m, request, into)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		select {
		case <-p.Done():
		case <-ctx.Done():
		}
	}()
	return p.client.Call(ctx, m, request, into, grpc.WaitForReady(true))
}

func (p *Provider) gaveUp(ctx context.Context, m wire.Method) hcl.Diagnostics {
	kind, summary := endedBy(ctx), "Provider call cancelled"
	if kind == ephemeral.FaultTimeout {
		summary = "Provider call timed out"
	}
	return fault(kind, summary, "Stopped waiting for %s of %s: %v.", m, p.name, context.Cause(ctx))
}

// ended is the error of a call to a provider that is gone, or going.
func (p *Provider) ended() hcl.Diagnostics {
	if diags := p.Err(); diags != nil {
		return diags
	}
	return fault(ephemeral.FaultMisuse, "Provider is stopped", "Stop has been called on %s.", p.name)
}

// providerFault is the Extra of a diagnostic that the provider sent.
func providerFault(at cty.Path) any {
	return &ephemeral.DiagnosticExtra{Kind: ephemeral.FaultProvider, Path: at}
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
