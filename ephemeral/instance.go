package ephemeral

import (
	"context"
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

	open     []*instance            // those that no close has claimed
	claims   *claim                 // the closes under way, a list through next
	closed   map[*instance]struct{} // markers in the index, which read as closed
	position int32                  // in the tracker's resources
}

// An instance is one registration. It just fits a size class of 128 bytes.
type instance struct {
	resource *resource
	module   addrs.ModuleInstance
	key      addrs.InstanceKey
	lease    atomic.Pointer[renewal.Lease] // set before registration releases the lock
	value    cty.Value
	closing  atomic.Bool
	position int32 // in the resource's open, and then in its claim

	body      hcl.Body
	impl      ResourceInstance
	dependsOn *dependency
}

// in reports whether inst is among the open or claimed instances of its resource.
func (inst *instance) in(instances []*instance) bool {
	return int(inst.position) < len(instances) && instances[inst.position] == inst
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

// Renew implements [renewal.Renewer].
func (inst *instance) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	next, diags := inst.impl.Renew(ctx, req)
	return next, inst.locate(diags)
}
