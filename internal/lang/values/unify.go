package values

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

const (
	// Types with fewer parts than this are left to cty, which is quick on them.
	smallType = 200
	// maxUnlike is how many elements cty compares with each other in about a second.
	maxUnlike = 4000
)

var errUnlike = fmt.Errorf("has a conditional whose results hold more than %d elements of unlike types", maxUnlike)

// Unify converts the results of a conditional to their common type, if HCL would
// be slow to: it compares the type of each element with that of every other. Values
// that are returned unchanged are left to HCL. The error follows "The expression".
func Unify(a, b cty.Value) (cty.Value, cty.Value, error) {
	types := []cty.Type{a.Type(), b.Type()}
	if slices.Contains(types, cty.DynamicPseudoType) || a.Type().Equals(b.Type()) {
		return a, b, nil
	}
	total, widest := measureTypes(types)
	if total < smallType {
		return a, b, nil
	}
	if x, y, ok := unifyValues(a, b); ok {
		return x, y, nil
	}
	if widest > maxUnlike {
		return a, b, errUnlike
	}
	return a, b, nil
}

func unifyValues(a, b cty.Value) (x, y cty.Value, ok bool) {
	ty := unify([]cty.Type{a.Type(), b.Type()})
	if ty == cty.NilType || !settles(a.Type(), ty) || !settles(b.Type(), ty) {
		return a, b, false
	}
	x, errA := Convert(a, ty)
	y, errB := Convert(b, ty)
	return x, y, errA == nil && errB == nil && x.Type().Equals(y.Type())
}

// unify gives the type that convert.UnifyUnsafe does, looking at each distinct type once.
func unify(types []cty.Type) cty.Type {
	types = distinct(types)
	all := func(is func(cty.Type) bool) bool {
		return !slices.ContainsFunc(types, func(ty cty.Type) bool { return !is(ty) })
	}
	first := types[0]
	switch {
	case len(types) == 1:
		return first
	case all(func(ty cty.Type) bool {
		return ty.IsTupleType() && first.IsTupleType() && ty.Length() == first.Length()
	}):
		return unifyTuples(types)
	case all(func(ty cty.Type) bool { return ty.IsObjectType() && sameAttributes(ty, first) }):
		return unifyObjects(types)
	case all(func(ty cty.Type) bool { return ty.IsTupleType() || ty.IsListType() }):
		return unifyElements(types, cty.List)
	case all(func(ty cty.Type) bool { return ty.IsObjectType() || ty.IsMapType() }):
		return unifyElements(types, cty.Map)
	case len(types) > smallType:
		return cty.NilType
	}
	ty, _ := convert.UnifyUnsafe(types)
	return ty
}

func unifyTuples(types []cty.Type) cty.Type {
	elements := make([]cty.Type, types[0].Length())
	for i := range elements {
		elements[i] = unifyAcross(types, func(ty cty.Type) cty.Type { return ty.TupleElementType(i) })
		if elements[i] == cty.NilType {
			return cty.NilType
		}
	}
	return cty.Tuple(elements)
}

func unifyObjects(types []cty.Type) cty.Type {
	attributes := map[string]cty.Type{}
	for name := range types[0].AttributeTypes() {
		attributes[name] = unifyAcross(types, func(ty cty.Type) cty.Type { return ty.AttributeType(name) })
		if attributes[name] == cty.NilType {
			return cty.NilType
		}
	}
	return cty.Object(attributes)
}

func unifyAcross(types []cty.Type, part func(cty.Type) cty.Type) cty.Type {
	across := make([]cty.Type, len(types))
	for i, ty := range types {
		across[i] = part(ty)
	}
	return unify(across)
}

func unifyElements(types []cty.Type, collection func(cty.Type) cty.Type) cty.Type {
	var elements []cty.Type
	for _, ty := range types {
		elements = append(elements, partsOf(ty)...)
	}
	if element := unify(elements); element != cty.NilType {
		return collection(element)
	}
	return cty.NilType
}

// settles reports whether a value of type from becomes exactly a value of type to,
// with no further type for cty to choose where to is dynamic.
func settles(from, to cty.Type) bool {
	switch {
	case !to.HasDynamicTypes() || from.Equals(to):
		return true
	case from.IsTupleType() && to.IsListType(), from.IsObjectType() && to.IsMapType():
		return !slices.ContainsFunc(partsOf(from), func(part cty.Type) bool { return !part.Equals(to.ElementType()) })
	}
	return false
}

func sameAttributes(a, b cty.Type) bool {
	return b.IsObjectType() && maps.EqualFunc(a.AttributeTypes(), b.AttributeTypes(), func(cty.Type, cty.Type) bool { return true })
}

func distinct(types []cty.Type) (kept []cty.Type) {
	seen := map[string]bool{}
	for i, ty := range types {
		if i > 0 && ty.Equals(types[i-1]) {
			continue
		}
		if name := ty.GoString(); !seen[name] {
			seen[name] = true
			kept = append(kept, ty)
		}
	}
	return kept
}

func partsOf(ty cty.Type) []cty.Type {
	switch {
	case ty.IsTupleType():
		return ty.TupleElementTypes()
	case ty.IsObjectType():
		return slices.Collect(maps.Values(ty.AttributeTypes()))
	case ty.IsCollectionType():
		return []cty.Type{ty.ElementType()}
	}
	return nil
}

// measureTypes counts the parts of types at every depth, and those of the one that has most.
func measureTypes(types []cty.Type) (total, widest int) {
	total, widest = len(types), len(types)
	for _, ty := range types {
		below, wide := measureTypes(partsOf(ty))
		total, widest = total+below, max(widest, wide)
	}
	return total, widest
}
