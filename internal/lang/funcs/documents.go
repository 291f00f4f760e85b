package funcs

import (
	"strings"

	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/values"
)

// The decoders recurse and allocate without limit, so each document is measured
// before they see it.

func (l limits) checkCSV(args []cty.Value) error {
	src := args[0].AsString()
	return l.fitsValues(strings.Count(src, ",") + strings.Count(src, "\n"))
}

func (l limits) checkJSON(args []cty.Value) error {
	src := args[0].AsString()
	depth, count, quoted := 0, 0, false
	for i := 0; i < len(src); i++ {
		switch c := src[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '[' || c == '{':
			count++
			depth++
			if depth > values.MaxDepth {
				return resultTooDeep()
			}
		case c == ']' || c == '}':
			depth--
		case c == ',':
			count++
		}
	}
	return l.fitsValues(count)
}

func (l limits) yamlDecode(args []cty.Value) (cty.Value, error) {
	src := args[0].AsString()
	if err := l.checkYAML(src); err != nil {
		return cty.NilVal, err
	}
	// An alias shares its anchor's type, so this is cheap even where the value,
	// written out, would be vast.
	ty, err := yaml.Standard.ImpliedType([]byte(src))
	if err != nil {
		return cty.NilVal, faultf(noArg, "not valid YAML").quoting("%v", err)
	}
	if err := l.countValues(ty, 0, new(0)); err != nil {
		return cty.NilVal, err
	}
	return yaml.Standard.Unmarshal([]byte(src), ty)
}

// Only YAML's parser can tell a bracket or a dash from one inside a string. These
// limits count both, and are loose enough for any real document.
const (
	maxYAMLDepth    = 16 * values.MaxDepth // columns of indentation, or unclosed brackets
	maxYAMLBrackets = 100_000
	maxYAMLMerged   = 10_000_000 // merges times keys
)

func (l limits) checkYAML(src string) error {
	if err := l.fitsSource("document", src); err != nil {
		return err
	}
	lineBreak := func(r rune) bool { return strings.ContainsRune("\n\r\u0085\u2028\u2029", r) }
	for line := range strings.FieldsFuncSeq(src, lineBreak) {
		if len(line)-len(strings.TrimLeft(line, "\ufeff \t-?:")) > maxYAMLDepth {
			return resultTooDeep()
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
			return resultTooDeep()
		}
	}
	if brackets > maxYAMLBrackets {
		return unsupportedf("the document is over the limit of %d opening brackets", maxYAMLBrackets)
	}
	if merges := strings.Count(src, "<<"); merges > 0 && strings.Count(src, ":") > maxYAMLMerged/merges {
		return unsupportedf("the document's merges times its keys are over the limit of %d", maxYAMLMerged)
	}
	return nil
}

// countValues adds to count the values that a decoded document of type ty holds.
func (l limits) countValues(ty cty.Type, depth int, count *int) error {
	if depth > values.MaxDepth {
		return resultTooDeep()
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
		if err := l.countValues(part, depth+1, count); err != nil {
			return err
		}
	}
	*count++
	return l.fitsValues(*count)
}
