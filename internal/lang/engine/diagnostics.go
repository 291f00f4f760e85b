package engine

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// findings are the diagnostics of a walk.
type findings struct {
	failed atomic.Bool
	mu     sync.Mutex
	diags  hcl.Diagnostics
	seen   map[diagnosticKey]bool
}

// diagnosticKey is equal for a diagnostic and its repeat in a later pass.
type diagnosticKey struct {
	summary, detail string
	subject         hcl.Range
}

// report keeps diags, and says whether they are free of errors.
func (w *walk) report(diags hcl.Diagnostics) bool {
	if len(diags) == 0 {
		return true
	}
	ok := !diags.HasErrors()
	if !ok {
		w.failed.Store(true)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen == nil {
		w.seen = map[diagnosticKey]bool{}
	}
	for _, d := range diags {
		key := diagnosticKey{d.Summary, d.Detail, subjectOf(d)}
		extra, _ := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d)
		if w.seen[key] || extra != nil && extra.Kind == ephemeral.FaultCancelled && w.ctx.Err() != nil {
			continue
		}
		if !w.pass.opens() {
			w.seen[key] = true
		}
		w.diags = append(w.diags, d)
	}
	return ok
}

// diagnostics gives all that was reported, in source order.
func (w *walk) diagnostics() hcl.Diagnostics {
	slices.SortStableFunc(w.diags, func(a, b *hcl.Diagnostic) int {
		x, y := subjectOf(a), subjectOf(b)
		return cmp.Or(cmp.Compare(x.Filename, y.Filename), cmp.Compare(x.Start.Byte, y.Start.Byte), instanceOf(a).Compare(instanceOf(b)))
	})
	if !w.pass.opens() { // what a provider says of a lease is never left out
		w.diags = diag.Cap(w.diags)
	}
	if w.ctx.Err() != nil {
		return append(w.diags, interrupted(nil, "tflease was stopped before it had finished.")...)
	}
	return w.diags
}

func interrupted(at *hcl.Range, detail string) hcl.Diagnostics {
	return diag.Errorf(at, "Interrupted", "%s", detail)
}

func subjectOf(d *hcl.Diagnostic) hcl.Range {
	if d.Subject == nil {
		return hcl.Range{}
	}
	return *d.Subject
}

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

// placed makes diags point at a place, unless they point elsewhere.
func placed(diags hcl.Diagnostics, at hcl.Range) hcl.Diagnostics {
	if len(diags) == 0 || at.Filename == "" {
		return diags
	}
	subject := at
	return changed(diags, func(d *hcl.Diagnostic) { d.Subject = cmp.Or(d.Subject, &subject) })
}

// annotated appends text to the detail of each of diags.
func annotated(diags hcl.Diagnostics, text string) hcl.Diagnostics {
	return changed(diags, func(d *hcl.Diagnostic) { d.Detail += text })
}

// neededThrough adds the chain of references that led to the trouble.
func neededThrough(diags hcl.Diagnostics, chain string) hcl.Diagnostics {
	return annotated(diags, "\n\nIt is needed through:\n  "+chain)
}

// asWarnings turns errors into warnings, with text appended to say why.
func asWarnings(diags hcl.Diagnostics, text string) hcl.Diagnostics {
	return changed(annotated(diags, text), func(d *hcl.Diagnostic) { d.Severity = hcl.DiagWarning })
}

// ofInstance says which instance diags are about, in their Extra.
func ofInstance(addr addrs.AbsResourceInstance, diags hcl.Diagnostics) hcl.Diagnostics {
	return changed(diags, func(d *hcl.Diagnostic) {
		extra := ephemeral.DiagnosticExtra{Wrapped: d.Extra}
		if own, ok := d.Extra.(*ephemeral.DiagnosticExtra); ok {
			extra = *own
		}
		extra.Addr = addr
		d.Extra = &extra
	})
}

func instanceOf(d *hcl.Diagnostic) addrs.AbsResourceInstance {
	if extra, ok := d.Extra.(*ephemeral.DiagnosticExtra); ok {
		return extra.Addr
	}
	return addrs.AbsResourceInstance{}
}

// ScrubDiagnostics gives scrubbed copies of the tracker's or a provider's
// diagnostics. It may be called at any time, from any goroutine.
func (e *Engine) ScrubDiagnostics(diags hcl.Diagnostics) hcl.Diagnostics {
	return changed(diags, func(d *hcl.Diagnostic) {
		d.Expression, d.EvalContext = nil, nil
		// The tracker begins with an address, which is public whatever it contains.
		addr := instanceOf(d).String()
		if !strings.HasPrefix(d.Detail, addr) {
			addr = ""
		}
		d.Summary, d.Detail = e.Scrub(d.Summary), addr+e.Scrub(d.Detail[len(addr):])
	})
}

// fromProvider makes a provider's diagnostics fit to report about a block.
func (e *Engine) fromProvider(diags hcl.Diagnostics, block hcl.Range) hcl.Diagnostics {
	return placed(e.ScrubDiagnostics(diags), block)
}
