package values

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Convert gives what cty's convert.Convert gives. That function makes a list, a
// set or a map by comparing the type of each element with that of every other,
// which takes seconds for 20,000 strings. This one converts element by element,
// and leaves to cty the rare cases and the wording of every error.
func Convert(val cty.Value, want cty.Type) (cty.Value, error) {
	if err := checkSetsOfNumbers(val, want, false); err != nil {
		return cty.NilVal, err
	}
	if converted, ok := byElement(val, want); ok {
		return converted, nil
	}
	return convert.Convert(val, want)
}

// checkSetsOfNumbers refuses a string that would become a number past the limit
// inside a set. That cannot wait for the result: a set writes its numbers out to hash them.
func checkSetsOfNumbers(val cty.Value, want cty.Type, inSet bool) error {
	val, _ = val.Unmark()
	if want == cty.Number && inSet {
		return CheckAsNumber(val)
	}
	if !holdsNumbers(want) || !val.IsKnown() || val.IsNull() || !val.CanIterateElements() {
		return nil
	}
	if val.Type().IsSetType() { // whose keys would be its elements
		val = cty.TupleVal(val.AsValueSlice())
	}
	for key, element := range val.Elements() {
		if err := checkSetsOfNumbers(element, typeAt(want, key), inSet || want.IsSetType()); err != nil {
			return err
		}
	}
	return nil
}

func holdsNumbers(ty cty.Type) bool {
	return ty == cty.Number || slices.ContainsFunc(partsOf(ty), holdsNumbers)
}

// typeAt gives the type that ty has at key, or the dynamic type if it has none.
func typeAt(ty cty.Type, key cty.Value) cty.Type {
	switch {
	case ty.IsCollectionType():
		return ty.ElementType()
	case ty.IsObjectType() && key.Type() == cty.String && ty.HasAttribute(key.AsString()):
		return ty.AttributeType(key.AsString())
	case ty.IsTupleType() && key.Type() == cty.Number:
		if i, _ := key.AsBigFloat().Int64(); i < int64(ty.Length()) {
			return ty.TupleElementType(int(i))
		}
	}
	return cty.DynamicPseudoType
}

// byElement converts a value, or reports that cty has to.
func byElement(val cty.Value, want cty.Type) (_ cty.Value, ok bool) {
	plain, marks := val.Unmark()
	switch ty := plain.Type(); {
	case !plain.IsKnown() || plain.IsNull():
		return viaCty(val, want)
	case ty.IsTupleType() && (want.IsListType() || want.IsSetType()), ty.IsObjectType() && want.IsMapType():
		plain, ok = toCollection(plain, want)
	case ty.IsObjectType() && want.IsObjectType():
		plain, ok = toObject(plain, want)
	default:
		return viaCty(val, want)
	}
	if !ok {
		return cty.NilVal, false
	}
	return plain.WithMarks(marks), true
}

func viaCty(val cty.Value, want cty.Type) (cty.Value, bool) {
	val, err := convert.Convert(val, want)
	return val, err == nil
}

func toCollection(val cty.Value, want cty.Type) (cty.Value, bool) {
	var keys, elements []cty.Value
	for key, element := range val.Elements() {
		keys, elements = append(keys, key), append(elements, element)
	}
	elementType := want.ElementType()
	if elementType == cty.DynamicPseudoType {
		elementType = commonType(elements)
	}
	if len(elements) == 0 || elementType == cty.NilType {
		return viaCty(val, want)
	}

	uniform := !slices.ContainsFunc(elements, func(element cty.Value) bool { return !element.Type().Equals(elementType) })
	for i := 0; i < len(elements) && !uniform; i++ {
		var ok bool
		elements[i], ok = byElement(elements[i], elementType)
		if !ok {
			return cty.NilVal, false
		}
		if ty := elements[i].Type(); ty.HasDynamicTypes() || !ty.Equals(elements[0].Type()) {
			return viaCty(val, want)
		}
	}
	switch {
	case want.IsListType():
		return cty.ListVal(elements), true
	case want.IsSetType():
		return cty.SetVal(elements), true
	}
	byKey := make(map[string]cty.Value, len(keys))
	for i, key := range keys {
		byKey[key.AsString()] = elements[i]
	}
	return cty.MapVal(byKey), true
}

// commonType gives the type that suits all the elements, if they have one type
// or only primitive ones. Otherwise it is cty.NilType.
func commonType(elements []cty.Value) cty.Type {
	var types []cty.Type
	for _, element := range elements {
		ty := element.Type()
		if slices.ContainsFunc(types, ty.Equals) {
			continue
		}
		if len(types) > 0 && (!ty.IsPrimitiveType() || !types[0].IsPrimitiveType()) {
			return cty.NilType
		}
		types = append(types, ty)
	}
	if len(types) == 1 {
		return types[0]
	}
	ty, _ := convert.UnifyUnsafe(types)
	return ty
}

// toObject converts the attributes, and has cty add and drop what it must.
func toObject(val cty.Value, want cty.Type) (cty.Value, bool) {
	attrs := val.AsValueMap()
	for name, attr := range attrs {
		if !want.HasAttribute(name) || want.AttributeType(name).HasDynamicTypes() {
			continue
		}
		var ok bool
		attrs[name], ok = byElement(attr, want.AttributeType(name))
		if !ok {
			return cty.NilVal, false
		}
	}
	return viaCty(cty.ObjectVal(attrs), want)
}
