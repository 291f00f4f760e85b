package config

import (
	"fmt"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/syntax"
)

const (
	maxElements  = 1_000_000
	maxTextBytes = 64 << 20
	// maxExponent is in bits, and a little over 1e9999.
	maxExponent = 1 << 16
)

// CheckSize refuses a value that is too large or too deep to work with. Values
// that each hold the last one twice get there in a few lines.
func CheckSize(val cty.Value) error {
	var elements, text int
	var walk func(val cty.Value, depth int) error
	walk = func(val cty.Value, depth int) error {
		if elements++; elements > maxElements {
			return fmt.Errorf("it has more than %d elements", maxElements)
		}
		if depth > syntax.MaxDepth {
			return fmt.Errorf("it nests more than %d levels deep", syntax.MaxDepth)
		}
		switch val, _ = val.Unmark(); {
		case !val.IsKnown() || val.IsNull():
		case val.Type() == cty.String:
			if text += len(val.AsString()); text > maxTextBytes {
				return fmt.Errorf("it holds more than %d MiB of text", maxTextBytes>>20)
			}
		case val.Type() == cty.Number:
			if exp := val.AsBigFloat().MantExp(nil); exp > maxExponent || exp < -maxExponent {
				return fmt.Errorf("it holds a number beyond 2 to the power of ±%d", maxExponent)
			}
		case val.CanIterateElements():
			for _, element := range val.Elements() {
				if err := walk(element, depth+1); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return walk(val, 0)
}
