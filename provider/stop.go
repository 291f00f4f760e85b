package provider

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/core/latch"
	"github.com/tflease/tflease/internal/host/guardian"
)

// Stop closes the leases that are still open, ends the plugin and every process
// that it started, and removes its socket. It blocks at most for the stop
// timeout, whatever the plugin does. Close the tracker first.
//
// The guardian closes those leases as it would after the host's death. If it is
// still retrying a Close or awaiting an Open when half of the stop timeout has
// passed, Stop returns, and the guardian goes on within its own limits and ends
// the plugin then. It does so after the host has exited, if [Guard] was called.
//
// Stop returns an error for each lease that may still be open, unless a Close of
// the caller's has already failed on it; for a crash, unless a failed call has
// reported it; and for a process that could not be ended. A second call waits
// for the first and returns nothing, as does a call on nil.
func (p *Provider) Stop() hcl.Diagnostics { return StopAll(p) }

// StopAll stops providers together, as [Provider.Stop] stops one, within the
// longest of their stop timeouts. It skips those that are nil.
func StopAll(providers ...*Provider) hcl.Diagnostics {
	providers = slices.DeleteFunc(slices.Clone(providers), func(p *Provider) bool { return p == nil })
	var ours []*Provider
	var limit time.Duration
	for _, p := range providers {
		limit = max(limit, p.opts.StopTimeout)
		if p.beginStop() {
			ours = append(ours, p)
		}
	}
	plan := newStopPlan(limit)
	await(plan.opensBy, func() {
		for _, p := range ours {
			p.opening.Wait()
		}
	})
	diags, goesOn := closeLeftovers(ours, plan)

	ended := make([]chan hcl.Diagnostics, len(ours))
	for i, p := range ours {
		ended[i] = make(chan hcl.Diagnostics, 1)
		if goesOn {
			ended[i] <- nil
			close(p.stopped)
			go p.endAfterSweep()
			continue
		}
		go func() {
			ended[i] <- p.end(plan.reapBy, plan.flushBy)
			close(p.stopped)
		}()
	}
	await(plan.returnBy, func() {
		for _, p := range providers {
			<-p.stopped
		}
	})
	for i, p := range ours {
		if p.plugin != nil {
			diags = append(diags, p.unreportedCrash()...)
		}
		diags = append(diags, p.schemas.unreported()...)
		select {
		case more := <-ended[i]:
			diags = append(diags, more...)
		default:
			diags = append(diags, fault(ephemeral.FaultTimeout, "Provider did not stop", "%s was still running when the time to stop it ran out.", p.name)...)
		}
	}
	return diags
}

// A stopPlan ends each step of a Stop at a fixed share of its limit, so that a
// step that hangs cannot use up the time of the next.
type stopPlan struct {
	opensBy  time.Time // the calls of Open have returned
	closesBy time.Time // the leases that were left are closed
	sweptBy  time.Time // the guardian has said so
	reapBy   time.Time // the plugin has exited, or has been killed and reaped
	flushBy  time.Time // its connection is closed, and its logs are written
	returnBy time.Time

	exitGrace time.Duration // the most that the plugin gets to exit
}

func newStopPlan(limit time.Duration) stopPlan {
	start := time.Now()
	after := func(percent time.Duration) time.Time { return start.Add(limit / 100 * percent) }
	return stopPlan{
		opensBy: after(25), closesBy: after(50), sweptBy: after(60), reapBy: after(85), flushBy: after(93), returnBy: after(98),
		exitGrace: exitGrace(limit),
	}
}

func exitGrace(stopTimeout time.Duration) time.Duration { return stopTimeout / 5 }

// await runs wait, and leaves it behind if it has not returned by the deadline.
func await(deadline time.Time, wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait()
	}()
	select {
	case <-done:
	case <-time.After(time.Until(deadline)):
	}
}

// beginStop reports whether the caller is the first.
func (p *Provider) beginStop() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if latch.Closed(p.stopping) {
		return false
	}
	close(p.stopping)
	return true
}

// closeLeftovers has the guardian begin its sweep, and returns what that has
// found in time. With goesOn, the sweep has not ended.
func closeLeftovers(providers []*Provider, plan stopPlan) (diags hcl.Diagnostics, goesOn bool) {
	owners := make(map[*guardian.Plugin]*Provider)
	var plugins []*guardian.Plugin
	for _, p := range providers {
		if p.plugin != nil {
			plugins, owners[p.plugin] = append(plugins, p.plugin), p
		}
	}
	ctx, cancel := context.WithDeadline(context.Background(), plan.sweptBy)
	defer cancel()
	closeTime := max(time.Until(plan.closesBy).Round(time.Millisecond), time.Millisecond)
	leftovers, goesOn := guardian.Stop(plugins, closeTime, plan.exitGrace).Wait(ctx)

	for _, l := range leftovers {
		for _, d := range owners[l.Plugin].describeLeftover(l, goesOn) {
			extra(d).Addr, extra(d).Detail = l.Lease.State().Addr, d.Detail
			d.Detail = l.Lease.String() + ": " + d.Detail
			diags = append(diags, d)
		}
	}
	slices.SortStableFunc(diags, func(a, b *hcl.Diagnostic) int { return extra(a).Addr.Compare(extra(b).Addr) })
	return diags, goesOn
}

func (p *Provider) describeLeftover(l guardian.Leftover, goesOn bool) (diags hcl.Diagnostics) {
	switch {
	case l.Reported && l.Closed:
		return warning(ephemeral.FaultProvider, "Lease closed in the end", "An earlier Close had not succeeded, but one that was sent as the provider stopped did.")
	case l.Reported:
		return nil
	case !l.Answered || status.Code(l.Answer.Err) == codes.Canceled:
		diags = fault(ephemeral.FaultTimeout, "Close timed out", "The lease may still be open: its Close was not answered in time.")
	default:
		diags = p.closeDiagnostics(l.Answer)
	}
	if l.Answer.Stale {
		diags = append(diags, warning(ephemeral.FaultTimeout, "Renewal still running at close",
			"Renew had not returned when its grace ended, so Close may have been given stale private data.")...)
	}
	if goesOn && !l.Closed && len(diags) > 0 {
		diags[0].Detail = strings.TrimSpace(diags[0].Detail + "\n\nThe guardian goes on trying until the shutdown timeout.")
	}
	return diags
}

// endAfterSweep waits as long as a sweep can take: for an Open, and for the
// closes before and after its answer. No caller is left to return an error to.
func (p *Provider) endAfterSweep() {
	reapBy := time.Now().Add(p.opts.Limits.Open + 2*p.opts.Limits.Shutdown + p.opts.StopTimeout)
	_ = p.end(reapBy, reapBy)
}

// end waits for the end of the process first. Closing a connection can block on
// its peer, and a logger on anything.
func (p *Provider) end(reapBy, flushBy time.Time) (diags hcl.Diagnostics) {
	if p.plugin != nil {
		ctx, cancel := context.WithDeadline(context.Background(), reapBy)
		defer cancel()
		if survivors, err := p.plugin.AwaitExit(ctx); len(survivors) > 0 {
			diags = fault(ephemeral.FaultProvider, "Provider did not stop", "These processes of %s could not be ended: %v.", p.name, survivors)
		} else if err != nil {
			diags = fault(ephemeral.FaultTimeout, "Provider may not have stopped", "%s: %v.", p.name, err)
		}
	}
	p.endLife()

	if soon := time.Now().Add(exitGrace(p.opts.StopTimeout)); soon.Before(flushBy) {
		flushBy = soon
	}
	var flushing sync.WaitGroup
	if p.client != nil {
		flushing.Go(func() { _ = p.client.Conn.Close() }) // It fails only if already closed.
	}
	for _, queue := range p.output {
		flushing.Go(func() { <-queue.done })
	}
	await(flushBy, flushing.Wait)
	return diags
}
