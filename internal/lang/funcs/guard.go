package funcs

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tflease/tflease/internal/lang/values"
)

// guard applies what holds for every function: the limits on arguments and
// results, and errors without secrets or stack traces. It also takes over from
// HCL the conversion of arguments to collections, which is slow for long tuples.
func (l limits) guard(f function.Function) function.Function {
	params, rest := openParams(f)
	var types []cty.Type // the last is for all the further arguments
	takeOver := func(p *function.Parameter) {
		types = append(types, p.Type)
		if p.Type.IsCollectionType() {
			p.Type = cty.DynamicPseudoType
		}
	}
	for i := range params {
		takeOver(&params[i])
	}
	if rest != nil {
		takeOver(rest)
	}
	return dynamicFunc(params, rest, func(args []cty.Value) (cty.Value, error) {
		val, err := l.call(f, args, types)
		if err != nil {
			return cty.NilVal, presentable(err, slices.ContainsFunc(args, cty.Value.ContainsMarked))
		}
		if !val.IsKnown() {
			// cty skips a function whose argument is unknown, and with it
			// the function's own handling of marks.
			val = val.WithSameMarks(args...)
		}
		return val, nil
	})
}

func (l limits) call(f function.Function, args []cty.Value, types []cty.Type) (val cty.Value, err error) {
	if err := l.fits("the input", args...); err != nil {
		return cty.NilVal, err
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if ty := types[min(i, len(types)-1)]; ty.IsCollectionType() {
			args[i], err = values.Convert(arg, ty)
			if err != nil {
				return cty.NilVal, function.NewArgError(i, err)
			}
		}
	}
	val, err = f.Call(args)
	if err != nil {
		return cty.NilVal, err
	}
	// Measuring a set sorts it, which costs more than making it did. It is measured
	// anyway where it is next used.
	if val.Type().IsSetType() {
		return val, nil
	}
	return val, l.fits("the result", val)
}

// checked runs check before f, to refuse a call whose result would be too large
// to build. The check sees unmarked arguments, and only ones that are known.
func checked(f function.Function, check func(args []cty.Value) error) function.Function {
	params, rest := openParams(f)
	return dynamicFunc(params, rest, func(args []cty.Value) (cty.Value, error) {
		plain := make([]cty.Value, len(args))
		for i, arg := range args {
			if !arg.IsKnown() {
				return f.Call(args)
			}
			plain[i], _ = arg.UnmarkDeep()
		}
		if err := check(plain); err != nil {
			return cty.NilVal, err
		}
		return f.Call(args)
	})
}

// openParams gives the parameters of f for a wrapper, which is handed marked and
// unknown arguments as they are.
func openParams(f function.Function) ([]function.Parameter, *function.Parameter) {
	open := func(p *function.Parameter) {
		p.AllowMarked, p.AllowUnknown, p.AllowDynamicType = true, true, true
	}
	params, rest := f.Params(), f.VarParam()
	for i := range params {
		open(&params[i])
	}
	if rest != nil {
		open(rest)
	}
	return params, rest
}

// dynamicFunc makes a function whose result type follows from its result.
func dynamicFunc(params []function.Parameter, rest *function.Parameter, call func(args []cty.Value) (cty.Value, error)) function.Function {
	return typedFunc(cty.DynamicPseudoType, params, rest, call)
}

func typedFunc(result cty.Type, params []function.Parameter, rest *function.Parameter, call func(args []cty.Value) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		Params:   params,
		VarParam: rest,
		Type:     function.StaticReturnType(result),
		Impl:     func(args []cty.Value, _ cty.Type) (cty.Value, error) { return call(args) },
	})
}

// anyValue is a parameter that takes whatever it is given, untouched.
func anyValue(name string) function.Parameter {
	return function.Parameter{
		Name: name, Type: cty.DynamicPseudoType,
		AllowNull: true, AllowUnknown: true, AllowDynamicType: true, AllowMarked: true,
	}
}

func stringParams(names ...string) []function.Parameter {
	params := make([]function.Parameter, len(names))
	for i, name := range names {
		params[i] = function.Parameter{Name: name, Type: cty.String}
	}
	return params
}

// stringFunc makes a function from strings to a string.
func stringFunc(call func(args []string) (string, error), names ...string) function.Function {
	return typedFunc(cty.String, stringParams(names...), nil, func(args []cty.Value) (cty.Value, error) {
		texts := make([]string, len(args))
		for i, arg := range args {
			texts[i] = arg.AsString()
		}
		text, err := call(texts)
		return cty.StringVal(text), err
	})
}

// mapping makes a function from one string to another, which cannot fail.
func mapping(call func(string) string, name string) function.Function {
	return stringFunc(func(args []string) (string, error) { return call(args[0]), nil }, name)
}
