package renewal

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/tally"
)

// history is what has gone wrong with a lease. A healthy lease has none.
type history struct {
	tally.Log
	lapse *hcl.Diagnostic // why the lease was lost, unless a failed call says so

	streak       int           // failures since the last success
	failingSince time.Duration // when the first of those happened
	failures     uint32        // failures ever

	pastTimes  int // successes in a row whose RenewAt was already past
	warnedPast bool
}

// madeGood turns the failures so far into warnings.
func (h *history) madeGood() { h.Excuse("The lease was renewed afterwards.") }

// report returns the diagnostics. Only a lease that was lost has errors.
func (h *history) report(lost bool) hcl.Diagnostics {
	if h == nil {
		return nil
	}
	if !lost {
		h.Excuse("The lease was still valid when it was no longer needed.")
	}
	diags := h.Report("Further renewal diagnostics")
	if h.lapse != nil {
		diags = append(diags, h.lapse)
	}
	return diags
}

func isFinal(d tally.Item) bool { return fault.IsFinal(d.Diagnostic) }

// isInterruption reports whether an adopted diagnostic only says that its call was cut short.
func isInterruption(d tally.Item) bool {
	kind := fault.ExtraOf(d.Diagnostic).Kind
	return isError(d) && (kind == FaultCancelled || kind == FaultTimeout)
}

func isError(d tally.Item) bool { return d.Severity == hcl.DiagError }
