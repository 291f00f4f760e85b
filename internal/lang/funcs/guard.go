package funcs

import (
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// A fault is an error in two parts, so that its cause can be given even when an
// argument is secret. The text of any other error is assumed to quote arguments.
type fault struct {
	arg    int    // the argument to blame, or noArg
	cause  string // never quotes an argument
	detail string // may
}

const noArg = -1

func faultf(arg int, format string, a ...any) *fault {
	return &fault{arg: arg, cause: fmt.Sprintf(format, a...)}
}

// quoting adds a detail that is shown only if no argument is marked.
func (f *fault) quoting(format string, a ...any) *fault {
	f.detail = fmt.Sprintf(format, a...)
	return f
}

func (f *fault) Error() string {
	if f.detail == "" {
		return f.cause
	}
	return f.cause + ": " + f.detail
}

// guard applies what holds for every function: the limits on arguments and
// results, and errors without secrets or stack traces.
func guard(f function.Function) function.Function {
	return withStringLists(wrap(f, func(args []cty.Value) (cty.Value, error) {
		val, err := callWithinLimits(f, args)
		if err != nil {
			return cty.NilVal, presentable(err, slices.ContainsFunc(args, cty.Value.ContainsMarked))
		}
		if !val.IsKnown() {
			// cty skips a function whose argument is unknown, and with it
			// the function's own handling of marks.
			val = val.WithSameMarks(args...)
		}
		return val, nil
	}))
}

func callWithinLimits(f function.Function, args []cty.Value) (cty.Value, error) {
	var in size
	for _, arg := range args {
		if err := in.add(arg, 0); err != nil {
			return cty.NilVal, err
		}
	}
	val, err := f.Call(args)
	if err != nil {
		return cty.NilVal, err
	}
	return val, new(size).add(val, 0)
}

// presentable turns err into what the user may see.
func presentable(err error, secret bool) error {
	var (
		f        *fault
		argErr   function.ArgError
		panicErr function.PanicError
	)
	switch {
	case errors.As(err, &f):
	case errors.As(err, &argErr):
		f = &fault{arg: argErr.Index, detail: err.Error()}
	case errors.As(err, &panicErr):
		// The libraries leave some bad input, such as a null element, to a panic.
		f = faultf(noArg, "the function is not defined for these arguments").quoting("%v", panicErr.Value)
		if _, nan := panicErr.Value.(big.ErrNaN); nan {
			f = faultf(noArg, "the result is not a number")
		}
	default:
		f = &fault{arg: noArg, detail: err.Error()}
	}

	text := f.Error()
	switch {
	case secret && f.cause == "":
		text = "the reason is not shown, because it could reveal a sensitive or ephemeral value"
	case secret:
		text = f.cause
	case f.cause == "":
		text = f.detail
	}
	if f.arg == noArg {
		return errors.New(text)
	}
	return function.NewArgError(f.arg, errors.New(text))
}

// checked runs check before f, to refuse a call whose result would be too large
// to build. The check sees unmarked arguments, and only ones that are known.
func checked(f function.Function, check func(args []cty.Value) error) function.Function {
	return wrap(f, func(args []cty.Value) (cty.Value, error) {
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

// wrap gives call the signature of f, and hands it marked and unknown arguments
// as they are.
func wrap(f function.Function, call func(args []cty.Value) (cty.Value, error)) function.Function {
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
	return dynamicFunc(params, rest, call)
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
