// Package run carries out one run of a configuration: it starts the providers,
// opens the leases that package eval says are needed, and replaces them.
//
// [Engine.Open] has eval check what is needed, and then opens each block as soon
// as those that it depends on are open. The tracker renews and closes the leases.
// When it asks for a successor, all that the lease stands on is first brought up
// to date.
//
// No diagnostic from this package holds an ephemeral or sensitive value, unless
// its method says so.
package run

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// Engine is a loaded configuration. If it loaded without errors, call one of
// Open, Probe, Validate and Schemas, once, and Close when that has returned.
type Engine struct {
	req         Request
	cfg         *config.Tree // the root
	graph       *eval.Graph  // nil if cfg has errors
	uses        map[addrs.ConfigResource]Uses
	replaceable func(Uses) bool // nil if nothing is replaced

	packages  packages
	processes processes
	catalog   catalog
	state     storedState
	secrets   redact.Secrets
	tracker   *ephemeral.Resources

	// These are set once the check has passed.
	plan           *eval.Plan
	values         *eval.Values
	blocks         map[*eval.Block]*block
	configurations map[*eval.Provider]*configuration

	// turn is held while blocks and configurations are brought up to date.
	turn chan struct{}
	// leasesRead is nil unless the turn is held for a snapshot.
	leasesRead map[addrs.AbsResourceInstance]cty.Value
	// outdated is set for good when the first successor is asked for. Until then
	// nothing can be out of date.
	outdated    atomic.Bool
	undelivered *Replacement  // what NextValues could not yet evaluate the values of
	openingTook time.Duration // which covers every call that Snapshot may make again

	lifetime  context.Context // ends when Close begins
	end       context.CancelFunc
	closeOnce sync.Once
}

// Load reads a configuration and resolves the references of what req asks for.
// It starts no process. The engine is never nil, so that Sources, Blocks,
// ResourceTypes and Close serve after errors too.
func Load(req Request) (*Engine, hcl.Diagnostics) {
	if req.Parallelism <= 0 {
		req.Parallelism = DefaultParallelism
	}
	cfg, diags := config.Read(req.Dir, req.Environ, req.Vars)
	options := append([]ephemeral.Option{ephemeral.WithReopenConcurrency(req.Parallelism)}, req.Tracker...)
	e := &Engine{req: req, cfg: cfg, tracker: ephemeral.NewResources(options...), turn: make(chan struct{}, 1)}
	e.lifetime, e.end = context.WithCancel(context.Background())
	e.catalog.engine, e.state.engine = e, e
	if !diags.HasErrors() {
		var more hcl.Diagnostics
		e.graph, more = eval.Load(cfg,
			eval.Request{Exports: req.Exports, Targets: req.Targets, Outputs: req.Outputs, Probe: req.Probe, Expires: req.Expires},
			eval.Outside{Providers: &e.catalog, State: &e.state, Secrets: &e.secrets})
		diags, e.uses = append(diags, more...), e.graph.Uses()
	}
	return e, diag.Cap(diags)
}

// Sources gives the text that diagnostics point into, by file name, including
// that of exports and targets. Files of variable values are left out, and the
// secrets that are known to be written in the others are blanked.
func (e *Engine) Sources() map[string]*hcl.File {
	if e.graph == nil {
		return e.cfg.Sources
	}
	return e.graph.Sources()
}

// Blocks lists the ephemeral blocks of every module that can be read, in order.
func (e *Engine) Blocks() []addrs.ConfigResource { return eval.EphemeralBlocks(e.cfg) }

// ResourceTypes lists the type of each of the root module's resources, of every mode.
func (e *Engine) ResourceTypes() []string {
	var types []string
	for _, addr := range slices.SortedFunc(maps.Keys(e.cfg.Resources), addrs.Resource.Compare) {
		types = append(types, addr.Type)
	}
	return types
}

// OwnVariables lists the root's variables that a *.tflease.hcl file declares, in order.
func (e *Engine) OwnVariables() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.cfg.Variables)), func(name string) bool {
		return !strings.HasSuffix(e.cfg.Variables[name].Range.Filename, ".tflease.hcl")
	})
}

// Uses says what stands on the block of an instance. It may be called from any goroutine.
func (e *Engine) Uses(addr addrs.AbsResourceInstance) Uses { return e.uses[addr.ConfigResource()] }

// EnableReplacement has a successor opened for each lease that nears its end, if
// which accepts its uses. Call it before Open, and see NextValues.
func (e *Engine) EnableReplacement(which func(Uses) bool) { e.replaceable = which }

// Open opens what the request needs and gives the first snapshot, which is empty
// if there is an error. Cancelling ctx stops the opening, but not the renewal of
// what is open.
func (e *Engine) Open(ctx context.Context) (Snapshot, hcl.Diagnostics) {
	t, began := e.newTask(ctx, e.req.Hooks), time.Now()
	if !t.check() {
		return Snapshot{}, t.diagnostics()
	}
	if unneeded := e.unneeded(); len(unneeded) > 0 && t.hooks.NotOpened != nil {
		t.hooks.NotOpened(unneeded)
	}
	if _, ok := t.open(e.plan.Nodes); !ok || !t.report(e.values.CheckTargets()) {
		return Snapshot{}, t.diagnostics()
	}
	e.openingTook = time.Since(began)
	// A wave that is complete by now would tell NextValues nothing new.
	early := e.takeWave()
	first, diags := e.Snapshot(ctx)
	if t.report(diags) && early != nil {
		t.report(e.releaseEarly(ctx, early))
	}
	if t.stopped() {
		return Snapshot{}, t.diagnostics()
	}
	return first, t.diagnostics()
}

// unneeded lists the ephemeral blocks that the plan leaves out.
func (e *Engine) unneeded() []addrs.ConfigResource {
	needed := map[addrs.ConfigResource]bool{}
	for b := range e.plan.Leases {
		needed[b.Addr()] = true
	}
	return slices.DeleteFunc(e.Blocks(), func(addr addrs.ConfigResource) bool { return needed[addr] })
}

// Close closes every lease and then stops the providers, within the tracker's
// and the providers' bounds and whether or not ctx is cancelled. A second call
// waits for the first and returns nil.
func (e *Engine) Close(ctx context.Context) (diags hcl.Diagnostics) {
	e.closeOnce.Do(func() {
		e.end()
		diags = slices.Concat(e.tracker.Close(ctx), e.processes.stopAll(), e.packages.close())
	})
	return e.ScrubDiagnostics(diags)
}

// Secrets gives the secrets met so far.
func (e *Engine) Secrets() *redact.Secrets { return &e.secrets }

// Scrub replaces the secrets met so far in text that came from a provider. It
// may be called at any time, from any goroutine.
func (e *Engine) Scrub(text string) string { return e.secrets.Scrub(text) }

// ScrubDiagnostics gives scrubbed copies of the tracker's or a provider's
// diagnostics. It may be called at any time, from any goroutine.
func (e *Engine) ScrubDiagnostics(diags hcl.Diagnostics) hcl.Diagnostics {
	var scrubbed hcl.Diagnostics
	for _, d := range diags {
		c := *d
		c.Expression, c.EvalContext = nil, nil
		// The tracker begins with an address, which is public whatever it contains.
		addr := instanceOf(d).String()
		if !strings.HasPrefix(d.Detail, addr) {
			addr = ""
		}
		c.Summary, c.Detail = e.Scrub(d.Summary), addr+e.Scrub(d.Detail[len(addr):])
		if extra, ok := d.Extra.(*ephemeral.DiagnosticExtra); ok {
			own := *extra
			own.Detail, c.Extra = e.Scrub(extra.Detail), &own
		}
		scrubbed = append(scrubbed, &c)
	}
	return scrubbed
}

// fromProvider makes a provider's diagnostics fit to report about a block.
func (e *Engine) fromProvider(diags hcl.Diagnostics, block hcl.Range) hcl.Diagnostics {
	return eval.Placed(e.ScrubDiagnostics(diags), block)
}
