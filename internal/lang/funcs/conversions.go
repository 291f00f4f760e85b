package funcs

import (
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/values"
)

// conversion makes tolist and its kin. The library's move the marks of elements
// up to the collection, after which its keys could not be used in for_each.
func conversion(to cty.Type) function.Function {
	return dynamicFunc([]function.Parameter{anyValue("v")}, nil, func(args []cty.Value) (cty.Value, error) {
		val, err := values.Convert(args[0], to)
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
