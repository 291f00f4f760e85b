package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// maxNamed is the number of a group's instances that are named.
const maxNamed = 3

// Diagnostics reports diags, which must already be free of secrets. It quotes
// from src, which may be nil. In text, diagnostics that differ only in their
// instance are shown once.
//
// HCL's own writer is not used because it prints the values of variables.
func (r *Reporter) Diagnostics(diags hcl.Diagnostics, src Sources) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flushRepeats()
	found := distinct(diags)
	if r.opts.Remember {
		for _, o := range found {
			r.pastJSON.add(diagnosticMessage(o, src).encode())
		}
		for _, g := range groupAlike(found) {
			r.pastText.add(g.render(src, palette(false), r.stamp()) + "\n")
		}
	}
	if r.opts.JSON {
		for _, o := range found {
			r.out.write(diagnosticMessage(o, src).encode())
		}
		return
	}
	for _, g := range groupAlike(found) {
		r.print(g.render(src, r.palette, r.stamp()))
	}
	if len(found) > 0 {
		r.print("\n")
	}
}

// likeness is a diagnostic without its instance.
type likeness struct {
	severity        hcl.DiagnosticSeverity
	summary, detail string
	subject         hcl.Range
}

// occurrence is all that is shown of a diagnostic.
type occurrence struct {
	likeness
	instance addrs.AbsResourceInstance
	times    int // how often it happened to the instance, if known
}

func (o occurrence) hasInstance() bool { return o.instance != addrs.AbsResourceInstance{} }

// distinct leaves out the repeats in diags, such as a provider's crash that
// both a renewal and the close ran into.
func distinct(diags hcl.Diagnostics) []occurrence {
	var found []occurrence
	seen := map[occurrence]bool{}
	for _, d := range diags {
		o := occurrence{likeness: likeness{severity: d.Severity, summary: d.Summary, detail: d.Detail}}
		if d.Subject != nil {
			o.subject = *d.Subject
		}
		if extra, ok := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d); ok {
			o.instance, o.times = extra.Addr, extra.Count
			// The tracker's own Detail has the address and the count, which are shown apart.
			if extra.Count > 0 && o.hasInstance() {
				o.detail = extra.Detail
			}
		}
		if !seen[o] {
			seen[o], found = true, append(found, o)
		}
	}
	return found
}

func withCount(detail string, times int) string {
	if times < 2 {
		return detail
	}
	return strings.TrimLeft(fmt.Sprintf("%s\n\nThis happened %d times.", detail, times), "\n")
}

type group struct {
	likeness
	instances []addrs.AbsResourceInstance
	times     int // the most for one instance
}

// groupAlike groups the diagnostics that differ only in their instance, and in how
// often they happened to it. A group shows the highest count.
func groupAlike(found []occurrence) []*group {
	var groups []*group
	index := map[likeness]*group{}
	for _, o := range found {
		g := index[o.likeness]
		if g == nil {
			g = &group{likeness: o.likeness}
			index[o.likeness] = g
			groups = append(groups, g)
		}
		g.times = max(g.times, o.times)
		if o.hasInstance() {
			g.instances = append(g.instances, o.instance)
		}
	}
	return groups
}

func (g *group) render(src Sources, p palette, stamp string) string {
	label, style := "Error:", red
	if g.severity == hcl.DiagWarning {
		label, style = "Warning:", yellow
	}

	var where strings.Builder
	for _, addr := range g.instances[:min(len(g.instances), maxNamed)] {
		fmt.Fprintf(&where, "  with %s\n", Escape(addr.String()))
	}
	if more := len(g.instances) - maxNamed; more > 0 {
		fmt.Fprintf(&where, "  and %s\n", count(more, "more instance"))
	}
	if g.subject.Filename != "" {
		where.WriteString(renderSubject(src, g.subject, p, style))
	}

	text := "\n" + stamp + p.paint(style, label) + " " + p.paint(bold, Escape(g.summary)) + "\n"
	if where.Len() > 0 {
		text += "\n" + where.String()
	}
	if detail := withCount(strings.TrimRight(g.detail, "\r\n"), g.times); detail != "" {
		text += "\n" + EscapeLines(detail) + "\n"
	}
	return text
}

func renderSubject(src Sources, rng hcl.Range, p palette, style string) string {
	place := "  on " + Escape(rng.Filename)
	if rng.Start.Line < 1 {
		return place + "\n"
	}
	place += fmt.Sprintf(" line %d", rng.Start.Line)
	s, ok := quote(src, rng)
	if !ok {
		return place + "\n"
	}
	if s.context != "" {
		place += ", in " + Escape(s.context)
	}
	before, subject := fmt.Sprintf("%4d: %s", rng.Start.Line, Escape(s.before)), Escape(s.subject)
	return fmt.Sprintf("%s:\n%s%s%s\n%s%s\n", place, before, subject, Escape(s.after),
		under(before, " "), p.paint(style, cmp.Or(under(subject, "^"), "^")))
}
