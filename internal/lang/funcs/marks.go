package funcs

import (
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/leaf/marks"
)

// Sensitive marks a value that must not be shown. The function sensitive adds it,
// and it is the mark that a provider's sensitive attributes carry.
const Sensitive = marks.Sensitive

func markFunc(call func(val cty.Value) cty.Value) function.Function {
	return dynamicFunc([]function.Parameter{anyValue("value")}, nil, func(args []cty.Value) (cty.Value, error) {
		return call(args[0]), nil
	})
}

var sensitiveFunc = markFunc(func(val cty.Value) cty.Value { return val.Mark(Sensitive) })

var nonSensitiveFunc = markFunc(func(val cty.Value) cty.Value {
	val, marks := val.Unmark()
	delete(marks, Sensitive)
	return val.WithMarks(marks)
})

var isSensitiveFunc = markFunc(func(val cty.Value) cty.Value {
	if !val.IsKnown() && !val.HasMark(Sensitive) {
		return cty.UnknownVal(cty.Bool) // it may yet prove to be
	}
	return cty.BoolVal(val.HasMark(Sensitive))
})

var ephemeralAsNullFunc = markFunc(func(val cty.Value) cty.Value {
	// Transform fails only if its callback does.
	val, _ = cty.Transform(val, func(_ cty.Path, part cty.Value) (cty.Value, error) {
		if !part.HasMark(marks.Ephemeral) {
			return part, nil
		}
		null := cty.NullVal(part.Type())
		if !part.IsKnown() {
			null = cty.UnknownVal(part.Type())
		}
		if part.HasMark(Sensitive) {
			null = null.Mark(Sensitive)
		}
		return null, nil
	})
	return val
})
