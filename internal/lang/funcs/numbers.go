package funcs

import (
	"math/big"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

func wholeNumber(args []cty.Value, i int) (*big.Int, error) {
	n, accuracy := args[i].AsBigFloat().Int(nil)
	if n == nil || accuracy != big.Exact {
		return nil, faultf(i, "must be a whole number")
	}
	return n, nil
}

// signumFunc takes any whole number, and no fraction. What the library's takes
// depends on its version.
var signumFunc = typedFunc(cty.Number, []function.Parameter{{Name: "num", Type: cty.Number}}, nil, func(args []cty.Value) (cty.Value, error) {
	n, err := wholeNumber(args, 0)
	if err != nil {
		return cty.NilVal, err
	}
	return cty.NumberIntVal(int64(n.Sign())), nil
})
