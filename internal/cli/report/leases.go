package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// repeatWindow is how long a change that a large block's other instances share
// is counted before it is reported in one line.
const repeatWindow = time.Second

// A change is something that happens to a lease and is reported at once.
type change struct{ level, kind, text string }

var (
	retrying        = change{levelWarn, "lease_retrying", "Renewal failed, retrying"}
	recovered       = change{levelWarn, "lease_recovered", "Renewal succeeded again"}
	cautioned       = change{levelWarn, "lease_warning", "Renewed with a warning"}
	ending          = change{levelWarn, "lease_ending", "Lease ends"}
	lost            = change{levelError, "lease_lost", "Lease lost"}
	replaceRetrying = change{levelWarn, "replace_retrying", "Replacement failed, retrying"}
	replaced        = change{levelInfo, "lease_replaced", "Lease replaced"}
	oldClosed       = change{level: levelInfo, text: "Old lease closed"} // only in text
)

type repeatKey struct {
	res    addrs.ConfigResource
	change change
}

type repeat struct {
	more  int
	timer *time.Timer
}

// failure is a run of failed attempts, of which only the first is reported.
type failure struct {
	addr   addrs.AbsResourceInstance
	action action
}

// Observe reports an event of the tracker, whose diagnostics must already be
// free of secrets. They are only named here; closing returns them in full.
func (r *Reporter) Observe(e ephemeral.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.opts.JSON || !e.Old {
		r.trackCalls(e)
	}
	switch {
	case !e.Old:
		r.trackLease(e)
	case e.Kind == ephemeral.EventClosed && !r.opts.JSON && !e.Diagnostics.HasErrors():
		r.announce(e.Addr, oldClosed, "")
	}
}

// trackCalls reports the start and the end of calls. Text has only those of Close.
func (r *Reporter) trackCalls(e ephemeral.Event) {
	key := func(a action) callKey { return r.key(e.Addr, a, e.Generation) }
	// A replacement is reported under the generation that it opens.
	replacement := r.key(e.Addr, replacing, e.Generation+1)
	switch e.Kind {
	case ephemeral.EventRenewing:
		if r.opts.JSON {
			r.start(key(renewing), 1)
		}
	case ephemeral.EventRenewed:
		r.setSchedule(key(renewing), schedule{e.RenewAt, e.ExpiresAt})
		r.end(key(renewing), e.Elapsed, false)
	case ephemeral.EventRetrying, ephemeral.EventLost:
		r.end(key(renewing), e.Elapsed, true)
	case ephemeral.EventReplacing:
		if r.opts.JSON {
			r.start(replacement, 1)
		}
	case ephemeral.EventReplaced:
		r.setSchedule(key(replacing), schedule{e.RenewAt, e.ExpiresAt})
		r.end(key(replacing), e.Elapsed, false)
	case ephemeral.EventReplaceRetrying:
		r.end(replacement, e.Elapsed, true)
	case ephemeral.EventClosing:
		// The tracker has no event for the end of a call that closing cut short.
		for _, cut := range []callKey{key(renewing), replacement} {
			if c := r.calls[cut]; c != nil && (cut.action == renewing || !e.Old) {
				r.end(cut, time.Since(c.began), true)
			}
		}
		r.start(key(closing), r.block(e.Addr.ConfigResource()).registered)
	case ephemeral.EventClosed:
		r.end(key(closing), e.Elapsed, e.Diagnostics.HasErrors())
	}
}

// trackLease reports what happens to an instance's current lease.
func (r *Reporter) trackLease(e ephemeral.Event) {
	renewal, replacement := failure{e.Addr, renewing}, failure{e.Addr, replacing}
	switch e.Kind {
	case ephemeral.EventRegistered:
		r.block(e.Addr.ConfigResource()).registered++
	case ephemeral.EventRenewed:
		r.announceWarnings(e)
		if r.failing[renewal] {
			delete(r.failing, renewal)
			r.announce(e.Addr, recovered, "")
		}
	case ephemeral.EventRetrying:
		if !r.failing[renewal] {
			r.failing[renewal] = true
			r.announce(e.Addr, retrying, reason(e.Diagnostics))
		}
	case ephemeral.EventLost:
		r.announce(e.Addr, lost, strings.TrimSuffix(reason(e.Diagnostics), ": "+lost.text)) // without a stutter
	case ephemeral.EventReplaceRetrying:
		if !r.failing[replacement] {
			r.failing[replacement] = true
			r.announce(e.Addr, replaceRetrying, reason(e.Diagnostics))
		}
	case ephemeral.EventReplaced:
		c := replaced
		if r.failing[renewal] || r.failing[replacement] {
			c.level = levelWarn // whoever saw the failure sees its end
		}
		delete(r.failing, renewal)
		delete(r.failing, replacement)
		r.announce(e.Addr, c, schedule{e.RenewAt, e.ExpiresAt}.clause())
	case ephemeral.EventDropped:
		r.emit(message{Level: levelInfo, Type: "log"}, "tflease", count(e.Dropped, "progress event")+" came too fast to be shown")
	}
}

// Restarting reports that the command is being stopped to get new values.
func (r *Reporter) Restarting() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flushRepeats()
	r.emit(message{Level: levelInfo, Type: "command_restarting"}, "tflease", "Restarting the command with the new values")
}

// Updated reports that a running command's files have new values.
func (r *Reporter) Updated() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flushRepeats()
	r.emit(message{Level: levelInfo, Type: "files_updated"}, "tflease", "The command's files have the new values")
}

// Ending reports that a lease is about to end under the command, and why it gets
// no successor.
func (r *Reporter) Ending(addr addrs.AbsResourceInstance, at time.Time, why string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.announce(addr, ending, " "+FromNow(at)+" and will not be replaced, because "+why)
}

// announceWarnings shows what a renewal warned of, unless the last one did too.
func (r *Reporter) announceWarnings(e ephemeral.Event) {
	var texts []string
	for _, d := range e.Diagnostics {
		if d.Severity == hcl.DiagWarning {
			texts = append(texts, d.Summary)
		}
	}
	text := strings.Join(texts, "; ")
	switch text {
	case "":
		delete(r.warned, e.Addr)
	case r.warned[e.Addr]:
	default:
		r.warned[e.Addr] = text
		r.announce(e.Addr, cautioned, ": "+text)
	}
}

// announce writes a line for a change, unless it repeats one of the same block.
func (r *Reporter) announce(addr addrs.AbsResourceInstance, c change, suffix string) {
	if r.folds(addr) && !r.finished {
		key := repeatKey{addr.ConfigResource(), c}
		if rep := r.repeats[key]; rep != nil {
			rep.more++
			return
		}
		r.repeats[key] = &repeat{timer: time.AfterFunc(repeatWindow, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.flushRepeat(key)
		})}
	}
	r.emit(message{Level: c.level, Type: c.kind, Address: addr.String()}, addr.String(), c.text+suffix)
}

// ProviderLost reports that a provider has ended while it held leases.
func (r *Reporter) ProviderLost(name string, diags hcl.Diagnostics) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.emit(message{Level: levelError, Type: "provider_lost", Provider: name}, name, "Provider ended"+reason(diags))
}

// reason names the last error in diags, to follow a line's text.
func reason(diags hcl.Diagnostics) string {
	for _, d := range slices.Backward(diags) {
		if d.Severity == hcl.DiagError {
			return ": " + d.Summary
		}
	}
	return ""
}

func (r *Reporter) flushRepeats() {
	for key := range r.repeats {
		r.flushRepeat(key)
	}
}

func (r *Reporter) flushRepeat(key repeatKey) {
	rep := r.repeats[key]
	if rep == nil {
		return
	}
	rep.timer.Stop()
	delete(r.repeats, key)
	if rep.more > 0 {
		r.emit(message{Level: key.change.level}, key.res.String(),
			fmt.Sprintf("%s (%s)", key.change.text, count(rep.more, "more instance")))
	}
}
