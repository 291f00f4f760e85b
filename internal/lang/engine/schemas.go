package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// Schemas starts the configuration's providers and lists their ephemeral
// resource types, by name. A provider that fails leaves out only its own.
func (e *Engine) Schemas(ctx context.Context) ([]Type, hcl.Diagnostics) {
	w := e.newWalk(ctx)
	needs := w.providersUsed()
	if len(needs) > maxProviders {
		return nil, diag.Errorf(nil, "Too many providers", "A configuration may use at most %d providers.", maxProviders)
	}
	var mu sync.Mutex
	var types []Type
	var group sync.WaitGroup
	for _, need := range needs {
		group.Go(func() {
			found := w.typesOf(need)
			mu.Lock()
			defer mu.Unlock()
			types = append(types, found...)
		})
	}
	group.Wait()
	compare := func(a, b Type) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Provider, b.Provider)) }
	slices.SortFunc(types, compare)
	return slices.CompactFunc(types, func(a, b Type) bool { return compare(a, b) == 0 }), w.diagnostics()
}

func (w *walk) typesOf(need providerNeed) []Type {
	p, diags := w.unconfigured(w.ctx, need)
	if !w.report(diags) {
		return nil
	}
	pkg, _ := w.find(need)
	var types []Type
	for _, name := range p.provider.EphemeralResourceTypes() {
		if schema, diags := p.provider.EphemeralResourceSchema(name); w.report(placed(diags, need.at)) {
			types = append(types, Type{Name: name, Provider: pkg.Source.String(), Schema: schema})
		}
	}
	return types
}

// providersUsed gives the providers that the root names. Those that only a
// managed resource's type hints at, or that only other modules name, count if
// they are installed.
func (w *walk) providersUsed() map[discover.Source]providerNeed {
	needs := map[discover.Source]providerNeed{}
	for module := range w.cfg.All() {
		add := func(name string, at hcl.Range, required bool) {
			source, diags := module.ProviderSource(name)
			if required = required && module.Parent == nil; required {
				w.report(placed(diags, at))
			}
			if _, known := needs[source]; known || diags.HasErrors() || source == config.BuiltIn {
				return
			}
			need := providerNeed{source, module, name, at}
			if !required {
				_, diags = w.find(need)
			}
			if !diags.HasErrors() {
				needs[source] = need
			}
		}
		for _, name := range sortedKeys(module.Requirements) {
			add(name, module.Requirements[name].Range, true)
		}
		for _, block := range providersOf(module) {
			add(block.Name, block.Range, true)
		}
		for _, addr := range resourcesOf(module) {
			ref := module.Resources[addr].ProviderRef
			add(ref.Name, ref.Range, addr.Mode != addrs.ManagedResourceMode)
		}
	}
	return needs
}
