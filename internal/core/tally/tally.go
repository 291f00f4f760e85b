// Package tally collects the diagnostics of calls that are made again and again,
// in bounded memory: repeats are counted, and so is everything past a limit.
package tally

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/fault"
)

// maxDistinct is how many different warnings a Log keeps, and how many errors.
const maxDistinct = 16

var seed = maphash.MakeSeed()

// An Item is a diagnostic with a hash of its text. A Log compares the hashes, so
// that adding to it under a lock costs the same however long a message is.
type Item struct {
	*hcl.Diagnostic
	count int // how many occurrences it stands for
	text  uint64
}

// Items prepares diagnostics from package fault for a [Log]. One that was folded
// before keeps its count.
func Items(diags ...*hcl.Diagnostic) []Item {
	var items []Item
	for _, d := range diags {
		items = append(items, Item{d, fault.ExtraOf(d).Count, maphash.Comparable(seed, [2]string{d.Summary, d.Detail})})
	}
	return items
}

// Diagnostics is the reverse of [Items].
func Diagnostics(items []Item) hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, item := range items {
		diags = append(diags, item.Diagnostic)
	}
	return diags
}

func (a Item) repeats(b Item) bool {
	return a.Severity == b.Severity && a.text == b.text && fault.ExtraOf(a.Diagnostic).Path.Equals(fault.ExtraOf(b.Diagnostic).Path) &&
		(a.Subject == b.Subject || a.Subject != nil && b.Subject != nil && *a.Subject == *b.Subject)
}

// WithoutEchoes edits the errors of a call that was cancelled with the given
// cause, which has been reported already. An error that only repeats the
// cancellation is removed. One that ends in it may say more, and becomes a
// warning. Diagnostics carry no error chain, so only their text can tell.
func WithoutEchoes(items []Item, cause error) []Item {
	return slices.DeleteFunc(items, func(d Item) bool {
		if d.Severity != hcl.DiagError {
			return false
		}
		text := strings.TrimSuffix(cmp.Or(d.Detail, d.Summary), ".")
		for _, err := range []error{context.Canceled, cmp.Or(cause, context.Canceled)} {
			if text == err.Error() {
				return true
			}
			if strings.HasSuffix(text, " "+err.Error()) {
				d.Severity = hcl.DiagWarning
			}
		}
		return false
	})
}

// A Log counts diagnostics. Errors are kept apart, so that months of warnings
// cannot crowd them out. The zero value is empty.
type Log struct{ warnings, errors list }

type list struct {
	entries []entry
	omitted int
}

type entry struct {
	Item
	excuse string // why an error is only a warning
}

// Add counts the items.
func (l *Log) Add(items []Item) {
	for _, item := range items {
		if item.Severity == hcl.DiagError {
			l.errors.add(entry{Item: item})
		} else {
			l.warnings.add(entry{Item: item})
		}
	}
}

// Excuse turns the errors so far into warnings that end in the given sentence.
func (l *Log) Excuse(sentence string) {
	for _, e := range l.errors.entries {
		e.excuse = sentence
		l.warnings.add(e)
	}
	l.warnings.omitted += l.errors.omitted
	l.errors = list{}
}

func (l *list) add(added entry) {
	for i, e := range l.entries {
		if e.repeats(added.Item) {
			l.entries[i].count += added.count
			l.entries[i].excuse = added.excuse
			return
		}
	}
	if len(l.entries) == maxDistinct {
		l.omitted += added.count
		return
	}
	l.entries = append(l.entries, added)
}

// Report returns copies of the warnings and then of the errors. omitted is the
// summary of the diagnostic that counts those left out.
func (l *Log) Report(omitted string) hcl.Diagnostics {
	return append(l.warnings.report(omitted, hcl.DiagWarning), l.errors.report(omitted, hcl.DiagError)...)
}

func (l *list) report(omitted string, severity hcl.DiagnosticSeverity) hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, e := range l.entries {
		var repeats string
		if e.count > 1 {
			repeats = fmt.Sprintf("This happened %d times.", e.count)
		}
		d, extra := *e.Diagnostic, *fault.ExtraOf(e.Diagnostic) // copies, since events share the originals
		extra.Count, extra.Detail = e.count, WithNote(d.Detail, e.excuse)
		d.Severity, d.Extra = severity, &extra
		d.Detail = WithNote(d.Detail, strings.TrimSpace(repeats+" "+e.excuse))
		diags = append(diags, &d)
	}
	if l.omitted > 0 {
		detail := fmt.Sprintf("%d more are not shown.", l.omitted)
		diags = append(diags, &hcl.Diagnostic{Severity: severity, Summary: omitted, Detail: detail, Extra: &fault.Extra{Count: l.omitted, Detail: detail}})
	}
	return diags
}

// WithNote adds a paragraph to a diagnostic's Detail, unless note is empty.
func WithNote(detail, note string) string {
	if note == "" {
		return detail
	}
	return strings.TrimLeft(detail+"\n\n", "\n") + note
}
