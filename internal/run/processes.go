package run

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/host/guardian"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// processes are the providers that have been started.
type processes struct {
	// The guardian is told the secrets from the first start until the last stop.
	mirror     sync.Once
	stopMirror func()

	mu       sync.Mutex
	running  map[*process]bool
	watching bool // the opening is over
	closed   bool
	diags    hcl.Diagnostics // from stopping those that were superseded
	work     sync.WaitGroup  // starts, stops and watchers under way
}

// process is a running provider.
type process struct {
	provider *provider.Provider
	name     string      // NAME or NAME.ALIAS, after its module's path
	args     cty.Value   // that it was configured with; cty.NilVal before that
	leased   atomic.Bool // a lease has been opened on it
	// afterStop, if set, is given the diagnostics of stopping it once superseded.
	afterStop func(hcl.Diagnostics) hcl.Diagnostics

	all *processes
	// These are guarded by all.mu.
	holds               int
	superseded, watched bool
}

// start finds a provider and starts a process of it, which Close stops.
func (e *Engine) start(ctx context.Context, need eval.ProviderNeed, name string) (*process, hcl.Diagnostics) {
	all := &e.processes
	all.mu.Lock()
	if all.closed {
		all.mu.Unlock()
		return nil, diag.Errorf(nil, "Interrupted", "tflease is closing, and starts no more providers.")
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
	all.mirror.Do(func() { all.stopMirror = guardian.Mirror(&e.secrets) })
	started, more := e.launch(ctx, pkg)
	diags = slices.Concat(diags, e.fromProvider(more, need.At))
	if diags.HasErrors() {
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

// configure gives p its one configuration. The diagnostics are not scrubbed.
func (p *process) configure(ctx context.Context, args cty.Value, block *config.Provider) hcl.Diagnostics {
	diags := p.provider.Configure(ctx, args, block.Arguments.Body)
	if !diags.HasErrors() {
		p.args = args
	}
	return diags
}

// hold keeps p running until release is called, once, even if it is superseded.
func (p *process) hold() (release func()) {
	p.change(func() { p.holds++ })
	return func() { p.change(func() { p.holds-- }) }
}

// supersede has p stopped as soon as nothing holds it.
func (p *process) supersede() { p.change(func() { p.superseded = true }) }

func (p *process) change(do func()) {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	do()
	p.all.stopIfUnused(p)
}

// stopIfUnused is called with the lock held.
func (all *processes) stopIfUnused(p *process) {
	if !p.superseded || p.holds > 0 || all.closed || !all.running[p] {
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
		if len(all.diags) <= diag.MaxPlaces || diags.HasErrors() && !all.diags.HasErrors() {
			all.diags = append(all.diags, diags...)
		}
	})
}

// watchProcesses begins to watch those that hold leases.
func (e *Engine) watchProcesses() {
	all := &e.processes
	all.mu.Lock()
	all.watching = true
	running := slices.Collect(maps.Keys(all.running))
	all.mu.Unlock()
	for _, p := range running {
		if p.leased.Load() {
			e.watch(p)
		}
	}
}

// watch reports the end of p, unless the engine stops it. During the opening it
// leaves that to watchProcesses.
func (e *Engine) watch(p *process) {
	lost, all := e.req.Hooks.ProviderLost, &e.processes
	all.mu.Lock()
	defer all.mu.Unlock()
	if lost == nil || p.watched || !all.watching || all.closed {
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
	diags = slices.Concat(all.diags, diags, provider.StopAll(late...))
	if all.stopMirror != nil {
		all.stopMirror()
	}
	return diags
}
