package run

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/host/settings"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/eval"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/registry"
	"github.com/tflease/tflease/provider"
)

// builtinSource is the address of tflease's own provider.
var builtinSource = registry.Source{Namespace: "tflease", Type: "tflease"}

// packages are the providers that have been looked for.
type packages struct {
	found memo[registry.Source, discover.Package]

	once        sync.Once
	finder      *discover.Finder
	finderDiags hcl.Diagnostics
}

// isBuiltin reports whether source stands for tflease's own provider. A name
// that is in no required_providers gets the namespace hashicorp.
func (e *Engine) isBuiltin(source registry.Source) bool {
	return e.req.Builtin.Path != "" && source.Type == builtinSource.Type &&
		(source.Namespace == builtinSource.Namespace || source.Namespace == "hashicorp")
}

// find gives the package of a provider, and any warnings about it.
func (e *Engine) find(need eval.ProviderNeed) (discover.Package, hcl.Diagnostics) {
	if e.isBuiltin(need.Source) {
		return discover.Package{Source: builtinSource, Path: e.req.Builtin.Path}, nil
	}
	ps := &e.packages
	ps.once.Do(func() {
		ps.finder, ps.finderDiags = discover.New(discover.Config{
			Dir: e.cfg.Folder, PluginDirs: e.req.PluginDirs, Environ: e.req.Environ, Read: syntax.Read, Parse: syntax.ParseNative,
		})
	})
	if ps.finderDiags.HasErrors() {
		return discover.Package{}, ps.finderDiags
	}
	pkg, diags := ps.found.get(need.Source, func() (discover.Package, hcl.Diagnostics) { return e.search(need) })
	return pkg, slices.Concat(ps.finderDiags, diags)
}

func (e *Engine) search(need eval.ProviderNeed) (discover.Package, hcl.Diagnostics) {
	constraints, diags := e.constraints(need.Source)
	if diags.HasErrors() {
		return discover.Package{}, diags
	}
	pkg, err := e.packages.finder.Find(need.Source, constraints)
	if err == nil {
		if pkg.Warning != "" {
			diags = diag.Warningf(nil, "Provider development override", "%s", pkg.Warning)
		}
		return pkg, diags
	}
	detail := err.Error()
	if req := need.Module.Requirements[need.Name]; req != nil {
		need.At = req.Range
	} else if declared := declaredProviders(need.Module); !slices.Contains(declared, need.Name) {
		detail += strings.Replace(diag.DidYouMean(need.Name, declared), " ", "\n\n", 1)
	}
	return discover.Package{}, eval.Placed(diag.Errorf(nil, "Provider not available", "%s", detail), need.At)
}

// constraints gathers all that the modules say of a provider's version.
func (e *Engine) constraints(source registry.Source) (discover.Constraints, hcl.Diagnostics) {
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
	names := slices.Sorted(maps.Keys(module.Requirements))
	for name := range module.Providers {
		names = append(names, name.Name)
	}
	return names
}

// launch gives a running provider whose schema has been read.
func (e *Engine) launch(ctx context.Context, pkg discover.Package) (*provider.Provider, hcl.Diagnostics) {
	p, diags := e.connect(ctx, pkg)
	if diags.HasErrors() {
		return nil, diags
	}
	diags = append(diags, p.LoadSchema(ctx)...)
	if diags.HasErrors() {
		_ = p.Stop() // it holds no lease, and would only repeat the error
		return nil, diags
	}
	return p, diags
}

// connect starts a process of pkg, or connects to the one that runs already.
func (e *Engine) connect(ctx context.Context, pkg discover.Package) (*provider.Provider, hcl.Diagnostics) {
	opts := slices.Concat([]provider.Option{provider.WithLimits(e.tracker.Limits())}, e.req.Provider)
	opts = append(opts, provider.WithDir(e.cfg.Folder), provider.WithSchemaCache(pkg.CacheDir))
	opts = append(opts, func(s *settings.Provider) {
		// Changed text is refused only where it would reach the job.
		s.OriginalText = func(text string) { e.cfg.Changes.Note("the provider "+pkg.Source.String(), text) }
	})
	if r := pkg.Running; r != nil {
		return provider.Attach(ctx, pkg.Source.String(), r.Network, r.Address, r.ProtocolVersion, opts...)
	}
	if e.isBuiltin(pkg.Source) {
		opts = append(opts, func(s *settings.Provider) { s.ValidatingOpen = true })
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
