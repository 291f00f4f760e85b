package ephemeral

import (
	"context"
	"hash/crc32"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/confine"
	"github.com/tflease/tflease/internal/core/depends"
	"github.com/tflease/tflease/internal/core/witness"
	"github.com/tflease/tflease/renewal"
)

type resource = depends.Resource[*lease]

// An instance is an address in little more than half the space, which counts in a map key.
type instance struct {
	resource *resource
	module   addrs.ModuleInstance
	key      addrs.InstanceKey
}

// A lease is the tracker's record of one registration or one successor. It is in
// the graph from then until the tracker is done with it.
type lease struct {
	depends.Member[*lease]
	module addrs.ModuleInstance
	key    addrs.InstanceKey
	value  cty.Value
	body   hcl.Body
	impl   ResourceInstance
	done   func(leftOpen bool)
	gen    *generation // nil unless replacement concerns it

	starting  sync.Mutex // held until actor is set
	actor     atomic.Pointer[renewal.Lease]
	lastError atomic.Pointer[hcl.Diagnostic] // of Renew or Close

	// Guarded by the tracker's lock.
	closing    *closing // the latest close to have claimed it
	wanted     bool     // CloseInstances has asked for it, and it waits for its dependents
	unreadable bool     // its turn to close has come
	unlisted   bool     // it no longer counts as an instance of its resource
	discarded  bool     // it is only here to be closed, and the observer hears nothing of that
}

// newLease returns a lease that is in no graph. The caller must call start.
func newLease(addr addrs.AbsResourceInstance, reg *ResourceInstanceRegistration) *lease {
	l := &lease{module: addr.Module, key: addr.Resource.Key, value: reg.Value, body: reg.ConfigBody, impl: reg.Impl, done: reg.Done}
	if l.value.Type() == cty.NilType {
		l.value = cty.DynamicVal
	}
	l.starting.Lock()
	return l
}

func (l *lease) instance() instance { return instance{l.Resource, l.module, l.key} }

func (l *lease) addr() addrs.AbsResourceInstance {
	return l.Resource.Addr.Resource.Instance(l.key).Absolute(l.module)
}

// start hands the lease to the supervisor, whose lock comes before the tracker's.
// So it is called after the lease has been made known, with no lock held.
func (r *Resources) start(ctx context.Context, l *lease, reg *ResourceInstanceRegistration) {
	defer l.starting.Unlock()
	first := renewal.Request{RenewAt: reg.RenewAt, ExpiresAt: reg.ExpiresAt, Private: reg.Private}
	actor := r.supervisor.Start(ctx, l, first)
	if alive, done := reg.Alive, l.done; alive != nil {
		lose := func() { actor.Lose(context.Cause(alive)) }
		if alive.Err() != nil {
			lose()
		}
		unwatch := context.AfterFunc(alive, lose)
		l.done = func(leftOpen bool) {
			unwatch()
			if done != nil {
				done(leftOpen)
			}
		}
	}
	l.actor.Store(actor)
}

// renewal returns the lease's actor. It may wait for start, so the tracker's lock
// must not be held.
func (l *lease) renewal() *renewal.Lease {
	if actor := l.actor.Load(); actor != nil {
		return actor
	}
	l.starting.Lock()
	defer l.starting.Unlock()
	return l.actor.Load()
}

// Renew implements [renewal.Renewer].
func (l *lease) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	return l.impl.Renew(ctx, req)
}

// JitterKey implements [pacing.Keyed]. A graph walk registers instances in any order,
// but their addresses are the same in every run.
func (l *lease) JitterKey() uint32 { return crc32.ChecksumIEEE([]byte(l.addr().String())) }

// witnessed lets the test kit see what the tracker knows about a call for l.
func (r *Resources) witnessed(ctx context.Context, l *lease) context.Context {
	return witness.With(ctx, witness.Call{Clock: r.clock, DependsOn: l.Inputs.List()})
}

// backend names the server behind the lease. It runs the Impl's code.
func (l *lease) backend() (name string) {
	if impl, ok := l.impl.(interface{ Backend() string }); ok {
		// After a panic the lease must still be closed, so it gets the default.
		_ = confine.Call(func() { name = impl.Backend() }, func(*confine.Crash) {})
	}
	if name == "" {
		name, _, _ = strings.Cut(l.Resource.Addr.Resource.Type, "_")
	}
	return name
}

// tellDone calls the registration's Done.
func (l *lease) tellDone(leftOpen bool) {
	if l.done != nil {
		// The lease's fate is settled, so a panic here has nothing left to spoil.
		_ = confine.Call(func() { l.done(leftOpen) }, func(*confine.Crash) {})
	}
}

// generationNumber is 0 for the lease that was registered, 1 for its successor, and so on.
func (l *lease) generationNumber() int {
	if l.gen == nil {
		return 0
	}
	return l.gen.number
}

// old reports whether a successor has taken the lease's place.
func (l *lease) old() bool { return l.gen != nil && l.gen.old }

// sameAsAnother reports whether another generation is the same lease, and closes it.
func (l *lease) sameAsAnother() bool { return l.gen != nil && l.gen.sameAsAnother.Load() }

// claimable reports whether a close may take the lease: none has, or the last one left it open.
func (l *lease) claimable() bool { return l.closing == nil || l.closing.left != nil }
