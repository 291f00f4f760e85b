package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/provider"
)

// memo makes the value for each key once, however many ask at the same time.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]func() (V, hcl.Diagnostics)
}

func (m *memo[K, V]) get(key K, build func() (V, hcl.Diagnostics)) (V, hcl.Diagnostics) {
	m.mu.Lock()
	if m.values == nil {
		m.values = map[K]func() (V, hcl.Diagnostics){}
	}
	if m.values[key] == nil {
		m.values[key] = sync.OnceValues(build)
	}
	value := m.values[key]
	m.mu.Unlock()
	return value()
}

// processes are the providers that have been started.
type processes struct {
	first        memo[*providerNode, *process]   // of each configuration
	unconfigured memo[discover.Source, *process] // for schemas, functions and state

	mu      sync.Mutex
	running map[*process]bool
	opening bool // the opening pass may yet use any of them
	closed  bool
	diags   hcl.Diagnostics // from stopping those that were superseded
	work    sync.WaitGroup  // starts, stops and watchers under way
}

// process is a running provider.
type process struct {
	provider *provider.Provider
	name     string    // NAME or NAME.ALIAS, after its module's path
	args     cty.Value // that it was configured with
	decoders memo[*provider.Schema, *decoder]
	// afterStop, if set, is given the diagnostics of stopping it once superseded.
	afterStop func(hcl.Diagnostics) hcl.Diagnostics

	all *processes
	// These are guarded by all.mu.
	holds               int
	superseded, watched bool
}

// start finds a provider and starts a process of it, which Close stops.
func (e *Engine) start(ctx context.Context, need providerNeed, name string) (*process, hcl.Diagnostics) {
	all := &e.processes
	all.mu.Lock()
	if all.closed {
		all.mu.Unlock()
		return nil, interrupted(nil, "tflease is closing, and starts no more providers.")
	}
	all.work.Add(1)
	all.mu.Unlock()
	defer all.work.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.lifetime, cancel)()

	pkg, diags := e.find(need)
	if diags.HasErrors() {
		return nil, diags
	}
	started, more := e.launch(ctx, pkg)
	if diags = slices.Concat(diags, e.fromProvider(more, need.at)); diags.HasErrors() {
		return nil, diags
	}
	p := &process{provider: started, name: name, all: all}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.running == nil {
		all.running = map[*process]bool{}
	}
	all.running[p] = true
	return p, diags
}

// unconfigured gives the one process of a provider that is never configured. It
// holds no lease, so that a function or an old state that crashes it loses none.
func (e *Engine) unconfigured(ctx context.Context, need providerNeed) (*process, hcl.Diagnostics) {
	return e.processes.unconfigured.get(need.source, func() (*process, hcl.Diagnostics) { return e.start(ctx, need, need.name) })
}

// decoder gives the decoder for one of p's schemas. p may be nil.
func (p *process) decoder(schema *provider.Schema) *decoder {
	if p == nil {
		return newDecoder(schema)
	}
	d, _ := p.decoders.get(schema, func() (*decoder, hcl.Diagnostics) { return newDecoder(schema), nil })
	return d
}

func (p *process) ended() bool {
	select {
	case <-p.provider.Done():
		return true
	default:
		return false
	}
}

// hold keeps p running until release is called, even if it is superseded.
func (p *process) hold() (release func()) {
	p.change(func() { p.holds++ })
	return sync.OnceFunc(func() { p.change(func() { p.holds-- }) })
}

// supersede has p stopped as soon as nothing holds it.
func (p *process) supersede() { p.change(func() { p.superseded = true }) }

func (p *process) change(do func()) {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	do()
	p.all.stopIfUnused(p)
}

// setOpening says whether the opening pass is under way.
func (all *processes) setOpening(opening bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.opening = opening
	for p := range all.running {
		all.stopIfUnused(p)
	}
}

// stopIfUnused is called with the lock held.
func (all *processes) stopIfUnused(p *process) {
	if !p.superseded || p.holds > 0 || all.opening || all.closed || !all.running[p] {
		return
	}
	delete(all.running, p)
	all.work.Go(func() {
		diags := p.provider.Stop()
		if p.afterStop != nil {
			diags = p.afterStop(diags)
		}
		all.mu.Lock()
		defer all.mu.Unlock()
		if len(all.diags) < maxErrors || diags.HasErrors() && !all.diags.HasErrors() {
			all.diags = append(all.diags, diags...)
		}
	})
}

// watch reports the end of p, unless the engine stops it.
func (e *Engine) watch(p *process) {
	lost, all := e.req.Hooks.ProviderLost, &e.processes
	all.mu.Lock()
	defer all.mu.Unlock()
	if lost == nil || p.watched || all.closed {
		return
	}
	p.watched = true
	all.work.Go(func() {
		select {
		case <-p.provider.Done():
			if diags := p.provider.Err(); len(diags) > 0 { // else it was stopped
				lost(p.name, e.ScrubDiagnostics(diags))
			}
		case <-e.lifetime.Done():
		}
	})
}

// stopAll stops every process, all at once. The engine's lifetime must have ended.
func (all *processes) stopAll() hcl.Diagnostics {
	take := func() []*provider.Provider {
		all.mu.Lock()
		defer all.mu.Unlock()
		var providers []*provider.Provider
		for _, p := range slices.SortedFunc(maps.Keys(all.running), func(a, b *process) int { return cmp.Compare(a.name, b.name) }) {
			providers = append(providers, p.provider)
		}
		all.running, all.closed = nil, true
		return providers
	}
	diags := provider.StopAll(take()...)
	all.work.Wait()
	late := take() // those that were still starting
	return slices.Concat(all.diags, diags, provider.StopAll(late...))
}
