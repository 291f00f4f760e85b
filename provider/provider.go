package provider

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"google.golang.org/grpc"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/wire"
)

// A Provider is a running plugin. It is safe for concurrent use.
//
// A method that takes a context blocks until the provider answers or dies, the
// context ends, or the call timeout passes; any but the first is an error.
type Provider struct {
	name   string // the binary's, for messages
	opts   options
	plugin *guardian.Plugin
	client *wire.Client
	logs   *logQueue // nil without a logger

	schemas

	// life ends once Stop has no more calls to make.
	life    context.Context
	endLife context.CancelFunc

	configuring atomic.Bool // a Configure is under way, or has succeeded
	configured  atomic.Bool
	asked       atomic.Bool // Stop found the process running
	told        atomic.Bool // someone has been given the cause of its end

	mu       sync.Mutex
	leases   map[*lease]struct{} // those whose Close has not ended
	opening  sync.WaitGroup      // added to under mu, and not once stopping
	stopping chan struct{}       // closed under mu
	stopped  chan struct{}
}

// Start runs the plugin binary at path, and reads its schema. It blocks until
// that is done, ctx ends or the start timeout passes; ctx has no effect
// afterwards. On an error it returns nil, and leaves nothing running. Otherwise
// the caller must call [Provider.Stop].
//
// The plugin gets no stdin and none of the terminal's signals. It inherits the
// environment, apart from TF_LOG_SDK_PROTO_DATA_DIR, which would make it write
// secrets to disk.
func Start(ctx context.Context, path string, opts ...Option) (*Provider, hcl.Diagnostics) {
	p := &Provider{
		name:     filepath.Base(path),
		opts:     newOptions(opts),
		leases:   make(map[*lease]struct{}),
		stopping: make(chan struct{}),
		stopped:  make(chan struct{}),
	}
	p.life, p.endLife = context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithTimeoutCause(ctx, p.opts.startTimeout, timeout(p.opts.startTimeout))
	defer cancel()

	var diags hcl.Diagnostics
	cached := p.lookUpSchema(path)
	if err := p.launch(ctx, path); err != nil {
		kind := ephemeral.FaultProvider
		if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			kind = endedBy(ctx)
		}
		p.told.Store(true)
		diags = fault(kind, "Cannot start provider", "%s: %v.", path, err)
	} else {
		diags = p.readSchema(ctx, cached)
	}
	if diags.HasErrors() {
		return nil, append(diags, p.Stop()...)
	}
	return p, diags
}

// Attach connects to a plugin that is already running.
func Attach(_ context.Context, name, _, _ string, _ int, _ ...Option) (*Provider, hcl.Diagnostics) {
	return nil, fault(ephemeral.FaultMisuse, "Cannot attach to provider", "%s: this is not supported yet.", name)
}

// Conn returns the plugin's gRPC connection, for the calls that this package
// does not make. Only their own contexts and Stop bound them. The caller must
// not close it.
func (p *Provider) Conn() *grpc.ClientConn { return p.client.Conn }

// ProtocolVersion returns the major version that the plugin chose: 5 or 6.
func (p *Provider) ProtocolVersion() int { return p.client.Version }

// Done returns a channel that is closed once the plugin's process has ended,
// for any reason.
func (p *Provider) Done() <-chan struct{} { return p.plugin.Done() }

// Err says why the plugin ended without being asked to: it crashed, with this
// exit status and panic text, or the guardian was killed. It does not block,
// and returns nil while the plugin runs and after an ordinary Stop. Once Err
// has given the cause, Stop does not repeat it.
func (p *Provider) Err() hcl.Diagnostics {
	if !isClosed(p.Done()) {
		return nil
	}
	exit, err := p.plugin.Exit()
	var diags hcl.Diagnostics
	switch {
	case errors.Is(err, guardian.ErrLost):
		diags = fault(ephemeral.FaultProvider, "Guardian lost",
			"%s was killed because %v. Its leases can no longer be renewed or closed.", p.name, err)
	case p.asked.Load():
		return nil
	default:
		diags = fault(ephemeral.FaultProvider, "Provider crashed", "%s ended unexpectedly (%s).", p.name, exit.Status)
		if exit.LastWords != "" {
			diags[0].Detail += "\n\n" + exit.LastWords
		}
	}
	p.told.Store(true)
	return diags
}

// fault returns one error.
func fault(kind ephemeral.FaultKind, summary, format string, args ...any) hcl.Diagnostics {
	return hcl.Diagnostics{{
		Severity: hcl.DiagError,
		Summary:  summary,
		Detail:   fmt.Sprintf(format, args...),
		Extra:    &ephemeral.DiagnosticExtra{Kind: kind},
	}}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
