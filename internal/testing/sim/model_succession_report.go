package sim

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
)

// reportsOf returns the diagnostics that the tracker returned of sr.
func (s *succession) reportsOf(sr *series) hcl.Diagnostics {
	all := slices.Clone(sr.first.diags)
	for _, c := range s.closings {
		all = append(all, c.diags...)
	}
	return slices.DeleteFunc(all, func(d *hcl.Diagnostic) bool { return extraOf(d).Addr != sr.first.addr })
}

func extraOf(d *hcl.Diagnostic) *ephemeral.DiagnosticExtra {
	if extra, ok := d.Extra.(*ephemeral.DiagnosticExtra); ok {
		return extra
	}
	return new(ephemeral.DiagnosticExtra)
}

// errorsOf returns the errors among those.
func (s *succession) errorsOf(sr *series) (errs []key) {
	for _, d := range s.reportsOf(sr) {
		if d.Severity == hcl.DiagError {
			errs = append(errs, key{extraOf(d).Kind, d.Summary})
		}
	}
	return errs
}

// checkCounts judges that what the calls of each instance said comes back exactly once (N5).
func (s *succession) checkCounts() *Breach {
	for _, sr := range s.series {
		least, most, got := map[string]int{}, map[string]int{}, map[string]int{}
		count := func(c *call, owed bool) {
			for _, d := range c.diags {
				most[d.Summary]++
				if owed && !c.interrupted {
					least[d.Summary]++
				}
			}
		}
		for _, g := range s.all {
			if g.series != sr {
				continue
			}
			for _, c := range g.renews {
				count(c, c.end.at < g.close.begin.at)
			}
			for _, c := range g.tries {
				count(c, c.end.at < sr.closed.lo)
			}
			for _, c := range g.closes {
				// Close does not wait for a successor that comes after it has begun.
				count(c, c.end.at < min(s.attemptOf(c).limit, s.final().add(s.options.Shutdown)) && c.cutOff() == never && g.arrived < s.final())
			}
		}
		for _, d := range s.reportsOf(sr) {
			got[d.Summary] += extraOf(d).Count
			if (key{summary: d.Summary}).countsOmitted() {
				clear(least)
			}
		}
		for summary, n := range most {
			if got[summary] < least[summary] || got[summary] > n {
				return breach("N5", "%q of %s is reported %d times, not %d to %d", summary, sr.first.addr, got[summary], least[summary], n)
			}
		}
	}
	return nil
}

// countsOmitted reports whether k counts the diagnostics beyond the cap (N5). It
// does not say which they were.
func (k key) countsOmitted() bool { return strings.HasPrefix(k.summary, "Further ") }

// checkErrors judges severities: there is an error exactly if the runtime was left
// without a valid lease, or a lease was left alive (D4).
func (s *succession) checkErrors(g *generation) *Breach {
	errs := s.errorsOf(g.series)
	if g.replaced() && g.expiredBy() < g.next.arrived && len(errs) == 0 {
		return breach("D4", "expires at %v, before its successor arrives, and there is no error", g.expiredBy())
	}
	var unmended []*call
	if g.next == nil && g.adopted() && g.accepted() && g.surelyLost(g.turn.lo) {
		unmended = slices.DeleteFunc(slices.Clone(g.tries), func(c *call) bool { return c.end.at >= min(s.timeout(c), g.series.stopped.lo) })
	}
	if last := s.attemptOf(g.closes[len(g.closes)-1]); g.adopted() && !last.mayHaveTimedOut() && !g.mayBeOutlived(max(g.latest, s.final().add(s.options.Shutdown))) {
		unmended = append(unmended, last.call)
	}
	if slices.ContainsFunc(errs, key.countsOmitted) {
		unmended = nil
	}
	for _, c := range unmended {
		for _, d := range c.diags {
			if d.Severity == hcl.DiagError && !c.interrupted && !slices.Contains(errs, key{ephemeral.FaultProvider, d.Summary}) {
				return breach("D4", "%q at %v is never made good, and is not reported as an error", d.Summary, c.end.at)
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
		if !slices.ContainsFunc(s.all, func(h *generation) bool { return h.series == g.series && s.mayLeaveError(h, k) }) {
			return breach("D4", "%v %q is an error, although it was made good", k.kind, k.summary)
		}
	}
	return nil
}

// mayLeaveError reports whether g may have had the given fault with nothing to make it good.
func (s *succession) mayLeaveError(g *generation, k key) bool {
	inUseUntil := g.close.begin.at
	if g.replaced() {
		inUseUntil = g.next.arrived
	}
	lost, leftOpen := g.earliest(stage.lossFrom) <= inUseUntil, s.leftOpen(g)
	if k.kind != ephemeral.FaultProvider {
		return lost || leftOpen
	}
	var calls []*call
	if leftOpen {
		calls = g.closes
	}
	if lost {
		calls = slices.Concat(calls, g.renews, g.tries)
	}
	return slices.ContainsFunc(calls, func(c *call) bool {
		return slices.ContainsFunc(c.diags, func(d hcl.Diagnostic) bool { return d.Summary == k.summary })
	})
}

// checkEvents judges that the observer hears of each try, replacement and close (D2).
func (s *succession) checkEvents() *Breach {
	if !s.hearsAll() {
		return nil
	}
	for _, sr := range s.series {
		events := slices.DeleteFunc(slices.Clone(s.events), func(e event) bool { return e.Addr != sr.first.addr })
		heard := func(kind ephemeral.EventKind, generation int, from, to instant) bool {
			return slices.ContainsFunc(events, func(e event) bool {
				return e.Kind == kind && e.Generation == generation && from <= e.at && e.at <= to
			})
		}
		for n, g := range sr.generations {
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
					i > 0 && !heard(ephemeral.EventReplaceRetrying, n, s.over(g.tries[i-1]), g.tries[i-1].end.at) {
					return breach("D2", "the observer does not hear of the Reopen of %s at %v, or of the failure before it", g.name, c.begin.at)
				}
			}
		}
		if got := countKind(events, ephemeral.EventReplaced); got >= len(sr.generations) {
			return breach("D2", "the observer hears of %d successors of %s, which has %d", got, sr.first.name, len(sr.generations)-1)
		}
	}
	return nil
}
