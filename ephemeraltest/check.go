package ephemeraltest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// Check judges the history of a finished run. Call it once the tracker's Close
// has returned, with all the diagnostics that RegisterInstance, CloseInstances
// and Close gave; others among them are ignored. It checks the rules that hold
// under any options:
//
//   - Every lease got exactly one Close call, and no Renew after it.
//   - No Renew came before its RenewAt, unasked for, or during another.
//   - Renew and Close got the latest private data.
//   - Nothing that a Renew returned before the Close call was lost, nor
//     anything from a Close that took no time, and nothing was doubled.
//   - No diagnostic shows a lease's value or private data.
//
// It returns nil, or an error that gives the first breach of each lease with
// the lease's timeline around it. It changes nothing and may be called again.
func (r *Recorder) Check(diags hcl.Diagnostics) error {
	r.mu.Lock()
	defer r.mu.Unlock()

	reported := map[said]int{}
	var errs []error
	for _, d := range diags {
		if d == nil {
			continue
		}
		extra, ok := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d)
		if !ok {
			continue
		}
		if extra.Kind == ephemeral.FaultProvider {
			reported[said{extra.Addr, d.Summary}] += max(extra.Count, 1)
		}
		if text := d.Summary + "\n" + d.Detail; strings.Contains(text, secretValue) || showsPrivate(text) {
			errs = append(errs, fmt.Errorf("%s: the diagnostic %q shows its value or private data", extra.Addr, d.Summary))
		}
	}
	counts := r.countSaid()
	for _, h := range r.leases {
		b := h.checkCalls()
		if b == nil {
			b = h.checkReported(counts, reported)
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

func showsPrivate(text string) bool {
	return slices.ContainsFunc(strings.Split(text, privatePrefix)[1:], func(rest string) bool {
		return rest != "" && '0' <= rest[0] && rest[0] <= '9'
	})
}

// A breach is a broken rule, and the moment of the lease's life that shows it.
type breach struct {
	at   moment
	text string
}

func (h *history) checkCalls() *breach {
	opening := h.opening()
	var (
		closed, last *call
		due, private = opening.RenewAt, opening.Private
	)
	for _, c := range h.calls {
		// Of a Renew that ends at the very time of the Close, the tracker may not have heard.
		heard := private
		if last != nil && last.outcome == Succeed && last.endedBefore(c) {
			due = last.next.RenewAt
			if last.next.Private != nil {
				private = last.next.Private
			}
			if !c.closes || last.end.time.Before(c.start.time) {
				heard = private
			}
		}

		var text string
		switch {
		case c.closes && closed != nil:
			text = "closed twice"
		case closed != nil && c.cancelled && c.start.time.Equal(closed.start.time):
			// The Renew was under way and got no grace, and the scheduler let Close pass it.
			continue
		case closed != nil:
			text = "renewed after its close"
		case !bytes.Equal(c.request.Private, private) && !bytes.Equal(c.request.Private, heard):
			text = fmt.Sprintf("given the private data %q, and the latest is %q", c.request.Private, private)
		case c.closes:
			closed = c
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
	if closed == nil {
		return &breach{moment{seq: h.recorder.seq + 1}, "never closed"}
	}
	return nil
}

// said identifies the diagnostics that the tracker may fold into one.
type said struct {
	addr    addrs.AbsResourceInstance
	summary string
}

// A count says how often something is to be reported.
type count struct{ least, most int }

// distinctCap is how many distinct diagnostics of a lease the tracker keeps at
// the least, before it only counts them.
const distinctCap = 16

func (r *Recorder) countSaid() map[said]count {
	counts := map[said]count{}
	for _, h := range r.leases {
		var closed *call
		var distinct []string
		for _, c := range h.calls {
			if c.closes {
				closed = c
			}
			for _, d := range c.diags {
				if len(distinct) < distinctCap && !slices.Contains(distinct, d.Summary) {
					distinct = append(distinct, d.Summary)
				}
			}
		}
		for _, c := range h.calls {
			// Other calls may have been abandoned, which only the options could tell.
			owed := closed != nil && c.outcome != interrupted && len(distinct) < distinctCap &&
				(c.end.time.Before(closed.start.time) || c == closed && c.end.time.Equal(c.start.time))
			for _, d := range c.diags {
				n := counts[said{h.addr, d.Summary}]
				if n.most++; owed {
					n.least++
				}
				counts[said{h.addr, d.Summary}] = n
			}
		}
	}
	return counts
}

func (h *history) checkReported(counts map[said]count, reported map[said]int) *breach {
	for _, c := range h.calls {
		for _, d := range c.diags {
			k := said{h.addr, d.Summary}
			switch n, got := counts[k], reported[k]; {
			case got < n.least:
				return &breach{c.end, fmt.Sprintf("the diagnostic %q is lost (returned %d, reported %d)", d.Summary, n.least, got)}
			case got > n.most:
				return &breach{c.end, fmt.Sprintf("the diagnostic %q is doubled (returned %d, reported %d)", d.Summary, n.most, got)}
			}
		}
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
	return fmt.Errorf("%s: %s\n%s", h.addr, b.text, strings.TrimSuffix(text.String(), "\n"))
}
