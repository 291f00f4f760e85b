package ephemeral

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/succession"
	"github.com/tflease/tflease/internal/core/tally"
	"github.com/tflease/tflease/renewal"
)

// This file drives the planner of package succession: it tells it what happens to
// leases, keeps its timer, and carries out its decisions. The tracker's lock guards
// all of it.

// A series is what the generations of one instance share.
type series struct {
	ctx     context.Context
	reopen  func(context.Context) (ResourceInstanceRegistration, hcl.Diagnostics)
	unwatch func() bool // ends the wait for ctx

	current  *lease
	open     []*lease   // the generations and rejected successors that are not yet closed
	running  []*attempt // those that have not returned, unless a close has taken them
	halted   bool       // no further successor is wanted
	requests []*request // the calls of Replace that wait for the next attempt's end

	saved    *tally.Log // the diagnostics of unattended closes
	reported bool       // the close of the last generation has taken those
}

// A generation is the part of a lease's record that only replacement needs.
type generation struct {
	series    *series                        // nil for a lease that only depends on replaceable ones
	plan      *succession.Generation[*lease] // nil once the planner is done with it
	number    int
	id        string
	expiresAt time.Time

	attempt   *attempt        // the latest to open its successor, until one succeeds or it returns
	attempts  tally.Log       // the diagnostics of those
	lastError *hcl.Diagnostic // the latest error among them
	gap       *gap            // set while it is in one

	old            bool
	leftJobWithout bool        // the runtime went without a valid lease before the successor came
	closedInGap    bool        // it expired as planned, and a close took it before its successor was late
	sameAsAnother  atomic.Bool // another generation is the same lease, so this one gets no Close
}

// plan makes a new lease known to the planner, if it has opted in or depends on one that has.
func (r *Resources) plan(ctx context.Context, l *lease, reg *ResourceInstanceRegistration) {
	if reg.Reopen != nil {
		s := &series{ctx: ctx, reopen: reg.Reopen, current: l, open: []*lease{l}}
		l.gen = &generation{series: s, id: reg.ID, expiresAt: reg.ExpiresAt, plan: r.planner.Add(r.alarm.Now(), &l.Member, l.JitterKey(), reg.times())}
		s.unwatch = context.AfterFunc(ctx, func() {
			r.mu.Lock()
			defer r.unlock()
			if s.current.gen.attempt == nil { // or else its end halts the series
				r.halt(s)
			}
		})
		r.arm()
	} else if l.impl != nil {
		if plan := r.planner.Follow(&l.Member); plan != nil {
			l.gen = &generation{plan: plan}
		}
	}
}

// unplan lets go of what l was opened from.
func (r *Resources) unplan(l *lease) {
	g := l.gen
	if g == nil {
		return
	}
	if g.plan != nil {
		r.planner.Closed(g.plan)
		g.plan = nil
	}
	if s := g.series; s != nil {
		s.open = slices.DeleteFunc(s.open, func(other *lease) bool { return other == l })
	}
}

// halt ends the replacement of a series for good, so that nothing waits for it.
func (r *Resources) halt(s *series) {
	if s.halted {
		return
	}
	s.halted = true
	s.unwatch()
	r.planner.Halt(s.current.gen.plan)
	if len(s.requests) > 0 {
		r.answer(s, hcl.Diagnostics{fault.Error(FaultCancelled, cannotReplace, "It is being closed, or its context has ended.")})
	}
}

var errClosing = errors.New("the instance is being closed")

// interrupt tells the planner that a close has claimed l. If l is the current
// generation, it cancels the attempts that are running, and returns them.
func (r *Resources) interrupt(l *lease) (running []*attempt) {
	g := l.gen
	if g == nil || g.plan == nil {
		return nil
	}
	r.planner.Closing(g.plan)
	if s := g.series; s != nil && s.current == l {
		r.halt(s)
		r.closeGap(l)
		delete(r.waves.replaced, s)
		running, s.running = s.running, nil
	}
	if g.attempt != nil {
		g.attempt.cancel(errClosing)
	}
	return running
}

// notify takes an event from the supervisor, whose lock is held.
func (r *Resources) notify(e renewal.Event) {
	l := e.Renewer.(*lease)
	e.Renewer = nil
	if e.Kind == EventRenewed {
		l.lastError.Store(nil)
	}
	l.noteError(e.Diagnostics)
	g := l.gen
	if g == nil || g.series == nil {
		r.events.post(l, e)
		return
	}
	r.mu.Lock()
	defer r.unlock()
	now := r.alarm.Now()
	if e.Kind == EventRenewed {
		g.expiresAt = e.ExpiresAt
	}
	switch {
	case l.discarded:
		return
	case e.Kind == EventLost && !g.old && g.plan != nil && g.plan.InPlannedGap(now):
		r.beginGap(now, l, e)
	default:
		r.events.post(l, e)
	}
	if g.series.ctx.Err() != nil {
		r.halt(g.series)
	}
	switch {
	case l.closing != nil && !l.closing.op.role.retries(), g.plan == nil:
	case e.Kind == EventRenewed:
		r.planner.Renewed(now, g.plan, e.RenewAt, e.ExpiresAt)
	case e.Kind == EventRetrying:
		r.planner.RenewalFailed(now, g.plan)
	case e.Kind == EventLost:
		r.planner.Lost(now, g.plan)
	}
}

// arm sets the timer for the next step.
func (r *Resources) arm() {
	if r.final != nil {
		r.alarm.Stop()
		return
	}
	at := r.planner.Deadline(r.alarm.Now())
	if len(r.leftovers) > 0 {
		at = min(at, r.retryAt)
	}
	if at == alarm.Never {
		r.alarm.Stop()
	} else {
		r.alarm.RingBy(at)
	}
}

// unlock releases the lock after anything that may have changed the plan.
func (r *Resources) unlock() {
	r.arm()
	r.mu.Unlock()
}

// step is entered with the lock held, and releases it.
func (r *Resources) step() {
	defer r.unlock()
	now := r.alarm.Now()
	work := r.planner.Step(now)
	for _, timeout := range work.TimedOut {
		r.timeOut(now, timeout)
	}
	for _, plan := range work.Open {
		r.beginAttempt(now, plan)
	}
	if work.Wave != 0 {
		r.announce(work.Wave, work.Replaced)
	}
	r.closeUnattended(work.Close)
	r.closeUnattended(r.dueLeftovers(now))
}

// broadcast wakes the calls of NextWave and Replace.
func (r *Resources) broadcast() {
	close(r.changed)
	r.changed = make(chan struct{})
}
