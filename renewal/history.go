package renewal

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/tally"
)

// history is what has gone wrong with a lease. A healthy lease has none.
type history struct {
	tally.Log
	lapse *hcl.Diagnostic // the expiry or cancellation

	streak       int           // failures since the last success
	failingSince time.Duration // when the first of those happened
	failures     uint32        // failures ever

	pastTimes  int // successes in a row whose RenewAt was already past
	warnedPast bool
}

var reportFormat = tally.Format{
	MadeGood: "The lease was renewed afterwards.",
	Omitted:  "Further renewal diagnostics",
	Extra: func(original any, count int) any {
		var extra DiagnosticExtra
		if original != nil {
			extra = *original.(*DiagnosticExtra) // a copy, since events share the original
		}
		extra.Count = count
		return &extra
	},
}

func (h *history) report() hcl.Diagnostics {
	if h == nil {
		return nil
	}
	diags := h.Report(reportFormat)
	if h.lapse != nil {
		diags = append(diags, h.lapse)
	}
	return diags
}

// fault returns an error of this package's own.
func fault(kind FaultKind, summary, detail string) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: detail, Extra: &DiagnosticExtra{Kind: kind, Count: 1}}
}

// adopt copies a Renewer's diagnostics, which it may share between leases.
func adopt(diags hcl.Diagnostics) []tally.Item {
	var own hcl.Diagnostics
	for _, d := range diags {
		if d != nil {
			c := *d
			c.Extra = &DiagnosticExtra{Count: 1, Wrapped: d.Extra}
			own = append(own, &c)
		}
	}
	return tally.Items(own...)
}
