package funcs

import (
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/tflease/tflease/internal/lang/values"
)

// quantifier makes anytrue, which one true element decides, or alltrue, which one
// false element does. Null counts as false.
func quantifier(decisive bool) function.Function {
	params := []function.Parameter{{Name: "list", Type: cty.List(cty.Bool)}}
	return typedFunc(cty.Bool, params, nil, func(args []cty.Value) (cty.Value, error) {
		result := cty.BoolVal(!decisive)
		for _, elem := range args[0].Elements() {
			if !elem.IsKnown() {
				result = cty.UnknownVal(cty.Bool)
			} else if (!elem.IsNull() && elem.True()) == decisive {
				return cty.BoolVal(decisive), nil
			}
		}
		return result, nil
	})
}

// lengthFunc takes the marks of the collection, and not those of its elements.
var lengthFunc = typedFunc(cty.Number, []function.Parameter{
	{Name: "value", Type: cty.DynamicPseudoType, AllowUnknown: true, AllowDynamicType: true, AllowMarked: true},
}, nil, func(args []cty.Value) (cty.Value, error) {
	switch val, ty := args[0], args[0].Type(); {
	case ty == cty.DynamicPseudoType:
		return cty.UnknownVal(cty.Number), nil
	case ty == cty.String:
		return stdlib.Strlen(val)
	case ty.IsObjectType():
		return cty.NumberIntVal(int64(len(ty.AttributeTypes()))).WithSameMarks(val), nil
	case ty.IsTupleType() || ty.IsCollectionType():
		return val.Length(), nil
	}
	return cty.NilVal, faultf(0, "must be a string, a collection or a structure")
})

// containsFunc refuses to look for null, for which the library's answer is unknown.
var containsFunc = typedFunc(cty.Bool, []function.Parameter{
	{Name: "list", Type: cty.DynamicPseudoType},
	{Name: "value", Type: cty.DynamicPseudoType},
}, nil, stdlib.ContainsFunc.Call)

var indexFunc = typedFunc(cty.Number, []function.Parameter{
	{Name: "list", Type: cty.DynamicPseudoType},
	{Name: "value", Type: cty.DynamicPseudoType},
}, nil, func(args []cty.Value) (cty.Value, error) {
	if ty := args[0].Type(); !ty.IsListType() && !ty.IsTupleType() {
		return cty.NilVal, faultf(0, "must be a list or a tuple")
	}
	for i, elem := range args[0].Elements() {
		if same := elem.Equals(args[1]); !same.IsKnown() {
			return cty.UnknownVal(cty.Number), nil
		} else if same.True() {
			return i, nil
		}
	}
	return cty.NilVal, faultf(1, "the list has no such element")
})

// distinctFunc takes linear time, where the library's compares every pair.
var distinctFunc = function.New(&function.Spec{
	Params:       stdlib.DistinctFunc.Params(),
	Type:         func(args []cty.Value) (cty.Type, error) { return args[0].Type(), nil },
	RefineResult: (*cty.RefinementBuilder).NotNull,
	Impl: func(args []cty.Value, ty cty.Type) (cty.Value, error) {
		if !args[0].IsWhollyKnown() {
			return cty.UnknownVal(ty), nil
		}
		var kept []cty.Value
		seen := cty.NewValueSet(ty.ElementType())
		for _, elem := range args[0].Elements() {
			if key := withoutNegativeZero(elem); !seen.Has(key) {
				seen.Add(key)
				kept = append(kept, elem)
			}
		}
		if len(kept) == 0 {
			return args[0], nil
		}
		return cty.ListVal(kept), nil
	},
})

// withoutNegativeZero is for a set, to which -0 and 0 differ although they are equal.
func withoutNegativeZero(val cty.Value) cty.Value {
	// Transform fails only if its callback does.
	val, _ = cty.Transform(val, func(_ cty.Path, part cty.Value) (cty.Value, error) {
		if part.Type() == cty.Number && !part.IsNull() && part.AsBigFloat().Sign() == 0 {
			return cty.Zero, nil
		}
		return part, nil
	})
	return val
}

var matchKeysFunc = dynamicFunc([]function.Parameter{
	{Name: "values", Type: cty.List(cty.DynamicPseudoType)},
	{Name: "keys", Type: cty.List(cty.DynamicPseudoType)},
	{Name: "searchset", Type: cty.List(cty.DynamicPseudoType)},
}, nil, func(args []cty.Value) (cty.Value, error) {
	values := args[0]
	lists, ok := unified(args[1], args[2])
	switch {
	case !ok:
		return cty.NilVal, faultf(2, "must have the same type as the keys")
	case values.LengthInt() != lists[0].LengthInt():
		return cty.NilVal, faultf(1, "there must be as many keys as values")
	case !lists[0].IsWhollyKnown() || !lists[1].IsWhollyKnown():
		return cty.UnknownVal(values.Type()), nil
	}
	wanted := cty.NewValueSet(lists[1].Type().ElementType())
	for _, key := range lists[1].Elements() {
		wanted.Add(withoutNegativeZero(key))
	}
	var found []cty.Value
	for i, key := range lists[0].Elements() {
		if wanted.Has(withoutNegativeZero(key)) {
			found = append(found, values.Index(i))
		}
	}
	if len(found) == 0 {
		return cty.ListValEmpty(values.Type().ElementType()), nil
	}
	return cty.ListVal(found), nil
})

// unified converts two values to one type.
func unified(a, b cty.Value) ([2]cty.Value, bool) {
	ty, _ := convert.UnifyUnsafe([]cty.Type{a.Type(), b.Type()})
	if ty == cty.NilType {
		return [2]cty.Value{}, false
	}
	a, errA := convert.Convert(a, ty)
	b, errB := convert.Convert(b, ty)
	return [2]cty.Value{a, b}, errA == nil && errB == nil
}

var oneFunc = dynamicFunc([]function.Parameter{{Name: "list", Type: cty.DynamicPseudoType}}, nil,
	func(args []cty.Value) (cty.Value, error) {
		switch list, ty := args[0], args[0].Type(); {
		case !isSequence(ty):
		case !list.Length().IsKnown(): // a set whose unknown elements may prove equal
			return cty.UnknownVal(ty.ElementType()), nil
		case list.LengthInt() == 1:
			return list.AsValueSlice()[0], nil
		case list.LengthInt() == 0 && ty.IsTupleType():
			return cty.NullVal(cty.DynamicPseudoType), nil
		case list.LengthInt() == 0:
			return cty.NullVal(ty.ElementType()), nil
		}
		return cty.NilVal, faultf(0, "must be a list, a set or a tuple with no more than one element")
	})

var sumFunc = typedFunc(cty.Number, []function.Parameter{{Name: "list", Type: cty.DynamicPseudoType}}, nil,
	func(args []cty.Value) (cty.Value, error) {
		if !isSequence(args[0].Type()) || args[0].LengthInt() == 0 {
			return cty.NilVal, faultf(0, "must be a list, a set or a tuple with at least one element")
		}
		total := cty.Zero
		for _, elem := range args[0].Elements() {
			n, err := convert.Convert(elem, cty.Number)
			if err != nil || n.IsNull() {
				return cty.NilVal, faultf(0, "every element must be a number")
			}
			total = total.Add(n)
		}
		return total, nil
	})

var listsByName = cty.Map(cty.List(cty.String))

var transposeFunc = typedFunc(listsByName, []function.Parameter{{Name: "values", Type: listsByName}}, nil,
	func(args []cty.Value) (cty.Value, error) {
		if !args[0].IsWhollyKnown() {
			return cty.UnknownVal(listsByName), nil
		}
		keysOf := map[string][]cty.Value{}
		for key, list := range args[0].Elements() {
			if list.IsNull() {
				return cty.NilVal, faultf(0, "no list may be null")
			}
			for _, elem := range list.Elements() {
				if elem.IsNull() {
					return cty.NilVal, faultf(0, "no list may hold a null")
				}
				keysOf[elem.AsString()] = append(keysOf[elem.AsString()], key)
			}
		}
		if len(keysOf) == 0 {
			return cty.MapValEmpty(listsByName.ElementType()), nil
		}
		lists := make(map[string]cty.Value, len(keysOf))
		for name, keys := range keysOf {
			lists[name] = cty.ListVal(keys)
		}
		return cty.MapVal(lists), nil
	})

// coalesceFunc differs from the library's in that it passes over empty strings too.
var coalesceFunc = function.New(&function.Spec{
	VarParam: stdlib.CoalesceFunc.VarParam(),
	Type:     stdlib.CoalesceFunc.ReturnTypeForValues,
	Impl: func(args []cty.Value, ty cty.Type) (cty.Value, error) {
		for _, arg := range args {
			val, err := values.Convert(arg, ty)
			switch {
			case err != nil:
				return cty.NilVal, err
			case !val.IsKnown():
				return cty.UnknownVal(ty), nil
			case !val.IsNull() && !val.RawEquals(cty.StringVal("")):
				return val, nil
			}
		}
		return cty.NilVal, faultf(noArg, "every argument is null or an empty string")
	},
})
