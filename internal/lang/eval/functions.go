package eval

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/funcs"
	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/registry"
)

// functionNode is a function of a provider. It is found before any expression
// that calls it is evaluated, so that try cannot hide that it is missing.
type functionNode struct {
	vertex
	need ProviderNeed
	call funcs.ProviderCall // the first
}

type functionKey struct {
	source registry.Source
	name   string
}

// useFunctions notes the functions that expr calls. tree is expr in native syntax.
//
// It returns the calls of functions that do not exist. Such a call fails before
// its arguments are evaluated, and only if it is reached, so they need nothing.
func (g *Graph) useFunctions(v *vertex, expr hcl.Expression, tree hclsyntax.Expression) (missing []hcl.Range) {
	fromProviders := false
	_ = hclsyntax.VisitAll(tree, func(n hclsyntax.Node) hcl.Diagnostics {
		call, ok := n.(*hclsyntax.FunctionCallExpr)
		if !ok {
			return nil
		}
		_, exists := g.globals.Functions[call.Name]
		switch name := functionName(call); {
		case slices.Contains(syntax.Templates, name):
			v.templates, v.impure, v.volatile = true, true, true
		case slices.Contains(syntax.Random, name):
			v.impure, v.volatile = true, v.volatile || name == "timestamp"
		case strings.HasPrefix(name, "file"):
			v.volatile = true
		case strings.HasPrefix(name, "provider::"):
			fromProviders = true
		case !exists:
			missing = append(missing, call.Range())
		}
		return nil
	})
	if fromProviders {
		g.useProviderFunctions(v, expr)
	}
	return missing
}

// unforeseen takes the place of the random functions in a survey, since a key
// that is made from one will be another by the time that it is used.
var unforeseen = func() map[string]function.Function {
	unknown := function.New(&function.Spec{
		VarParam: &function.Parameter{Type: cty.DynamicPseudoType},
		Type:     function.StaticReturnType(cty.String),
		Impl:     func([]cty.Value, cty.Type) (cty.Value, error) { return cty.UnknownVal(cty.String), nil },
	})
	table := map[string]function.Function{}
	for _, name := range syntax.Random {
		table[name], table["core::"+name] = unknown, unknown
	}
	return table
}()

func (g *Graph) useProviderFunctions(v *vertex, expr hcl.Expression) {
	for _, call := range funcs.ProviderCalls(expr) {
		need, diags := functionProvider(v.module, call)
		if g.errors >= maxErrors || !g.report(diags) {
			continue
		}
		key := functionKey{need.Source, call.Function}
		if g.functions[key] == nil {
			g.functions[key] = &functionNode{vertex{name: call.Name, module: g.root}, need, call}
		}
		if v.functions == nil {
			v.functions = map[string]*functionNode{}
		}
		v.functions[call.Name] = g.functions[key]
		g.dependOnAll(v, g.functions[key], call.Range)
	}
}

// functionProvider gives the provider that a call in module names.
func functionProvider(module *config.Tree, call funcs.ProviderCall) (ProviderNeed, hcl.Diagnostics) {
	if call.Name != "provider::"+call.Provider+"::"+call.Function || strings.Contains(call.Function, "::") {
		return ProviderNeed{}, diag.Errorf(&call.Range, "Unsupported function call",
			"A provider's function is called as provider::NAME::FUNCTION. As in Terraform, the provider is not configured for it, so there is no alias to choose.")
	}
	if module.Requirements[call.Provider] == nil {
		return ProviderNeed{}, diag.Errorf(&call.Range, "Unknown provider in a function call",
			"To call the functions of the provider %q, this module must have it in required_providers.%s",
			call.Provider, diag.DidYouMean(call.Provider, sortedKeys(module.Requirements)))
	}
	source, diags := module.ProviderSource(call.Provider)
	return ProviderNeed{source, module, call.Provider, call.Range}, Placed(diags, call.Range)
}

func (*functionNode) link(*Graph) {}

func (n *functionNode) visit(f *frame) *result {
	found, diags := f.function(f.ctx, n.need, n.call)
	f.report(f.unavailable(&n.vertex, diags))
	if diags.HasErrors() {
		return nil
	}
	return &result{function: &found}
}

// function gives the function that a call names.
func (g *Graph) function(ctx context.Context, need ProviderNeed, call funcs.ProviderCall) (function.Function, hcl.Diagnostics) {
	var table map[string]function.Function
	var diags hcl.Diagnostics
	if need.Source == config.BuiltIn {
		table = funcs.Terraform()
	} else {
		table, diags = g.outside.Providers.Functions(ctx, need)
	}
	f, ok := table[call.Function]
	if !ok && !diags.HasErrors() {
		return f, diag.Errorf(&call.Range, "Call to unknown function", "The provider %s has no function named %q.%s",
			need.Source, call.Function, offer(call.Function, sortedKeys(table)))
	}
	return f, diags
}

// unsupported makes an error of diags that try and can pass on.
func unsupported(diags hcl.Diagnostics) error {
	for _, d := range diags {
		if d.Severity == hcl.DiagError {
			return funcs.Unsupported(errors.New(d.Summary + ": " + strings.TrimSuffix(d.Detail, ".")))
		}
	}
	return nil
}

// templateFunctions gives templatefile and templatestring for a module. What a
// template calls is known only when it is rendered.
func (g *Graph) templateFunctions(module *config.Tree) map[string]function.Function {
	return g.root.Functions().Templates(func(call funcs.ProviderCall) (f function.Function, err error) {
		need, diags := functionProvider(module, call)
		if !diags.HasErrors() {
			f, diags = g.function(context.Background(), need, call)
		}
		return f, unsupported(diags)
	})
}
