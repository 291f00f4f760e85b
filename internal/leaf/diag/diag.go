// Package diag builds diagnostics, and suggests the name that a user meant.
package diag

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
)

// MaxPlaces is how many places Cap keeps the errors of, and the warnings.
const MaxPlaces = 50

// Errorf makes one error about a place in the source, which may be nil.
func Errorf(subject *hcl.Range, summary, format string, args ...any) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: subject}}
}

// Warningf is like Errorf for a warning.
func Warningf(subject *hcl.Range, summary, format string, args ...any) hcl.Diagnostics {
	diags := Errorf(subject, summary, format, args...)
	diags[0].Severity = hcl.DiagWarning
	return diags
}

// Cap keeps the first of diags, and says if it leaves any out. It counts places,
// so that the instances of one block cannot crowd out the other blocks.
func Cap(diags hcl.Diagnostics) hcl.Diagnostics {
	var kept hcl.Diagnostics
	errors, warnings := map[hcl.Range]bool{}, map[hcl.Range]bool{}
	for _, d := range diags {
		places := warnings
		if d.Severity == hcl.DiagError {
			places = errors
		}
		if d.Subject != nil && !places[*d.Subject] {
			if len(places) == MaxPlaces {
				continue
			}
			places[*d.Subject] = true
		}
		kept = append(kept, d)
	}
	if len(kept) < len(diags) {
		kept = append(kept, Warningf(nil, "Too many problems", "Only the first %d errors and %[1]d warnings are shown.", MaxPlaces)...)
	}
	return kept
}
