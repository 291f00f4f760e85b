package provider

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/host/wire"
)

// A Provider is a running plugin. It is safe for concurrent use.
//
// A method that takes a context blocks until the provider answers or dies, the
// context ends, or the call timeout passes; any but the first is an error.
type Provider struct {
	name     string // for messages
	attached bool
	opts     options
	plugin   *guardian.Plugin
	client   *wire.Client // for Conn; our own calls go through the guardian
	logs     *logQueue    // nil without a logger

	schemas

	// life ends once Stop has no more calls to make.
	life    context.Context
	endLife context.CancelFunc

	configuring atomic.Bool // a Configure is under way, or has succeeded
	configured  atomic.Bool

	exitRequested atomic.Bool           // Stop found the process running
	endReported   atomic.Bool           // someone has been given the cause of its end
	closedAfresh  atomic.Bool           // a Close was meant for a fresh process
	leftRunning   atomic.Bool           // Stop has left it to answer an Open
	survivors     atomic.Pointer[[]int] // the processes that Stop could not end

	mu        sync.Mutex
	opening   sync.WaitGroup              // added to under mu, and not once stopping
	lateOpens map[*guardian.Call]lateOpen // those that their callers gave up on
	stopping  chan struct{}               // closed under mu
	stopped   chan struct{}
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
	p := newProvider(ctx, filepath.Base(path), opts)
	spec, err := p.spec(path)
	if err != nil {
		return nil, append(fault(ephemeral.FaultProvider, "Cannot start provider", "%s: %v.", path, err), p.Stop()...)
	}
	return p.start(ctx, guardian.Launch{Spec: spec}, path, p.lookUpSchema(path))
}

// Attach is [Start] for a plugin that someone else runs, such as one in a
// debugger that has printed a TF_REATTACH_PROVIDERS value. That gives the
// network, the address and the protocol's version; name is only for messages.
//
// The connection has no TLS, since such a plugin offers none. Its leases are
// guarded like any other, but neither Stop nor the guardian ever ends it, and
// [Provider.Done] does not tell of its death.
func Attach(ctx context.Context, name, network, address string, protocolVersion int, opts ...Option) (*Provider, hcl.Diagnostics) {
	if protocolVersion != 5 && protocolVersion != 6 {
		return nil, fault(ephemeral.FaultMisuse, "Cannot start provider", "%s speaks plugin protocol %d, and not 5 or 6.", name, protocolVersion)
	}
	p := newProvider(ctx, name, opts)
	p.attached = true
	running := wire.Endpoint{Network: network, Address: address, Version: protocolVersion, Attached: true}
	return p.start(ctx, guardian.Launch{Running: running}, name, nil)
}

func newProvider(ctx context.Context, name string, opts []Option) *Provider {
	p := &Provider{
		name:      name,
		opts:      newOptions(opts),
		lateOpens: make(map[*guardian.Call]lateOpen),
		stopping:  make(chan struct{}),
		stopped:   make(chan struct{}),
	}
	p.life, p.endLife = context.WithCancel(context.WithoutCancel(ctx))
	return p
}

// start launches the plugin and reads its schema. An error calls the plugin by label.
func (p *Provider) start(ctx context.Context, how guardian.Launch, label string, cached *cachedSchema) (*Provider, hcl.Diagnostics) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.opts.startTimeout, timeout(p.opts.startTimeout))
	defer cancel()

	var diags hcl.Diagnostics
	if err := p.launch(ctx, how); err != nil {
		kind := ephemeral.FaultProvider
		if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			kind = endedBy(ctx)
		}
		p.endReported.Store(true)
		diags = fault(kind, "Cannot start provider", "%s: %v.", label, err)
	} else {
		diags = p.readSchema(ctx, cached)
	}
	if diags.HasErrors() {
		return nil, append(diags, p.Stop()...)
	}
	return p, diags
}

// ProtocolVersion returns the major version that the plugin chose: 5 or 6.
func (p *Provider) ProtocolVersion() int { return p.client.Version }

// Done returns a channel that is closed once the plugin's process has ended,
// for any reason.
func (p *Provider) Done() <-chan struct{} { return p.plugin.Done() }

// Err says why the plugin ended without being asked to: it crashed, with this
// exit status and panic text, or the guardian was killed. It does not block,
// and returns nil while the plugin runs and after an ordinary Stop. Once Err
// has given the cause, Stop does not repeat it, unless leases were closed as
// [WithFreshProcess] says.
func (p *Provider) Err() hcl.Diagnostics {
	if !isClosed(p.Done()) {
		return nil
	}
	exit, err := p.plugin.Exit()
	var diags hcl.Diagnostics
	switch {
	case errors.Is(err, guardian.ErrLost) && p.attached:
		diags = fault(ephemeral.FaultProvider, "Guardian lost", "The connection to %s was lost because %v.", p.name, err)
	case errors.Is(err, guardian.ErrLost):
		impossible := "renewed or closed"
		if p.opts.freshProcess {
			impossible = "renewed"
		}
		diags = fault(ephemeral.FaultProvider, "Guardian lost",
			"%s was killed because %v. Its leases can no longer be %s.", p.name, err, impossible)
	case p.exitRequested.Load():
		return nil
	default:
		diags = fault(ephemeral.FaultProvider, "Provider crashed", "%s ended unexpectedly (%s).", p.name, exit.Status)
		if exit.LastWords != "" {
			diags[0].Detail += "\n\n" + exit.LastWords
		}
	}
	p.endReported.Store(true)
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
