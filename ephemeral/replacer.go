package ephemeral

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/succession"
	"github.com/tflease/tflease/internal/core/tally"
	"github.com/tflease/tflease/renewal"
)

// A replacer drives the planner of package succession: it tells it what happens
// to leases, keeps its timer, and carries out its decisions.
type replacer struct {
	tracker *Resources
	cfg     succession.Config
	used    bool // some instance has opted in; guarded by the tracker's lock

	mu       sync.Mutex // taken after the tracker's and the supervisor's, before the feed's
	alarm    *alarm.Alarm
	planner  *succession.Planner[*instance]
	stopped  bool
	wave     uint64                // the latest that is complete
	replaced map[*lineage]struct{} // in complete waves that NextWave has not returned
	changed  chan struct{}         // closed when a wave is complete, or on stopping

	orphans map[addrs.AbsResourceInstance]tally.Log // diagnostics that came after their instance was reported
}

// A lineage is what the generations of one instance share.
type lineage struct {
	addr   addrs.AbsResourceInstance
	ctx    context.Context
	reopen func(context.Context) (ResourceInstanceRegistration, hcl.Diagnostics)

	// Guarded by the replacer's lock.
	current    *generation
	unwatch    func() bool // ends the wait for ctx
	unreported tally.Log   // the diagnostics, already described, of closes that no caller made
	reported   bool        // the close of the last generation has taken those
}

// A generation wraps the Impl of an instance that the planner knows, so that
// other instances need no field for it.
type generation struct {
	ResourceInstance
	lineage *lineage // nil for an instance that only depends on replaceable ones
	number  int
	old     atomic.Bool

	// Guarded by the replacer's lock.
	plan      *succession.Generation[*instance] // nil once closed
	claimed   bool
	parts     int       // of its close that have not ended: its own, and the wait for an attempt
	attempt   *attempt  // to open its successor, while in flight
	attempts  tally.Log // the diagnostics of those
	lostInUse bool      // it was lost before its successor came
}

// generation returns nil for an instance that replacement does not concern.
func (inst *instance) generation() *generation {
	g, _ := inst.impl.(*generation)
	return g
}

func (inst *instance) generationNumber() int {
	if g := inst.generation(); g != nil {
		return g.number
	}
	return 0
}

// ownImpl returns the Impl as it was registered.
func (inst *instance) ownImpl() ResourceInstance {
	if g := inst.generation(); g != nil {
		return g.ResourceInstance
	}
	return inst.impl
}

func newReplacer(r *Resources, c clock.Clock, cfg succession.Config) *replacer {
	x := &replacer{tracker: r, cfg: cfg, planner: succession.New[*instance](cfg), changed: make(chan struct{})}
	x.orphans = map[addrs.AbsResourceInstance]tally.Log{}
	x.alarm = alarm.New(c, &x.mu, x.step)
	return x
}

// unlock sets the timer by what the planner has been told, and releases the lock.
func (x *replacer) unlock() {
	if at := x.planner.Deadline(x.alarm.Now()); at == alarm.Never || x.stopped {
		x.alarm.Stop()
	} else {
		x.alarm.RingBy(at)
	}
	x.mu.Unlock()
}

// add makes a new instance known to the planner, if it has opted in or depends
// on one that has. It needs the tracker's lock.
func (x *replacer) add(ctx context.Context, inst *instance, reg *ResourceInstanceRegistration) {
	if reg.Reopen == nil && (!x.used || inst.impl == nil || inst.dependsOn == nil) {
		return
	}
	x.used = true
	x.mu.Lock()
	defer x.unlock()
	if reg.Reopen != nil {
		l := &lineage{addr: inst.addr(), ctx: ctx, reopen: reg.Reopen}
		l.current = &generation{
			ResourceInstance: inst.impl, lineage: l,
			plan: x.planner.Add(x.alarm.Now(), inst, inst.resource.addr, inst.dependsOn.list(), reg.times()),
		}
		l.unwatch = context.AfterFunc(ctx, func() { x.cancelled(l) })
		inst.impl = l.current
	} else if plan := x.planner.Follow(inst, inst.dependsOn.list()); plan != nil {
		inst.impl = &generation{ResourceInstance: inst.impl, plan: plan}
	}
}

// cancelled ends the replacement of a lineage whose context has ended, so that no
// wave waits for it. If an attempt is in flight, its end does that.
func (x *replacer) cancelled(l *lineage) {
	x.mu.Lock()
	defer x.unlock()
	if g := l.current; !g.claimed && g.attempt == nil {
		x.planner.Halt(g.plan)
	}
}

func (reg *ResourceInstanceRegistration) times() succession.Times {
	return succession.Times{RenewAt: reg.RenewAt, ExpiresAt: reg.ExpiresAt}
}

// renewal passes on the outcome of a renewal. The supervisor's lock is held.
func (x *replacer) renewal(inst *instance, e *renewal.Event) {
	g := inst.generation()
	if g == nil || g.lineage == nil || e.Kind == renewal.EventRenewing {
		return
	}
	x.mu.Lock()
	defer x.unlock()
	switch now := x.alarm.Now(); {
	case g.claimed:
	case g.lineage.ctx.Err() != nil:
		x.planner.Halt(g.plan)
	case e.Kind == renewal.EventRenewed:
		x.planner.Renewed(now, g.plan, succession.Times{RenewAt: e.RenewAt, ExpiresAt: e.ExpiresAt})
	case e.Kind == renewal.EventRetrying:
		x.planner.RenewalFailed(now, g.plan)
	case e.Kind == renewal.EventLost:
		x.planner.Lost(now, g.plan)
	}
}

// step is entered with the lock held, and releases it.
func (x *replacer) step() {
	defer x.unlock()
	now := x.alarm.Now()
	work := x.planner.Step(now)
	for _, timeout := range work.TimedOut {
		x.timeOut(now, timeout.Owner, timeout.Wait)
	}
	for _, inst := range work.Open {
		x.begin(now, inst)
	}
	if work.Wave != 0 {
		x.announce(work.Wave, work.Replaced)
	}
	if work.Collect {
		go x.tracker.closeOld()
	}
}

// announce hands a complete wave to NextWave.
func (x *replacer) announce(wave uint64, old []*instance) {
	if x.replaced == nil {
		x.replaced = map[*lineage]struct{}{}
	}
	for _, inst := range old {
		x.replaced[inst.generation().lineage] = struct{}{}
	}
	x.wave = wave
	close(x.changed)
	x.changed = make(chan struct{})
}

// release releases the waves up to the given number, and returns the old
// generations that may close. The caller holds the tracker's lock, and claims them.
func (x *replacer) release(wave uint64) []*instance {
	x.mu.Lock()
	defer x.unlock()
	x.planner.Release(wave)
	return x.planner.Collect()
}

// claim notes that a close has taken g. It cancels an attempt to replace g, and
// returns it. It needs the tracker's lock. It does not set the timer, or each of
// many claims could wait for a step: the caller ends with wake.
func (x *replacer) claim(g *generation) *attempt {
	x.mu.Lock()
	defer x.mu.Unlock()
	g.claimed, g.parts = true, 1
	x.planner.Closing(g.plan)
	if g.lineage != nil && g.lineage.current == g {
		g.lineage.unwatch()
		delete(x.replaced, g.lineage)
	}
	if g.attempt != nil {
		g.attempt.cancel(errClosing)
		x.planner.Interrupted(g.plan)
	}
	return g.attempt
}

// wake sets the timer after calls of claim. It needs the tracker's lock.
func (x *replacer) wake() {
	if x.used {
		x.mu.Lock()
		x.unlock()
	}
}

// partEnded lets go of what g was opened from, once all parts of its close have ended.
func (x *replacer) partEnded(g *generation) {
	x.mu.Lock()
	defer x.unlock()
	if g.parts--; g.parts == 0 {
		x.planner.Closed(g.plan)
		g.plan = nil
	}
}

// stop ends all planning, and every call of NextWave.
func (x *replacer) stop() {
	x.mu.Lock()
	defer x.unlock()
	x.stopped = true
	close(x.changed)
}
