// Package engine opens what a configuration needs for a set of values.
//
// [Load] builds the graph of the blocks that those values refer to. [Engine.Open]
// walks it twice: first with every provider's result unknown, which finds the
// errors that can be known before anything opens, and then in earnest.
// [Engine.Validate] is the first walk alone.
//
// No diagnostic from this package holds an ephemeral or sensitive value.
package engine

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/funcs"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/redact"
	"github.com/tflease/tflease/provider"
)

// Engine is a loaded configuration. If it loaded without errors, call one of
// Open, Validate and Schemas, once, and Close when that has returned.
type Engine struct {
	req     Request
	cfg     *config.Config
	inputs  config.Inputs
	globals *hcl.EvalContext
	graph   *graph
	wanted  []*node // the outputs and exports that Open gives the values of

	secrets   redact.Secrets
	tracker   *ephemeral.Resources
	processes processes
	closed    chan struct{}
	closeOnce sync.Once
	watchers  sync.WaitGroup
}

// Load reads a configuration and resolves the references of what req asks for.
// It starts no process. The engine is never nil, so that Sources and Close
// serve after errors too.
func Load(req Request) (*Engine, hcl.Diagnostics) {
	e, diags := load(req)
	return e, diag.Cap(diags)
}

func load(req Request) (*Engine, hcl.Diagnostics) {
	req.Dir = cmp.Or(req.Dir, ".")
	if req.Parallelism <= 0 {
		req.Parallelism = DefaultParallelism
	}
	cfg, diags := config.Load(req.Dir)
	e := &Engine{req: req, cfg: cfg, tracker: ephemeral.NewResources(req.Tracker...), closed: make(chan struct{})}
	if diags.HasErrors() {
		return e, diags
	}
	var more hcl.Diagnostics
	e.inputs, more = cfg.ReadInputs(req.Dir, req.Environ, req.Vars)
	diags = append(diags, more...)
	if e.globals, more = e.newGlobals(); more.HasErrors() {
		return e, append(diags, more...)
	}
	e.graph = newGraph(cfg, e.globals)
	diags = append(diags, e.addRoots()...)
	diags = append(diags, e.graph.takeDiagnostics()...)
	return e, append(diags, e.checkOutputs()...)
}

// newGlobals makes the functions and values that every expression has.
func (e *Engine) newGlobals() (*hcl.EvalContext, hcl.Diagnostics) {
	cwd, err := os.Getwd()
	if err != nil {
		return nil, diag.Errorf(nil, "Cannot find the working directory", "%s.", err)
	}
	// Providers run in dir and the command in cwd, so a path must suit both.
	dir, module := filepath.Clean(e.req.Dir), "."
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(cwd, dir)
	}
	if dir != cwd {
		module = filepath.ToSlash(dir)
	}
	terraform := cty.ObjectVal(map[string]cty.Value{"workspace": cty.StringVal(e.workspace()), "applying": cty.False})
	return &hcl.EvalContext{
		Functions: funcs.Table(dir),
		Variables: map[string]cty.Value{
			"path": cty.ObjectVal(map[string]cty.Value{
				"module": cty.StringVal(module), "root": cty.StringVal(module), "cwd": cty.StringVal(filepath.ToSlash(cwd)),
			}),
			"terraform": terraform,
			"tofu":      terraform,
		},
	}, nil
}

func (e *Engine) workspace() string {
	where := e.where()
	if name := where.Getenv("TF_WORKSPACE"); name != "" {
		return name
	}
	selected, _ := syntax.Read(filepath.Join(where.DataDir(), "environment")) // absent until one is selected
	return cmp.Or(strings.TrimSpace(string(selected)), "default")
}

func (e *Engine) where() discover.Config {
	return discover.Config{Dir: e.req.Dir, PluginDirs: e.req.PluginDirs, Environ: e.req.Environ, Read: syntax.Read, Parse: syntax.ParseNative}
}

// Sources gives the text that diagnostics point into, by file name, including
// that of exports and targets. Files of variable values are left out.
func (e *Engine) Sources() map[string]*hcl.File { return e.cfg.Sources }

// Open opens what the request needs and gives the ephemeral outputs, by name,
// and then the exports. It gives no values if there is an error. Cancelling ctx
// stops the opening, but not the renewal of what is open.
func (e *Engine) Open(ctx context.Context) ([]Value, hcl.Diagnostics) {
	if len(e.graph.nodes) == 0 {
		return nil, e.nothingToOpen()
	}
	w := e.newWalk(ctx)
	if w.readVariables(true) && w.run(checking) {
		if unneeded := e.unneeded(); len(unneeded) > 0 && e.req.Hooks.NotOpened != nil {
			e.req.Hooks.NotOpened(unneeded)
		}
		if w.run(opening) {
			w.checkAllLive()
		}
	}
	diags := w.diagnostics()
	if diags.HasErrors() {
		return nil, diags
	}
	values := make([]Value, len(e.wanted))
	for i, n := range e.wanted {
		val, _ := w.results[n].value.UnmarkDeep()
		values[i] = Value{Name: n.output.Name, File: n.toFile, Value: val, Range: n.output.Value.Range()}
	}
	e.watch(w.lessors())
	return values, diags
}

// unneeded lists the ephemeral blocks that are not in the graph.
func (e *Engine) unneeded() []addrs.ConfigResource {
	var blocks []addrs.ConfigResource
	for _, addr := range sortedKeys(e.cfg.Resources) {
		if r := e.cfg.Resources[addr]; !r.Data && e.graph.byAddr[addr] == nil {
			blocks = append(blocks, addrs.ConfigResource{Resource: resourceAddr(r)})
		}
	}
	return blocks
}

func (e *Engine) nothingToOpen() hcl.Diagnostics {
	example, found := "ephemeral.TYPE.NAME", "The configuration has no ephemeral block yet."
	if blocks := e.unneeded(); len(blocks) > 0 {
		var names []string
		for _, block := range blocks {
			names = append(names, block.String())
		}
		example, found = names[0], "The configuration has "+abridge(names, ", ")+"."
	}
	return diag.Errorf(nil, "Nothing to open", `tflease opens only what is asked for. Ask with one of:
  -env NAME=%[1]s.ATTRIBUTE
  -file NAME=%[1]s.ATTRIBUTE
  -target=%[1]s
or, in a folder that Terraform does not use, with an output that has ephemeral = true.
%s`, example, found)
}

// watch reports the end of any of providers, until Close.
func (e *Engine) watch(providers map[string]*provider.Provider) {
	lost := e.req.Hooks.ProviderLost
	if lost == nil {
		return
	}
	for name, p := range providers {
		e.watchers.Go(func() {
			select {
			case <-p.Done():
				if diags := p.Err(); len(diags) > 0 { // else Close has stopped it already
					lost(name, e.ScrubDiagnostics(diags))
				}
			case <-e.closed:
			}
		})
	}
}

// Close closes every lease and then stops the providers, within the tracker's
// and the providers' bounds and whether or not ctx is cancelled. A second call
// waits for the first and returns nil.
func (e *Engine) Close(ctx context.Context) (diags hcl.Diagnostics) {
	e.closeOnce.Do(func() {
		close(e.closed)
		diags = e.tracker.Close(ctx)
		diags = append(diags, provider.StopAll(e.processes.running()...)...)
		e.watchers.Wait()
	})
	return e.ScrubDiagnostics(diags)
}

// Validate makes the checks that Open makes before it opens anything, on what
// the request needs and on every other ephemeral block. In a configuration
// with no managed resource or module it checks all the other blocks too. It
// starts providers but configures none, and a variable needs no value.
func (e *Engine) Validate(ctx context.Context) hcl.Diagnostics {
	e.graph.needRest()
	diags := diag.Cap(e.graph.takeDiagnostics())
	if diags.HasErrors() {
		return diags
	}
	w := e.newWalk(ctx)
	if w.readVariables(false) {
		w.run(validating)
	}
	return append(diags, w.diagnostics()...)
}

// Secrets gives the secrets met so far.
func (e *Engine) Secrets() *redact.Secrets { return &e.secrets }

// Blocks lists every ephemeral block, in order.
func (e *Engine) Blocks() []addrs.ConfigResource {
	var blocks []addrs.ConfigResource
	for _, addr := range sortedKeys(e.cfg.Resources) {
		if r := e.cfg.Resources[addr]; !r.Data {
			blocks = append(blocks, addrs.ConfigResource{Resource: resourceAddr(r)})
		}
	}
	return blocks
}

// Scrub replaces the secrets met so far in text that came from a provider. It
// may be called at any time, from any goroutine.
func (e *Engine) Scrub(text string) string { return e.secrets.Scrub(text) }

// ScrubDiagnostics gives scrubbed copies of the tracker's or a provider's
// diagnostics. It may be called at any time, from any goroutine.
func (e *Engine) ScrubDiagnostics(diags hcl.Diagnostics) hcl.Diagnostics {
	var clean hcl.Diagnostics
	for _, d := range diags {
		c := *d
		c.Expression, c.EvalContext = nil, nil
		// The tracker begins with an address, which is public whatever it contains.
		addr := instanceOf(d).String()
		if !strings.HasPrefix(d.Detail, addr) {
			addr = ""
		}
		c.Summary, c.Detail = e.Scrub(d.Summary), addr+e.Scrub(d.Detail[len(addr):])
		clean = append(clean, &c)
	}
	return clean
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
