package ephemeraltest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// Timeline returns the history so far, a row for each thing that happened,
// with times counted from NewRecorder. The wording is for people and may change.
//
// Within a moment it shows the order that the tracker keeps: a lease is opened
// after what it depends on and closed before it, and closes come last. What ran
// side by side is in address order, so equal runs give equal text.
func (r *Recorder) Timeline() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaitCallsLocked()
	var b strings.Builder
	if r.clockErr != nil {
		fmt.Fprintln(&b, r.clockErr)
	}
	var rows []row
	for _, h := range r.leases {
		rows = append(rows, h.rows()...)
	}
	for _, e := range r.events {
		if h := r.subjectOf(e); h != nil {
			rows = append(rows, h.eventRow(e))
		}
	}
	r.sortRows(rows)
	for _, row := range rows {
		r.writeRow(&b, row)
	}
	return b.String()
}

// A stage orders the rows of one generation within a moment.
type stage int

const (
	openStage stage = iota
	renewStage
	eventStage // an event reaches us late, so its own place says nothing
	reopenStage
	closeStage
)

type row struct {
	moment
	lease *history
	stage stage
	text  string
}

// sortRows puts rows into an order that owes nothing to the scheduler.
func (r *Recorder) sortRows(rows []row) {
	declared := newGraph(r.leases, func(h *history) []addrs.ConfigResource { return h.declared })
	depths := map[addrs.ConfigResource]int{} // greater for a dependent than for what it depends on
	for res := range declared {
		depths[res] = len(declared.reach(res)) - 1
	}
	// place puts closes after all else, and in the opposite order.
	place := func(w row) int {
		depth := depths[w.lease.addr.ConfigResource()]
		if w.stage == closeStage {
			return math.MaxInt32 - depth
		}
		return depth
	}
	slices.SortStableFunc(rows, func(a, b row) int {
		if c := a.time.Compare(b.time); c != 0 {
			return c
		}
		return cmp.Or(a.round()-b.round(), place(a)-place(b), a.lease.compare(b.lease), int(a.stage-b.stage), a.seq-b.seq)
	})
}

// round counts how often, within the row's moment, its address had been closed
// and opened anew.
func (w row) round() (n int) {
	for h := w.lease.first; h.previous != nil && h.opened.time.Equal(w.time); h = h.previous {
		if c := h.previous.generationAt(h.opened).lastCall(closeCall); c != nil && c.start.seq < h.opened.seq && c.end.time.Equal(w.time) {
			n++
		}
	}
	return n
}

func (r *Recorder) writeRow(b *strings.Builder, w row) {
	fmt.Fprintf(b, "%9s  %s  %s\n", r.offset(w.time), w.lease.name(), w.text)
}

// offset counts on the wall clock, as RenewAt and ExpiresAt do.
func (r *Recorder) offset(t time.Time) string { return t.Round(0).Sub(r.start).String() }

// name returns the lease's address, with its generation if it is a successor.
func (h *history) name() string {
	if h == h.first {
		return h.addr.String()
	}
	return fmt.Sprintf("%s (generation %d)", h.addr, h.instance.generation)
}

// subjectOf returns the lease that e is about, if it is one of ours. Of several at
// the address, that is the oldest whose close had not begun: the tracker refused the rest.
func (r *Recorder) subjectOf(e ephemeral.Event) (subject *history) {
	for first := r.latest[e.Addr]; first != nil; first = first.previous {
		h := first
		if n := min(e.Generation, len(first.successors)); n > 0 {
			h = first.successors[n-1]
		}
		closed := h.firstClose()
		if subject == nil || closed == nil || !closed.start.time.Before(e.Time) {
			subject = h
		}
	}
	return subject
}

func (h *history) eventRow(e ephemeral.Event) row {
	if e.Kind == ephemeral.EventRetrying {
		return row{moment{time: e.Time}, h, eventStage, "will be retried"}
	}
	return row{moment{time: e.Time}, h, eventStage, "lost"}
}

// rows returns the rows of h's calls, in the order in which they happened.
func (h *history) rows() []row {
	rows := []row{{h.opened, h, openStage, "opened" + h.describe(h.opening())}}
	for _, c := range h.calls {
		lease, stage, verb, done, with := h, renewStage, "renew", "renewed", " with "+strconv.Quote(string(c.request.Private))
		switch c.kind {
		case closeCall:
			stage, verb, done = closeStage, "close", "closed"
		case reopenCall:
			lease, stage, verb, done, with = h.generationAt(c.start), reopenStage, "reopen", "reopened", ""
		}
		rows = append(rows, row{c.start, lease, stage, verb + with})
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
		rows = append(rows, row{c.end, lease, stage, text})
	}
	slices.SortFunc(rows, func(a, b row) int { return a.seq - b.seq })
	return rows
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
