package funcs

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/syntax"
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
		native = syntax.FromJSON(expr)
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

// Guard gives a provider's function what the built-in ones have: the limits, and
// errors that quote no secret argument. An error of type hcl.Diagnostics stands
// for a provider that failed to answer, and try and can pass it on.
func Guard(f function.Function) function.Function { return defaultLimits().guard(f) }
