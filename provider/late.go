package provider

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tflease/tflease/internal/host/guardian"
)

// A lateOpen is an Open that is still in flight after its caller has given up.
type lateOpen struct {
	deadline time.Time     // the end of its call timeout
	done     chan struct{} // closed when it has failed, or its lease has been sent its Close
}

// closeWhenOpened has the lease of such an Open closed in the background, for
// as long as the provider runs.
func (p *Provider) closeWhenOpened(call *guardian.Call, deadline time.Time) (done <-chan struct{}) {
	late := lateOpen{deadline: deadline, done: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lateOpens[call] = late
	go func() {
		defer close(late.done)
		if answer, _ := call.Wait(p.life); answer.Opened != nil {
			// No caller is left to return an error to.
			if diags := (lease{p, answer.Opened}).discard(p.life); diags.HasErrors() && p.logs != nil {
				p.logs.add("[ERROR] closing a lease that opened too late: " + diags.Error())
			}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.lateOpens, call)
	}()
	return late.done
}

// awaitedOpens returns the late Opens that Stop must leave the plugin running for.
func (p *Provider) awaitedOpens() []lateOpen {
	if !p.opts.backgroundClose || p.plugin == nil || isClosed(p.Done()) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(p.lateOpens)), func(late lateOpen) bool { return time.Now().After(late.deadline) })
}

// endAfter ends the plugin once each of the Opens has had its lease closed, or
// has run out of time. If the host exits first, the guardian does the same.
func (p *Provider) endAfter(opens []lateOpen) {
	for _, late := range opens {
		ctx, cancel := context.WithDeadline(p.life, late.deadline.Add(p.opts.closeTimeout))
		select {
		case <-late.done:
		case <-ctx.Done():
		}
		cancel()
	}
	p.end(newStopPlan(p.opts.stopTimeout))
}
