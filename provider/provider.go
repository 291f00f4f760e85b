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
	"github.com/tflease/tflease/internal/host/settings"
	"github.com/tflease/tflease/internal/host/wire"
)

// A Provider is a running plugin. It is safe for concurrent use.
//
// A method that takes a context blocks until the provider answers. It fails if the
// provider dies, the context ends or the call timeout passes first.
//
// The death of the plugin's process is an outage. The calls in flight fail with
// its cause, and the next call starts a fresh process, configured alike. A
// process that answers no health check for a minute counts as dead.
type Provider struct {
	name     string // for messages
	attached bool
	opts     settings.Provider
	plugin   *guardian.Plugin
	client   *wire.Client // for Conn; our own calls go through the guardian
	onConn   connLeases
	output   []*lineQueue

	schemas schemaLoader

	// life ends once the plugin has been stopped.
	life    context.Context
	endLife context.CancelFunc

	configuring atomic.Bool // a Configure is under way, or has succeeded
	configured  atomic.Bool

	crashesReported atomic.Int64 // how many there had been when a failed call last told of one

	mu       sync.Mutex
	opening  sync.WaitGroup // added to under mu, and not once stopping
	stopping chan struct{}  // closed under mu
	stopped  chan struct{}  // closed when the first Stop has its result
}

// Start runs the plugin binary at path. It blocks until the plugin's handshake,
// the end of ctx or the start timeout; ctx has no effect afterwards. On an error
// it returns nil, and leaves nothing running. Otherwise the caller must call
// [Provider.Stop]. The schema is not read until it is needed: see
// [Provider.LoadSchema].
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
	if !spec.Replaced() {
		p.schemas.cached = p.lookUpSchema(spec.Path)
	}
	return p.start(ctx, guardian.Launch{Spec: spec}, path)
}

// Attach is [Start] for a plugin that someone else runs, such as one in a
// debugger that has printed a TF_REATTACH_PROVIDERS value. That gives the
// network, the address and the protocol's version; name is only for messages.
//
// The connection has no TLS, since such a plugin offers none. Its leases are
// guarded like any other, but it gets no health checks, is never ended or started
// afresh, and [Provider.Done] does not tell of its death.
func Attach(ctx context.Context, name, network, address string, protocolVersion int, opts ...Option) (*Provider, hcl.Diagnostics) {
	if protocolVersion != 5 && protocolVersion != 6 {
		return nil, fault(ephemeral.FaultMisuse, "Cannot start provider", "%s speaks plugin protocol %d, and not 5 or 6.", name, protocolVersion)
	}
	p := newProvider(ctx, name, opts)
	p.attached = true
	running := wire.Endpoint{Network: network, Address: address, Version: protocolVersion, Attached: true}
	return p.start(ctx, guardian.Launch{Running: running}, name)
}

func newProvider(ctx context.Context, name string, opts []Option) *Provider {
	p := &Provider{
		name:     name,
		opts:     newSettings(opts),
		schemas:  schemaLoader{turn: make(chan struct{}, 1)},
		stopping: make(chan struct{}),
		stopped:  make(chan struct{}),
	}
	p.life, p.endLife = context.WithCancel(context.WithoutCancel(ctx))
	return p
}

// start launches the plugin. An error calls it by label.
func (p *Provider) start(ctx context.Context, how guardian.Launch, label string) (*Provider, hcl.Diagnostics) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.opts.Limits.Start, timeout(p.opts.Limits.Start))
	defer cancel()
	err := p.launch(ctx, how)
	if err == nil {
		return p, nil
	}
	kind := ephemeral.FaultProvider
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		kind = endedBy(ctx)
	}
	p.noteCrashReported()
	return nil, append(fault(kind, "Cannot start provider", "%s: %v.", label, err), p.Stop()...)
}

// ProtocolVersion returns the major version that the plugin chose: 5 or 6.
func (p *Provider) ProtocolVersion() int { return p.client.Version }

// Done returns a channel that is closed once the plugin's first process has
// ended, by a crash or by Stop. After a crash, a fresh process serves the Provider.
func (p *Provider) Done() <-chan struct{} { return p.plugin.Done() }

// Err returns the plugin's first crash, with its exit status and panic text, or
// nil if there has been none. It does not block, and changes nothing: Stop
// returns the crash too. An end by a SIGTERM that the guardian also got, as a
// service manager sends it to all processes of a service, is no crash.
func (p *Provider) Err() hcl.Diagnostics {
	if first := p.plugin.Crashes().First; first != nil {
		return p.crashed(first)
	}
	return nil
}

func (p *Provider) crashed(crash *guardian.Crash) hcl.Diagnostics {
	summary := "Provider crashed"
	switch {
	case crash.GuardianLost:
		summary = "Guardian lost"
	case crash.Shutdown:
		summary = "Provider terminated"
	}
	diags := fault(ephemeral.FaultProvider, summary, "The provider %s %s.", p.name, crash.What)
	if crash.LastWords != "" {
		diags[0].Detail += "\n\n" + crash.LastWords
	}
	return diags
}

// noteCrashReported keeps Stop from repeating the crashes so far.
func (p *Provider) noteCrashReported() {
	if p.plugin != nil {
		p.crashesReported.Store(int64(p.plugin.Crashes().Count))
	}
}

// unreportedCrash returns one error for the crashes that no call has told of.
func (p *Provider) unreportedCrash() hcl.Diagnostics {
	crashes, reported := p.plugin.Crashes(), int(p.crashesReported.Load())
	if crashes.Count == reported {
		return nil
	}
	diags := p.crashed(crashes.First)
	if reported > 0 {
		diags = p.crashed(crashes.Last)
	}
	extra(diags[0]).Count = crashes.Count - reported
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

// warning returns one warning.
func warning(kind ephemeral.FaultKind, summary, format string, args ...any) hcl.Diagnostics {
	diags := fault(kind, summary, format, args...)
	diags[0].Severity = hcl.DiagWarning
	return diags
}
