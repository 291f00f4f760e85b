package ephemeral

import (
	"iter"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/locate"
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

// closeCrash is the wrapped Extra of a Close's panic until that has been redacted.
type closeCrash struct {
	crash   *confine.Crash
	private []byte
}

// describe returns copies of diags that name l and point into its block.
func (s *describer) describe(l *lease, diags hcl.Diagnostics) hcl.Diagnostics {
	if len(diags) == 0 {
		return nil
	}
	return s.name(l.addr(), s.resolve(l, diags))
}

// resolve returns copies of diags with all that takes the lease itself: they point
// into its block, and a panic's message is rid of its secrets.
func (s *describer) resolve(l *lease, diags hcl.Diagnostics) (resolved hcl.Diagnostics) {
	for _, d := range diags {
		c, extra := *d, *fault.ExtraOf(d)
		c.Extra = &extra
		if extra.Kind == FaultPanic {
			s.redactPanic(&c, &extra, l.value)
		}
		if len(extra.Path) > 0 && l.body != nil {
			c.Subject, c.Context = locate.In(l.body, extra.Path), nil
		} else if c.Subject == nil {
			c.Subject = locate.In(l.body, nil)
		}
		resolved = append(resolved, &c)
	}
	return resolved
}

// name puts the address into diagnostics that nobody else has.
func (s *describer) name(addr addrs.AbsResourceInstance, diags hcl.Diagnostics) hcl.Diagnostics {
	for _, d := range diags {
		fault.ExtraOf(d).Addr, d.Detail = addr, s.prefix(addr.String(), d.Detail)
	}
	return diags
}

func (s *describer) prefix(addr, detail string) string {
	if detail == "" {
		return addr
	}
	s.copied += len(detail)
	if s.copied > maxCopied && len(detail) > cutDetail {
		detail = strings.ToValidUTF8(detail[:cutDetail], "") + "..."
	}
	return addr + ": " + detail
}

// redactPanic removes the strings of value and the private data from the message of
// a panic. If Renew panicked, package renewal has already removed the private data.
func (s *describer) redactPanic(d *hcl.Diagnostic, extra *DiagnosticExtra, value cty.Value) {
	var ours closeCrash
	switch wrapped := extra.Wrapped.(type) {
	case closeCrash:
		ours, extra.Wrapped = wrapped, nil
	case *confine.Crash:
		ours.crash, extra.Wrapped = wrapped, nil
	}
	redact := func(text string) string {
		redacted, ok := s.redactor.Redact(text, secrets(ours.private, value))
		switch {
		case ok:
			return redacted
		case ours.crash != nil:
			return strings.Replace(text, ours.crash.Error(), ours.crash.WithoutText().Error(), 1)
		}
		return confine.Withheld
	}
	d.Detail = redact(d.Detail)
	if extra.Count <= 1 {
		extra.Detail = d.Detail
	} else {
		extra.Detail = redact(extra.Detail)
	}
}

// secrets yields the private data and the strings of value. It yields nil for
// every other part of the value, so that the walk counts as work too.
func secrets(private []byte, value cty.Value) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !yield(private) {
			return
		}
		for _, marked := range cty.DeepValues(value) {
			var secret []byte
			if v, _ := marked.Unmark(); v.Type() == cty.String && v.IsKnown() && !v.IsNull() {
				secret = []byte(v.AsString())
			}
			if !yield(secret) {
				return
			}
		}
	}
}
