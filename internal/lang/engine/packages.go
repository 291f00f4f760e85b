package engine

import (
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

// builtinSource is the address of tflease's own provider.
var builtinSource = discover.Source{Namespace: "tflease", Type: "tflease"}

// providerNeed is a provider, and a place that needs it.
type providerNeed struct {
	source discover.Source
	module *config.Tree
	name   string // the provider's local name in module
	at     hcl.Range
}

// packages are the providers that have been looked for.
type packages struct {
	found memo[discover.Source, discover.Package]

	once        sync.Once
	finder      *discover.Finder
	finderDiags hcl.Diagnostics
}

// isBuiltin reports whether source stands for tflease's own provider. A name
// that is in no required_providers gets the namespace hashicorp.
func (e *Engine) isBuiltin(source discover.Source) bool {
	return e.req.Builtin.Path != "" && source.Type == builtinSource.Type &&
		(source.Namespace == builtinSource.Namespace || source.Namespace == "hashicorp")
}

// find gives the package of a provider, and any warnings about it.
func (e *Engine) find(need providerNeed) (discover.Package, hcl.Diagnostics) {
	if e.isBuiltin(need.source) {
		return discover.Package{Source: builtinSource, Path: e.req.Builtin.Path}, nil
	}
	ps := &e.packages
	ps.once.Do(func() { ps.finder, ps.finderDiags = discover.New(e.where()) })
	if ps.finderDiags.HasErrors() {
		return discover.Package{}, ps.finderDiags
	}
	pkg, diags := ps.found.get(need.source, func() (discover.Package, hcl.Diagnostics) { return e.search(need) })
	return pkg, slices.Concat(ps.finderDiags, diags)
}

func (e *Engine) search(need providerNeed) (discover.Package, hcl.Diagnostics) {
	constraints, diags := e.constraints(need.source)
	if diags.HasErrors() {
		return discover.Package{}, diags
	}
	pkg, err := e.packages.finder.Find(need.source, constraints)
	if err == nil {
		if pkg.Warning != "" {
			diags = diag.Warningf(nil, "Provider development override", "%s", pkg.Warning)
		}
		return pkg, diags
	}
	detail := err.Error()
	if req := need.module.Requirements[need.name]; req != nil {
		need.at = req.Range
	} else if declared := declaredProviders(need.module); !slices.Contains(declared, need.name) {
		detail += strings.Replace(diag.DidYouMean(need.name, declared), " ", "\n\n", 1)
	}
	return discover.Package{}, placed(diag.Errorf(nil, "Provider not available", "%s", detail), need.at)
}

// constraints gathers all that the modules say of a provider's version.
func (e *Engine) constraints(source discover.Source) (discover.Constraints, hcl.Diagnostics) {
	var all discover.Constraints
	seen := map[string]bool{}
	for _, version := range e.cfg.Versions(source) {
		if seen[version.Text] {
			continue
		}
		seen[version.Text] = true
		constraints, err := discover.ParseConstraints(version.Text)
		if err != nil {
			return nil, diag.Errorf(&version.Range, "Invalid version constraint", "%s", sentence(err))
		}
		all = append(all, constraints...)
	}
	return all, nil
}

func sentence(err error) string {
	text := strings.TrimSuffix(err.Error(), ".") + "."
	return strings.ToUpper(text[:1]) + text[1:]
}

// declaredProviders lists the local names in a module's required_providers and
// on its provider blocks.
func declaredProviders(module *config.Tree) []string {
	names := sortedKeys(module.Requirements)
	for name := range module.Providers {
		names = append(names, name.Name)
	}
	return names
}

// launch starts a process of pkg, or connects to the one that runs already.
func (e *Engine) launch(ctx context.Context, pkg discover.Package) (*provider.Provider, hcl.Diagnostics) {
	opts := append(slices.Clip(e.req.Provider), provider.WithDir(e.cfg.Folder), provider.WithSchemaCache(pkg.CacheDir))
	if r := pkg.Running; r != nil {
		return provider.Attach(ctx, pkg.Source.String(), r.Network, r.Address, r.ProtocolVersion, opts...)
	}
	if e.isBuiltin(pkg.Source) {
		opts = append(opts, e.req.Builtin.Options...)
	}
	return provider.Start(ctx, pkg.Path, opts...)
}

// close removes what was unpacked for this run. The providers must have stopped.
func (ps *packages) close() hcl.Diagnostics {
	ps.once.Do(func() {})
	if ps.finder == nil {
		return nil
	}
	if err := ps.finder.Close(); err != nil {
		return diag.Warningf(nil, "Cannot remove an unpacked provider", "%s", sentence(err))
	}
	return nil
}
