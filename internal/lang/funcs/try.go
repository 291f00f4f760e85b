package funcs

import (
	"errors"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/syntax"
)

var (
	tryFunc = catching(tryfunc.TryFunc)
	canFunc = catching(tryfunc.CanFunc)
)

// catching adapts HCL's try or can in two ways.
//
// It does not catch an error that Terraform might not have had, since the result
// would silently differ from Terraform's.
//
// It evaluates each argument once. HCL does so for the type and again for the
// value, which doubles with each try within a try.
func catching(f function.Function) function.Function {
	return dynamicFunc(f.Params(), f.VarParam(), func(args []cty.Value) (cty.Value, error) {
		var refusal *fault
		once := make([]cty.Value, len(args))
		for i, arg := range args {
			closure := customdecode.ExpressionClosureFromVal(arg)
			value := sync.OnceValues(func() (cty.Value, hcl.Diagnostics) {
				val, diags := closure.Value()
				refusal = firstUnsupported(diags)
				if refusal != nil {
					return cty.DynamicVal, nil // so that no later argument is tried
				}
				return val, diags
			})
			once[i] = customdecode.ExpressionClosureVal(&customdecode.ExpressionClosure{Expression: evaluatedOnce{closure.Expression, value}})
		}
		val, err := f.Call(once)
		if refusal != nil {
			return cty.NilVal, refusal
		}
		return val, err
	})
}

type evaluatedOnce struct {
	hcl.Expression
	value func() (cty.Value, hcl.Diagnostics)
}

func (e evaluatedOnce) Value(*hcl.EvalContext) (cty.Value, hcl.Diagnostics) { return e.value() }

// firstUnsupported finds an error that comes from what tflease lacks, or nil.
func firstUnsupported(diags hcl.Diagnostics) *fault {
	for _, d := range diags {
		if f := unsupportedCall(d); f != nil {
			return f
		}
		if unknown, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallUnknownDiagExtra](d); ok {
			// In a template the name may be a part of a secret.
			name := unknown.CalledFunctionNamespace() + unknown.CalledFunctionName()
			return unsupportedf("a function that tflease does not have is called").quoting("%s", name)
		}
		if syntax.IsLimit(d) {
			return unsupportedf("%s", clause(d.Detail))
		}
	}
	return nil
}

func unsupportedCall(d *hcl.Diagnostic) *fault {
	if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d); ok {
		if f, ok := errors.AsType[*fault](call.FunctionCallError()); ok && f.unsupported {
			return f
		}
	}
	return nil
}

// Unsupported makes an error for a function to return when the fault is not in
// its arguments. try and can pass it on. Its text must hold no secret.
func Unsupported(err error) error { return unsupportedf("%s", clause(err.Error())) }

// Refusal gives a detail for d that quotes no value, if d is about a call that
// tflease cannot make or that passes one of its limits.
func Refusal(d *hcl.Diagnostic) (detail string, ok bool) {
	f := unsupportedCall(d)
	if f == nil {
		return "", false
	}
	return "The call failed: " + f.cause + ".", true
}
