package funcs

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
)

var stringList = cty.List(cty.String)

// withStringLists takes over from HCL the conversion of f's arguments to lists
// of strings. A splat over a block's instances is a tuple, and cty converts one
// by comparing each element's type with every other's.
func withStringLists(f function.Function) function.Function {
	params, rest := f.Params(), f.VarParam()
	loosen := func(p *function.Parameter) bool {
		if p == nil || !p.Type.Equals(stringList) {
			return false
		}
		p.Type = cty.DynamicPseudoType
		return true
	}
	var isList []bool // the last is for all the further arguments
	for i := range params {
		isList = append(isList, loosen(&params[i]))
	}
	if isList = append(isList, loosen(rest)); !slices.Contains(isList, true) {
		return f
	}
	return dynamicFunc(params, rest, func(args []cty.Value) (_ cty.Value, err error) {
		args = slices.Clone(args)
		for i, arg := range args {
			if !isList[min(i, len(params))] {
				continue
			}
			if args[i], err = toStringList(arg); err != nil {
				return cty.NilVal, function.NewArgError(i, err)
			}
		}
		return f.Call(args)
	})
}

func toStringList(val cty.Value) (cty.Value, error) {
	tuple, marks := val.Unmark()
	if !tuple.Type().IsTupleType() || !tuple.IsKnown() || tuple.IsNull() || tuple.LengthInt() == 0 ||
		slices.ContainsFunc(tuple.Type().TupleElementTypes(), func(ty cty.Type) bool { return !ty.Equals(cty.String) }) {
		return convert.Convert(val, stringList)
	}
	return cty.ListVal(tuple.AsValueSlice()).WithMarks(marks), nil
}
