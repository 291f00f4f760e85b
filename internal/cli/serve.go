package cli

import (
	"context"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/cli/control"
	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/leaf/diag"
)

// serve answers a client of the control socket.
func (j *job) serve(ctx context.Context, req control.Request, send func(control.Reply)) {
	switch {
	case req.Op == control.Status:
		send(j.describeLeases())
	case req.Op == control.Rotate:
		send(control.Reply{Problems: problems(j.rotate(ctx, req.Addrs))})
	case !j.holder:
		send(control.Refusal("Not a holder", "The leases of a run belong to its command."))
	case req.Op == control.Exec:
		j.lend(ctx, req.Mask, send)
	case req.Op == control.Release:
		j.released.Store(true)
		j.stopHolding("they were released")
		<-ctx.Done()
		if latch.Closed(j.finished) {
			send(j.lastWords(req.JSON))
		}
	}
}

func problems(diags hcl.Diagnostics) []control.Problem {
	var list []control.Problem
	for _, d := range diags {
		list = append(list, control.Problem{Summary: d.Summary, Detail: d.Detail, Warning: d.Severity == hcl.DiagWarning})
	}
	return list
}

func closingDown() hcl.Diagnostics {
	return failure("The leases are being closed", "The process that holds them is ending.")
}

func (j *job) describeLeases() control.Reply {
	j.mu.Lock()
	opened, stranded, trouble := j.written != nil, j.stranded, asWarnings(j.obstacle())
	j.mu.Unlock()
	switch {
	case j.life.Err() != nil:
		trouble = asWarnings(closingDown())
	case !opened:
		trouble = asWarnings(failure("The leases are being opened", ""))
	}
	reply := control.Reply{Healthy: opened && !stranded && j.life.Err() == nil, Problems: problems(trouble)}
	for _, lease := range j.engine.Leases() {
		entry := control.Lease{
			Address: lease.Addr.String(), State: lease.State.String(), Generation: lease.Generation,
			RenewAt: lease.RenewAt, ExpiresAt: lease.ExpiresAt,
		}
		if lease.LastError != nil {
			entry.LastError = lease.LastError.Summary
		}
		reply.Leases = append(reply.Leases, entry)
		reply.Healthy = reply.Healthy && lease.State != ephemeral.LeaseLost
	}
	return reply
}

// lastWords answers a release, once the leases are closed.
func (j *job) lastWords(asJSON bool) control.Reply {
	log, dropped := j.out.Remembered(asJSON)
	return control.Reply{Log: log, Problems: problems(append(cutShort(dropped), j.verdict()...))}
}

func cutShort(dropped int) hcl.Diagnostics {
	if dropped == 0 {
		return nil
	}
	return diag.Warningf(nil, "Log cut short", "The holder had %d earlier messages.", dropped)
}

// verdict returns an error if the holder has not ended well.
func (j *job) verdict() hcl.Diagnostics {
	switch {
	case j.abandoned:
		return failure("Closing not finished", "The holder was interrupted, and has left the rest to its guardian.")
	case j.failed.Load():
		return failure("The holder had errors", "It has ended. Its errors name any lease that was lost or is still open.")
	}
	return nil
}

// rotate replaces the named leases, or all, and waits until the user has their successors.
func (j *job) rotate(ctx context.Context, names []string) hcl.Diagnostics {
	if !j.await(ctx, func() bool { return j.written != nil }) {
		return closingDown()
	}
	chosen, diags := j.chooseLeases(names)
	if diags.HasErrors() || len(chosen) == 0 {
		return diags
	}
	var setbacks int
	j.change(func() {
		setbacks = j.setbacks
		for _, addr := range chosen {
			j.rotating[addr] = true
		}
	})
	diags = j.engine.Replace(ctx, chosen...)
	if diags.HasErrors() {
		return diags
	}
	return append(diags, j.awaitCurrentValues(ctx, setbacks)...)
}

// chooseLeases finds the instances that names stand for. A block stands for all of its own.
func (j *job) chooseLeases(names []string) (chosen []addrs.AbsResourceInstance, diags hcl.Diagnostics) {
	var known []string
	matched := map[string]bool{}
	for _, lease := range j.engine.Leases() {
		addr := lease.Addr
		if lease.State == ephemeral.LeaseOld || lease.State == ephemeral.LeaseClosing {
			continue
		}
		spellings := []string{addr.String(), addr.Resource.Resource.Instance(addrs.NoKey).Absolute(addr.Module).String(), addr.ConfigResource().String()}
		known = append(known, spellings[0])
		wanted := len(names) == 0
		for _, name := range spellings {
			matched[name] = true
			wanted = wanted || slices.Contains(names, name)
		}
		if !wanted {
			continue
		}
		if why := j.whyNoNewValues(addr); why != "" {
			return nil, errorf("Cannot rotate", "The command could not get a successor of %s, because %s.", addr, why)
		}
		chosen = append(chosen, addr)
	}
	for _, name := range names {
		if !matched[name] {
			return nil, errorf("No such lease", "%s is not open.%s \"tflease status\" lists those that are.", name, diag.DidYouMean(name, known))
		}
	}
	return chosen, nil
}

// awaitCurrentValues waits until the user has the values of the newest generations,
// or there have been more than the given number of setbacks.
func (j *job) awaitCurrentValues(ctx context.Context, setbacks int) hcl.Diagnostics {
	for {
		j.mu.Lock()
		inUse := j.inUse
		j.mu.Unlock()
		snapshot, diags := j.engine.Snapshot(ctx)
		if diags.HasErrors() {
			return diags
		}
		current, diags := j.newUpdate(snapshot)
		if diags.HasErrors() || inUse != nil && inUse.equal(current) {
			return diags
		}
		var obstacle hcl.Diagnostics
		if !j.await(ctx, func() bool {
			if j.setbacks > setbacks {
				obstacle = j.obstacle()
			}
			return obstacle != nil || j.inUse != inUse
		}) {
			return closingDown()
		}
		if obstacle != nil {
			return slices.Concat(obstacle, failure("The successors are not in use yet", "They are open, and tflease goes on trying."))
		}
	}
}
