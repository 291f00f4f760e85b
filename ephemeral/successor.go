package ephemeral

import (
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/tally"
)

// This file decides what becomes of the lease that a Reopen returned. All of it
// needs the tracker's lock.

// An offer is the result of an attempt.
type offer struct {
	*attempt
	reg    *ResourceInstanceRegistration
	lease  *lease       // made from reg
	said   []tally.Item // the attempt's diagnostics
	usable bool         // those have no error
	equal  bool         // its value is that of the generation to replace
	same   bool         // it is that generation's lease at the server, too
	latest bool         // no later attempt has begun, and no earlier one has succeeded
}

// is reports whether the offer and the open generation l are one lease at the server.
// Without IDs, only an equal value and expiry show that a client has repeated its token.
func (o *offer) is(now alarm.Instant, l *lease) bool {
	if l.gen.id != "" || o.reg.ID != "" {
		return l.gen.id == o.reg.ID
	}
	return l.gen.plan.ValidUntil(now, o.reg.ExpiresAt) && l.value.IsKnown() && l.value.RawEquals(o.lease.value)
}

// settle adopts the offer or rejects it, and gives op what is to be closed.
func (r *Resources) settle(o *offer, op *shutdown) (adopted bool) {
	old, now := o.attempt.lease, r.alarm.Now()
	g, s := old.gen, old.gen.series
	s.running = slices.DeleteFunc(s.running, func(a *attempt) bool { return a == o.attempt })
	o.latest = g.attempt == o.attempt
	if o.latest {
		g.attempt = nil
	}
	o.lease.gen = &generation{series: s, number: g.number + 1, id: o.reg.ID, expiresAt: o.reg.ExpiresAt}
	r.graph.AddBeside(&o.lease.Member, o.lease, &old.Member)
	if !o.usable || old.closing != nil || g.old {
		r.reject(now, o, op)
		return false
	}

	o.same = o.is(now, old)
	refreshed := g.id == "" && o.reg.ID == "" && !g.plan.ReplaceAt.IsZero() && !o.reg.ReplaceAt.IsZero()
	switch {
	case o.equal && (o.same || refreshed):
		r.adopt(now, o)
		r.carryOn(now, o, op)
	case g.plan.EndsWith(now, o.reg.ExpiresAt):
		o.said = append(o.said, tally.Items(fault.Error(FaultExpired, "Invalid successor", "The new lease ends no later than the one in use."))...)
		r.reject(now, o, op)
		return false
	default:
		r.adopt(now, o)
		r.succeed(now, o)
	}
	if s.ctx.Err() != nil {
		r.halt(s)
	}
	return true
}

var errOvertaken = errors.New("an earlier call has opened a successor")

// adopt makes references give the offer. The planner hears of that under the same
// lock, so no dependent is reopened from the old value.
func (r *Resources) adopt(now alarm.Instant, o *offer) {
	old := o.attempt.lease
	g, s := old.gen, old.gen.series
	if g.attempt != nil {
		g.attempt.cancel(errOvertaken)
	}
	g.leftJobWithout = g.plan.Lost(now) && !g.plan.InPlannedGap(now) && (g.plan.Expired(now) || g.lastError != nil)
	r.endGap(old, g.leftJobWithout)
	g.attempt, g.old = nil, true
	g.sameAsAnother.Store(o.same)
	g.lastError = nil
	g.attempts.Add(o.said)
	for _, earlier := range s.open {
		if o.reg.ID != "" && earlier.gen.id == o.reg.ID {
			earlier.gen.sameAsAnother.Store(true)
		}
	}
	s.current, s.open, o.lease.wanted = o.lease, append(s.open, o.lease), old.wanted
	if inst := old.instance(); r.current[inst] == old {
		r.current[inst] = o.lease
	}
}

// succeed makes the offer the next generation, which starts or joins a wave.
func (r *Resources) succeed(now alarm.Instant, o *offer) {
	g := o.lease.gen
	g.plan = r.planner.Opened(now, o.plan, &o.lease.Member, o.reg.times(), o.same)
	r.events.post(o.lease, o.event(now, EventReplaced))
	r.answer(g.series, nil)
}

// carryOn lets an offer that tells the runtime nothing new go on as the same
// generation. Nobody has to move, so its predecessor goes at once.
func (r *Resources) carryOn(now alarm.Instant, o *offer, op *shutdown) {
	old, next := o.attempt.lease, o.lease.gen
	next.number, next.plan, old.gen.plan = old.gen.number, old.gen.plan, nil
	r.planner.Repeated(now, o.plan, &o.lease.Member, o.reg.times())
	r.events.post(o.lease, o.event(now, EventRenewed))
	r.answer(next.series, hcl.Diagnostics{fault.Warning(FaultProvider, "Lease not replaced", "Opening it again gave the same value.")})
	r.discard(old)
	op.claim(old)
}

func (o *offer) event(now alarm.Instant, kind EventKind) Event {
	return Event{
		Kind: kind, Time: now.Wall, Elapsed: now.Wall.Sub(o.began),
		RenewAt: o.reg.RenewAt, ExpiresAt: o.reg.ExpiresAt, Diagnostics: tally.Diagnostics(o.said),
	}
}

// reject ends an attempt that gave no successor, and closes what it did give.
func (r *Resources) reject(now alarm.Instant, o *offer, op *shutdown) {
	old, rejected := o.attempt.lease, o.lease.gen
	s := old.gen.series
	if old.old() { // its close may have reported already
		o.said = tally.Items(excuse(tally.Diagnostics(o.said), replaced)...)
	}
	s.current.gen.attempts.Add(o.said)
	// A lease that is still in use is closed with the generation that uses it.
	rejected.sameAsAnother.Store(slices.ContainsFunc(s.open, func(l *lease) bool { return l.closing == nil && o.is(now, l) }))
	rejected.plan, s.open = r.planner.Rejected(o.plan, &o.lease.Member), append(s.open, o.lease)
	r.discard(o.lease)
	op.claim(o.lease)

	if s.ctx.Err() != nil {
		r.halt(s)
	}
	switch diags := tally.Diagnostics(o.said); {
	case s.halted, !o.latest:
		r.planner.Returned(o.plan)
	case isFinal(diags):
		r.planner.Refused(o.plan)
		r.attemptFailed(now, o.attempt, time.Time{}, diags)
	case o.timedOut:
		r.planner.Returned(o.plan)
	default:
		r.attemptFailed(now, o.attempt, now.Wall.Add(r.planner.OpenFailed(now, o.plan)), diags)
	}
}
