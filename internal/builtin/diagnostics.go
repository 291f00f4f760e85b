package builtin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tflease/tflease/internal/host/wire"
)

const finalSuffix = "\n" + wire.FinalMark

type diagnostics []*wire.Diagnostic

func errorf(summary, format string, args ...any) diagnostics {
	return diagnosticf(wire.Diagnostic_ERROR, summary, format, args...)
}

func warningf(summary, format string, args ...any) diagnostics {
	return diagnosticf(wire.Diagnostic_WARNING, summary, format, args...)
}

func diagnosticf(severity wire.Diagnostic_Severity, summary, format string, args ...any) diagnostics {
	// Terraform would refuse a whole answer over a stray byte that a server or a program had printed.
	detail := strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")
	return diagnostics{{Severity: severity, Summary: summary, Detail: detail}}
}

// at points the diagnostics at an argument.
func (diags diagnostics) at(name string) diagnostics {
	for _, d := range diags {
		d.Attribute = &wire.AttributePath{Steps: []*wire.PathStep{{Selector: &wire.PathStep_AttributeName{AttributeName: name}}}}
	}
	return diags
}

// final marks errors that another call cannot make good.
func (diags diagnostics) final() diagnostics {
	for _, d := range diags {
		d.Detail += finalSuffix
	}
	return diags
}

func isFinal(d *wire.Diagnostic) bool { return strings.HasSuffix(d.GetDetail(), finalSuffix) }

func (diags diagnostics) hasErrors() bool {
	return slices.ContainsFunc(diags, func(d *wire.Diagnostic) bool { return d.GetSeverity() == wire.Diagnostic_ERROR })
}
