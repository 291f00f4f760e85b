package provider

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	"github.com/tflease/tflease/internal/host/guardian"
)

// Stop ends the plugin and every process that it started, and removes its
// socket. It blocks at most for the stop timeout, whatever the plugin does: it
// asks, waits up to a fifth of that time, and kills.
//
// Close the tracker first. Stop does close the leases that are still open,
// dependents first, but has only half of its time for that. See
// [WithBackgroundClose] for an Open that is still unanswered.
//
// It returns the diagnostics of those closes, the cause of a crash that no call
// has reported, and an error if a process could not be ended. A second call
// waits for the first and returns nothing, as does a call on nil.
func (p *Provider) Stop() hcl.Diagnostics { return StopAll(p) }

// StopAll stops providers together, as [Provider.Stop] stops one, within the
// longest of their stop timeouts. It skips those that are nil.
func StopAll(providers ...*Provider) hcl.Diagnostics {
	providers = slices.DeleteFunc(slices.Clone(providers), func(p *Provider) bool { return p == nil })
	var ours []*Provider
	var limit time.Duration
	for _, p := range providers {
		limit = max(limit, p.opts.stopTimeout)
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
	diags := closeLeftovers(ours, time.Until(plan.closesBy))
	for _, p := range ours {
		go func() {
			defer close(p.stopped)
			if opens := p.awaitedOpens(); len(opens) > 0 {
				p.leftRunning.Store(true)
				go p.endAfter(opens)
			} else {
				p.end(plan)
			}
		}()
	}
	await(plan.returnBy, func() {
		for _, p := range providers {
			<-p.stopped
		}
	})
	for _, p := range ours {
		diags = append(diags, p.checkEnded()...)
	}
	return diags
}

// A stopPlan ends each step of a Stop at a fixed share of its limit, so that a
// step that hangs cannot use up the time of the next.
type stopPlan struct {
	opensBy  time.Time // the calls of Open have returned
	closesBy time.Time // the leases that were left are closed
	exitBy   time.Time // the plugin has exited by itself
	reapBy   time.Time // it has been killed and reaped
	flushBy  time.Time // its connection is closed, and its logs are written
	returnBy time.Time

	exitGrace time.Duration // the most that the plugin gets to exit
}

func newStopPlan(limit time.Duration) stopPlan {
	start := time.Now()
	after := func(percent time.Duration) time.Time { return start.Add(limit / 100 * percent) }
	return stopPlan{
		opensBy: after(25), closesBy: after(50), exitBy: after(60), reapBy: after(85), flushBy: after(93), returnBy: after(98),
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
	if isClosed(p.stopping) {
		return false
	}
	close(p.stopping)
	return true
}

// closeLeftovers closes the leases on which nobody has finished a Close.
func closeLeftovers(providers []*Provider, limit time.Duration) (diags hcl.Diagnostics) {
	var leases []*guardian.Lease
	var limits guardian.Limits
	owners := make(map[*guardian.Lease]*Provider)
	for _, p := range providers {
		if p.plugin == nil {
			continue
		}
		limits = limits.Merge(p.opts.limits())
		for _, l := range p.plugin.Unclosed() {
			leases, owners[l] = append(leases, l), p
		}
	}
	slices.SortFunc(leases, func(a, b *guardian.Lease) int { return a.Addr().Compare(b.Addr()) })
	limit = max(limit.Round(time.Millisecond), time.Millisecond)
	limits.Close, limits.Shutdown = limit, limit

	errs := guardian.CloseLeases(leases, limits, func(ctx context.Context, l *guardian.Lease, stale bool) error {
		diags := lease{owners[l], l}.Close(ctx, nil)
		if stale {
			warning := fault(ephemeral.FaultTimeout, "Renewal still running at close", "Renew had not returned when its grace ended, so Close may have been given stale private data.")
			warning[0].Severity = hcl.DiagWarning
			diags = append(diags, warning...)
		}
		if diags != nil {
			return diags
		}
		return nil
	})
	for i, err := range errs {
		own, ok := errors.AsType[hcl.Diagnostics](err)
		if !ok && err != nil {
			own = fault(ephemeral.FaultTimeout, "Close timed out", "The lease may still be open: %v.", err)
		}
		for _, d := range own {
			extra(d).Addr, extra(d).Detail = leases[i].Addr(), d.Detail
			d.Detail = leases[i].String() + ": " + d.Detail
		}
		diags = append(diags, own...)
	}
	return diags
}

// end ends the process first. Closing a connection can block on its peer, and a
// logger on anything.
func (p *Provider) end(plan stopPlan) {
	if p.plugin != nil {
		ctx, cancel := context.WithDeadline(context.Background(), plan.reapBy)
		defer cancel()
		p.exitRequested.Store(!isClosed(p.Done()))
		p.survivors.Store(new(p.plugin.Stop(ctx, min(plan.exitGrace, time.Until(plan.exitBy)))))
	}
	p.endLife()

	flushBy := plan.flushBy
	if soon := time.Now().Add(exitGrace(p.opts.stopTimeout)); soon.Before(flushBy) {
		flushBy = soon
	}
	var flushing sync.WaitGroup
	if p.client != nil {
		flushing.Go(func() { _ = p.client.Conn.Close() }) // It fails only if already closed.
	}
	if p.logs != nil {
		flushing.Go(func() { <-p.logs.done })
	}
	await(flushBy, flushing.Wait)
}

// checkEnded returns what the caller of Stop does not yet know.
func (p *Provider) checkEnded() (diags hcl.Diagnostics) {
	if p.plugin == nil || p.leftRunning.Load() {
		return nil
	}
	if !isClosed(p.Done()) {
		return fault(ephemeral.FaultTimeout, "Provider did not stop", "%s was still running when the time to stop it ran out.", p.name)
	}
	if !p.endReported.Load() || p.closedAfresh.Load() {
		diags = p.Err()
	}
	exit, err := p.plugin.Exit()
	if survivors := p.survivors.Load(); survivors != nil {
		exit.Survivors = *survivors // With those of a fresh process.
	}
	switch {
	case len(exit.Survivors) > 0:
		diags = append(diags, fault(ephemeral.FaultProvider, "Provider did not stop", "These processes of %s could not be ended: %v.", p.name, exit.Survivors)...)
	case errors.Is(err, guardian.ErrNotReaped):
		diags = append(diags, fault(ephemeral.FaultTimeout, "Provider may not have stopped", "%s: %v.", p.name, err)...)
	}
	return diags
}
