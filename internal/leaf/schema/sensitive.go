package schema

import (
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/leaf/marks"
)

// SensitivePaths finds the sensitive attributes in an object of s. A set that
// holds one counts as a whole, because its elements cannot carry marks.
func SensitivePaths(s *Schema, object cty.Value) []cty.PathValueMarks {
	return s.sensitivePaths(object, nil)
}

func (s *Schema) sensitivePaths(object cty.Value, path cty.Path) (found []cty.PathValueMarks) {
	if object.IsNull() || !object.Type().IsObjectType() {
		return nil
	}
	for name, member := range object.AsValueMap() {
		attr, nested := s.Attributes[name], s.Blocks[name]
		if attr != nil {
			nested = attr.Nested
		}
		var within []cty.PathValueMarks
		if nested != nil {
			within = nested.sensitivePaths(member, path.GetAttr(name))
		}
		if attr != nil && attr.Sensitive || within != nil && member.Type().IsSetType() {
			within = []cty.PathValueMarks{{Path: path.GetAttr(name), Marks: cty.NewValueMarks(marks.Sensitive)}}
		}
		found = append(found, within...)
	}
	return found
}

func (n *Nested) sensitivePaths(v cty.Value, path cty.Path) (found []cty.PathValueMarks) {
	if n.Nesting == NestingSingle || n.Nesting == NestingGroup {
		return n.Schema.sensitivePaths(v, path)
	}
	if v.IsNull() || !v.CanIterateElements() {
		return nil
	}
	for key, object := range v.Elements() {
		at := path.Index(key)
		if v.Type().IsObjectType() {
			at = path.GetAttr(key.AsString())
		}
		found = append(found, n.Schema.sensitivePaths(object, at)...)
	}
	return found
}

// HasSensitiveArgument reports whether a configuration can have a sensitive attribute.
func HasSensitiveArgument(s *Schema) bool {
	for _, a := range s.Attributes {
		if a.Sensitive && (a.Required || a.Optional) || a.Nested != nil && HasSensitiveArgument(a.Nested.Schema) {
			return true
		}
	}
	for _, block := range s.Blocks {
		if HasSensitiveArgument(block.Schema) {
			return true
		}
	}
	return false
}
