package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// A verdict is how a trial went, or how grave a finding is.
type verdict string

const (
	passed  verdict = "ok"
	skipped verdict = "skipped"
	warning verdict = "warning"
	fault   verdict = "fault"
)

// A finding is one thing that was wrong. Its text holds no known secret.
type finding struct {
	Severity verdict `json:"severity"`
	Kind     string  `json:"kind"`
	Summary  string  `json:"summary"`
	Detail   string  `json:"detail,omitempty"`
}

// A result is what one trial found.
type result struct {
	Trial    string    `json:"trial"`
	Note     string    `json:"note,omitempty"`
	Findings []finding `json:"findings,omitempty"`
	title    string
	skipped  bool
}

func (r *result) note(text string)   { r.Note = text }
func (r *result) skip(reason string) { r.skipped, r.Note = true, reason }

// add records a finding, unless the trial has it already.
func (r *result) add(severity verdict, kind, summary, detail string) {
	if f := (finding{severity, kind, capitalize(summary), detail}); !slices.Contains(r.Findings, f) {
		r.Findings = append(r.Findings, f)
	}
}

func (r *result) count(severity verdict) (n int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

func (r *result) verdict() verdict {
	switch {
	case r.count(fault) > 0:
		return fault
	case r.count(warning) > 0:
		return warning
	case r.skipped:
		return skipped
	}
	return passed
}

// judge records the diagnostics of a call. Its errors are as grave as onError.
func (t *trial) judge(call string, diags hcl.Diagnostics, onError verdict) {
	t.findSecrets(call, diags)
	crash := t.provider.Err()
	for _, d := range diags {
		switch {
		case crash != nil && d.Summary == crash[0].Summary:
			t.findCrash(call)
		case d.Severity == hcl.DiagWarning:
			t.add(warning, "warning", call+" gave a warning", t.describe(d))
		case timedOut(hcl.Diagnostics{d}):
			t.add(onError, "timeout", call+" did not answer in time", t.describe(d))
		default:
			t.add(onError, "error", call+" failed", t.describe(d))
		}
	}
}

func (t *trial) findCrash(call string) {
	if crash := t.provider.Err(); crash != nil && !t.crashed {
		t.crashed = true
		t.findSecrets(call, crash)
		t.add(fault, "crash", "The provider crashed during "+call, t.engine.Scrub(crash[0].Detail))
	}
}

func (t *trial) findSecrets(call string, diags hcl.Diagnostics) {
	for _, d := range diags {
		if t.describe(d) != textOf(d) {
			t.add(fault, "secret", "A secret is in a message from "+call, "It quotes a value or the private data, which Terraform would print.")
		}
	}
}

func (t *trial) describe(d *hcl.Diagnostic) string { return t.engine.Scrub(textOf(d)) }

func textOf(d *hcl.Diagnostic) string {
	if d.Detail == "" {
		return d.Summary
	}
	return d.Summary + ": " + d.Detail
}

func timedOut(diags hcl.Diagnostics) bool {
	return slices.ContainsFunc(diags, func(d *hcl.Diagnostic) bool {
		extra, ok := hcl.DiagnosticExtra[*ephemeral.DiagnosticExtra](d)
		return ok && extra.Kind == ephemeral.FaultTimeout
	})
}

func (t *trial) closeAndVerify(ctx context.Context) {
	t.close(ctx, "Close")
	t.verifyClosed(ctx)
}

// verifyClosed looks for what should have ended with a Close that succeeded.
func (t *trial) verifyClosed(ctx context.Context) {
	if t.closed {
		t.findLeftovers(ctx)
		t.expectDead(ctx, "Close", fault)
	}
}

func (t *trial) expectWorking(ctx context.Context, after string) {
	if status, ran := t.runCommand(ctx); ran && status != 0 {
		t.add(fault, "not_working", "The command failed after "+after, fmt.Sprintf("Its exit status was %d.", status))
	}
}

func (t *trial) expectDead(ctx context.Context, after string, severity verdict) {
	if status, ran := t.runCommand(ctx); ran && status == 0 {
		t.add(severity, "still_works", "The lease still works after "+after, "")
	}
}

func (t *trial) runCommand(ctx context.Context) (status int, ran bool) {
	if t.Command == nil || t.stopped(ctx) {
		return 0, false
	}
	values, diags := t.probe.Values(ctx, t.lease.Value)
	if t.abort(diags) {
		return 0, false
	}
	status, err := t.Command(ctx, values)
	if err != nil && ctx.Err() == nil {
		t.abort(diag.Errorf(nil, "Cannot run the command", "%s.", strings.TrimSuffix(err.Error(), ".")))
	}
	return status, !t.stopped(ctx)
}

func capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
