package ephemeraltest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// Check judges a finished run as the scripted server saw it. Call it once the
// tracker's Close has returned, with all the diagnostics that the runtime shows;
// others among them are ignored. It fails if
//
//   - a lease is still alive, of any generation;
//   - one lapsed, or missed its renewal, before it was replaced or closed;
//   - one was closed before a lease whose [Script.DependsOn] names it;
//   - [Recorder.Shutdown] overran the bound;
//   - a call came early, unasked for, during another, after a Close that
//     succeeded, or with stale private data and no warning;
//   - a diagnostic was lost or doubled, or shows a value or private data.
//
// The runtime is blamed only for what the scripts left possible to a tracker
// with no option. A lease whose Close fails for ever is no breach if an error
// says so. One that a cap on retries has left alive is a breach.
//
// A diagnostic that lost its Extra in a runtime's conversion is recognised by
// its Summary, and by the address and the count in its Detail where they remain.
//
// Check returns nil, or an error that gives the first breach of each lease with
// the lease's timeline around it. If the tracker is on another clock, it says
// only that. It changes nothing and may be called again.
func (r *Recorder) Check(diags hcl.Diagnostics) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaitCallsLocked()
	if r.clockErr != nil {
		return r.clockErr
	}

	var errs []error
	if r.overrun {
		errs = append(errs, fmt.Errorf("the shutdown that began at %s overran its bound of %v", r.offset(r.shutdown), r.bound()))
	}
	now, order, ledger := moment{r.clock.Now(), r.seq + 1}, r.newOrder(), r.newLedger()
	errs = append(errs, ledger.enter(diags)...)
	for _, h := range r.leases {
		b := cmp.Or(h.checkCalls(), h.checkReopens(), h.checkEnd(now, ledger.hasError(h)), h.checkLapse(), order.check(h), ledger.check(h))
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
	at   moment // with no seq if the breach is that nothing happened
	text string
}

// explain returns b with the rows of the lease's timeline around it.
func (h *history) explain(b *breach) error {
	const around = 5
	rows := h.rows()
	at := slices.IndexFunc(rows, func(w row) bool { return w.seq == b.at.seq || w.time.After(b.at.time) })
	if at < 0 {
		at = len(rows)
	}
	var text strings.Builder
	for _, w := range rows[max(at-around, 0):min(at+around+1, len(rows))] {
		if w.seq == b.at.seq {
			text.WriteString(">")
		} else {
			text.WriteString(" ")
		}
		h.recorder.writeRow(&text, w)
	}
	return fmt.Errorf("%s: %s\n%s", h.name(), b.text, strings.TrimSuffix(text.String(), "\n"))
}
