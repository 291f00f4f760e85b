package ephemeral

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/locate"
	"github.com/tflease/tflease/renewal"
)

// Putting the address before a Detail copies it. Once a describer has copied
// maxCopied bytes, it cuts each further Detail to cutDetail.
const (
	maxCopied = 64 << 20
	cutDetail = 1 << 10
)

// A describer turns the tracker's records of diagnostics into what callers and
// the observer get. Its work on messages and secrets is capped, however many
// instances it describes. The zero value is ready to use.
type describer struct {
	redactor confine.Redactor
	copied   int
}

// closeCrash is the Extra of a Close's panic until that has been redacted.
type closeCrash struct {
	crash   *confine.Crash
	private []byte
}

// counted is the [tally.Format.Extra] for diagnostics that are yet to be described.
func counted(original any, count int) any {
	return &renewal.DiagnosticExtra{Count: count, Wrapped: original}
}

// describe returns copies of diags that name inst and point into its block.
func (s *describer) describe(inst *instance, diags hcl.Diagnostics) hcl.Diagnostics {
	if len(diags) == 0 {
		return nil
	}
	addr := inst.addr()
	described := make(hcl.Diagnostics, len(diags))
	for i, d := range diags {
		extra := extraOf(d)
		extra.Addr, extra.Detail = addr, d.Detail
		if extra.Kind == FaultPanic {
			extra.Detail = s.redact(d, inst.value)
		}
		c := *d
		c.Detail, c.Extra = s.prefix(addr.String(), extra.Detail), &extra
		if c.Subject == nil {
			c.Subject = locate.In(inst.body, nil)
		}
		described[i] = &c
	}
	return described
}

// extraOf merges the layers of Extra that a diagnostic has gathered.
func extraOf(d *hcl.Diagnostic) (extra DiagnosticExtra) {
	if own, ok := hcl.DiagnosticExtra[*DiagnosticExtra](d); ok {
		extra = *own
	} else if _, crashed := hcl.DiagnosticExtra[closeCrash](d); crashed {
		extra = DiagnosticExtra{Kind: FaultPanic, Count: 1}
	}
	if outer, ok := d.Extra.(*renewal.DiagnosticExtra); ok {
		extra.Count = outer.Count
		if outer.Kind != renewal.FaultProvider {
			extra.Kind = FaultKind(outer.Kind)
		}
	}
	return extra
}

func (s *describer) prefix(addr, detail string) string {
	if detail == "" {
		return addr
	}
	if s.copied += len(detail); s.copied > maxCopied && len(detail) > cutDetail {
		detail = strings.ToValidUTF8(detail[:cutDetail], "") + "..."
	}
	return addr + ": " + detail
}

// redact returns the Detail of a panic without the strings of value, and without
// the private data, which package renewal has already removed if Renew panicked.
func (s *describer) redact(d *hcl.Diagnostic, value cty.Value) string {
	closing, _ := hcl.DiagnosticExtra[closeCrash](d)
	crash, ours := hcl.DiagnosticExtra[*confine.Crash](d)
	if closing.crash != nil {
		crash, ours = closing.crash, true
	}
	text, ok := s.redactor.Redact(d.Detail, func(yield func([]byte) bool) {
		if !yield(closing.private) {
			return
		}
		// Every part of the value is yielded, so that the walk counts as work too.
		for _, v := range cty.DeepValues(value) {
			var secret []byte
			if v, _ = v.Unmark(); v.Type() == cty.String && v.IsKnown() && !v.IsNull() {
				secret = []byte(v.AsString())
			}
			if !yield(secret) {
				return
			}
		}
	})
	switch {
	case ok:
		return text
	case ours:
		return strings.Replace(d.Detail, crash.Error(), crash.WithoutText().Error(), 1)
	}
	return confine.Withheld
}
