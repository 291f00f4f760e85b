package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// repeatWindow is how long the like trouble of a large block's other instances
// is counted before it is reported in one line.
const repeatWindow = time.Second

// trouble is a turn in a lease's fortunes that is reported as it happens.
type trouble struct{ level, kind, text string }

var (
	retrying  = trouble{levelWarn, "lease_retrying", "Renewal failed, retrying"}
	recovered = trouble{levelWarn, "lease_recovered", "Renewal succeeded again"}
	lost      = trouble{levelError, "lease_lost", "Lease lost"}
)

type repeatKey struct {
	res     addrs.ConfigResource
	trouble trouble
}

type repeat struct {
	more  int
	timer *time.Timer
}

// Observe reports an event of the tracker, whose diagnostics must already be
// free of secrets. They are only named here; closing returns them in full.
func (r *Reporter) Observe(e ephemeral.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch e.Kind {
	case ephemeral.EventRegistered:
		r.block(e.Addr.ConfigResource()).registered++
		r.setRenewing(e)
	case ephemeral.EventRenewing:
		if r.opts.JSON {
			r.start(e.Addr, renewing, 1)
		}
	case ephemeral.EventRenewed:
		r.end(e.Addr, renewing, e.Elapsed, false)
		r.setRenewing(e)
		if r.failing[e.Addr] {
			delete(r.failing, e.Addr)
			r.troubled(e.Addr, recovered, nil)
		}
	case ephemeral.EventRetrying:
		r.end(e.Addr, renewing, e.Elapsed, true)
		if !r.failing[e.Addr] {
			r.failing[e.Addr] = true
			r.troubled(e.Addr, retrying, e.Diagnostics)
		}
	case ephemeral.EventLost:
		r.end(e.Addr, renewing, e.Elapsed, true)
		delete(r.renewing, e.Addr)
		r.troubled(e.Addr, lost, e.Diagnostics)
	case ephemeral.EventClosing:
		// The tracker has no event for the end of a renewal that closing cut short.
		if c := r.calls[r.key(e.Addr, renewing)]; c != nil {
			r.end(e.Addr, renewing, time.Since(c.began), true)
		}
		r.start(e.Addr, closing, r.block(e.Addr.ConfigResource()).registered)
	case ephemeral.EventClosed:
		r.end(e.Addr, closing, e.Elapsed, e.Diagnostics.HasErrors())
	case ephemeral.EventDropped:
		r.emit(message{Level: levelInfo, Type: "log"}, "tflease", count(e.Dropped, "progress event")+" came too fast to be shown")
	}
}

func (r *Reporter) setRenewing(e ephemeral.Event) {
	if e.RenewAt.IsZero() {
		delete(r.renewing, e.Addr)
	} else {
		r.renewing[e.Addr] = true
	}
}

// Suspending warns, if it matters, that the process is about to be stopped. It
// flushes briefly.
func (r *Reporter) Suspending() {
	r.mu.Lock()
	n := len(r.renewing)
	r.mu.Unlock()
	if n > 0 {
		r.Notice("%s will not be renewed while this job is stopped", count(n, "lease"))
	}
	r.FlushBriefly()
}

func (r *Reporter) troubled(addr addrs.AbsResourceInstance, t trouble, diags hcl.Diagnostics) {
	if r.folds(addr) && !r.finished {
		key := repeatKey{addr.ConfigResource(), t}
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
	r.emit(message{Level: t.level, Type: t.kind, Address: addr.String()}, addr.String(), t.text+reason(diags))
}

// ProviderLost reports that a provider has ended while it held leases.
func (r *Reporter) ProviderLost(name string, diags hcl.Diagnostics) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.emit(message{Level: levelError, Type: "provider_lost", Provider: name}, name, "Leases lost"+reason(diags))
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
		r.emit(message{Level: key.trouble.level}, key.res.String(),
			fmt.Sprintf("%s (%s)", key.trouble.text, count(rep.more, "more instance")))
	}
}
