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
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/core/locate"
)

// maxDistinct is how many different warnings a Log keeps, and how many errors.
const maxDistinct = 16

var seed = maphash.MakeSeed()

// An Item is a diagnostic with a hash of its text. A Log compares the hashes, so
// that adding to it under a lock costs the same however long a message is.
type Item struct {
	*hcl.Diagnostic
	text uint64
	path cty.Path
}

// Items prepares diagnostics for a [Log].
func Items(diags ...*hcl.Diagnostic) []Item {
	var items []Item
	for _, d := range diags {
		at, _ := hcl.DiagnosticExtra[locate.Extra](d)
		items = append(items, Item{d, maphash.Comparable(seed, [2]string{d.Summary, d.Detail}), at.Path})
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
	return a.Severity == b.Severity && a.text == b.text && a.path.Equals(b.path) &&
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
	count int
}

// Add counts each item once.
func (l *Log) Add(items []Item) {
	for _, item := range items {
		if item.Severity == hcl.DiagError {
			l.errors.add(item, 1)
		} else {
			l.warnings.add(item, 1)
		}
	}
}

// MadeGood turns the errors so far into warnings.
func (l *Log) MadeGood() {
	for _, e := range l.errors.entries {
		l.warnings.add(e.Item, e.count)
	}
	l.warnings.omitted += l.errors.omitted
	l.errors = list{}
}

func (l *list) add(item Item, count int) {
	for i, e := range l.entries {
		if e.repeats(item) {
			l.entries[i].count += count
			return
		}
	}
	if len(l.entries) == maxDistinct {
		l.omitted += count
		return
	}
	l.entries = append(l.entries, entry{item, count})
}

// A Format has the parts of a report that depend on the kind of call.
type Format struct {
	// MadeGood is the sentence that ends an error which has become a warning.
	MadeGood string
	// Omitted is the summary of the diagnostic that counts those left out.
	Omitted string
	// Extra gives the Extra for count occurrences of a diagnostic that had the
	// given one, which is nil for those left out.
	Extra func(original any, count int) any
}

// Report returns copies of the warnings and then of the errors.
func (l *Log) Report(f Format) hcl.Diagnostics {
	return append(l.warnings.report(f, hcl.DiagWarning), l.errors.report(f, hcl.DiagError)...)
}

func (l *list) report(f Format, severity hcl.DiagnosticSeverity) hcl.Diagnostics {
	var diags hcl.Diagnostics
	for _, e := range l.entries {
		var notes []string
		if e.count > 1 {
			notes = append(notes, fmt.Sprintf("This happened %d times.", e.count))
		}
		if e.Severity == hcl.DiagError && severity != hcl.DiagError {
			notes = append(notes, f.MadeGood)
		}
		d := *e.Diagnostic
		if notes != nil {
			d.Detail = WithNote(d.Detail, strings.Join(notes, " "))
		}
		d.Severity, d.Extra = severity, f.Extra(d.Extra, e.count)
		diags = append(diags, &d)
	}
	if l.omitted > 0 {
		diags = append(diags, &hcl.Diagnostic{
			Severity: severity,
			Summary:  f.Omitted,
			Detail:   fmt.Sprintf("%d more are not shown.", l.omitted),
			Extra:    f.Extra(nil, l.omitted),
		})
	}
	return diags
}

// WithNote adds a paragraph to a diagnostic's Detail.
func WithNote(detail, note string) string {
	return strings.TrimLeft(detail+"\n\n", "\n") + note
}
