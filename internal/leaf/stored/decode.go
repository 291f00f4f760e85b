// Package stored reads values in the form that Terraform's state keeps them in.
//
// That form is cty's JSON. cty's own decoder does not serve: it reads the text
// again at each level of nesting, refuses attributes that a type has since lost,
// and quotes values, which are secrets here, in its errors.
package stored

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strconv"

	"github.com/zclconf/go-cty/cty"
)

const (
	// maxDepth is far beyond the nesting of any real value.
	maxDepth = 1000

	// Reading and printing a number take more than linear time in these.
	maxDigits   = 20_000
	maxExponent = 1 << 16 // binary
)

var (
	errSyntax   = errors.New("is not valid JSON")
	errMismatch = errors.New("does not have the type that it should")
	errDeep     = errors.New("is nested too deeply")
	errNumber   = errors.New("holds a number that is out of range")
)

// Decode returns the value of type ty that data holds. It drops the attributes
// that ty lacks, and takes those that data lacks for null. Where ty is dynamic,
// data has an object with the value and its type.
//
// The error continues a sentence such as "the value ...", and quotes nothing.
// If ty is an object, the error is a [cty.PathError] that names the attribute.
func Decode(data []byte, ty cty.Type) (cty.Value, error) {
	return parse(data, func(any) cty.Type { return ty })
}

// DecodeOpen is [Decode] for an object type that a newer Terraform may have added
// to. The attributes that ty lacks get the type that their JSON suggests.
func DecodeOpen(data []byte, ty cty.Type) (cty.Value, error) {
	return parse(data, func(tree any) cty.Type {
		members, _ := tree.(map[string]any)
		types := impliedTypes(members)
		maps.Copy(types, ty.AttributeTypes())
		return cty.Object(types)
	})
}

func parse(data []byte, typeOf func(tree any) cty.Type) (v cty.Value, err error) {
	defer func() {
		if recover() != nil { // cty panics on a collection of mixed types.
			v, err = cty.NilVal, errMismatch
		}
	}()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if decoder.Decode(&tree) != nil {
		return cty.NilVal, errSyntax
	}
	return decode(tree, typeOf(tree), 0)
}

func impliedTypes(members map[string]any) map[string]cty.Type {
	types := make(map[string]cty.Type, len(members))
	for name, member := range members {
		types[name] = impliedType(member)
	}
	return types
}

// impliedType takes an object with only a value and a valid type for a dynamic value.
func impliedType(tree any) cty.Type {
	switch tree := tree.(type) {
	case bool:
		return cty.Bool
	case json.Number:
		return cty.Number
	case string:
		return cty.String
	case []any:
		types := make([]cty.Type, len(tree))
		for i, element := range tree {
			types[i] = impliedType(element)
		}
		return cty.Tuple(types)
	case map[string]any:
		_, hasValue := tree["value"]
		if _, err := decodeType(tree["type"], 0); err != nil || !hasValue || len(tree) != 2 {
			return cty.Object(impliedTypes(tree))
		}
	}
	return cty.DynamicPseudoType
}

func decode(tree any, ty cty.Type, depth int) (cty.Value, error) {
	if depth > maxDepth {
		return cty.NilVal, errDeep
	}
	switch tree := tree.(type) {
	case nil:
		return cty.NullVal(ty), nil
	case bool:
		return decodePrimitive(strconv.FormatBool(tree), ty)
	case json.Number:
		return decodePrimitive(string(tree), ty)
	case string:
		return decodePrimitive(tree, ty)
	case []any:
		return decodeSequence(tree, ty, depth)
	default:
		return decodeMapping(tree.(map[string]any), ty, depth)
	}
}

// decodePrimitive converts between the primitive types, as cty's decoder does.
func decodePrimitive(text string, ty cty.Type) (cty.Value, error) {
	switch {
	case ty == cty.String:
		return cty.StringVal(text), nil
	case ty == cty.Bool && (text == "true" || text == "false"):
		return cty.BoolVal(text == "true"), nil
	case ty != cty.Number:
		return cty.NilVal, errMismatch
	case len(text) > maxDigits:
		return cty.NilVal, errNumber
	}
	v, err := cty.ParseNumberVal(text)
	if err != nil {
		return cty.NilVal, errMismatch
	}
	if n := v.AsBigFloat(); n.IsInf() || max(n.MantExp(nil), -n.MantExp(nil)) > maxExponent {
		return cty.NilVal, errNumber
	}
	return v, nil
}

func decodeSequence(trees []any, ty cty.Type, depth int) (v cty.Value, err error) {
	isTuple := ty.IsTupleType() && ty.Length() == len(trees)
	if !isTuple && !ty.IsListType() && !ty.IsSetType() {
		return cty.NilVal, errMismatch
	}
	elementType := func(int) cty.Type { return ty.ElementType() }
	if isTuple {
		elementType = ty.TupleElementType
	}
	elements := make([]cty.Value, len(trees))
	for i, tree := range trees {
		elements[i], err = decode(tree, elementType(i), depth+1)
		if err != nil {
			return cty.NilVal, err
		}
	}
	switch {
	case isTuple:
		return cty.TupleVal(elements), nil
	case len(elements) == 0 && ty.IsSetType():
		return cty.SetValEmpty(ty.ElementType()), nil
	case len(elements) == 0:
		return cty.ListValEmpty(ty.ElementType()), nil
	case ty.IsSetType():
		return cty.SetVal(elements), nil
	}
	return cty.ListVal(elements), nil
}

func decodeMapping(trees map[string]any, ty cty.Type, depth int) (v cty.Value, err error) {
	members := make(map[string]cty.Value, len(trees))
	switch {
	case ty == cty.DynamicPseudoType:
		value, hasValue := trees["value"]
		ty, err = decodeType(trees["type"], depth+1)
		if err != nil {
			return cty.NilVal, err
		} else if !hasValue {
			return cty.NilVal, errMismatch
		}
		return decode(value, ty, depth+1)
	case ty.IsObjectType():
		for name, memberType := range ty.AttributeTypes() {
			members[name], err = decode(trees[name], memberType, depth+1)
			if err != nil && depth == 0 { // Deeper names may come from a value.
				return cty.NilVal, cty.GetAttrPath(name).NewError(err)
			} else if err != nil {
				return cty.NilVal, err
			}
		}
		return cty.ObjectVal(members), nil
	case !ty.IsMapType():
		return cty.NilVal, errMismatch
	case len(trees) == 0:
		return cty.MapValEmpty(ty.ElementType()), nil
	}
	for key, tree := range trees {
		members[key], err = decode(tree, ty.ElementType(), depth+1)
		if err != nil {
			return cty.NilVal, err
		}
	}
	return cty.MapVal(members), nil
}

var namedTypes = map[string]cty.Type{"string": cty.String, "number": cty.Number, "bool": cty.Bool, "dynamic": cty.DynamicPseudoType}

var collectionTypes = map[string]func(cty.Type) cty.Type{"list": cty.List, "set": cty.Set, "map": cty.Map}

// decodeType reads a name such as "string", or a pair such as ["list", "string"].
func decodeType(tree any, depth int) (ty cty.Type, err error) {
	if name, _ := tree.(string); namedTypes[name] != cty.NilType {
		return namedTypes[name], nil
	}
	pair, _ := tree.([]any)
	if depth > maxDepth {
		return cty.NilType, errDeep
	} else if len(pair) < 2 {
		return cty.NilType, errMismatch
	}
	kind, _ := pair[0].(string)
	if collection := collectionTypes[kind]; collection != nil {
		ty, err = decodeType(pair[1], depth+1)
		return collection(ty), err
	}
	if trees, ok := pair[1].([]any); ok && kind == "tuple" {
		types := make([]cty.Type, len(trees))
		for i := 0; i < len(trees) && err == nil; i++ {
			types[i], err = decodeType(trees[i], depth+1)
		}
		return cty.Tuple(types), err
	}
	trees, ok := pair[1].(map[string]any)
	if !ok || kind != "object" {
		return cty.NilType, errMismatch
	}
	types := make(map[string]cty.Type, len(trees))
	for name, tree := range trees {
		types[name], err = decodeType(tree, depth+1)
		if err != nil {
			return cty.NilType, err
		}
	}
	return cty.Object(types), nil
}
