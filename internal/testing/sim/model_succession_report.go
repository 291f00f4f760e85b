package sim

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
)

// errorsOf returns the errors that the tracker reported of ln.
func (s *succession) errorsOf(ln *lineage) (errs []key) {
	all := slices.Clone(ln.first.diags)
	for _, c := range s.closings {
		all = append(all, c.diags...)
	}
	for _, d := range all {
		if extra, _ := d.Extra.(*ephemeral.DiagnosticExtra); extra != nil && extra.Addr == ln.first.addr && d.Severity == hcl.DiagError {
			errs = append(errs, key{extra.Kind, d.Summary})
		}
	}
	return errs
}

// countsOmitted reports whether k counts the diagnostics beyond the cap (N5). It
// does not say which they were.
func (k key) countsOmitted() bool { return strings.HasPrefix(k.summary, "Further ") }

// checkErrors judges severities: a successor makes good all but a failed Close
// (P4). That nothing is lost or doubled is left to Recorder.Check.
func (s *succession) checkErrors(g *generation) *Breach {
	errs := s.errorsOf(g.lineage)
	var unmended []*call
	if g.next == nil {
		unmended = slices.DeleteFunc(slices.Clone(g.tries), func(c *call) bool { return c.end.at >= min(s.timeout(c), g.lineage.stopped.lo) })
	}
	if last := g.attempts[len(g.attempts)-1]; g.adopted() && !last.mayHaveTimedOut() {
		unmended = append(unmended, last.call)
	}
	if slices.ContainsFunc(errs, key.countsOmitted) {
		unmended = nil
	}
	for _, c := range unmended {
		for _, d := range c.diags {
			if d.Severity == hcl.DiagError && !c.interrupted && !slices.Contains(errs, key{ephemeral.FaultProvider, d.Summary}) {
				return breach("P4", "%q at %v is never made good, and is not reported as an error", d.Summary, c.end.at)
			}
		}
	}
	if g.origin != nil || !g.accepted() {
		return nil
	}
	for _, k := range errs {
		if k.countsOmitted() {
			continue
		}
		if !slices.ContainsFunc(s.all, func(h *generation) bool { return h.lineage == g.lineage && s.mayLeaveError(h, k) }) {
			return breach("P4", "%v %q is an error, although it was made good", k.kind, k.summary)
		}
	}
	return nil
}

// mayLeaveError reports whether g may have had the given fault with nothing to make it good.
func (s *succession) mayLeaveError(g *generation, k key) bool {
	calls := slices.Clone(g.closes)
	if !g.replaced() {
		if k.kind != ephemeral.FaultProvider {
			return len(g.tries) > 0 || g.lineage.stopped.lo < g.lineage.closed.lo || len(g.renews) > 0 ||
				!g.opening.RenewAt.IsZero() || !g.opening.ExpiresAt.IsZero() || g.mayHaveFailedToClose()
		}
		calls = slices.Concat(calls, g.renews, g.tries)
	}
	if k.kind != ephemeral.FaultProvider {
		return g.mayHaveFailedToClose()
	}
	return slices.ContainsFunc(calls, func(c *call) bool {
		return slices.ContainsFunc(c.diags, func(d hcl.Diagnostic) bool { return d.Summary == k.summary })
	})
}

func (g *generation) mayHaveFailedToClose() bool {
	last := g.attempts[len(g.attempts)-1]
	return last.mayHaveTimedOut() || !last.succeeded() || g.close.closing == nil && last.end.at > last.begin.at
}

// checkEvents judges that the observer hears of each try, replacement and close (D2).
func (s *succession) checkEvents() *Breach {
	if !s.hearsAll() {
		return nil
	}
	for _, ln := range s.lineages {
		events := slices.DeleteFunc(slices.Clone(s.events), func(e event) bool { return e.Addr != ln.first.addr })
		heard := func(kind ephemeral.EventKind, generation int, from, to instant) bool {
			return slices.ContainsFunc(events, func(e event) bool {
				return e.Kind == kind && e.Generation == generation && from <= e.at && e.at <= to
			})
		}
		for n, g := range ln.generations {
			if !g.adopted() || !g.accepted() {
				break
			}
			if n > 0 && !heard(ephemeral.EventReplaced, n, g.arrived, g.arrived) {
				return breach("D2", "the observer does not hear of the arrival of %s", g.name)
			}
			if !heard(ephemeral.EventClosed, n, g.close.begin.at, g.latest) {
				return breach("D2", "the observer does not hear of the close of %s", g.name)
			}
			for i, c := range g.tries {
				if !heard(ephemeral.EventReplacing, n, c.begin.at, c.begin.at) ||
					i > 0 && !heard(ephemeral.EventReplaceRetrying, n, s.over(g.tries[i-1]), s.done(g.tries[i-1])) {
					return breach("D2", "the observer does not hear of the Reopen of %s at %v, or of the failure before it", g.name, c.begin.at)
				}
			}
		}
		if got := countKind(events, ephemeral.EventReplaced); got >= len(ln.generations) {
			return breach("D2", "the observer hears of %d successors of %s, which has %d", got, ln.first.name, len(ln.generations)-1)
		}
	}
	return nil
}
