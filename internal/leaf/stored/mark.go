package stored

import (
	"strconv"

	"github.com/zclconf/go-cty/cty"
)

// Mark puts a mark on the parts of a known value that the paths lead to, and
// ignores a path to a part that is not there. A path into a set marks the whole
// set, whose elements cannot carry marks.
//
// Unlike [cty.Value.MarkWithPaths], it takes linear time, and lets a step name a
// map's element and an object's attribute alike.
func Mark[M comparable](v cty.Value, paths []cty.Path, mark M) cty.Value {
	if len(paths) == 0 {
		return v
	}
	v, had := v.Unmark()
	ty := v.Type()
	indivisible := v.IsNull() || ty.IsPrimitiveType() || ty.IsSetType()
	below := map[string][]cty.Path{}
	for _, path := range paths {
		if indivisible || len(path) == 0 {
			return v.WithMarks(had).Mark(mark)
		}
		name := stepName(path[0])
		below[name] = append(below[name], path[1:])
	}
	switch {
	case v.LengthInt() == 0:
	case ty.IsObjectType() || ty.IsMapType():
		members := v.AsValueMap()
		for name, member := range members {
			members[name] = Mark(member, below[name], mark)
		}
		if ty.IsMapType() {
			return cty.MapVal(members).WithMarks(had)
		}
		v = cty.ObjectVal(members)
	default:
		elements := v.AsValueSlice()
		for i, element := range elements {
			elements[i] = Mark(element, below[strconv.Itoa(i)], mark)
		}
		if ty.IsListType() {
			return cty.ListVal(elements).WithMarks(had)
		}
		v = cty.TupleVal(elements)
	}
	return v.WithMarks(had)
}

// stepName takes an index step only with a string or a number for its key.
func stepName(step cty.PathStep) string {
	if attr, ok := step.(cty.GetAttrStep); ok {
		return attr.Name
	}
	key := step.(cty.IndexStep).Key
	if key.Type() == cty.String {
		return key.AsString()
	}
	i, _ := key.AsBigFloat().Int64()
	return strconv.FormatInt(i, 10)
}
