package ephemeral

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/confine"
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
	FaultProvider  = FaultKind(renewal.FaultProvider)  // Renew or Close returned it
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

// outcome turns the end of a Close call into diagnostics.
func (c *closing) outcome(err error) hcl.Diagnostics {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*closer.Error[*resource]](err); ok {
		err = failure.Err
	}
	if diags, ok := errors.AsType[hcl.Diagnostics](err); ok {
		return diags
	}
	const consequence = ". The lease may still be open."
	if errors.Is(err, closer.ErrPanic) {
		return hcl.Diagnostics{fault(FaultPanic, "Close crashed", confine.Redact(err.Error(), string(c.private))+consequence)}
	}
	return hcl.Diagnostics{fault(FaultTimeout, "Close timed out", err.Error()+consequence)}
}

// describe returns copies of diags that name inst and point into its block.
func (inst *instance) describe(diags hcl.Diagnostics) hcl.Diagnostics {
	if len(diags) == 0 {
		return nil
	}
	addr := inst.addr()
	described := make(hcl.Diagnostics, len(diags))
	for i, d := range diags {
		c, extra := *d, DiagnosticExtra{}
		if own, ok := hcl.DiagnosticExtra[*DiagnosticExtra](d); ok {
			extra = *own
		}
		if renewed, ok := d.Extra.(*renewal.DiagnosticExtra); ok {
			extra.Count = renewed.Count
			if renewed.Kind != renewal.FaultProvider {
				extra.Kind = FaultKind(renewed.Kind)
			}
		}
		if extra.Kind == FaultPanic {
			c.Detail = redactValue(c.Detail, inst.value)
		}
		extra.Detail = c.Detail
		if c.Detail == "" {
			c.Detail = addr.String()
		} else {
			c.Detail = addr.String() + ": " + c.Detail
		}
		if c.Subject == nil {
			c.Subject = locate.In(inst.body, nil)
		}
		extra.Addr, c.Extra = addr, &extra
		described[i] = &c
	}
	return described
}

// redactValue removes the strings of a value from a panic's message.
func redactValue(text string, value cty.Value) string {
	var secrets []string
	for _, v := range cty.DeepValues(value) {
		if v, _ = v.Unmark(); v.Type() == cty.String && v.IsKnown() && !v.IsNull() {
			secrets = append(secrets, v.AsString())
		}
	}
	return confine.Redact(text, secrets...)
}
