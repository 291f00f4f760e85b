package eval

import (
	"cmp"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// changed gives copies of diags with a change made to each.
func changed(diags hcl.Diagnostics, change func(*hcl.Diagnostic)) hcl.Diagnostics {
	var copies hcl.Diagnostics
	for _, d := range diags {
		c := *d
		change(&c)
		copies = append(copies, &c)
	}
	return copies
}

// Placed makes diags point at a place, unless they point elsewhere.
func Placed(diags hcl.Diagnostics, at hcl.Range) hcl.Diagnostics {
	if len(diags) == 0 || at.Filename == "" {
		return diags
	}
	subject := at
	return changed(diags, func(d *hcl.Diagnostic) { d.Subject = cmp.Or(d.Subject, &subject) })
}

// OfInstance says which instance diags are about, in their Extra.
func OfInstance(addr addrs.AbsResourceInstance, diags hcl.Diagnostics) hcl.Diagnostics {
	return changed(diags, func(d *hcl.Diagnostic) {
		extra := ephemeral.DiagnosticExtra{Wrapped: d.Extra}
		if own, ok := d.Extra.(*ephemeral.DiagnosticExtra); ok {
			extra = *own
		}
		extra.Addr = addr
		d.Extra = &extra
	})
}

// Cancelled is the error of work that was given up because its context ended.
// Its kind says that it is no news to whoever ended the context.
func Cancelled() hcl.Diagnostics {
	diags := diag.Errorf(nil, "Interrupted", "The work was stopped.")
	diags[0].Extra = &ephemeral.DiagnosticExtra{Kind: ephemeral.FaultCancelled}
	return diags
}

// annotated appends text to the detail of each of diags.
func annotated(diags hcl.Diagnostics, text string) hcl.Diagnostics {
	return changed(diags, func(d *hcl.Diagnostic) {
		d.Detail += text
		if extra, ok := d.Extra.(*ephemeral.DiagnosticExtra); ok && extra.Detail != "" {
			longer := *extra
			longer.Detail += text
			d.Extra = &longer
		}
	})
}

// neededThrough adds the chain of references that led to the trouble.
func neededThrough(diags hcl.Diagnostics, chain string) hcl.Diagnostics {
	return annotated(diags, "\n\nIt is needed through:\n  "+chain)
}

// asWarnings turns errors into warnings, with text appended to say why.
func asWarnings(diags hcl.Diagnostics, text string) hcl.Diagnostics {
	return changed(annotated(diags, text), func(d *hcl.Diagnostic) { d.Severity = hcl.DiagWarning })
}

// inModule says which instance of a module diags are about, unless the root.
func inModule(m moduleInstance, diags hcl.Diagnostics) hcl.Diagnostics {
	if m.addr.IsRoot() || len(diags) == 0 {
		return diags
	}
	return annotated(diags, "\n\nThis is in "+m.addr.String()+".")
}
