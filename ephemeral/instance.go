package ephemeral

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/renewal"
)

// A resource is a block with at least one instance that is not yet closed.
// Apart from tracker and addr, it is guarded by the tracker's lock.
type resource struct {
	tracker *Resources
	addr    addrs.ConfigResource

	open      []*instance            // those that no close has claimed
	claims    []*claim               // the closes under way
	closed    map[*instance]struct{} // markers in the index, which read as closed
	dependsOn *[]addrs.ConfigResource
	position  int32 // in the tracker's resources
}

// share copies a list of dependencies, unless the previous instance had the same.
func (res *resource) share(dependsOn []addrs.ConfigResource) *[]addrs.ConfigResource {
	if len(dependsOn) == 0 {
		return nil
	}
	if res.dependsOn == nil || !slices.Equal(*res.dependsOn, dependsOn) {
		res.dependsOn = new(slices.Clone(dependsOn))
	}
	return res.dependsOn
}

// An instance is one registration.
type instance struct {
	resource *resource
	module   addrs.ModuleInstance
	key      addrs.InstanceKey
	lease    atomic.Pointer[renewal.Lease] // set before registration releases the lock
	value    cty.Value
	closing  atomic.Bool

	// Guarded by the tracker's lock.
	position int32     // in the resource's open
	owner    *shutdown // which has claimed it, if any

	body      hcl.Body
	impl      ResourceInstance
	dependsOn *[]addrs.ConfigResource
}

func (inst *instance) addr() addrs.AbsResourceInstance {
	return inst.resource.addr.Resource.Instance(inst.key).Absolute(inst.module)
}

func (inst *instance) live() bool {
	lease := inst.lease.Load()
	if lease == nil {
		mu := &inst.resource.tracker.mu
		mu.Lock()
		lease = inst.lease.Load()
		mu.Unlock()
	}
	return lease.Live()
}

// callerKey finds, in the context that a tracker gave to Renew or Close, the
// *instance being renewed or the *shutdown that is closing.
type callerKey struct{ tracker *Resources }

// renewContext is context.WithValue for a callerKey, in half the garbage.
type renewContext struct {
	context.Context
	inst *instance
}

func (c *renewContext) Value(key any) any {
	if key == (callerKey{c.inst.resource.tracker}) {
		return c.inst
	}
	return c.Context.Value(key)
}

// Renew implements [renewal.Renewer].
func (inst *instance) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	next, diags := inst.impl.Renew(&renewContext{ctx, inst}, req)
	return next, inst.locate(diags)
}
