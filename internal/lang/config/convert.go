package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/values"
	"github.com/tflease/tflease/internal/leaf/redact"
)

// Convert turns a value that was given for v into the variable's value. Marks
// and unknown values pass through. The error is safe to show.
func (v *Variable) Convert(val cty.Value) (cty.Value, error) {
	if val.IsNull() && !v.nullable && v.Default != cty.NilVal {
		return v.Default.WithSameMarks(val), nil
	}
	return v.convert(val)
}

func (v *Variable) convert(val cty.Value) (cty.Value, error) {
	if val.IsNull() && !v.nullable {
		return cty.NilVal, errors.New("it is null, and the variable has nullable = false")
	}
	return convertTo(val, v.Type, v.defaults, v.Secret())
}

// Convert gives a value the output's type. The error is safe to show.
func (o *Output) Convert(val cty.Value) (cty.Value, error) {
	switch {
	case o.typeErr != nil:
		return cty.NilVal, o.typeErr
	case o.Type == cty.NilType || o.Type == cty.DynamicPseudoType:
		return val, nil
	}
	return convertTo(val, o.Type, o.defaults, o.Sensitive || o.Ephemeral)
}

// convertTo applies a type constraint. If the value is secret or has marks, the
// error quotes none of its keys.
func convertTo(val cty.Value, ty cty.Type, defaults *typeexpr.Defaults, secret bool) (cty.Value, error) {
	if defaults != nil && !val.IsNull() {
		val = defaults.Apply(val)
	}
	converted, err := values.Convert(val, ty)
	if err == nil {
		return converted, values.CheckSize(converted)
	}
	var text strings.Builder
	if pathErr, ok := errors.AsType[cty.PathError](err); ok {
		for _, step := range pathErr.Path {
			switch step := step.(type) {
			case cty.GetAttrStep:
				fmt.Fprintf(&text, "attribute %q: ", step.Name)
			case cty.IndexStep:
				if key := step.Key; key.IsKnown() && key.Type() == cty.String {
					fmt.Fprintf(&text, "element %q: ", key.AsString())
				} else if key.IsKnown() && key.Type() == cty.Number {
					fmt.Fprintf(&text, "element %s: ", key.AsBigFloat().String())
				}
			}
		}
	}
	text.WriteString(err.Error())
	if secret || val.ContainsMarked() {
		return cty.NilVal, errors.New(redact.Quoted(text.String()))
	}
	return cty.NilVal, errors.New(text.String())
}
