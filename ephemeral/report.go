package ephemeral

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/tally"
)

// These notes say why a failure is only a warning.
const (
	replaced = "The lease was replaced afterwards."
	unneeded = "The lease was still valid when it was closed."
	notLate  = "Its successor was not yet due."
)

// diagnostics returns all that there is to say of a lease once its close has ended.
//
// Severity follows the outcome. A failure to renew or replace is an error only if
// the runtime was left without a valid lease.
func (c *closing) diagnostics() hcl.Diagnostics {
	if c.earlier != nil {
		return c.closes // the rest was said by the first close
	}
	g, renewals := c.lease.gen, c.renewals
	if g == nil {
		return append(renewals, c.closes...)
	}
	r := c.op.tracker
	r.mu.Lock()
	attempts, unfinished, closedInGap := g.attempts, c.unfinished, g.closedInGap
	g.attempts = tally.Log{}
	r.mu.Unlock()
	var note string
	switch {
	case c.lease.old() && g.leftJobWithout:
		note = replaced
	case c.lease.old():
		note, renewals = replaced, excuse(slices.DeleteFunc(renewals, isExpiry), replaced)
	case closedInGap:
		note, renewals = notLate, excuse(renewals, notLate)
	case c.live:
		note = unneeded
	}
	if note != "" {
		attempts.Excuse(note)
	}
	diags := append(renewals, attempts.Report("Further replacement diagnostics")...)
	if unfinished != nil {
		diags = append(diags, unfinished)
	}
	return append(diags, c.closes...)
}

// save keeps resolved diagnostics for the call that closes the instance or, if
// that has reported, for the tracker's Close.
func (r *Resources) save(l *lease, diags hcl.Diagnostics) {
	if len(diags) == 0 {
		return
	}
	for _, d := range diags {
		d.Detail = fault.ExtraOf(d).Detail // the log adds up the counts, and tells the sum
	}
	folded, s := tally.Items(diags...), l.gen.series
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.reported {
		r.saved[l.addr()] = addTo(r.saved[l.addr()], folded)
	} else {
		s.saved = addTo(s.saved, folded)
	}
}

func addTo(log *tally.Log, items []tally.Item) *tally.Log {
	if log == nil {
		log = new(tally.Log)
	}
	log.Add(items)
	return log
}

// takeSaved returns what save has kept, if l is the last generation of its instance.
func (r *Resources) takeSaved(l *lease) hcl.Diagnostics {
	if l.gen == nil || l.gen.series == nil {
		return nil
	}
	s := l.gen.series
	r.mu.Lock()
	var log *tally.Log
	if s.current == l {
		log, s.saved, s.reported = s.saved, nil, true
	}
	r.mu.Unlock()
	return reportSaved(log)
}

func reportSaved(log *tally.Log) hcl.Diagnostics {
	if log == nil {
		return nil
	}
	return log.Report("Further diagnostics of old generations")
}

// report returns the diagnostics of what op has closed.
func (op *shutdown) report() hcl.Diagnostics {
	r := op.tracker
	if op.role == unattended {
		return nil
	}
	var findings []finding
	for _, c := range op.closings {
		if !c.began {
			continue
		}
		f := finding{lease: c.lease, resolved: r.takeSaved(c.lease), diags: c.diagnostics()}
		if len(f.resolved)+len(f.diags) > 0 {
			f.addr, f.generation = c.lease.addr(), c.lease.generationNumber()
			findings = append(findings, f)
		}
	}
	if op.finished != nil {
		r.mu.Lock()
		saved := r.saved
		r.saved = map[addrs.AbsResourceInstance]*tally.Log{}
		r.mu.Unlock()
		for addr, log := range saved {
			// They are older than any generation that is registered at the address now.
			findings = append(findings, finding{addr: addr, generation: -1, resolved: reportSaved(log)})
		}
	}
	return report(findings, &op.describer)
}

// A finding is what there is to say of one generation of an instance.
type finding struct {
	addr       addrs.AbsResourceInstance
	generation int
	resolved   hcl.Diagnostics // these need no lease any more
	lease      *lease
	diags      hcl.Diagnostics // about lease
}

// report describes findings in the order of their addresses.
func report(findings []finding, describer *describer) (diags hcl.Diagnostics) {
	slices.SortStableFunc(findings, func(a, b finding) int {
		return cmp.Or(a.addr.Compare(b.addr), cmp.Compare(a.generation, b.generation))
	})
	for _, f := range findings {
		diags = append(diags, describer.name(f.addr, append(f.resolved, describer.resolve(f.lease, f.diags)...))...)
	}
	return diags
}
