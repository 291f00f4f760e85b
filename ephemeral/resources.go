// Package ephemeral tracks the ephemeral resources of a Terraform-like run:
// the logins, tokens and tunnels that it opens, keeps renewed and must close.
//
// A runtime opens an instance itself and hands it to [Resources], which renews
// it, answers references to it, and closes it exactly once, dependents first
// and within a bound, whatever its Renew and Close do. If the runtime says how,
// the tracker also replaces a lease that cannot be renewed any further.
//
// A bad registration or a nil context never makes the tracker panic. No lock
// is held while an instance or an observer runs. They may call the tracker: with
// the context that they were given, they never wait for themselves.
package ephemeral

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/intern"
	"github.com/tflease/tflease/renewal"
)

// ResourceInstance is an open instance's connection to whatever opened it.
//
// The contexts of both methods have no deadline, because the tracker's clock
// may not be the real one. A timeout cancels them with a cause that wraps
// context.DeadlineExceeded.
type ResourceInstance interface {
	// Renew gets the request that the last successful call returned, and
	// returns the next. No request, or one without RenewAt, ends renewal and
	// leaves the instance live. An error, a timeout, a panic or runtime.Goexit
	// is a failure, and next is then ignored. Two calls never overlap.
	Renew(ctx context.Context, req renewal.Request) (next *renewal.Request, diags hcl.Diagnostics)
	// Close is called with the latest private data, also when the instance is
	// lost: exactly once, unless [WithCloseRetries] is set. It overlaps a Renew
	// only if that outlasts the grace.
	Close(ctx context.Context, private []byte) hcl.Diagnostics
}

// ResourceInstanceRegistration describes an instance that has been opened.
type ResourceInstanceRegistration struct {
	// Value is what references to the instance give. Unset, it is cty.DynamicVal.
	Value cty.Value
	// ConfigBody, if set, is the block that diagnostics point into.
	ConfigBody hcl.Body
	// Impl renews and closes the instance. Nil makes a placeholder, which a
	// later registration may replace.
	Impl ResourceInstance
	// RenewAt is the wall-clock time of the first renewal. Zero means never.
	RenewAt time.Time
	// ExpiresAt, unless zero, is when the instance is lost if not renewed by then.
	ExpiresAt time.Time
	// Private is passed to Renew and Close. It is copied, and never printed.
	Private []byte
	// DependsOn lists the resources that [Resources.Close] keeps open until
	// this instance is closed. Cycles and unknown resources are ignored.
	// It is copied, unless it comes from [ShareDependsOn].
	DependsOn []addrs.ConfigResource
	// Reopen, if set, opens a successor when this lease nears its end or is
	// lost, or when a resource in DependsOn has been replaced. It should read
	// such inputs with [Resources.InstanceValue]. See [Wave] for what follows.
	//
	// The successor keeps this registration's DependsOn and Reopen, and its
	// ConfigBody unless it has one. After an error, the tracker closes the Impl
	// that came with it, if any, and tries again later. Two calls for one
	// instance never overlap. ctx is cancelled by the renew timeout, by a close
	// of the instance, with the context of the registration, and once the call
	// has returned: the successor must not depend on it.
	Reopen func(ctx context.Context) (ResourceInstanceRegistration, hcl.Diagnostics)
}

// Resources tracks the ephemeral instances of one run. It is safe for
// concurrent use, and must not be copied. The zero value has the default options.
type Resources struct {
	once       sync.Once
	closing    closer.Config
	supervisor *renewal.Supervisor
	replacer   *replacer
	events     *feed // nil without an observer

	index index // read without the lock

	mu        sync.Mutex
	resources []*resource
	markers   map[*resource]map[*instance]struct{} // what stands in the index for closed instances
	claims    int                                  // how many are under way
	drained   chan struct{}                        // made by Close, and closed once no claim is left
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
// has begun. It then closes the Impl before it returns, under the usual timeout,
// and adds that call's diagnostics. An address that [Resources.CloseInstances]
// is closing or has closed is tracked anew.
func (r *Resources) RegisterInstance(ctx context.Context, addr addrs.AbsResourceInstance, reg ResourceInstanceRegistration) hcl.Diagnostics {
	ctx = r.prepare(ctx)
	inst := newInstance(addr, &reg)
	// These copies grow with the data, so they are made without the lock.
	reg.Private = slices.Clone(reg.Private)
	if intern.Long(reg.DependsOn) {
		reg.DependsOn = ShareDependsOn(reg.DependsOn)
	}
	var reason string
	switch {
	case addr.Resource.Resource.Mode != addrs.EphemeralResourceMode:
		reason = "This is not the address of an ephemeral resource."
	case !validKey(inst.key):
		reason = "The instance key is not an IntKey, a StringKey or NoKey."
	case reg.Impl == nil && !reg.RenewAt.IsZero():
		reason = "The registration has a RenewAt, but no Impl to renew it with."
	case reg.Impl == nil && reg.Reopen != nil:
		reason = "The registration has a Reopen, but no Impl. A placeholder cannot have a successor."
	default:
		if reason = r.track(ctx, &addr, inst, &reg); reason == "" {
			return nil
		}
	}
	inst.resource = &resource{addr: addr.ConfigResource()}
	diags := hcl.Diagnostics{fault(FaultMisuse, "Cannot register ephemeral resource instance", reason)}
	return new(describer).describe(inst, append(diags, r.discard(ctx, inst, reg.Private)...))
}

// track adds inst, or says why not.
func (r *Resources) track(ctx context.Context, addr *addrs.AbsResourceInstance, inst *instance, reg *ResourceInstanceRegistration) (reason string) {
	hash := r.index.hashInstance(addr)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.drained != nil {
		return "The tracker is closed."
	}
	old := r.index.instance(hash, addr)
	takesOver := old != nil && old.in(old.resource.open)
	if takesOver && old.impl != nil {
		return "An instance with this address is already open."
	}

	block := addr.ConfigResource()
	res := r.index.resource(block)
	known := res != nil
	if !known {
		res = &resource{addr: block, position: int32(len(r.resources))}
		r.resources = append(r.resources, res)
	}
	inst.resource, inst.dependsOn = res, newDependencies(reg.DependsOn, res.open)
	if takesOver {
		inst.position = old.position
		res.open[inst.position] = inst
	} else {
		res.add(inst)
		delete(r.markers[res], old)
	}
	// The observer, Reopen and Renew may each read the instance at once, so it is
	// indexed first. Its first event must come before those of the other two.
	r.index.instances.swap(hash, old, inst)
	if !known {
		r.index.addResource(res)
	}
	if takesOver {
		old.closing.Store(true)
		_, _ = old.lease.Load().Stop(ctx) // a placeholder can only have expired, which no longer matters
	}
	r.events.registered(inst, reg.times(), r.index.instances.live)
	r.replacer.add(ctx, inst, reg)
	inst.lease.Store(r.supervisor.Start(ctx, inst, reg.request()))
	return ""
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
	hash := r.index.hashInstance(&addr)
	for known := false; ; {
		inst := r.index.instance(hash, &addr)
		switch {
		case inst == nil && known:
			return cty.DynamicVal, true
		case inst == nil:
			// If the resource is known, look for the instance again: its own
			// registration may have happened in between.
			if known = r.index.resource(addr.ConfigResource()) != nil; !known {
				return cty.DynamicVal, false
			}
		case !inst.closing.Load() && r.live(inst):
			return inst.value, true
		case r.index.instance(hash, &addr) != inst:
			// A newer registration or a successor has taken its place, so look again.
		case !inst.closing.Load():
			return inst.value, false
		default:
			return cty.DynamicVal, false
		}
	}
}

// CloseInstances closes the instances of one resource, in all instances of its
// module, and returns their diagnostics, those of their renewals included, in
// address order. It closes no other resource, dependent or not.
//
// It blocks until they are closed or abandoned, at most for the shutdown
// timeout. It keeps the values of ctx and ignores its cancellation and
// deadline. Instances that another call is closing are waited for, and their
// diagnostics left to that call. For an unknown resource it does nothing.
//
// If the tracker is closing an old generation of the resource by itself, the
// call may wait a second beyond the timeout for its diagnostics.
func (r *Resources) CloseInstances(ctx context.Context, addr addrs.ConfigResource) hcl.Diagnostics {
	ctx = r.prepare(ctx)
	op := r.newShutdown(ctx)
	r.mu.Lock()
	if res := r.index.resource(addr); res != nil {
		op.take([]*resource{res})
	}
	r.mu.Unlock()
	return op.run()
}

// Close closes every instance, dependents before what they depend on, and
// returns the diagnostics as [Resources.CloseInstances] does. Each instance
// stays renewed and readable until its turn. It also returns those of old
// generations and late successors whose close outlasted that of their instance,
// but it does not wait for a late successor.
//
// It blocks at most for the shutdown timeout, however many instances hang, and
// skips none: as the time runs out, order and concurrency limit give way. Like
// CloseInstances, it may take a second more for an old generation. It then lets
// the observer catch up. No goroutine or timer remains afterwards, except in
// calls that have not returned. A second call waits for the first and returns
// nothing.
func (r *Resources) Close(ctx context.Context) hcl.Diagnostics {
	ctx = r.prepare(ctx)
	op := r.newShutdown(ctx)
	deadline, stop := r.events.after(r.closing.Timeout)
	defer stop()
	r.mu.Lock()
	// If another close is waiting for our caller, waiting for that close would
	// deadlock, and waiting for the observer would delay it.
	awaited := len(op.waiting()) > 1
	if r.drained == nil {
		r.drained, op.final = make(chan struct{}), true
		r.replacer.stop()
		op.take(r.resources)
		if r.claims == 0 {
			close(r.drained)
		}
	} else if !awaited {
		op.tasks = []task{{Await: r.drained}}
	}
	r.mu.Unlock()
	diags := op.run()
	if !awaited {
		r.events.catchUp(ctx, deadline, r.closing.CallTimeout)
	}
	return diags
}
