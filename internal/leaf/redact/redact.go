// Package redact keeps secrets out of messages.
//
// Errors from evaluating an expression are rewritten by what they could quote,
// which holds however the expression changed the secret. Text from a provider
// can only be searched for the secrets that are known.
package redact

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Placeholder stands where a secret was.
const Placeholder = "(sensitive value)"

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// Quoted hides every string that a message quotes in Go's way, as HCL and cty
// do with keys.
func Quoted(message string) string {
	return quoted.ReplaceAllLiteralString(message, `"..."`)
}

// valueFree are HCL's evaluation errors that name only types and source text.
var valueFree = map[string]bool{
	"Attempt to get attribute from null value": true,
	"Invalid 'for' condition":                  true,
	"Not enough function arguments":            true,
	"Too many function arguments":              true,
	"Unknown variable":                         true,
	"Unsupported attribute":                    true,
	"Missing map element":                      true,
}

// Evaluation gives the detail of an error from evaluating an expression that
// involves a secret, without anything that may have come from a value.
func Evaluation(d *hcl.Diagnostic) string {
	// A function may put its arguments into its error in any form.
	if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d); ok && call.FunctionCallError() != nil {
		return fmt.Sprintf("Call to function %q failed. The reason is not shown, because it may quote an ephemeral or sensitive value.", call.CalledFunctionName())
	}
	if valueFree[d.Summary] {
		return d.Detail
	}
	// These begin by quoting the name of an attribute or a parameter.
	if d.Summary == "Incorrect attribute value type" || d.Summary == "Invalid function argument" {
		if name, reason, ok := strings.Cut(d.Detail, ": "); ok {
			return name + ": " + Quoted(reason)
		}
	}
	return Quoted(d.Detail)
}
