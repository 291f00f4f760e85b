package syntax

import (
	"bytes"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/values"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// limit is the Extra of an error that only tflease has, since it has limits.
type limit struct{}

func limitErrorf(at *hcl.Range, summary, format string, args ...any) hcl.Diagnostics {
	diags := diag.Errorf(at, summary, format, args...)
	diags[0].Extra = limit{}
	return diags
}

// IsLimit reports whether d refuses text that is past a limit, and may well be
// valid. Its detail quotes none of the text.
func IsLimit(d *hcl.Diagnostic) bool { return d.Extra == limit{} }

// hugeNumber applies the limit on numbers to a literal. It parses only one that
// is near the limit, since reading one far beyond it would take minutes.
func hugeNumber(literal []byte) bool {
	exponent := ""
	if i := bytes.IndexAny(literal, "eE"); i >= 0 {
		exponent = string(bytes.TrimLeft(literal[i+1:], "+-0"))
	}
	switch {
	case len(literal) > values.MaxDigits || len(exponent) > 5:
		return true
	case len(literal) < 1000 && len(exponent) < 5:
		return false
	}
	val, err := cty.ParseNumberVal(string(literal))
	return err == nil && values.CheckNumber(val.AsBigFloat()) != nil // the parser reports a malformed one
}

func numberOutOfRange(at *hcl.Range) hcl.Diagnostics {
	return limitErrorf(at, "Number out of range", "A number may be at most 10 to the power of ±%d, and have no more digits than that has.", values.MaxExponent)
}

func tooManyTokens(at *hcl.Range) hcl.Diagnostics {
	return limitErrorf(at, "File too large", "A file may hold at most %d tokens.", maxTokens)
}

func tooDeep(at *hcl.Range) hcl.Diagnostics {
	return limitErrorf(at, "Nesting too deep", "Blocks, brackets and strings may nest at most %d levels deep.", MaxDepth)
}
