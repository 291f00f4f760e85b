package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/builtin"
	"github.com/tflease/tflease/internal/cli/child"
	"github.com/tflease/tflease/internal/cli/report"
	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/provider"
)

// Schema prints the ephemeral types on offer, or the attributes of the one
// named, and returns the exit status.
func Schema(opts Options, typeName string) int {
	var text string
	var status int
	// The built-in provider's types can be looked up before any block uses them.
	standalone := strings.HasPrefix(typeName, "tflease_") || !config.HasFiles(opts.Request.Dir)
	if s := newSession(opts); standalone {
		text = s.describe(typeName, "The built-in provider and those in -plugin-dir", s.standaloneTypes)
		status = s.exit()
	} else {
		status = s.withEngine(func() { text = s.describe(typeName, "The configuration's providers", s.configuredTypes) })
	}
	if status != 0 {
		return status
	}
	// The providers are gone by now, so a pager may take its time.
	child.DieOfSignals()
	return Print(opts, text)
}

// describe returns the text for one of the types that list gives, or for all.
func (s *session) describe(typeName, providers string, list func(context.Context) ([]report.Type, hcl.Diagnostics)) string {
	var types []report.Type
	if !s.step(context.Background(), func(ctx context.Context) (diags hcl.Diagnostics) {
		types, diags = list(ctx)
		return diags
	}) {
		return ""
	}
	if typeName == "" {
		if len(types) == 0 {
			s.out.Notice("%s offer no ephemeral types", providers)
		}
		return report.TypeList(types)
	}
	var names []string
	for _, t := range types {
		names = append(names, t.Name)
	}
	if i := slices.Index(names, typeName); i >= 0 {
		return report.TypeSchema(types[i])
	}
	s.report(failure("Unknown ephemeral type", fmt.Sprintf(
		"%s offer no ephemeral type %q.%s Run \"tflease schema\" for the list.",
		providers, typeName, diag.DidYouMean(typeName, names))))
	return ""
}

func (s *session) configuredTypes(ctx context.Context) ([]report.Type, hcl.Diagnostics) {
	offered, diags := s.engine.Schemas(ctx)
	types := make([]report.Type, len(offered))
	for i, t := range offered {
		types[i] = report.Type(t)
	}
	return types, diags
}

// standaloneTypes lists the types of the built-in provider, and then of each
// provider in -plugin-dir. It needs no configuration.
func (s *session) standaloneTypes(ctx context.Context) ([]report.Type, hcl.Diagnostics) {
	req := s.request()
	finder, diags := discover.New(discover.Config{
		Dir: req.Dir, PluginDirs: req.PluginDirs, Environ: os.Environ(), Read: syntax.Read, Parse: syntax.ParseNative,
	})
	if diags.HasErrors() {
		return nil, diags
	}
	defer func() { _ = finder.Close() }() // at worst an unpacked provider stays in the temporary folder

	types, more := typesOf(ctx, builtin.Source, req.Builtin.Path, slices.Concat(req.Provider, req.Builtin.Options))
	diags = append(diags, more...)
	for _, source := range finder.InPluginDirs() {
		pkg, err := finder.Find(source, nil)
		if err != nil {
			diags = append(diags, failure("Provider not available", err.Error())...)
			continue
		}
		if pkg.Warning != "" {
			diags = append(diags, diag.Warningf(nil, "Provider development override", "%s", pkg.Warning)...)
		}
		if pkg.Running == nil && pkg.Source.String() != builtin.Source {
			offered, more := typesOf(ctx, pkg.Source.String(), pkg.Path, req.Provider)
			types, diags = append(types, offered...), append(diags, more...)
		}
	}
	return types, diags
}

// typesOf starts a provider, reads its ephemeral types and stops it.
func typesOf(ctx context.Context, source, path string, opts []provider.Option) ([]report.Type, hcl.Diagnostics) {
	p, diags := provider.Start(ctx, path, opts...)
	if diags.HasErrors() {
		return nil, diags
	}
	var types []report.Type
	for _, name := range p.EphemeralResourceTypes() {
		schema, more := p.EphemeralResourceSchema(name)
		diags = append(diags, more...)
		if !more.HasErrors() {
			types = append(types, report.Type{Name: name, Provider: source, Schema: schema})
		}
	}
	return types, append(diags, provider.StopAll(p)...)
}
