package sim

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
)

// A key stands for diagnostics that say the same. The tracker's own are told
// apart by kind alone, so that their wording is free to change.
type key struct {
	kind    ephemeral.FaultKind
	summary string // of the Impl's, and of those below
}

// These two are documented by their summaries.
var (
	stillRenewing = key{ephemeral.FaultTimeout, "Renewal still running at close"}
	pastRenewal   = key{ephemeral.FaultProvider, "Renewal time in the past"}
)

// A grade says what severity a diagnostic is to have.
type grade int

const (
	asWarning grade = iota
	asError
	asFailure // an error, unless a later success makes it a warning
)

type entry struct {
	key
	grade       grade
	least, most int // how often
}

// A report lists the diagnostics that a lease is to end with (N5).
type report []entry

func (r *report) add(k key, g grade)   { *r = append(*r, entry{k, g, 1, 1}) }
func (r *report) allow(k key, g grade) { *r = append(*r, entry{k, g, 0, 1}) }

// addCall adds what c said, its errors with the grade g. The error of an
// interrupted call may be left out: it follows from a fault that is told already.
func (r *report) addCall(c *call, g grade) {
	if !c.returned {
		r.add(key{kind: ephemeral.FaultPanic}, g)
	}
	for _, d := range c.diags {
		if k := (key{ephemeral.FaultProvider, d.Summary}); d.Severity == hcl.DiagWarning {
			r.add(k, asWarning)
		} else if c.interrupted {
			r.allow(k, g)
		} else {
			r.add(k, g)
		}
	}
}

// allowCall lets what c said appear or not.
func (r *report) allowCall(c *call) {
	first := len(*r)
	r.addCall(c, asFailure)
	for i := first; i < len(*r); i++ {
		(*r)[i].least = 0
	}
}

func (r report) makeGood() {
	for i := range r {
		if r[i].grade == asFailure {
			r[i].grade = asWarning
		}
	}
}

// check compares r with those of diags that point at l.
func (r report) check(l *lease, diags hcl.Diagnostics) *Breach {
	type tally struct {
		key
		all, errors struct{ got, least, most int }
	}
	var tallies []*tally
	find := func(k key) *tally {
		i := slices.IndexFunc(tallies, func(t *tally) bool { return t.key == k })
		if i < 0 {
			i, tallies = len(tallies), append(tallies, &tally{key: k})
		}
		return tallies[i]
	}
	for _, e := range r {
		t := find(e.key)
		t.all.least += e.least
		t.all.most += e.most
		if e.grade != asWarning {
			t.errors.most += e.most
			t.errors.least += e.least
		}
	}
	for _, d := range diags {
		extra, _ := d.Extra.(*ephemeral.DiagnosticExtra)
		if extra == nil || d.Subject.Filename != l.name {
			continue
		}
		k := key{kind: extra.Kind}
		if k.kind == ephemeral.FaultProvider || d.Summary == stillRenewing.summary {
			k.summary = d.Summary
		}
		t := find(k)
		t.all.got += max(extra.Count, 1)
		if d.Severity == hcl.DiagError {
			t.errors.got += max(extra.Count, 1)
		}
	}
	for _, t := range tallies {
		if n := t.all; n.got < n.least || n.got > n.most {
			return breach("N5", "%v %q is reported %d times, not %d to %d", t.kind, t.summary, n.got, n.least, n.most)
		}
		if n := t.errors; n.got < n.least || n.got > n.most {
			return breach("D4", "%v %q is an error %d times, not %d to %d", t.kind, t.summary, n.got, n.least, n.most)
		}
	}
	return nil
}
