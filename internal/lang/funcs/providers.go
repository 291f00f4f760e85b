package funcs

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// ProviderCall is a call of provider::PROVIDER::FUNCTION.
type ProviderCall struct {
	Name     string // the whole name
	Provider string // a local name
	Function string // in OpenTofu's form with an alias, ALIAS::FUNCTION
	Range    hcl.Range
}

// ProviderCalls lists the calls of providers' functions in an expression.
func ProviderCalls(expr hcl.Expression) (calls []ProviderCall) {
	native, ok := expr.(hclsyntax.Expression)
	if !ok {
		return providerCallsInJSON(expr)
	}
	_ = hclsyntax.VisitAll(native, func(node hclsyntax.Node) hcl.Diagnostics {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok {
			rest, prefixed := strings.CutPrefix(call.Name, "provider::")
			if provider, name, ok := strings.Cut(rest, "::"); prefixed && ok {
				calls = append(calls, ProviderCall{call.Name, provider, name, call.NameRange})
			}
		}
		return nil
	})
	return calls
}

func providerCallsInJSON(expr hcl.Expression) (calls []ProviderCall) {
	if items, diags := hcl.ExprList(expr); !diags.HasErrors() {
		for _, item := range items {
			calls = append(calls, ProviderCalls(item)...)
		}
		return calls
	}
	if pairs, diags := hcl.ExprMap(expr); !diags.HasErrors() {
		for _, pair := range pairs {
			calls = append(append(calls, ProviderCalls(pair.Key)...), ProviderCalls(pair.Value)...)
		}
		return calls
	}
	// Without a context a string is its own text.
	text, diags := expr.Value(nil)
	if diags.HasErrors() || text.Type() != cty.String || !text.IsKnown() || text.IsNull() || !strings.Contains(text.AsString(), "::") {
		return nil
	}
	at := expr.Range()
	template, diags := hclsyntax.ParseTemplate([]byte(text.AsString()), at.Filename, at.Start)
	if diags.HasErrors() { // evaluation reports them
		return nil
	}
	calls = ProviderCalls(template)
	for i := range calls {
		calls[i].Range = at // escapes move the places within the string
	}
	return calls
}

// Guard gives a provider's function what the built-in ones have: the limits, and
// errors that quote no secret argument. An error of type hcl.Diagnostics stands
// for a provider that failed to answer, and try and can pass it on.
func Guard(f function.Function) function.Function { return defaultLimits().guard(f) }
