package funcs

import (
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
)

// conversion makes tolist and its kin. The library's move the marks of elements
// up to the collection, after which its keys could not be used in for_each.
func conversion(to cty.Type) function.Function {
	return dynamicFunc([]function.Parameter{anyValue("v")}, nil, func(args []cty.Value) (cty.Value, error) {
		val, err := convert.Convert(args[0], to)
		if err == nil {
			return val, nil
		}
		f := faultf(0, "cannot convert this %s to %s", args[0].Type().FriendlyName(), to.FriendlyNameForConstraint())
		if plain, _ := args[0].Unmark(); plain.Type() == cty.String && plain.IsKnown() && !plain.IsNull() {
			return cty.NilVal, f.quoting("%.100q", plain.AsString())
		}
		return cty.NilVal, f.quoting("%v", err)
	})
}

// tryFunc is HCL's, which evaluates each argument twice: once for the type and
// once for the value. That doubles with each try within a try, and fails where
// the two results differ, so the first is kept.
var tryFunc = dynamicFunc(nil, tryfunc.TryFunc.VarParam(), func(args []cty.Value) (cty.Value, error) {
	once := make([]cty.Value, len(args))
	for i, arg := range args {
		closure := customdecode.ExpressionClosureFromVal(arg)
		once[i] = customdecode.ExpressionClosureVal(&customdecode.ExpressionClosure{
			Expression: evaluatedOnce{closure.Expression, sync.OnceValues(closure.Value)},
		})
	}
	return tryfunc.TryFunc.Call(once)
})

type evaluatedOnce struct {
	hcl.Expression
	value func() (cty.Value, hcl.Diagnostics)
}

func (e evaluatedOnce) Value(*hcl.EvalContext) (cty.Value, hcl.Diagnostics) { return e.value() }
