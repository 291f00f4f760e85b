package funcs

import (
	"reflect"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/gocty"
)

// boxType hides an argument from cty, which would search all of it for marks on each
// call. Without it, element(list, count.index) takes quadratic time over a block's instances.
var boxType cty.Type

func init() {
	box := func(expr hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
		val, diags := expr.Value(ctx)
		return cty.CapsuleVal(boxType, &val), diags
	}
	boxType = cty.CapsuleWithOps("collection", reflect.TypeFor[cty.Value](), &cty.CapsuleOps{
		ExtensionData: func(key any) any {
			if key == customdecode.CustomExpressionDecoder {
				return customdecode.CustomExpressionDecoderFunc(box)
			}
			return nil
		},
	})
}

// boxing gives call the signature of f, and its first argument without a walk.
func boxing(f function.Function, call func(args []cty.Value) (cty.Value, error)) function.Function {
	params := f.Params()
	params[0].Type = boxType
	return dynamicFunc(params, f.VarParam(), func(args []cty.Value) (cty.Value, error) {
		return call(append([]cty.Value{*args[0].EncapsulatedValue().(*cty.Value)}, args[1:]...))
	})
}

// counting makes length take constant time on a collection.
func counting(length function.Function) function.Function {
	return boxing(length, func(args []cty.Value) (cty.Value, error) {
		if val, ty := args[0], args[0].Type(); val.IsKnown() && !val.IsNull() && (ty.IsCollectionType() || ty.IsTupleType()) {
			return val.Length(), nil
		}
		return length.Call(args)
	})
}

// picking makes the cost of a function that picks one element independent of the
// collection's size, so that each of a block's instances can afford to call it.
// narrow gives a collection of at most one element for which f gives the same.
// Its arguments are known, unmarked and not null.
func picking(f function.Function, narrow func(collection, key cty.Value) cty.Value) function.Function {
	return boxing(f, func(args []cty.Value) (cty.Value, error) {
		collection, marks := args[0].Unmark()
		key, _ := args[1].Unmark()
		if collection.IsKnown() && !collection.IsNull() && key.IsKnown() && !key.IsNull() {
			args[0] = narrow(collection, key).WithMarks(marks)
		}
		return f.Call(args)
	})
}

func narrowLookup(from, key cty.Value) cty.Value {
	switch ty, name := from.Type(), key.AsString(); {
	case ty.IsObjectType() && ty.HasAttribute(name):
		return cty.ObjectVal(map[string]cty.Value{name: from.GetAttr(name)})
	case ty.IsObjectType():
		return cty.EmptyObjectVal
	case ty.IsMapType() && from.HasIndex(key).True():
		return cty.MapVal(map[string]cty.Value{name: from.Index(key)})
	case ty.IsMapType():
		return cty.MapValEmpty(ty.ElementType())
	}
	return from
}

// narrowElement relies on element's wrapping around: every index picks the only
// element of a list.
func narrowElement(list, index cty.Value) cty.Value {
	var i int
	if ty := list.Type(); !ty.IsListType() && !ty.IsTupleType() || list.LengthInt() == 0 || gocty.FromCtyValue(index, &i) != nil {
		return list
	}
	n := list.LengthInt()
	return cty.TupleVal([]cty.Value{list.Index(cty.NumberIntVal(int64((i%n + n) % n)))})
}

// lookupFunc differs from the library's in that the default may be null or absent.
var lookupFunc = dynamicFunc([]function.Parameter{
	{Name: "inputMap", Type: cty.DynamicPseudoType, AllowMarked: true},
	{Name: "key", Type: cty.String},
}, new(anyValue("default")), func(args []cty.Value) (cty.Value, error) {
	if len(args) > 3 {
		return cty.NilVal, faultf(3, "lookup takes two or three arguments")
	}
	from, marks := args[0].Unmark()
	key, fallback := args[1], args[2:]

	switch ty := from.Type(); {
	case ty.IsObjectType():
		if ty.HasAttribute(key.AsString()) {
			return from.GetAttr(key.AsString()).WithMarks(marks), nil
		}
	case ty.IsMapType():
		if len(fallback) > 0 {
			val, err := convert.Convert(fallback[0], ty.ElementType())
			if err != nil {
				return cty.NilVal, faultf(2, "the default must have the same type as the map's elements")
			}
			fallback = []cty.Value{val}
		}
		if from.HasIndex(key).True() {
			return from.Index(key).WithMarks(marks), nil
		}
	default:
		return cty.NilVal, faultf(0, "must be a map or an object")
	}
	if len(fallback) == 0 {
		return cty.NilVal, faultf(1, "there is no default, and no such key").quoting("%q", key.AsString())
	}
	return fallback[0].WithMarks(marks), nil
})
