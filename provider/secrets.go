package provider

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/leaf/schema"
)

// secrets returns the strings and numbers of a configuration that are marked,
// or that the schema calls sensitive. The guardian keeps them out of its output.
func (c *configuration) secrets() (texts []string) {
	paths := c.marks
	if schema.HasSensitiveArgument(c.schema) {
		paths = slices.Concat(paths, schema.SensitivePaths(c.schema, c.value))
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
