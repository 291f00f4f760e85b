package ephemeral

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/tally"
	"github.com/tflease/tflease/renewal"
)

// DiagnosticExtra is, as a pointer, the Extra of every diagnostic that the
// tracker returns. Read it with [hcl.DiagnosticExtra], and see
// [renewal.DiagnosticExtra] for its fields.
//
// An Impl may use it too, to mark an error as final or to point at an attribute:
//
//	Extra: &ephemeral.DiagnosticExtra{Final: true, Path: cty.GetAttrPath("role")}
type DiagnosticExtra = renewal.DiagnosticExtra

// FaultKind says where a diagnostic came from.
type FaultKind = renewal.FaultKind

// The kinds of fault.
const (
	FaultProvider  = renewal.FaultProvider  // Renew, Reopen or Close returned it
	FaultTimeout   = renewal.FaultTimeout   // a call overran
	FaultPanic     = renewal.FaultPanic     // a call panicked or called runtime.Goexit
	FaultCancelled = renewal.FaultCancelled // a context was cancelled
	FaultExpired   = renewal.FaultExpired   // ExpiresAt passed
	FaultMisuse    = renewal.FaultMisuse    // the tracker refused a request
)

func isExpiry(d *hcl.Diagnostic) bool { return fault.ExtraOf(d).Kind == FaultExpired }

func isFinal(diags hcl.Diagnostics) bool { return slices.ContainsFunc(diags, fault.IsFinal) }

func firstError(diags hcl.Diagnostics) *hcl.Diagnostic {
	if i := slices.IndexFunc(diags, func(d *hcl.Diagnostic) bool { return d.Severity == hcl.DiagError }); i >= 0 {
		return diags[i]
	}
	return nil
}

// excuse returns diags with each error as a warning that ends in note.
func excuse(diags hcl.Diagnostics, note string) hcl.Diagnostics {
	diags = slices.Clone(diags)
	for i, d := range diags {
		if d.Severity == hcl.DiagError {
			c, extra := *d, *fault.ExtraOf(d)
			extra.Detail = tally.WithNote(extra.Detail, note)
			c.Severity, c.Detail, c.Extra = hcl.DiagWarning, tally.WithNote(c.Detail, note), &extra
			diags[i] = &c
		}
	}
	return diags
}
