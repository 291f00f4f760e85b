package ephemeral

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/core/handover"
	"github.com/tflease/tflease/renewal"
)

// A resource is a block with at least one instance that is not yet closed.
// Apart from addr, it is guarded by the tracker's lock.
type resource struct {
	addr addrs.ConfigResource

	open     []*instance // those that no close has claimed, old generations included
	claims   *claim      // the closes under way, a list through next
	position int32       // in the tracker's resources
}

// add puts inst among the open instances.
func (res *resource) add(inst *instance) {
	inst.position = int32(len(res.open))
	res.open = append(res.open, inst)
}

// remove takes inst out of the open instances.
func (res *resource) remove(inst *instance) {
	end := len(res.open) - 1
	last := res.open[end]
	last.position, res.open[inst.position] = inst.position, last
	res.open = slices.Delete(res.open, end, end+1)
}

// An instance is one registration, or one successor of it. It takes exactly 128
// bytes, so another field would cost every lease a larger size class.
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
	dependsOn *dependencies
}

// newInstance returns an instance that has no resource yet.
func newInstance(addr addrs.AbsResourceInstance, reg *ResourceInstanceRegistration) *instance {
	inst := &instance{module: addr.Module, key: addr.Resource.Key, value: reg.Value, body: reg.ConfigBody, impl: reg.Impl}
	if inst.value.Type() == cty.NilType {
		inst.value = cty.DynamicVal
	}
	return inst
}

// in reports whether inst is among the open or claimed instances of its resource.
func (inst *instance) in(instances []*instance) bool {
	return int(inst.position) < len(instances) && instances[inst.position] == inst
}

func (inst *instance) addr() addrs.AbsResourceInstance {
	return inst.resource.addr.Resource.Instance(inst.key).Absolute(inst.module)
}

// live waits for the lock only if the instance's registration is still under way.
func (r *Resources) live(inst *instance) bool {
	lease := inst.lease.Load()
	if lease == nil {
		r.mu.Lock()
		lease = inst.lease.Load()
		r.mu.Unlock()
	}
	return lease.Live()
}

// GivesPrivate implements [handover.PrivateGiver]: the tracker copies private
// data before it takes its lock, under which it starts the lease.
func (*instance) GivesPrivate(handover.Token) {}

// Renew implements [renewal.Renewer].
func (inst *instance) Renew(ctx context.Context, req renewal.Request) (*renewal.Request, hcl.Diagnostics) {
	next, diags := inst.impl.Renew(ctx, req)
	return next, inst.locate(diags)
}
