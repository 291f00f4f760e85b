package ephemeral

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/locate"
	"github.com/tflease/tflease/renewal"
)

// DiagnosticExtra is, as a pointer, the Extra of every diagnostic that the
// tracker returns. Read it with [hcl.DiagnosticExtra].
//
// An Impl may use it too, to make its own diagnostic point at an attribute:
//
//	Extra: &ephemeral.DiagnosticExtra{Path: cty.GetAttrPath("role")}
type DiagnosticExtra struct {
	// Addr is the instance, which also begins the diagnostic's Detail.
	Addr addrs.AbsResourceInstance
	// Kind is where the diagnostic came from. An Impl's own is kept.
	Kind FaultKind
	// Path is the attribute within ConfigBody that the Impl named, if any.
	Path cty.Path
	// Count is how many occurrences the diagnostic stands for.
	Count int
	// Wrapped is the Extra that the Impl gave.
	Wrapped any
	// Detail is the diagnostic's Detail without the address before it, for a
	// runtime that shows the address in its own way.
	Detail string
}

// UnwrapDiagnosticExtra returns Wrapped, for [hcl.DiagnosticExtra].
func (e *DiagnosticExtra) UnwrapDiagnosticExtra() any {
	if e == nil {
		return nil
	}
	return e.Wrapped
}

// FaultKind says where a diagnostic came from.
type FaultKind uint8

// The kinds of fault.
const (
	FaultProvider  = FaultKind(renewal.FaultProvider)  // Renew, Reopen or Close returned it
	FaultTimeout   = FaultKind(renewal.FaultTimeout)   // a call overran
	FaultPanic     = FaultKind(renewal.FaultPanic)     // a call panicked or called runtime.Goexit
	FaultCancelled = FaultKind(renewal.FaultCancelled) // the registration's context was cancelled
	FaultExpired   = FaultKind(renewal.FaultExpired)   // ExpiresAt passed
	FaultMisuse    = FaultExpired + 1                  // the registration was refused
)

// String returns the kind in lower case, as in "timeout".
func (k FaultKind) String() string {
	return nameOf(k, "provider", "timeout", "panic", "cancelled", "expired", "misuse")
}

func nameOf[K ~uint8](k K, names ...string) string {
	if int(k) < len(names) {
		return names[k]
	}
	return fmt.Sprintf("%T(%d)", k, uint8(k))
}

// fault returns an error of the tracker's own, yet to be described.
func fault(kind FaultKind, summary, detail string) *hcl.Diagnostic {
	return &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: detail, Extra: &DiagnosticExtra{Kind: kind, Count: 1}}
}

// caution returns a warning that a call was still running when it was needed no more.
func caution(summary, detail string) *hcl.Diagnostic {
	d := fault(FaultTimeout, summary, detail)
	d.Severity = hcl.DiagWarning
	return d
}

// locate copies an Impl's diagnostics, which it may share between instances,
// and points those with a path at their attribute.
func (inst *instance) locate(diags hcl.Diagnostics) hcl.Diagnostics {
	var located hcl.Diagnostics
	for _, d := range diags {
		if d == nil {
			continue
		}
		c, extra := *d, &DiagnosticExtra{Count: 1, Wrapped: d.Extra}
		if given, _ := hcl.DiagnosticExtra[*DiagnosticExtra](d); given != nil {
			extra.Kind, extra.Path = given.Kind, slices.Clone(given.Path)
		}
		if len(extra.Path) > 0 && inst.body != nil {
			c.Subject, c.Context = locate.In(inst.body, extra.Path), nil
		}
		c.Extra = locate.Extra{Path: extra.Path, Wrapped: extra}
		located = append(located, &c)
	}
	return located
}
