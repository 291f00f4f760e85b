package ephemeraltest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// Check judges the history of a finished run. Call it once the tracker's Close
// has returned, with all the diagnostics that the tracker gave; others among
// them are ignored. It checks the rules that hold under any options:
//
//   - Every lease, of every generation, got exactly one Close call, and no Renew
//     after it. With [Recorder.AllowCloseRetries], a Close that failed or timed
//     out may be followed by another.
//   - No Renew came before its RenewAt, unasked for, or during another.
//   - Renew and Close got the latest private data. If that came from a Renew
//     that outlasted the start of Close, a warning says so.
//   - No Reopen came during another, or after the last generation's Close.
//   - Nothing that a Renew or Reopen returned before the Close call was lost, nor
//     anything from a Close that took no time, and nothing was doubled.
//   - No diagnostic shows a lease's value or private data.
//
// A diagnostic that lost its Extra in a runtime's conversion is recognised by
// its Summary, and by the address and the count in its Detail where they remain.
//
// Check returns nil, or an error that gives the first breach of each lease with
// the lease's timeline around it. It changes nothing and may be called again.
func (r *Recorder) Check(diags hcl.Diagnostics) error {
	r.mu.Lock()
	defer r.mu.Unlock()

	ledger := r.newLedger()
	errs := ledger.enter(diags)
	for _, h := range r.leases {
		b := h.checkCalls()
		if b == nil {
			b = h.checkReopens()
		}
		if b == nil {
			b = ledger.check(h)
		}
		if b != nil {
			errs = append(errs, h.explain(b))
		}
	}
	const most = 10
	if len(errs) > most {
		errs = append(errs[:most], fmt.Errorf("and %d more breaches", len(errs)-most))
	}
	return errors.Join(errs...)
}

// A breach is a broken rule, and the moment of the lease's life that shows it.
type breach struct {
	at   moment
	text string
}

// checkCalls judges the Renew and Close calls of one generation.
func (h *history) checkCalls() *breach {
	opening := h.opening()
	var (
		firstClose, lastClose, last *call
		due, private                = opening.RenewAt, opening.Private
	)
	for _, c := range h.calls {
		if c.kind == reopenCall {
			continue
		}
		closes := c.kind == closeCall
		// The tracker may not have heard of a Renew that ends at the very time of the Close.
		heard := private
		if last != nil && last.outcome == Succeed && last.endedBefore(c) {
			due = last.next.RenewAt
			if last.next.Private != nil {
				private = last.next.Private
			}
			if !closes || last.end.time.Before(c.start.time) {
				heard = private
			}
		}

		var text string
		switch {
		case closes && lastClose != nil:
			if text = h.objectToRetry(lastClose, c); text == "" {
				lastClose = c
				continue
			}
		case firstClose != nil && c.cancelled && c.start.time.Equal(firstClose.start.time):
			// The Renew was under way and got no grace, and the scheduler let Close pass it.
			continue
		case firstClose != nil:
			text = "renewed after its close"
		case !bytes.Equal(c.request.Private, private) && !bytes.Equal(c.request.Private, heard):
			text = fmt.Sprintf("given the private data %q, and the latest is %q", c.request.Private, private)
		case closes:
			firstClose, lastClose = c, c
			continue
		case last != nil && !last.endedBefore(c):
			text = "renewed while its last renewal is still running"
		case due.IsZero():
			text = "renewed although it asked for no renewal"
		case c.start.time.Round(0).Before(due) && (last == nil || last.outcome == Succeed):
			text = "renewed before it is due at " + h.recorder.offset(due)
		default:
			last = c
			continue
		}
		return &breach{c.start, text}
	}
	if firstClose == nil {
		return &breach{moment{seq: h.recorder.seq + 1}, "never closed"}
	}
	return nil
}

// objectToRetry says why a Close may not follow the one before, if it may not.
func (h *history) objectToRetry(before, c *call) string {
	timedOut := before.timedOut()
	switch {
	case !h.recorder.closeRetries:
		return "closed twice"
	case !timedOut && !before.endedBefore(c):
		return "closed again while its last Close is still running"
	case !timedOut && before.outcome == Succeed:
		return "closed again after a Close that succeeded"
	case !timedOut && (before.outcome == Panic || before.outcome == Goexit):
		return "closed again after a Close that crashed"
	case !bytes.Equal(c.request.Private, before.request.Private) && !h.rotatedTo(c.request.Private):
		return fmt.Sprintf("closed again with the private data %q in place of %q", c.request.Private, before.request.Private)
	}
	return ""
}

// rotatedTo reports whether the last Renew returned this private data.
func (h *history) rotatedTo(private []byte) bool {
	last := h.lastRenew()
	return last != nil && last.next.Private != nil && bytes.Equal(last.next.Private, private)
}

func (h *history) lastRenew() *call {
	for _, c := range slices.Backward(h.calls) {
		if c.kind == renewCall {
			return c
		}
	}
	return nil
}

func (h *history) firstClose() *call {
	for _, c := range h.calls {
		if c.kind == closeCall {
			return c
		}
	}
	return nil
}

// generationAt returns the last generation that had been opened by the given moment.
func (h *history) generationAt(at moment) *history {
	n, _ := slices.BinarySearchFunc(h.successors, at.seq, func(s *history, seq int) int { return s.openedSeq - seq })
	if n == 0 {
		return h
	}
	return h.successors[n-1]
}

// checkReopens judges the Reopen calls, which are all in the first generation's history.
func (h *history) checkReopens() *breach {
	var last *call
	for _, c := range h.calls {
		if c.kind != reopenCall {
			continue
		}
		if last != nil && !last.endedBefore(c) {
			return &breach{c.start, "reopened while its last Reopen is still running"}
		}
		// A successor that had expired on arrival is closed, and takes nobody's place.
		current := h.generationAt(c.start)
		closed, expires := current.firstClose(), current.opening().ExpiresAt
		stillborn := current != h && !expires.IsZero() && !expires.After(current.instance.opened)
		if closed != nil && closed.start.time.Before(c.start.time) && !stillborn {
			return &breach{c.start, "reopened after its close"}
		}
		last = c
	}
	return nil
}

// explain returns b with the lines of the lease's timeline around it.
func (h *history) explain(b *breach) error {
	const around = 5
	lines := h.appendLines(nil)
	at := slices.IndexFunc(lines, func(l line) bool { return l.seq == b.at.seq })
	if at < 0 {
		at = len(lines)
	}
	var text strings.Builder
	for i := max(at-around, 0); i < min(at+around+1, len(lines)); i++ {
		if i == at {
			text.WriteString(">")
		} else {
			text.WriteString(" ")
		}
		h.recorder.writeLine(&text, lines[i])
	}
	return fmt.Errorf("%s: %s\n%s", h.name(), b.text, strings.TrimSuffix(text.String(), "\n"))
}
