package funcs

import (
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/leaf/marks"
)

func markFunc(call func(val cty.Value) cty.Value) function.Function {
	return dynamicFunc([]function.Parameter{anyValue("value")}, nil, func(args []cty.Value) (cty.Value, error) {
		return call(args[0]), nil
	})
}

func sensitive(val cty.Value) cty.Value { return val.Mark(marks.Sensitive) }

func nonSensitive(val cty.Value) cty.Value {
	val, kept := val.Unmark()
	delete(kept, marks.Sensitive)
	delete(kept, marks.Concealed)
	delete(kept, marks.Copied)
	return val.WithMarks(kept)
}

func isSensitive(val cty.Value) cty.Value {
	if !val.IsKnown() && !val.HasMark(marks.Sensitive) {
		return cty.UnknownVal(cty.Bool) // it may yet prove to be
	}
	return cty.BoolVal(val.HasMark(marks.Sensitive))
}

func ephemeralAsNull(val cty.Value) cty.Value {
	// Transform fails only if its callback does.
	val, _ = cty.Transform(val, func(_ cty.Path, part cty.Value) (cty.Value, error) {
		if !part.HasMark(marks.Ephemeral) {
			return part, nil
		}
		null := cty.NullVal(part.Type())
		if !part.IsKnown() {
			null = cty.UnknownVal(part.Type())
		}
		if part.HasMark(marks.Sensitive) {
			null = null.Mark(marks.Sensitive)
		}
		return null, nil
	})
	return val
}
