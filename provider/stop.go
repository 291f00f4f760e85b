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
// dependents first, but has only half of its time for that.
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

	// Each stage ends at a fixed share of the limit, so none eats the next one's.
	start := time.Now()
	by := func(percent time.Duration) time.Time { return start.Add(limit / 100 * percent) }
	await(by(25), func() {
		for _, p := range ours {
			p.opening.Wait()
		}
	})
	diags := closeLeftovers(ours, time.Until(by(50)))
	for _, p := range ours {
		go p.end(min(exitGrace(limit), time.Until(by(60))), by(85), by(93))
	}
	await(by(98), func() {
		for _, p := range providers {
			<-p.stopped
		}
	})
	for _, p := range ours {
		diags = append(diags, p.checkEnded()...)
	}
	return diags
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

func closeLeftovers(providers []*Provider, limit time.Duration) hcl.Diagnostics {
	var leases []guardian.Leftover
	for _, p := range providers {
		p.mu.Lock()
		for l := range p.leases {
			leases = append(leases, guardian.Leftover{Addr: l.addr, DependsOn: l.dependsOn, Impl: l})
		}
		p.mu.Unlock()
	}
	limit = max(limit.Round(time.Millisecond), time.Millisecond)
	return guardian.CloseLeftovers(context.Background(), leases, guardian.Limits{Close: limit, Shutdown: limit})
}

// end ends the process first. Closing a connection can block on its peer, and a
// logger on anything.
func (p *Provider) end(grace time.Duration, reapBy, tidyBy time.Time) {
	defer close(p.stopped)
	if p.plugin != nil {
		ctx, cancel := context.WithDeadline(context.Background(), reapBy)
		defer cancel()
		var ask func()
		if p.client != nil {
			ask = func() { p.client.Shutdown(ctx) }
		}
		p.asked.Store(!isClosed(p.Done()))
		p.plugin.Stop(ctx, ask, grace)
	}
	p.endLife()

	if soon := time.Now().Add(exitGrace(p.opts.stopTimeout)); soon.Before(tidyBy) {
		tidyBy = soon
	}
	var tidying sync.WaitGroup
	if p.client != nil {
		tidying.Go(func() { _ = p.client.Conn.Close() }) // It fails only if already closed.
	}
	if p.logs != nil {
		tidying.Go(func() { <-p.logs.done })
	}
	await(tidyBy, tidying.Wait)
}

// checkEnded returns what the caller of Stop does not yet know.
func (p *Provider) checkEnded() (diags hcl.Diagnostics) {
	if p.plugin == nil {
		return nil
	}
	if !isClosed(p.Done()) {
		return fault(ephemeral.FaultTimeout, "Provider did not stop", "%s was still running when the time to stop it ran out.", p.name)
	}
	if !p.told.Load() {
		diags = p.Err()
	}
	switch exit, err := p.plugin.Exit(); {
	case len(exit.Survivors) > 0:
		diags = append(diags, fault(ephemeral.FaultProvider, "Provider did not stop", "These processes of %s could not be ended: %v.", p.name, exit.Survivors)...)
	case errors.Is(err, guardian.ErrNotReaped):
		diags = append(diags, fault(ephemeral.FaultTimeout, "Provider may not have stopped", "%s: %v.", p.name, err)...)
	}
	return diags
}
