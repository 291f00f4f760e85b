// Package fault makes the diagnostics of the core, each of which has an *[Extra].
package fault

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
)

// Extra is the DiagnosticExtra of packages renewal and ephemeral.
type Extra struct {
	// Kind is where the diagnostic came from.
	Kind Kind
	// Final marks an error that another call cannot make good. It is reported
	// at once, and the call is not made again.
	Final bool
	// Path is the attribute of the configuration that is at fault, if any.
	Path cty.Path
	// Count is how many occurrences the diagnostic stands for.
	Count int
	// Wrapped is the Extra that your call gave.
	Wrapped any

	// Addr is the instance, which also begins the diagnostic's Detail. Only the
	// tracker and a provider's Open set it.
	Addr addrs.AbsResourceInstance
	// Detail is the diagnostic's Detail without that address and without the
	// sentence that gives Count, for a runtime that shows those in its own way.
	Detail string
}

// UnwrapDiagnosticExtra returns Wrapped, for hcl.DiagnosticExtra.
func (e *Extra) UnwrapDiagnosticExtra() any {
	if e == nil {
		return nil
	}
	return e.Wrapped
}

// Kind says where a diagnostic came from.
type Kind uint8

// The kinds, which package renewal describes.
const (
	Provider Kind = iota
	Timeout
	Panic
	Cancelled
	Expired
	Misuse
)

// String returns the kind in lower case, as in "timeout".
func (k Kind) String() string {
	if names := [...]string{"provider", "timeout", "panic", "cancelled", "expired", "misuse"}; int(k) < len(names) {
		return names[k]
	}
	return fmt.Sprintf("FaultKind(%d)", uint8(k))
}

// Error returns an error of the core's own.
func Error(kind Kind, summary, detail string) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: detail, Extra: &Extra{Kind: kind, Count: 1, Detail: detail}}
}

// Warning returns a warning of the core's own.
func Warning(kind Kind, summary, detail string) *hcl.Diagnostic {
	d := Error(kind, summary, detail)
	d.Severity = hcl.DiagWarning
	return d
}

// Adopt copies the diagnostics of a Renew, Reopen or Close, which may share them
// between leases, and gives each copy an Extra of its own.
func Adopt(diags hcl.Diagnostics) (own hcl.Diagnostics) {
	for _, d := range diags {
		if d == nil {
			continue
		}
		c, extra := *d, &Extra{Count: 1, Wrapped: d.Extra, Detail: d.Detail}
		if given, _ := hcl.DiagnosticExtra[*Extra](d); given != nil {
			extra.Kind, extra.Final, extra.Path = given.Kind, given.Final, slices.Clone(given.Path)
			if d.Extra == given {
				extra.Wrapped = given.Wrapped
			}
		}
		c.Extra = extra
		own = append(own, &c)
	}
	return own
}

// ExtraOf returns the Extra of a diagnostic that was made or adopted here.
func ExtraOf(d *hcl.Diagnostic) *Extra { return d.Extra.(*Extra) }

// IsFinal reports whether d is an error that ends the retries.
func IsFinal(d *hcl.Diagnostic) bool { return d.Severity == hcl.DiagError && ExtraOf(d).Final }

// StillRenewing is wrapped by the warning that a lease was stopped with a Renew in
// flight. The tracker reports that warning with the close, not with the renewals.
type StillRenewing struct{}
