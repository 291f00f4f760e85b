package main

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
)

// A diagnostic is what the user is shown. Like Terraform's, it has a field for
// the address that it is about.
type diagnostic struct {
	warning                  bool
	summary, detail, address string
	source                   *hcl.Range
	count                    int // how often it happened
}

func (d diagnostic) String() string {
	text := "Error: " + d.summary
	if d.warning {
		text = "Warning: " + d.summary
	}
	if d.count > 1 {
		text += fmt.Sprintf(" (%d times)", d.count)
	}
	if d.address != "" {
		text += "\n  with " + d.address
	}
	if d.source != nil {
		text += "\n  on " + d.source.String()
	}
	return text + "\n" + d.detail + "\n"
}

type diagnostics []diagnostic

func (diags diagnostics) hasErrors() bool {
	return slices.ContainsFunc(diags, func(d diagnostic) bool { return !d.warning })
}

func failure(summary, detail string) diagnostics {
	return diagnostics{{summary: summary, detail: detail}}
}

func fromHCL(from hcl.Diagnostics) (diags diagnostics) {
	for _, d := range from {
		diags = append(diags, diagnostic{warning: d.Severity == hcl.DiagWarning, summary: d.Summary, detail: d.Detail, source: d.Subject})
	}
	return diags
}
