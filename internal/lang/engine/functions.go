package engine

import (
	"context"
	"errors"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/host/discover"
	"github.com/tflease/tflease/internal/lang/config"
	"github.com/tflease/tflease/internal/lang/funcs"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// functionNode is a function of a provider. It is found before any expression
// that calls it is evaluated, so that try cannot hide that it is missing.
type functionNode struct {
	vertex
	need providerNeed
	call funcs.ProviderCall // the first
}

type functionKey struct {
	source discover.Source
	name   string
}

// useFunctions notes the functions that expr calls. tree is expr in native syntax.
func (g *graph) useFunctions(v *vertex, expr hcl.Expression, tree hclsyntax.Expression) {
	fromProviders := false
	_ = hclsyntax.VisitAll(tree, func(n hclsyntax.Node) hcl.Diagnostics {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok {
			switch name := functionName(call); name {
			case "templatefile", "templatestring": // a template may call anything
				v.templates, v.impure = true, true
			case "uuid", "timestamp", "bcrypt":
				v.impure = true
			default:
				fromProviders = fromProviders || strings.HasPrefix(name, "provider::")
			}
		}
		return nil
	})
	if !fromProviders {
		return
	}
	for _, call := range funcs.ProviderCalls(expr) {
		need, diags := functionProvider(v.module, call)
		if g.errors >= maxErrors || !g.report(diags) {
			continue
		}
		key := functionKey{need.source, call.Function}
		if g.functions[key] == nil {
			g.functions[key] = &functionNode{vertex{name: call.Name, module: g.root}, need, call}
		}
		if v.functions == nil {
			v.functions = map[string]*functionNode{}
		}
		v.functions[call.Name] = g.functions[key]
		g.depend(v, g.functions[key], call.Range)
	}
}

// functionProvider gives the provider that a call in module names.
func functionProvider(module *config.Tree, call funcs.ProviderCall) (providerNeed, hcl.Diagnostics) {
	if call.Name != "provider::"+call.Provider+"::"+call.Function || strings.Contains(call.Function, "::") {
		return providerNeed{}, diag.Errorf(&call.Range, "Unsupported function call",
			"A provider's function is called as provider::NAME::FUNCTION. As in Terraform, the provider is not configured for it, so there is no alias to choose.")
	}
	if module.Requirements[call.Provider] == nil {
		return providerNeed{}, diag.Errorf(&call.Range, "Unknown provider in a function call",
			"To call the functions of the provider %q, this module must have it in required_providers.%s",
			call.Provider, diag.DidYouMean(call.Provider, sortedKeys(module.Requirements)))
	}
	source, diags := module.ProviderSource(call.Provider)
	return providerNeed{source, module, call.Provider, call.Range}, placed(diags, call.Range)
}

func (*functionNode) link(*graph) {}

func (n *functionNode) visit(w *walk, res *result) bool {
	f, diags := w.function(w.ctx, n.need, n.call)
	res.function = f
	return w.reportUnavailable(&n.vertex, diags)
}

// function gives the function that a call names.
func (e *Engine) function(ctx context.Context, need providerNeed, call funcs.ProviderCall) (function.Function, hcl.Diagnostics) {
	table, diags := e.functions.get(need.source, func() (map[string]function.Function, hcl.Diagnostics) {
		if need.source == config.BuiltIn {
			return funcs.Terraform(), nil
		}
		p, diags := e.unconfigured(ctx, need)
		if diags.HasErrors() {
			return nil, diags
		}
		table := map[string]function.Function{}
		for name, f := range p.provider.Functions(e.lifetime) {
			table[name] = funcs.Guard(e.notingSecrets(f))
		}
		return table, diags
	})
	f, ok := table[call.Function]
	if !ok && !diags.HasErrors() {
		return f, diag.Errorf(&call.Range, "Call to unknown function", "The provider %s has no function named %q.%s",
			need.source, call.Function, offer(call.Function, sortedKeys(table)))
	}
	return f, diags
}

// notingSecrets records the secret arguments of a call that the provider did not
// answer, since the report of its crash may quote them.
func (e *Engine) notingSecrets(f function.Function) function.Function {
	// Whatever f does with marked and unknown values is left to it.
	passOn := func(p *function.Parameter) { p.AllowMarked, p.AllowUnknown, p.AllowDynamicType = true, true, true }
	params, rest := f.Params(), f.VarParam()
	for i := range params {
		passOn(&params[i])
	}
	if rest != nil {
		passOn(rest)
	}
	return function.New(&function.Spec{
		Params: params, VarParam: rest, Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			val, err := f.Call(args)
			if _, failed := errors.AsType[hcl.Diagnostics](err); failed {
				e.secrets.Add(cty.TupleVal(args), cty.NilVal)
			}
			return val, err
		},
	})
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
func (e *Engine) templateFunctions(module *config.Tree) map[string]function.Function {
	return funcs.Templates(e.cfg.Folder, config.Marks, func(call funcs.ProviderCall) (f function.Function, err error) {
		need, diags := functionProvider(module, call)
		if !diags.HasErrors() {
			f, diags = e.function(e.lifetime, need, call)
		}
		return f, unsupported(diags)
	})
}
