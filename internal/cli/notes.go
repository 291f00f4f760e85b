package cli

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/cli/control"
)

// A detached holder may end with nobody to tell of its errors. It leaves them in a
// note, which clients show until a release has removed it.

// maxHeadlines is how many errors a note has.
const maxHeadlines = 200

// headlines are the summaries and addresses of a session's latest errors. They go to
// disk, so they lack the details, where a provider may quote a secret unknown to tflease.
type headlines struct {
	mu      sync.Mutex
	latest  []control.Problem
	dropped int
}

func (h *headlines) add(diags hcl.Diagnostics) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, d := range diags {
		if d.Severity != hcl.DiagError {
			continue
		}
		p := control.Problem{Summary: d.Summary}
		if extra, ok := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d); ok && extra.Addr != (addrs.AbsResourceInstance{}) {
			p.Detail = "With " + extra.Addr.String() + "."
		}
		h.latest = append(h.latest, p)
	}
	if extra := len(h.latest) - maxHeadlines; extra > 0 {
		h.latest, h.dropped = slices.Clone(h.latest[extra:]), h.dropped+extra
	}
}

func (h *headlines) list() []control.Problem {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Concat(problems(cutShort(h.dropped)), h.latest)
}

// leaveNote is called when the leases have been closed, or left to the guardian.
func (j *job) leaveNote() {
	if verdict := j.verdict(); j.detached.Load() && verdict != nil {
		note := control.Note{Owner: j.owner, Ended: time.Now(), Problems: append(j.headlines.list(), problems(verdict)...)}
		if err := note.Leave(); err != nil {
			j.out.Notice("Could not leave a note of the errors: %v", err) // for a release that is waiting
		}
	}
}

// readNotes returns what the ended holders that opts name had to report. answered is
// the process that has answered for itself, or 0. Beside its answer, they are warnings.
func readNotes(opts Options, answered int, asked time.Time, remove bool) (diags hcl.Diagnostics) {
	_, matches := criterion(opts)
	for _, note := range control.Notes(matches) {
		if note.Owner.PID != answered || note.Ended.Before(asked) { // an earlier holder may have had that ID
			diags = append(diags, failure("A detached holder has ended with errors", fmt.Sprintf(
				"Process %d ended at %s. Its errors follow, and are shown until \"tflease release\".", note.Owner.PID, note.Ended.Format(time.RFC3339)))...)
			diags = append(diags, diagnostics(note.Problems)...)
		}
		if remove {
			note.Remove()
		}
	}
	if answered != 0 {
		return asWarnings(diags)
	}
	return diags
}
