// Package engine opens what a configuration needs for a set of values.
//
// [Load] builds the graph of the declarations that those values refer to, in
// every module. A node stands for its declaration in all the instances of its
// module. [Engine.Open] walks the graph twice: first with every provider's result
// unknown, which finds the errors that can be known before anything opens, and
// then to open. [Engine.Validate] is the first walk alone. When leases are
// replaced, the results that stand on them are evaluated again as they are needed.
//
// No diagnostic from this package holds an ephemeral or sensitive value, unless
// its method says so.
package engine

import (
	"cmp"
	"context"
	"maps"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/state"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// Engine is a loaded configuration. If it loaded without errors, call one of
// Open, Probe, Validate and Schemas, once, and Close when that has returned.
type Engine struct {
	req      Request
	cfg      *config.Tree // the root
	globals  *hcl.EvalContext
	contexts memo[contextKey, *hcl.EvalContext]

	graph  *graph
	roots  []node        // what the request asks for
	wanted []*outputNode // those of roots that Open gives the values of
	probed target

	state     func() *state.Reader
	packages  packages
	processes processes
	functions memo[discover.Source, map[string]function.Function]

	secrets redact.Secrets
	hidden  hiddenText
	tracker *ephemeral.Resources
	current *current

	reopening   chan struct{} // a place for each successor that is being opened
	undelivered *Replacement  // what NextValues could not yet evaluate the values of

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
	e := &Engine{req: req, cfg: cfg, tracker: ephemeral.NewResources(req.Tracker...), current: newCurrent()}
	e.reopening = make(chan struct{}, req.Parallelism)
	e.lifetime, e.end = context.WithCancel(context.Background())
	e.state = sync.OnceValue(e.newStateReader)
	if !diags.HasErrors() {
		diags = append(diags, e.buildGraph()...)
	}
	return e, diag.Cap(diags)
}

func (e *Engine) buildGraph() hcl.Diagnostics {
	e.globals = e.newGlobals()
	e.graph = newGraph(e.cfg, e.globals)
	return slices.Concat(e.loadExpires(), e.addRequested(), e.graph.takeDiagnostics(), e.checkOutputs())
}

// Sources gives the text that diagnostics point into, by file name, including
// that of exports and targets. Files of variable values are left out, and the
// secrets that are known to be written in the others are blanked.
func (e *Engine) Sources() map[string]*hcl.File { return e.hidden.blanked(e.cfg.Sources) }

// Blocks lists the ephemeral blocks of every module that can be read, in order.
func (e *Engine) Blocks() []addrs.ConfigResource {
	var blocks []addrs.ConfigResource
	for module := range e.cfg.All() {
		for _, addr := range resourcesOf(module) {
			if addr.Mode == addrs.EphemeralResourceMode {
				blocks = append(blocks, addr.InModule(module.Path))
			}
		}
	}
	return blocks
}

// ResourceTypes lists the type of each of the root module's resources, of every mode.
func (e *Engine) ResourceTypes() []string {
	var types []string
	for _, addr := range resourcesOf(e.cfg) {
		types = append(types, addr.Type)
	}
	return types
}

// Open opens what the request needs and gives the ephemeral outputs, by name,
// and then the exports. It gives no values if there is an error. Cancelling ctx
// stops the opening, but not the renewal of what is open.
func (e *Engine) Open(ctx context.Context) ([]Value, hcl.Diagnostics) {
	if len(e.roots) == 0 {
		return nil, e.nothingToOpen()
	}
	w := e.newWalk(ctx)
	if nodes, ok := w.check(checking, e.roots); ok {
		if unneeded := e.unneeded(nodes); len(unneeded) > 0 && e.req.Hooks.NotOpened != nil {
			e.req.Hooks.NotOpened(unneeded)
		}
		w.open(nodes)
	}
	diags := w.diagnostics()
	if diags.HasErrors() {
		return nil, diags
	}
	if e.current.replacing() { // the walk's own results may have expired
		values, more := e.catchUp(ctx)
		return values, append(diags, more...)
	}
	return w.wantedValues(), diags
}

// manyInstances is the size of run whose leases take most of the process's
// memory. Go's collector lets the heap grow to twice what is live, so such a run
// has it collect sooner, which costs a little processor time.
const manyInstances = 10_000

// open makes the opening pass, and reports whether all went well.
func (w *walk) open(nodes []node) bool {
	if w.instances.Load() >= manyInstances && w.where().Getenv("GOGC") == "" {
		debug.SetGCPercent(35)
	}
	w.processes.setOpening(true)
	defer w.processes.setOpening(false)
	if w.run(opening, nodes) {
		w.finishOpening(nodes)
	}
	return !w.stopped()
}

func (w *walk) wantedValues() []Value {
	values := make([]Value, len(w.wanted))
	for i, n := range w.wanted {
		values[i] = Value{
			Name: n.output.Name, File: n.export.File, Spread: n.export.Spread,
			Value: w.results[n].values[0], Range: n.output.Value.Range(),
		}
	}
	return values
}

// unneeded lists the ephemeral blocks that are not among nodes.
func (e *Engine) unneeded(nodes []node) []addrs.ConfigResource {
	needed := map[addrs.ConfigResource]bool{}
	for _, n := range nodes {
		if block, ok := n.(*resourceNode); ok {
			needed[block.addr()] = true
		}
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

// Validate makes the checks that Open makes before it opens anything, on what
// the request needs and on every other ephemeral block. In a configuration
// with no managed resource or module it checks all the other blocks too. It
// starts providers but configures none, reads no state, and takes a variable
// that was given no value as unknown.
func (e *Engine) Validate(ctx context.Context) hcl.Diagnostics {
	e.addRest()
	diags := diag.Cap(e.graph.takeDiagnostics())
	if diags.HasErrors() {
		return diags
	}
	w := e.newWalk(ctx)
	w.check(validating, e.roots)
	return append(diags, w.diagnostics()...)
}

// Secrets gives the secrets met so far.
func (e *Engine) Secrets() *redact.Secrets { return &e.secrets }

// Scrub replaces the secrets met so far in text that came from a provider. It
// may be called at any time, from any goroutine.
func (e *Engine) Scrub(text string) string { return e.secrets.Scrub(text) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// resourcesOf lists a module's resources of every mode, in order.
func resourcesOf(module *config.Tree) []addrs.Resource {
	return slices.SortedFunc(maps.Keys(module.Resources), addrs.Resource.Compare)
}

// providersOf lists a module's provider blocks, in order.
func providersOf(module *config.Tree) []*config.Provider {
	return slices.SortedFunc(maps.Values(module.Providers), func(a, b *config.Provider) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Alias, b.Alias))
	})
}
