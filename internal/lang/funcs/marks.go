package funcs

import (
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// Marks are the caller's cty marks for a value that must not be shown, and for
// one that must not be stored either.
type Marks struct{ Sensitive, Ephemeral any }

func markFunc(call func(val cty.Value) cty.Value) function.Function {
	return dynamicFunc([]function.Parameter{anyValue("value")}, nil, func(args []cty.Value) (cty.Value, error) {
		return call(args[0]), nil
	})
}

func (m Marks) sensitive(val cty.Value) cty.Value { return val.Mark(m.Sensitive) }

func (m Marks) nonSensitive(val cty.Value) cty.Value {
	val, marks := val.Unmark()
	delete(marks, m.Sensitive)
	return val.WithMarks(marks)
}

func (m Marks) isSensitive(val cty.Value) cty.Value {
	if !val.IsKnown() && !val.HasMark(m.Sensitive) {
		return cty.UnknownVal(cty.Bool) // it may yet prove to be
	}
	return cty.BoolVal(val.HasMark(m.Sensitive))
}

func (m Marks) ephemeralAsNull(val cty.Value) cty.Value {
	// Transform fails only if its callback does.
	val, _ = cty.Transform(val, func(_ cty.Path, part cty.Value) (cty.Value, error) {
		if !part.HasMark(m.Ephemeral) {
			return part, nil
		}
		null := cty.NullVal(part.Type())
		if !part.IsKnown() {
			null = cty.UnknownVal(part.Type())
		}
		if part.HasMark(m.Sensitive) {
			null = null.Mark(m.Sensitive)
		}
		return null, nil
	})
	return val
}
