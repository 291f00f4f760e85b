package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// memo makes the value for each key once, however many ask at the same time.
type memo[V any] struct {
	mu     sync.Mutex
	values map[string]func() (V, hcl.Diagnostics)
}

func (m *memo[V]) get(key string, build func() (V, hcl.Diagnostics)) (V, hcl.Diagnostics) {
	m.mu.Lock()
	if m.values == nil {
		m.values = map[string]func() (V, hcl.Diagnostics){}
	}
	if m.values[key] == nil {
		m.values[key] = sync.OnceValues(build)
	}
	value := m.values[key]
	m.mu.Unlock()
	return value()
}

// processes are the providers that have been looked for and started.
type processes struct {
	finder   memo[*discover.Finder]
	packages memo[discover.Package]   // by local name
	started  memo[*provider.Provider] // by the key given to start
}

// running lists the providers, with nil for those that failed to start.
func (ps *processes) running() []*provider.Provider {
	ps.started.mu.Lock()
	defer ps.started.mu.Unlock()
	var providers []*provider.Provider
	for _, key := range sortedKeys(ps.started.values) {
		p, _ := ps.started.values[key]()
		providers = append(providers, p)
	}
	return providers
}

// start gives the process for a key, of the provider with a local name. at is
// the block that needs it.
func (e *Engine) start(ctx context.Context, key, name string, at hcl.Range) (*provider.Provider, hcl.Diagnostics) {
	pkg, diags := e.find(name, at)
	if diags.HasErrors() {
		return nil, diags
	}
	return e.processes.started.get(key, func() (*provider.Provider, hcl.Diagnostics) {
		p, diags := provider.Start(ctx, pkg.Path, append(slices.Clip(e.req.Provider), provider.WithDir(e.req.Dir))...)
		return p, placed(e.ScrubDiagnostics(diags), at)
	})
}

func (e *Engine) find(name string, at hcl.Range) (discover.Package, hcl.Diagnostics) {
	finder, diags := e.processes.finder.get("", func() (*discover.Finder, hcl.Diagnostics) {
		return discover.New(e.where())
	})
	if diags.HasErrors() {
		return discover.Package{}, diags
	}
	return e.processes.packages.get(name, func() (discover.Package, hcl.Diagnostics) {
		fail := func(summary, detail string) (discover.Package, hcl.Diagnostics) {
			return discover.Package{}, placed(diag.Errorf(nil, summary, "%s", detail), at)
		}
		req := cmp.Or(e.cfg.Requirements[name], &config.Requirement{Range: at})
		at = req.Range
		if isBuiltIn(name, req) {
			return fail("Built-in provider", "This provider is a part of Terraform itself, which tflease does not have. Pass what it would give in a variable.")
		}
		source, err := discover.ParseSource(cmp.Or(req.Source, name))
		if err != nil {
			return fail("Invalid provider source", sentence(err))
		}
		constraints, err := e.constraints(name, req)
		if err != nil {
			return fail("Invalid version constraint", sentence(err))
		}
		pkg, err := finder.Find(source, constraints)
		if err == nil {
			return pkg, nil
		}
		detail := err.Error()
		if declared := e.declaredProviders(); !slices.Contains(declared, name) {
			detail += strings.Replace(diag.DidYouMean(name, declared), " ", "\n\n", 1)
		}
		return fail("Provider not available", detail)
	})
}

func sentence(err error) string {
	text := strings.TrimSuffix(err.Error(), ".") + "."
	return strings.ToUpper(text[:1]) + text[1:]
}

func isBuiltIn(name string, req *config.Requirement) bool {
	return req.Source == "terraform.io/builtin/terraform" || name == "terraform" && req.Source == ""
}

// constraints gathers all that the configuration says of a provider's version.
func (e *Engine) constraints(name string, req *config.Requirement) (discover.Constraints, error) {
	texts := []string{req.Version}
	for _, key := range sortedKeys(e.cfg.Providers) {
		if block := e.cfg.Providers[key]; block.Name == name {
			texts = append(texts, block.Version)
		}
	}
	texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" })
	if len(texts) == 0 {
		return nil, nil
	}
	return discover.ParseConstraints(strings.Join(texts, ", "))
}

// declaredProviders lists the local names in required_providers and on
// provider blocks.
func (e *Engine) declaredProviders() []string {
	names := sortedKeys(e.cfg.Requirements)
	for _, block := range e.cfg.Providers {
		names = append(names, block.Name)
	}
	return names
}

// Schemas starts the configuration's providers and lists their ephemeral
// resource types, by name. A provider that fails leaves out only its own.
func (e *Engine) Schemas(ctx context.Context) ([]Type, hcl.Diagnostics) {
	places := e.providerPlaces()
	if len(places) > maxProviders {
		return nil, diag.Errorf(nil, "Too many providers", "A configuration may use at most %d providers.", maxProviders)
	}
	w := e.newWalk(ctx)
	var mu sync.Mutex
	var types []Type
	var group sync.WaitGroup
	for name, at := range places {
		group.Go(func() {
			p, diags := e.start(ctx, name, name, at)
			if !w.report(diags) {
				return
			}
			pkg, _ := e.find(name, at)
			for _, typeName := range p.EphemeralResourceTypes() {
				if schema, diags := p.EphemeralResourceSchema(typeName); w.report(placed(diags, at)) {
					mu.Lock()
					types = append(types, Type{Name: typeName, Provider: pkg.Source.String(), Schema: schema})
					mu.Unlock()
				}
			}
		})
	}
	group.Wait()
	compare := func(a, b Type) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Provider, b.Provider)) }
	slices.SortFunc(types, compare)
	return slices.CompactFunc(types, func(a, b Type) bool { return compare(a, b) == 0 }), w.diagnostics()
}

// providerPlaces gives the local name of each provider that the configuration
// uses, with a place that does.
func (e *Engine) providerPlaces() map[string]hcl.Range {
	places := map[string]hcl.Range{}
	for _, addr := range sortedKeys(e.cfg.Resources) {
		r := e.cfg.Resources[addr]
		name, _, _ := strings.Cut(r.Provider, ".")
		places[name] = r.ProviderRange
	}
	for _, key := range sortedKeys(e.cfg.Providers) {
		places[e.cfg.Providers[key].Name] = e.cfg.Providers[key].Range
	}
	for name, req := range e.cfg.Requirements {
		places[name] = req.Range
	}
	// A managed resource's type only hints at its provider, so that one counts
	// if it is installed.
	for addr, at := range e.cfg.Foreign {
		typeName, _, _ := strings.Cut(addr, ".")
		name, _, _ := strings.Cut(typeName, "_")
		if _, known := places[name]; !known && typeName != "module" {
			if _, diags := e.find(name, at); !diags.HasErrors() {
				places[name] = at
			}
		}
	}
	if isBuiltIn("terraform", cmp.Or(e.cfg.Requirements["terraform"], &config.Requirement{})) {
		delete(places, "terraform")
	}
	return places
}
