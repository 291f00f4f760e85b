package provider

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
)

// secrets returns the strings and numbers of a configuration that are marked,
// or that the schema calls sensitive. The guardian keeps them out of its output.
func (c *configuration) secrets() (texts []string) {
	paths := c.marks
	if c.schema.hasSensitiveArgument() {
		paths = slices.Concat(paths, c.schema.sensitivePaths(c.value, nil))
	}
	for _, at := range paths {
		part, err := at.Path.Apply(c.value)
		if err != nil { // The path leads through a set.
			return appendTexts(nil, c.value)
		}
		texts = appendTexts(texts, part)
	}
	return texts
}

func appendTexts(texts []string, value cty.Value) []string {
	for _, v := range cty.DeepValues(value) {
		switch {
		case v.IsNull():
		case v.Type() == cty.String:
			texts = append(texts, v.AsString())
		case v.Type() == cty.Number:
			texts = append(texts, v.AsBigFloat().Text('f', -1))
		}
	}
	return texts
}

// hasSensitiveArgument spares most types a search of each configuration.
func (s *Schema) hasSensitiveArgument() bool {
	for _, a := range s.Attributes {
		if a.Sensitive && (a.Required || a.Optional) || a.Nested != nil && a.Nested.Schema.hasSensitiveArgument() {
			return true
		}
	}
	for _, block := range s.Blocks {
		if block.Schema.hasSensitiveArgument() {
			return true
		}
	}
	return false
}
