// Package ephemeral tracks the ephemeral resources of a Terraform-like run:
// the logins, tokens and tunnels that it opens, keeps renewed and must close.
//
// A runtime opens an instance itself and hands it to [Resources], which renews
// it, answers references to it, and closes it, dependents first and within a
// bound, whatever its Renew and Close do. If the runtime says how, the tracker
// also replaces a lease that cannot be renewed any further. None of this needs
// an option.
//
// A bad registration or a nil context never makes the tracker panic. No lock
// is held while an instance or an observer runs. They may call the tracker: with
// the context that they were given, they never wait for themselves.
package ephemeral

import (
	"context"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/depends"
	"github.com/tflease/tflease/internal/core/fault"
	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/core/succession"
	"github.com/tflease/tflease/internal/core/tally"
	"github.com/tflease/tflease/renewal"
)

// Resources tracks the ephemeral instances of one run. It is safe for
// concurrent use, and must not be copied. The zero value has the default options.
type Resources struct {
	once        sync.Once
	clock       clock.Clock
	limits      Limits
	closeConfig closer.Config
	backoff     pacing.Backoff // between the closes of a leftover
	supervisor  *renewal.Supervisor
	events      *feed // nil without an observer

	// mu is taken after the supervisor's lock, and before the feed's.
	mu      sync.RWMutex
	graph   depends.Graph[*lease]
	current map[instance]*lease                 // what references give
	closed  map[*resource]map[instance]struct{} // of resources that still have instances
	extra   map[*resource]int                   // how many of its members are unlisted

	wanted    map[*resource][]*shutdown // resources with wanted leases, and the calls that still wait for them
	final     *shutdown                 // the first Close, once it has begun
	leftovers []*closing                // closes that failed, and that the tracker repeats by itself
	retryAt   time.Duration             // no later than when the first of those is due
	saved     map[addrs.AbsResourceInstance]*tally.Log

	alarm   *alarm.Alarm
	planner *succession.Planner[*lease]
	waves   waves
	changed chan struct{} // closed and made anew when NextWave or Replace has something to see
}

// NewResources returns an empty tracker. It starts nothing. The caller must
// call [Resources.Close].
func NewResources(opts ...Option) *Resources {
	r := new(Resources)
	r.once.Do(func() { r.configure(opts) })
	return r
}

// prepare makes the zero Resources and a nil context usable.
func (r *Resources) prepare(ctx context.Context) context.Context {
	r.once.Do(func() { r.configure(nil) })
	if ctx == nil {
		return context.Background()
	}
	return ctx
}

// RegisterInstance tracks an open instance, and takes ownership of its Impl,
// always. It does not block unless it refuses.
//
// Cancelling ctx stops renewal: an instance with a renewal pending is then
// lost. So pass a context that lasts as long as the instance is needed.
//
// It refuses, with an error, an address that is not ephemeral or is already
// open, RenewAt or Reopen without an Impl, and anything once [Resources.Close]
// has begun. It then closes the Impl before it returns, within the shutdown
// timeout, and adds the diagnostics of that. An address for which
// [Resources.CloseInstances] has been called is tracked anew.
func (r *Resources) RegisterInstance(ctx context.Context, addr addrs.AbsResourceInstance, reg ResourceInstanceRegistration) hcl.Diagnostics {
	ctx = r.prepare(ctx)
	l := newLease(addr, &reg)
	var placeholder *lease
	reason := reg.misuse(addr)
	if reason == "" {
		placeholder, reason = r.track(ctx, addr, l, &reg)
	}
	if reason != "" {
		return r.refuse(ctx, addr, l, &reg, reason)
	}
	r.start(ctx, l, &reg)
	if placeholder != nil {
		_, _ = placeholder.renewal().Stop(ctx) // it can only have expired, which no longer matters
		placeholder.tellDone(false)
	}
	return nil
}

// track adds l and returns the placeholder that it takes over, if any, or says why it cannot.
func (r *Resources) track(ctx context.Context, addr addrs.AbsResourceInstance, l *lease, reg *ResourceInstanceRegistration) (placeholder *lease, reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.current[r.instance(&addr)]
	open := before != nil && before.closing == nil && !before.wanted
	switch {
	case r.final != nil:
		return nil, "The tracker is closed."
	case open && before.impl != nil:
		return nil, "An instance with this address is already open."
	}
	r.graph.Add(&l.Member, l, addr.ConfigResource(), reg.DependsOn)
	r.current[l.instance()] = l
	delete(r.closed[l.Resource], l.instance())
	if open {
		placeholder = before
		r.forget(placeholder)
	} else if before != nil && before.gen != nil && before.gen.series != nil {
		r.halt(before.gen.series) // no reference would give its successor
	}
	r.events.registered(l, reg, len(r.current))
	r.plan(ctx, l, reg)
	return placeholder, ""
}

// refuse closes a lease that cannot be tracked.
func (r *Resources) refuse(ctx context.Context, addr addrs.AbsResourceInstance, l *lease, reg *ResourceInstanceRegistration, reason string) hcl.Diagnostics {
	op := r.newShutdown(ctx, refusal)
	r.mu.Lock()
	r.graph.Add(&l.Member, l, addr.ConfigResource(), reg.DependsOn)
	r.discard(l)
	op.claim(l)
	r.mu.Unlock()
	r.start(ctx, l, &ResourceInstanceRegistration{Private: reg.Private})
	refused := hcl.Diagnostics{fault.Error(FaultMisuse, "Cannot register ephemeral resource instance", reason)}
	return append(new(describer).describe(l, refused), op.run()...)
}

// InstanceValue returns what a reference to the instance gives. It never waits
// for an instance or a close, and does not allocate. Marks on the value survive.
//
//	live                                          its value       true
//	lost                                          its value       false
//	its close has begun                           cty.DynamicVal  false
//	not yet registered, but a sibling is          cty.DynamicVal  true
//	no instance of its resource is registered     cty.DynamicVal  false
//
// A resource is forgotten once a close has left it no instance, so when it is
// registered anew, its other instances count as not yet registered.
func (r *Resources) InstanceValue(addr addrs.AbsResourceInstance) (val cty.Value, live bool) {
	if !validKey(addr.Resource.Key) {
		return cty.DynamicVal, false
	}
	for lost := (*lease)(nil); ; {
		l, pending := r.find(&addr)
		switch {
		case l == nil:
			return cty.DynamicVal, pending
		case l == lost:
			return l.value, false
		case l.renewal().Live():
			return l.value, true
		}
		lost = l // unless it was replaced or closed in the meantime, so look again
	}
}

// find returns the lease that references to addr give or, if there is none,
// whether it is yet to be registered.
func (r *Resources) find(addr *addrs.AbsResourceInstance) (l *lease, pending bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	inst := r.instance(addr)
	if l := r.current[inst]; l != nil {
		if l.unreadable {
			return nil, false
		}
		return l, false
	}
	_, closed := r.closed[inst.resource][inst]
	return nil, inst.resource != nil && r.hasInstances(inst.resource) && !closed
}

// The rest of this file needs the tracker's lock.

// instance has a nil resource if the address is of an unknown one.
func (r *Resources) instance(addr *addrs.AbsResourceInstance) instance {
	return instance{r.graph.Find(addr.ConfigResource()), addr.Module, addr.Resource.Key}
}

func (r *Resources) hasInstances(res *resource) bool { return len(res.Members) > r.extra[res] }

// unlist ends l's time as an instance. It stays in the graph, for the order of closing.
func (r *Resources) unlist(l *lease) {
	if l.unlisted {
		return
	}
	res := l.Resource
	l.unlisted, l.unreadable = true, true
	r.extra[res]++
	// After Close has begun, forget drops all instances at once, which spares a large
	// close two updates of large maps for each.
	if r.final == nil && !l.discarded && r.current[l.instance()] == l {
		delete(r.current, l.instance())
		if r.closed[res] == nil {
			r.closed[res] = map[instance]struct{}{}
		}
		r.closed[res][l.instance()] = struct{}{}
	}
	if !r.hasInstances(res) {
		delete(r.closed, res)
	}
}

// discard marks a lease that no reference gives, and that is about to be closed.
func (r *Resources) discard(l *lease) {
	l.discarded = true
	r.unlist(l)
}

// forget removes the last trace of l.
func (r *Resources) forget(l *lease) {
	r.unlist(l)
	r.unplan(l)
	r.graph.Remove(&l.Member)
	r.extra[l.Resource]--
	if r.extra[l.Resource] == 0 {
		delete(r.extra, l.Resource)
	}
	if r.final != nil && r.graph.Empty() {
		r.current = nil
	}
}
