package ephemeral

import (
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/tally"
	"github.com/tflease/tflease/renewal"
)

var replaceFormat = tally.Format{MadeGood: "The lease was replaced afterwards.", Omitted: "Further replacement diagnostics", Extra: counted}

// report returns the diagnostics of a closed generation's renewals, followed by
// those of the attempts to replace it. A successor makes all failures good.
func (x *replacer) report(g *generation, renewals hcl.Diagnostics) (diags hcl.Diagnostics) {
	x.mu.Lock()
	attempts, lostInUse := g.attempts, g.lostInUse
	g.attempts = tally.Log{}
	x.mu.Unlock()
	if !g.old.Load() {
		return append(renewals, attempts.Report(replaceFormat)...)
	}
	for _, d := range renewals {
		if isExpiry(d) && !lostInUse {
			continue // expected of an old generation
		}
		if d.Severity == hcl.DiagError {
			warning := *d
			warning.Severity, warning.Detail = hcl.DiagWarning, tally.WithNote(d.Detail, replaceFormat.MadeGood)
			d = &warning
		}
		diags = append(diags, d)
	}
	attempts.MadeGood()
	return append(diags, attempts.Report(replaceFormat)...)
}

func isExpiry(d *hcl.Diagnostic) bool {
	extra, ok := d.Extra.(*renewal.DiagnosticExtra)
	return ok && extra.Kind == renewal.FaultExpired
}

// keep saves described diagnostics for the call that closes the instance or, if
// that has reported, for the tracker's Close.
func (x *replacer) keep(l *lineage, diags hcl.Diagnostics) {
	items := tally.Items(diags...)
	x.mu.Lock()
	defer x.mu.Unlock()
	if !l.reported {
		l.unreported.Add(items)
	} else if len(items) > 0 {
		log := x.orphans[l.addr]
		log.Add(items)
		x.orphans[l.addr] = log
	}
}

// unreported takes what keep has saved, if inst is the last of its generations.
func (x *replacer) unreported(inst *instance) hcl.Diagnostics {
	g := inst.generation()
	if g == nil || g.lineage == nil || g.old.Load() {
		return nil
	}
	x.mu.Lock()
	log := g.lineage.unreported
	g.lineage.unreported, g.lineage.reported = tally.Log{}, true
	x.mu.Unlock()
	return reportSaved(g.lineage.addr, log)
}

// orphaned takes what keep has saved for the tracker's Close.
func (x *replacer) orphaned() (outcomes []outcome) {
	x.mu.Lock()
	orphans := x.orphans
	x.orphans = map[addrs.AbsResourceInstance]tally.Log{}
	x.mu.Unlock()
	for addr, log := range orphans {
		// They are older than any generation that is registered at the address now.
		outcomes = append(outcomes, outcome{addr: addr, generation: -1, saved: reportSaved(addr, log)})
	}
	return outcomes
}

func reportSaved(addr addrs.AbsResourceInstance, log tally.Log) hcl.Diagnostics {
	diags := log.Report(tally.Format{Omitted: "Further diagnostics of old generations", Extra: func(original any, count int) any {
		extra := DiagnosticExtra{Addr: addr, Count: 1}
		if original != nil {
			extra = *original.(*DiagnosticExtra)
		}
		extra.Count *= count
		return &extra
	}})
	// The report has added counts to the text, and its own diagnostics lack the address.
	name := addr.String()
	for _, d := range diags {
		extra := d.Extra.(*DiagnosticExtra)
		extra.Detail = strings.TrimLeft(strings.TrimPrefix(d.Detail, name), ": \n")
		d.Detail = new(describer).prefix(name, extra.Detail)
	}
	return diags
}
