package funcs

import (
	"regexp"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

func stringTest(test func(s, part string) bool, partName string) function.Function {
	return typedFunc(cty.Bool, stringParams("str", partName), nil, func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(test(args[0].AsString(), args[1].AsString())), nil
	})
}

// replace reads a search string between slashes as a regular expression.
func (l limits) replace(args []string) (string, error) {
	text, search, with := args[0], args[1], args[2]
	if len(search) < 2 || search[0] != '/' || search[len(search)-1] != '/' {
		if err := l.fitsBytes(strings.Count(text, search), len(with)); err != nil {
			return "", err
		}
		return strings.ReplaceAll(text, search, with), nil
	}

	re, err := regexp.Compile(search[1 : len(search)-1])
	if err != nil {
		return "", faultf(1, "not a valid regular expression").quoting("%v", err)
	}
	matches, matched := 0, 0
	re.ReplaceAllStringFunc(text, func(match string) string {
		matches++
		matched += len(match)
		return ""
	})
	if err := l.fitsBytes(matches, len(with)); err != nil {
		return "", err
	}
	// Each $1 copies at most the whole match.
	if err := l.fitsBytes(strings.Count(with, "$"), matched); err != nil {
		return "", err
	}
	return re.ReplaceAllString(text, with), nil
}
