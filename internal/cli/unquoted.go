package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/cli/report"
	"github.com/tflease/tflease/internal/lang/syntax"
)

var (
	// argumentFile matches the names under which the engine parses the arguments
	// that give the command a value, and captures the flag and the variable.
	argumentFile = regexp.MustCompile(`^<(-env-from|-env|-file-base64|-file)(?: (.*))?>$`)
	// reference matches what may be the start of a reference, and captures its first name.
	reference = regexp.MustCompile(`(?:^|[\s(\[{,!])([\w-]+)\.\D`)
	call      = regexp.MustCompile(`(?:^|[\s(\[{,!])[a-z][a-z0-9_:]*\(`)
	// keywords begin every reference but one to a managed resource.
	keywords = []string{"ephemeral", "data", "var", "local", "module", "path", "terraform", "tofu"}
)

// hideUnquoted replaces the diagnostics of an argument such as
// -env PASSWORD=hunter2, which may be a secret that lacks its quotes, by one that
// names only the variable. types are those of the root module's resources.
func hideUnquoted(diags hcl.Diagnostics, src report.Sources, types []string) hcl.Diagnostics {
	diags = slices.Clone(diags)
	for i, d := range diags {
		if d.Subject == nil {
			continue
		}
		match, file := argumentFile.FindStringSubmatch(d.Subject.Filename), src[d.Subject.Filename]
		if match == nil || file == nil || meantAsExpression(file.Bytes, types) {
			continue
		}
		flag, name := match[1], match[2]
		detail := fmt.Sprintf("The argument of %s is not shown, because it may be a secret. ", strings.Trim(match[0], "<>"))
		if flag == "-env-from" {
			detail += "It must be an expression that gives a map or an object."
		} else {
			detail += fmt.Sprintf(`%s takes an expression, so plain text needs double quotes: %[1]s '%s="text"'.`, flag, name)
		}
		diags[i] = &hcl.Diagnostic{Severity: d.Severity, Summary: "Invalid " + flag + " argument", Detail: detail}
	}
	return diags
}

// meantAsExpression reports whether text refers to something, or is a well-formed
// call with constant arguments.
func meantAsExpression(text []byte, types []string) bool {
	for _, match := range reference.FindAllStringSubmatch(string(text), -1) {
		if slices.Contains(keywords, match[1]) || slices.Contains(types, match[1]) {
			return true
		}
	}
	expr, diags := syntax.ParseExpression(text, "")
	return !diags.HasErrors() && len(expr.Variables()) == 0 && call.Match(text)
}
