package funcs

import (
	"math/big"

	"github.com/zclconf/go-cty/cty"
)

func wholeNumber(args []cty.Value, i int) (*big.Int, error) {
	n, accuracy := args[i].AsBigFloat().Int(nil)
	if n == nil || accuracy != big.Exact {
		return nil, faultf(i, "must be a whole number")
	}
	return n, nil
}

// checkSignum refuses a fraction, as Terraform does and the library does not.
func checkSignum(args []cty.Value) error {
	_, err := wholeNumber(args, 0)
	return err
}
