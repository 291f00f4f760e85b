package renewal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/locate"
)

// maxDistinct caps a tally, so that a lease's memory stays flat.
const maxDistinct = 16

// history is what a lease has to report when it stops. Errors have a tally of
// their own, so that months of warnings cannot crowd them out.
type history struct {
	warnings tally
	errors   tally           // failures not yet made good
	lapse    *hcl.Diagnostic // the expiry or cancellation
	streak   int             // failures since the last success
	failures uint32          // failures ever
}

func (h *history) add(diags hcl.Diagnostics) {
	for _, d := range diags {
		if d.Severity == hcl.DiagError {
			h.errors.add(d, 1)
		} else {
			h.warnings.add(d, 1)
		}
	}
}

// madeGood turns the errors into warnings.
func (h *history) madeGood() {
	for _, e := range h.errors.entries {
		h.warnings.add(e.diag, e.count)
	}
	h.warnings.omitted += h.errors.omitted
	h.errors, h.streak = tally{}, 0
}

func (h *history) report() hcl.Diagnostics {
	if h == nil {
		return nil
	}
	diags := append(h.warnings.report(hcl.DiagWarning), h.errors.report(hcl.DiagError)...)
	if h.lapse != nil {
		diags = append(diags, h.lapse)
	}
	return diags
}

// A tally counts diagnostics, folding those with the same text and place.
type tally struct {
	entries []entry
	omitted int
}

type entry struct {
	diag  *hcl.Diagnostic
	count int
}

func (t *tally) add(d *hcl.Diagnostic, count int) {
	for i, e := range t.entries {
		if repeats(e.diag, d) {
			t.entries[i].count += count
			return
		}
	}
	if len(t.entries) == maxDistinct {
		t.omitted += count
		return
	}
	t.entries = append(t.entries, entry{d, count})
}

func repeats(a, b *hcl.Diagnostic) bool {
	aAt, _ := a.Extra.(*DiagnosticExtra).Wrapped.(locate.Extra)
	bAt, _ := b.Extra.(*DiagnosticExtra).Wrapped.(locate.Extra)
	return a.Severity == b.Severity && a.Summary == b.Summary && a.Detail == b.Detail && aAt.Path.Equals(bAt.Path) &&
		(a.Subject == b.Subject || a.Subject != nil && b.Subject != nil && *a.Subject == *b.Subject)
}

func (t *tally) report(severity hcl.DiagnosticSeverity) hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, e := range t.entries {
		// Events still share the original.
		d, extra := *e.diag, *e.diag.Extra.(*DiagnosticExtra)
		var notes []string
		if e.count > 1 {
			notes = append(notes, fmt.Sprintf("This happened %d times.", e.count))
		}
		if d.Severity == hcl.DiagError && severity != hcl.DiagError {
			notes = append(notes, "The lease was renewed afterwards.")
		}
		if notes != nil {
			d.Detail = strings.TrimLeft(d.Detail+"\n\n", "\n") + strings.Join(notes, " ")
		}
		d.Severity, d.Extra, extra.Count = severity, &extra, e.count
		diags = append(diags, &d)
	}
	if t.omitted > 0 {
		diags = append(diags, &hcl.Diagnostic{
			Severity: severity,
			Summary:  "Further renewal diagnostics",
			Detail:   fmt.Sprintf("%d more are not shown.", t.omitted),
			Extra:    &DiagnosticExtra{Count: t.omitted},
		})
	}
	return diags
}

// fault returns an error of this package's own.
func fault(kind FaultKind, summary, detail string) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: detail, Extra: &DiagnosticExtra{Kind: kind, Count: 1}}
}

// adopt copies a Renewer's diagnostics, which it may share between leases.
func adopt(diags hcl.Diagnostics) hcl.Diagnostics {
	var own hcl.Diagnostics
	for _, d := range diags {
		if d != nil {
			c := *d
			c.Extra = &DiagnosticExtra{Count: 1, Wrapped: d.Extra}
			own = append(own, &c)
		}
	}
	return own
}

// withoutEchoes tones down the errors of a call that was cancelled with the
// given cause, which has been reported already. One that only repeats the
// cancellation goes, and one that ends in it may say more, so it becomes a
// warning. Diagnostics carry no error chain, so their text must do.
func withoutEchoes(diags hcl.Diagnostics, cause error) hcl.Diagnostics {
	return slices.DeleteFunc(diags, func(d *hcl.Diagnostic) bool {
		if d.Severity != hcl.DiagError || d.Extra.(*DiagnosticExtra).Kind == FaultPanic {
			return false
		}
		text := strings.TrimSuffix(cmp.Or(d.Detail, d.Summary), ".")
		for _, err := range []error{context.Canceled, cmp.Or(cause, context.Canceled)} {
			if text == err.Error() {
				return true
			}
			if strings.HasSuffix(text, " "+err.Error()) {
				d.Severity = hcl.DiagWarning
			}
		}
		return false
	})
}
