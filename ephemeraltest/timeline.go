package ephemeraltest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// Timeline returns the history so far, a line for each thing that happened,
// with times counted from NewRecorder.
//
// Lines of one moment are in address order, not in the order that the
// scheduler happened to choose, so equal runs give equal text. The wording is
// for people and may change.
func (r *Recorder) Timeline() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var lines []line
	for _, h := range r.leases {
		lines = h.appendLines(lines)
	}
	slices.SortStableFunc(lines, compareLines)
	for _, e := range r.events {
		l := line{moment: moment{time: e.Time}, addr: e.Addr, name: e.Addr.String(), text: "lost"}
		if e.Kind == ephemeral.EventRetrying {
			l.text = "will be retried"
		}
		l.name += generationLabel(e.Generation)
		// An event reaches us late. Within its moment, it follows from the
		// renewal and comes before the close.
		i, _ := slices.BinarySearchFunc(lines, l, compareLines)
		for i < len(lines) && compareLines(lines[i], l) == 0 && !lines[i].closes {
			i++
		}
		lines = slices.Insert(lines, i, l)
	}
	var b strings.Builder
	for _, l := range lines {
		r.writeLine(&b, l)
	}
	return b.String()
}

type line struct {
	moment
	addr       addrs.AbsResourceInstance
	name, text string
	closes     bool
}

func generationLabel(generation int) string {
	if generation == 0 {
		return ""
	}
	return fmt.Sprintf(" (generation %d)", generation)
}

// name returns the lease's address, with its generation if it is a successor.
func (h *history) name() string { return h.addr.String() + generationLabel(h.instance.generation) }

func compareLines(a, b line) int {
	if c := a.time.Compare(b.time); c != 0 || a.addr == b.addr {
		return c
	}
	return a.addr.Compare(b.addr)
}

func (r *Recorder) writeLine(b *strings.Builder, l line) {
	fmt.Fprintf(b, "%9s  %s  %s\n", r.offset(l.time), l.name, l.text)
}

// offset counts on the wall clock, as RenewAt and ExpiresAt do.
func (r *Recorder) offset(t time.Time) string { return t.Round(0).Sub(r.start).String() }

// appendLines appends the lease's lines in the order in which they happened.
func (h *history) appendLines(lines []line) []line {
	first, name := len(lines), h.name()
	add := func(at moment, text string, closes bool) { lines = append(lines, line{at, h.addr, name, text, closes}) }

	add(moment{time: h.instance.opened}, "opened"+h.describe(h.opening()), false)
	for _, c := range h.calls {
		verb, done, with := "renew", "renewed", " with "+strconv.Quote(string(c.request.Private))
		switch c.kind {
		case closeCall:
			verb, done = "close", "closed"
		case reopenCall:
			verb, done, with = "reopen", "reopened", ""
		}
		add(c.start, verb+with, c.kind == closeCall)
		if !c.ended() {
			continue
		}
		var text string
		switch c.outcome {
		case Succeed:
			text = done + h.describe(c.next)
		case Panic:
			text = verb + " panicked"
		case Goexit:
			text = verb + " called Goexit"
		default:
			text = verb + " failed"
		}
		for _, d := range c.diags {
			severity := "error"
			if d.Severity == hcl.DiagWarning {
				severity = "warning"
			}
			text += fmt.Sprintf(", %s %q", severity, d.Summary)
		}
		add(c.end, text, c.kind == closeCall)
	}
	slices.SortFunc(lines[first:], func(a, b line) int { return cmp.Compare(a.seq, b.seq) })
	return lines
}

func (h *history) opening() renewal.Request {
	reg := h.instance.Registration()
	return renewal.Request{RenewAt: reg.RenewAt, ExpiresAt: reg.ExpiresAt, Private: reg.Private}
}

func (h *history) describe(req renewal.Request) (text string) {
	if req.Private != nil {
		text += " as " + strconv.Quote(string(req.Private))
	}
	if !req.RenewAt.IsZero() {
		text += ", due at " + h.recorder.offset(req.RenewAt)
	}
	if !req.ExpiresAt.IsZero() {
		text += ", expires at " + h.recorder.offset(req.ExpiresAt)
	}
	return text
}
