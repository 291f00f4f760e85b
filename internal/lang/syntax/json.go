package syntax

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"sync"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"

	"github.com/tflease/tflease/internal/leaf/diag"
)

// ParseJSON parses a file in JSON syntax. templates says that its strings will
// be evaluated as templates, which HCL parses only then. It is nil on an error.
func ParseJSON(src []byte, filename string, templates bool) (*hcl.File, hcl.Diagnostics) {
	if diags := checkJSON(src, filename, templates); diags != nil {
		return nil, diags
	}
	file, diags := hcljson.Parse(src, filename)
	if diags.HasErrors() {
		return nil, firstFew(diags)
	}
	if templates {
		file.Body = jsonBody{file.Body, new(sync.Map)}
	}
	file.Nav = nil // it would name the keys around an error, which may be secret
	return file, diags
}

// checkJSON lets only valid JSON through to HCL's parser, whose errors quote
// the text, and whose recovery from them can recurse without limit.
func checkJSON(src []byte, filename string, templates bool) hcl.Diagnostics {
	for i := 0; i < len(src); {
		r, size := utf8.DecodeRune(src[i:])
		if r == utf8.RuneError && size == 1 {
			return diag.Errorf(rangeAt(src, filename, i), "Invalid character encoding", "%s is not valid UTF-8. Save it as UTF-8.", filename)
		}
		i += size
	}

	dec := json.NewDecoder(bytes.NewReader(src))
	dec.UseNumber()
	here := func() *hcl.Range { return rangeAt(src, filename, int(dec.InputOffset())-1) }
	var g parseCost
	for depth := 0; ; {
		tok, err := dec.Token()
		if err != nil {
			break // the end, or an error that Unmarshal places better
		}
		g.tokens++
		if g.tokens > maxTokens {
			return tooManyTokens(here())
		}
		switch tok := tok.(type) {
		case json.Delim:
			if tok == ']' || tok == '}' {
				depth--
			} else {
				depth++
			}
			if depth > MaxDepth {
				return tooDeep(here())
			}
		case json.Number:
			if hugeNumber([]byte(tok)) {
				return numberOutOfRange(here())
			}
		case string:
			if !templates || !isTemplate(tok) {
				continue
			}
			if diags := g.check(hclsyntax.LexTemplate, []byte(tok), filename, hcl.InitialPos, false); diags != nil {
				diags[0].Subject = here()
				return diags
			}
		}
	}

	if err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(src, new(json.RawMessage))); ok {
		at := max(0, int(err.Offset)-1)
		return diag.Errorf(rangeAt(src, filename, at), "Invalid JSON", "%s is not valid JSON: %s.", filename, cmp.Or(commonMistake(src[:at], src[at:]), err.Error()))
	}
	return nil
}

// commonMistake names the mistake at the start of rest, if it is something that
// HCL allows and JSON does not.
func commonMistake(before, rest []byte) string {
	starts := func(s string) bool { return bytes.HasPrefix(rest, []byte(s)) }
	switch {
	case starts("//"), starts("/*"), starts("#"):
		return "it cannot have comments"
	case (starts("}") || starts("]")) && bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")):
		return "it cannot have a comma after the last item"
	}
	return ""
}
