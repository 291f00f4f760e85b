package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/renewal"
)

// A history is all that could be seen of a run from outside the tracker.
type history struct {
	options  Options
	leases   []*lease
	closings []*closing
	reads    []read
	events   []event
	jumps    []jump
	waves    []*wave
	timers   int  // the tracker's, still running once every close had returned
	stuck    bool // a close outlasted its bound on a clock that stood still
}

// A lease is one call of RegisterInstance, or one successor, and all that came of it.
type lease struct {
	name     string // also the file name in its ConfigBody
	addr     addrs.AbsResourceInstance
	op       Op
	value    cty.Value
	opening  renewal.Request
	register span
	diags    hcl.Diagnostics // from RegisterInstance
	cancel   instant         // of its context

	renews, closes []*call

	reopens []*call // of a first generation: those of its successors too
	origin  *call   // of a successor: the Reopen that returned it
}

// A wave is one that NextWave returned.
type wave struct {
	stamp
	replaced []addrs.AbsResourceInstance
	release  *closing // nil unless it was released
}

func (l *lease) hasImpl() bool   { return l.op.Twist != placeholder && l.op.Twist != renewingPlaceholder }
func (l *lease) backend() string { return cmp.Or(l.op.Script.Backend.Name, "default") }
func (l *lease) accepted() bool  { return !l.diags.HasErrors() }

// names reports whether l depends directly on the resource of input.
func (l *lease) names(input *lease) bool {
	return slices.Contains(l.op.DependsOn, input.addr.ConfigResource())
}

// A call is one call of an Impl's Renew or Close, or of Reopen.
type call struct {
	span
	lease   *lease
	request renewal.Request // of a Close, only Private
	closing *closing        // whose context values it got
	ctx     context.Context
	ctxDone instant // when its context ended, if before the call did

	returned    bool // as opposed to a panic or Goexit
	interrupted bool // it gave up because its context ended
	next        renewal.Request
	diags       []hcl.Diagnostic
}

// cutOff returns when c's context ended, if that was no later than c did. A timeout
// in the instant of the return may reach the context only afterwards.
func (c *call) cutOff() instant {
	if errors.Is(context.Cause(c.ctx), context.DeadlineExceeded) {
		return min(c.ctxDone, c.end.at)
	}
	return c.ctxDone
}

func (c *call) succeeded() bool {
	return c.returned && !slices.ContainsFunc(c.diags, func(d hcl.Diagnostic) bool { return d.Severity == hcl.DiagError })
}

// final reports whether c failed, and marked that as final.
func (c *call) final() bool {
	return slices.ContainsFunc(c.diags, func(d hcl.Diagnostic) bool {
		return d.Severity == hcl.DiagError && extraOf(&d).Final
	})
}

// A closing is one call of the tracker's Close or CloseInstances, or of a wave's Release.
type closing struct {
	span
	all      bool  // Close
	wave     *wave // Release
	resource addrs.ConfigResource
	from     caller
	diags    hcl.Diagnostics
}

func (c *closing) matches(l *lease) bool { return c.all || c.resource == l.addr.ConfigResource() }

func (c *closing) String() string {
	name := "Close"
	if c.wave != nil {
		name = "Release of the wave of " + c.wave.at.String()
	} else if !c.all {
		name = "CloseInstances of " + c.resource.String()
	}
	switch {
	case c.from.observer:
		name += " from the observer"
	case c.from.call != nil:
		name += " from " + c.from.call.lease.name
	}
	return name
}

// A caller is the user code that called the tracker. The zero one is the runtime.
type caller struct {
	call     *call
	observer bool
}

// within reports whether c came with a context that stems from the given call's.
func (c *closing) within(outer *call) bool {
	return c != nil && c.from.call != nil && (c.from.call == outer || c.from.call.closing.within(outer))
}

// withinObserver reports whether c came with a context that stems from the observer's.
func (c *closing) withinObserver() bool {
	return c != nil && (c.from.observer || c.from.call != nil && c.from.call.closing.withinObserver())
}

type read struct {
	span
	addr  addrs.AbsResourceInstance
	value cty.Value
	live  bool
}

func (r read) String() string {
	value := "unknown"
	if v, _ := r.value.Unmark(); v.IsKnown() {
		value = v.GoString()
	}
	return fmt.Sprintf("a read of %s at %v gives %s, %t", r.addr, r.begin.at, value, r.live)
}

// An event is one that reached the observer.
type event struct {
	stamp
	ephemeral.Event
}

type jump struct {
	stamp
	total time.Duration // of this jump and those before
}

// String returns the timeline, without the reads.
func (h *history) String() string {
	type line struct {
		stamp
		text string
	}
	var lines []line
	add := func(s stamp, format string, args ...any) {
		if s != notYet {
			lines = append(lines, line{s, fmt.Sprintf(format, args...)})
		}
	}
	for _, l := range h.leases {
		verb := "register"
		if l.origin != nil {
			verb = "successor"
		}
		add(l.register.begin, "%s %s at %s %s %s", verb, l.name, l.addr, describeRequest(l.opening), l.op.Twist)
		for _, c := range l.reopens {
			add(c.begin, "  %s Reopen", l.addr)
			add(c.end, "  %s Reopen %s", l.addr, c.result())
		}
		if len(l.diags) > 0 {
			add(l.register.end, "register %s returns%s", l.name, describeDiags(l.diags))
		}
		if l.cancel != never && l.origin == nil {
			add(stamp{at: l.cancel}, "cancel %s", l.name)
		}
		for _, c := range l.renews {
			add(c.begin, "  %s Renew %s", l.name, describeRequest(c.request))
			add(c.end, "  %s Renew %s", l.name, c.result())
		}
		for _, c := range l.closes {
			add(c.begin, "  %s Close %s", l.name, describeRequest(c.request))
			add(c.end, "  %s Close %s", l.name, c.result())
		}
	}
	for _, c := range h.closings {
		add(c.begin, "%v", c)
		add(c.end, "%v returns%s", c, describeDiags(c.diags))
	}
	for _, w := range h.waves {
		add(w.stamp, "wave %v", w.replaced)
	}
	for _, e := range h.events {
		add(e.stamp, "    observer: %s %v", e.Addr, e.Kind)
	}
	for _, j := range h.jumps {
		add(j.stamp, "the wall clock jumps to %v", j.at.time()+j.total)
	}
	slices.SortFunc(lines, func(a, b line) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.seq, b.seq)) })
	var b strings.Builder
	for _, l := range lines {
		fmt.Fprintf(&b, "%18v  %s\n", l.at, l.text)
	}
	return b.String()
}

func (c *call) result() string {
	if !c.returned {
		return "panics or exits"
	}
	text := "returns " + describeRequest(c.next)
	for _, d := range c.diags {
		text += fmt.Sprintf(" %q", d.Summary)
	}
	if c.final() {
		text += ", final"
	}
	return text
}

func describeRequest(req renewal.Request) string {
	var parts []string
	if req.Private != nil {
		parts = append(parts, string(req.Private))
	}
	if !req.RenewAt.IsZero() {
		parts = append(parts, "due "+wall(req.RenewAt).String())
	}
	if !req.ExpiresAt.IsZero() {
		parts = append(parts, "expires "+wall(req.ExpiresAt).String())
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

func describeDiags(diags hcl.Diagnostics) (text string) {
	for _, d := range diags {
		severity := "error"
		if d.Severity == hcl.DiagWarning {
			severity = "warning"
		}
		text += fmt.Sprintf("\n%22s%s: %s", "", severity, d.Summary)
		if extra, ok := d.Extra.(*ephemeral.DiagnosticExtra); ok && d.Subject != nil {
			text += fmt.Sprintf(" (%s, %v, count %d)", d.Subject.Filename, extra.Kind, extra.Count)
		}
	}
	return text
}
