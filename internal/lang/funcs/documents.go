package funcs

import (
	"strings"

	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
)

// The decoders recurse and allocate without limit, so each document is measured
// before they see it.

func checkCSV(args []cty.Value) error {
	src := args[0].AsString()
	return fitsValues(strings.Count(src, ",") + strings.Count(src, "\n"))
}

func checkJSON(args []cty.Value) error {
	src := args[0].AsString()
	depth, values, quoted := 0, 0, false
	for i := 0; i < len(src); i++ {
		switch c := src[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '[' || c == '{':
			values++
			if depth++; depth > maxDepth {
				return tooDeep()
			}
		case c == ']' || c == '}':
			depth--
		case c == ',':
			values++
		}
	}
	return fitsValues(values)
}

// Only YAML's parser knows what is structure and what is text, so these bound
// the first from above, loosely enough for any real document.
const (
	maxYAMLDepth    = 16 * maxDepth // columns of indentation, or unclosed brackets
	maxYAMLBrackets = 100_000
	maxYAMLMerged   = 10 * maxValues // merges times keys
)

func checkYAML(args []cty.Value) error {
	src := args[0].AsString()
	if len(src) > maxSource {
		return faultf(0, "the document is over the limit of %d MiB", maxSource>>20)
	}
	lineBreak := func(r rune) bool { return strings.ContainsRune("\n\r\u0085\u2028\u2029", r) }
	for line := range strings.FieldsFuncSeq(src, lineBreak) {
		if len(line)-len(strings.TrimLeft(line, "\ufeff \t-?:")) > maxYAMLDepth {
			return tooDeep()
		}
	}
	open, brackets := 0, 0
	for _, c := range []byte(src) {
		switch c {
		case '[', '{':
			open++
			brackets++
		case ']', '}':
			open = max(0, open-1)
		}
		if open > maxYAMLDepth {
			return tooDeep()
		}
	}
	if brackets > maxYAMLBrackets {
		return faultf(0, "the document is over the limit of %d opening brackets", maxYAMLBrackets)
	}
	if merges := strings.Count(src, "<<"); merges > 0 && strings.Count(src, ":") > maxYAMLMerged/merges {
		return faultf(0, "the document's merges times its keys are over the limit of %d", maxYAMLMerged)
	}

	// An alias shares its anchor's type, so this is cheap even where the
	// value, written out, would be vast.
	ty, err := yaml.Standard.ImpliedType([]byte(src))
	if err != nil {
		return faultf(noArg, "not valid YAML").quoting("%v", err)
	}
	return new(size).addType(ty, 0)
}

// addType counts the values that a decoded document of type ty holds.
func (s *size) addType(ty cty.Type, depth int) error {
	if depth > maxDepth {
		return tooDeep()
	}
	var parts []cty.Type
	switch {
	case ty.IsTupleType():
		parts = ty.TupleElementTypes()
	case ty.IsObjectType():
		for _, part := range ty.AttributeTypes() {
			parts = append(parts, part)
		}
	}
	for _, part := range parts {
		if err := s.addType(part, depth+1); err != nil {
			return err
		}
	}
	s.values++
	return fitsValues(s.values)
}
