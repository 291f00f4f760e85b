package guardian

import (
	"context"
	"fmt"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// A Leftover is a lease that no tracker is going to close in time.
type Leftover struct {
	Addr      addrs.AbsResourceInstance
	DependsOn []addrs.ConfigResource
	Impl      ephemeral.ResourceInstance
}

// CloseLeftovers closes leases as a tracker does: dependents first, and within
// the limits on one call and on all of them.
func CloseLeftovers(ctx context.Context, leases []Leftover, limits Limits) (diags hcl.Diagnostics) {
	if len(leases) == 0 {
		return nil
	}
	tracker := ephemeral.NewResources(ephemeral.WithCloseTimeout(limits.Close), ephemeral.WithShutdownTimeout(limits.Shutdown))
	taken := make(map[addrs.AbsResourceInstance]bool, len(leases))
	for _, lease := range leases {
		addr := lease.Addr
		if addr.Resource.Resource.Mode != addrs.EphemeralResourceMode {
			addr.Resource.Resource = addrs.Resource{Mode: addrs.EphemeralResourceMode, Type: "unknown", Name: "unknown"}
		}
		// A host with several trackers can have one address open twice, which
		// ours would refuse, and close out of turn.
		for n := len(taken); taken[addr]; n++ {
			addr.Resource.Key = addrs.StringKey(fmt.Sprint("duplicate ", n))
		}
		taken[addr] = true
		diags = append(diags, tracker.RegisterInstance(ctx, addr,
			ephemeral.ResourceInstanceRegistration{Impl: lease.Impl, DependsOn: lease.DependsOn})...)
	}
	return append(diags, tracker.Close(ctx)...)
}
