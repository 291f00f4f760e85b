package ephemeraltest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/core/witness"
	"github.com/tflease/tflease/renewal"
)

// A history holds the calls of one generation of a lease. A nil one records nothing.
type history struct {
	recorder *Recorder
	addr     addrs.AbsResourceInstance
	instance *Instance
	first    *history // generation 0, which may be this one
	previous *history // of generation 0: the lease that was opened at addr before
	origin   *call    // of a successor: the Reopen that returned it
	opened   moment

	// Guarded by recorder.mu.
	calls      []*call                // in the order of their starts; generation 0 has every Reopen
	successors []*history             // of generation 0
	cancelled  time.Time              // of generation 0: see Recorder.Cancel
	declared   []addrs.ConfigResource // the DependsOn that the tracker was given
}

// A moment is a time, with a number that orders what happens at that time.
type moment struct {
	time time.Time
	seq  int // zero: not yet
}

type callKind uint8

const (
	renewCall callKind = iota
	reopenCall
	closeCall
)

type call struct {
	kind       callKind
	request    renewal.Request // of a Close, only Private
	ctx        context.Context
	start, end moment
	outcome    Outcome
	next       renewal.Request // zero where Renew returned nil
	diags      []hcl.Diagnostic
	blockedOn  []<-chan struct{} // any one of them wakes it

	cancelledAtStart, cancelledAtEnd bool // whether ctx had ended by then
	intrudes                         bool // it began while the last call of its kind was still awaited
}

func (c *call) ended() bool     { return c.end.seq != 0 }
func (c *call) succeeded() bool { return c.ended() && c.outcome == Succeed }

// runnable reports whether c will go on with no help from the clock or the test.
func (c *call) runnable() bool {
	return !c.ended() && (c.blockedOn == nil || slices.ContainsFunc(c.blockedOn, latch.Closed))
}

// endedBefore reports whether c had ended when other started.
func (c *call) endedBefore(other *call) bool { return c.ended() && c.end.seq < other.start.seq }

// abandonedDuring reports whether c was still running at t, and its caller did not see it through.
func (c *call) abandonedDuring(t time.Time) bool {
	return !c.ended() || c.cancelledAtEnd && !c.end.time.Before(t)
}

// timedOut reports whether the tracker abandoned a Close. It may do so with one
// that ends at the very time of a timeout, or starts at that of the deadline.
func (c *call) timedOut() bool { return errors.Is(context.Cause(c.ctx), closer.ErrTimeout) }

func (c *call) failedFinally() bool {
	return slices.ContainsFunc(c.diags, func(d hcl.Diagnostic) bool {
		extra, _ := d.Extra.(*ephemeral.DiagnosticExtra)
		return extra != nil && extra.Final
	})
}

// retriable reports whether c ended in a way that another call could make good.
func (c *call) retriable() bool {
	return c.outcome == interrupted || c.outcome == turnedAway || c.outcome == Fail && !c.failedFinally()
}

func (h *history) begin(ctx context.Context, kind callKind, req renewal.Request) *call {
	if h == nil {
		return nil
	}
	req.Private = bytes.Clone(req.Private)
	r, tracker := h.recorder, witness.From(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if tracker.Clock != nil {
		r.compareClocksLocked(r.clock.Now(), tracker.Clock.Now())
	}
	if len(tracker.DependsOn) > 0 {
		h.declared = tracker.DependsOn
	}
	c := &call{kind: kind, request: req, ctx: ctx, start: r.nowLocked(), cancelledAtStart: ctx.Err() != nil}
	if last := h.lastCall(kind); last != nil {
		c.intrudes = !last.ended() && last.ctx.Err() == nil
	}
	h.calls = append(h.calls, c)
	return c
}

// block notes that c is about to wait until one of the channels is closed.
func (h *history) block(c *call, on ...<-chan struct{}) {
	if h == nil {
		return
	}
	h.recorder.mu.Lock()
	defer h.recorder.mu.Unlock()
	c.blockedOn = on
	h.recorder.rested.Broadcast()
}

// end copies the results, which are the caller's to change from here on.
func (h *history) end(c *call, outcome Outcome, next *renewal.Request, diags hcl.Diagnostics) {
	if h == nil {
		return
	}
	h.recorder.mu.Lock()
	defer h.recorder.mu.Unlock()
	c.end, c.outcome, c.cancelledAtEnd = h.recorder.nowLocked(), outcome, c.ctx.Err() != nil
	if next != nil {
		c.next = *next
		c.next.Private = bytes.Clone(next.Private)
	}
	for _, d := range diags {
		c.diags = append(c.diags, *d)
	}
	h.recorder.rested.Broadcast()
}

func (h *history) addSuccessor(in *Instance, reopen *call) {
	if h == nil {
		return
	}
	r := h.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	in.history = &history{recorder: r, addr: h.addr, instance: in, first: h.first, origin: reopen, opened: r.nowLocked()}
	h.first.successors = append(h.first.successors, in.history)
	r.leases = append(r.leases, in.history)
}

// compare orders leases by address, then by their opening, then by generation.
func (h *history) compare(other *history) int {
	if h == other {
		return 0
	}
	if h.addr != other.addr {
		return h.addr.Compare(other.addr)
	}
	return cmp.Or(h.first.opened.seq-other.first.opened.seq, h.opened.seq-other.opened.seq)
}

func (h *history) callsOf(kind callKind) []*call {
	return slices.DeleteFunc(slices.Clone(h.calls), func(c *call) bool { return c.kind != kind })
}

func (h *history) lastCall(kind callKind) *call {
	for _, c := range slices.Backward(h.calls) {
		if c.kind == kind {
			return c
		}
	}
	return nil
}

func (h *history) firstClose() *call {
	for _, c := range h.calls {
		if c.kind == closeCall {
			return c
		}
	}
	return nil
}

// generationAt returns the last generation of h's lease that had been opened before the given moment.
func (h *history) generationAt(at moment) *history {
	successors := h.first.successors
	n, _ := slices.BinarySearchFunc(successors, at.seq, func(s *history, seq int) int { return s.opened.seq - seq })
	if n == 0 {
		return h.first
	}
	return successors[n-1]
}

// adopted reports whether the tracker was surely in charge of h. A successor whose
// Reopen was cancelled may arrive during or after the tracker's Close, and is then
// closed with nobody to tell.
func (h *history) adopted() bool {
	return h.origin == nil || h.origin.ended() && !h.origin.cancelledAtEnd
}

// asked returns when the opening of h began.
func (h *history) asked() moment {
	if h.origin == nil {
		return h.opened
	}
	return h.origin.start
}

// opening returns the terms on which h was opened.
func (h *history) opening() renewal.Request {
	reg := h.instance.Registration()
	return renewal.Request{RenewAt: reg.RenewAt, ExpiresAt: reg.ExpiresAt, Private: reg.Private}
}
