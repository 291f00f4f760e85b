package run

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/registry"
)

// Schemas starts the configuration's providers and lists their ephemeral
// resource types, by name. A provider that fails leaves out only its own.
func (e *Engine) Schemas(ctx context.Context) ([]Type, hcl.Diagnostics) {
	t := e.newTask(ctx, Hooks{})
	t.checking = true
	needs := t.providersUsed()
	if len(needs) > eval.MaxProviders {
		return nil, diag.Errorf(nil, "Too many providers", "A configuration may use at most %d providers.", eval.MaxProviders)
	}
	var mu sync.Mutex
	var types []Type
	var group sync.WaitGroup
	for _, need := range needs {
		group.Go(func() {
			found := t.typesOf(need)
			mu.Lock()
			defer mu.Unlock()
			types = append(types, found...)
		})
	}
	group.Wait()
	compare := func(a, b Type) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Provider, b.Provider)) }
	slices.SortFunc(types, compare)
	return slices.CompactFunc(types, func(a, b Type) bool { return compare(a, b) == 0 }), t.diagnostics()
}

func (t *task) typesOf(need eval.ProviderNeed) []Type {
	p, diags := t.catalog.unconfigured(t.ctx, need)
	if !t.report(diags) {
		return nil
	}
	pkg, _ := t.find(need)
	var types []Type
	for _, name := range p.provider.EphemeralResourceTypes() {
		if schema, diags := p.provider.EphemeralResourceSchema(name); t.report(eval.Placed(diags, need.At)) {
			types = append(types, Type{Name: name, Provider: pkg.Source.String(), Schema: schema})
		}
	}
	return types
}

// providersUsed gives the providers that the root names. Those that only a
// managed resource's type hints at, or that only other modules name, count if
// they are installed.
func (t *task) providersUsed() map[registry.Source]eval.ProviderNeed {
	needs := map[registry.Source]eval.ProviderNeed{}
	for _, m := range eval.Mentions(t.cfg) {
		source, diags := m.Module.ProviderSource(m.Name)
		required := !m.Implied && m.Module.Parent == nil
		if required {
			t.report(eval.Placed(diags, m.At))
		}
		if _, known := needs[source]; known || diags.HasErrors() || source == config.BuiltIn {
			continue
		}
		need := eval.ProviderNeed{Source: source, Module: m.Module, Name: m.Name, At: m.At}
		if !required {
			_, diags = t.find(need)
		}
		if !diags.HasErrors() {
			needs[source] = need
		}
	}
	return needs
}
