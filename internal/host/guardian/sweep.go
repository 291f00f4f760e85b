package guardian

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/bound"
	"github.com/tflease/tflease/internal/core/latch"
)

// slowSweep is when a sweep begins to renew the leases that still wait for their
// turn. Most sweeps are over by then.
const slowSweep = 250 * time.Millisecond

// A sweep closes what is left of some plugins' leases, and then ends the plugins.
// It is the same whether the host has asked for it or has died.
type sweep struct {
	*server
	plugins map[*served]bool
	limits  Limits
	stop    *stopRecord // nil if the host has died

	all      []*entry // every lease that it has dealt with
	findings []finding
}

// A finding is a line for the user, should the host not be there to tell it.
type finding struct {
	text  string
	cause error // may quote secrets; nil if text says it all
}

// startSweep is called with s.mu held.
func (s *server) startSweep(plugins []*served, stop *stopRecord) {
	if len(plugins) == 0 {
		return
	}
	w := &sweep{server: s, plugins: make(map[*served]bool), limits: plugins[0].launch.Limits, stop: stop}
	for _, p := range plugins {
		w.plugins[p], p.sweeping = true, true
		w.limits = w.limits.merge(p.launch.Limits)
	}
	leases := s.leasesOf(w.plugins)
	var opens []*relay
	for _, c := range s.calls {
		if c.kind == callOpen && w.plugins[c.plugin] {
			opens = append(opens, c)
		}
	}
	// A silent process is about to be killed in any case. Doing that sooner
	// leaves a fresh one time to close its leases.
	for _, p := range plugins {
		p.silence = min(p.silence, w.limits.Shutdown/2)
		p.killIfSilent()
	}
	w.discountTimeSpent(leases, opens)
	s.sweeps.Go(func() {
		defer time.AfterFunc(slowSweep, w.renewWaiting).Stop()
		w.closeAll(leases, opens)
		w.tell(swept)
		w.endPlugins()
	})
}

// renewWaiting keeps alive what the leases that are being closed depend on.
func (w *sweep) renewWaiting() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, l := range w.leasesOf(w.plugins) {
		w.keepRenewed(l)
	}
}

// discountTimeSpent takes the time that the host has just spent on closing these
// same leases off the shutdown limit, so that a shutdown does not take it twice.
// If too little is left, each lease gets one last call. It is called with s.mu held.
func (w *sweep) discountTimeSpent(leases []*entry, opens []*relay) {
	if w.stop == nil || len(opens) > 0 {
		return
	}
	var spent time.Duration
	for _, l := range leases {
		if l.firstClose.IsZero() {
			return
		}
		// An attempt from long ago was on an old generation, and no part of this shutdown.
		if since := time.Since(l.firstClose); since < 2*w.limits.Shutdown+w.stop.CloseTime {
			spent = max(spent, since)
		}
	}
	w.limits.Shutdown -= spent
	if w.limits.Shutdown < w.stop.CloseTime {
		w.limits.Shutdown, w.limits.CloseRetries = w.stop.CloseTime, -1
	}
}

// tell reports progress to a host that has asked for the sweep.
func (w *sweep) tell(kind reportKind) {
	if w.stop == nil {
		return
	}
	for p := range w.plugins {
		w.reports.put(report{Kind: kind, ID: p.id})
	}
}

// closeAll closes the leases, and those that the Opens in flight go on to return.
//
// It does so in rounds. Each closes what no unanswered Open depends on, so a
// slow Open keeps only its own inputs open, and those for at most half the
// shutdown limit. The rounds share that limit, but for the one call's worth of
// time that a late answer always gets.
func (w *sweep) closeAll(leases []*entry, opens []*relay) {
	answered := make(chan struct{}, 1)
	for _, c := range opens {
		go func() {
			<-c.done // at the latest when its plugin is ended
			offer(answered, struct{}{})
		}()
	}
	deadline, holdUntil := time.Now().Add(w.limits.Shutdown), time.Now().Add(w.limits.Shutdown/2)
	for len(leases)+len(opens) > 0 {
		var arrived []*entry
		arrived, opens = w.collect(opens)
		due, held := append(leases, arrived...), []*entry(nil)
		if time.Now().Before(holdUntil) {
			due, held = w.splitNeeded(due, opens)
		}
		leases = held
		switch {
		case len(due) > 0:
			w.closeRound(due, max(time.Until(deadline), min(w.limits.Close, w.limits.Shutdown)))
		case len(opens) > 0:
			wakeAt := slices.MinFunc(opens, func(a, b *relay) int { return a.deadline().Compare(b.deadline()) }).deadline()
			if len(held) == 0 {
				w.tell(lingering)
			} else if holdUntil.Before(wakeAt) {
				wakeAt = holdUntil
			}
			select {
			case <-answered:
			case <-time.After(time.Until(wakeAt)):
			}
		}
	}
}

// deadline is when the guardian stops waiting for the answer to an Open.
func (c *relay) deadline() time.Time { return c.began.Add(c.plugin.launch.Limits.Open) }

// collect returns the leases of the Opens that have ended, and the Opens that
// are still worth waiting for. It names those that were never answered.
func (w *sweep) collect(opens []*relay) (arrived []*entry, waiting []*relay) {
	for _, c := range opens {
		switch ended := latch.Closed(c.done); {
		case !ended && time.Now().Before(c.deadline()):
			waiting = append(waiting, c)
		case !ended || c.result.Failure != nil && c.result.Failure.Kind != restartFailed:
			w.findings = append(w.findings, finding{text: c.lease.String() + " may be open: its provider never answered the Open"})
		case c.result.Change == opened:
			arrived = append(arrived, c.lease)
		}
	}
	return arrived, waiting
}

// splitNeeded sets apart the leases that Opens depend on, however indirectly.
func (w *sweep) splitNeeded(leases []*entry, opens []*relay) (free, needed []*entry) {
	if len(opens) == 0 {
		return leases, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	byResource := make(map[string][]*entry)
	for _, l := range leases {
		byResource[l.Resource] = append(byResource[l.Resource], l)
	}
	var dependents []*entry
	for _, c := range opens {
		if c.lease.anonymous() {
			return nil, leases
		}
		dependents = append(dependents, c.lease)
	}
	seenLists := make(map[uint64]bool)
	for i := 0; i < len(dependents); i++ {
		l := dependents[i]
		if seenLists[l.DependsOn] {
			continue
		}
		seenLists[l.DependsOn] = true
		for _, resource := range l.dependsOn {
			dependents = append(dependents, byResource[resource]...)
			delete(byResource, resource)
		}
	}
	for _, others := range byResource {
		free = append(free, others...)
	}
	return free, dependents[len(opens):]
}

// closeRound closes leases within the timeout, and notes what went wrong.
func (w *sweep) closeRound(leases []*entry, timeout time.Duration) {
	slices.SortFunc(leases, func(a, b *entry) int { return cmp.Compare(a.id, b.id) })
	w.all = append(w.all, leases...)
	w.mu.Lock()
	tasks := closeTasks(leases, func(l *entry) closer.Closer { return &leftover{sweep: w, lease: l} })
	w.mu.Unlock()
	config := w.limits.closerConfig()
	config.Timeout = timeout
	// Order gives way when half the time is left, so the wait for a Renew must end well before.
	config.Grace = bound.Grace(min(config.CallTimeout, timeout/2))
	if w.stop != nil {
		config.Grace = min(config.Grace, bound.Grace(w.stop.CloseTime))
	}
	_ = closer.Run(context.Background(), config, tasks) // Each leftover notes its own error.
}

// closeTasks puts leases, given oldest first, in their order of closing. A task's
// key is its resource, which stands for all generations of all its instances.
func closeTasks(leases []*entry, closerOf func(*entry) closer.Closer) []closer.Task[string] {
	tasks := make([]closer.Task[string], len(leases))
	// An anonymous lease depends on all that are older. It is enough to name
	// the previous such lease, and the others that were opened since.
	var older []string
	for i, l := range leases {
		tasks[i] = closer.Task[string]{Key: l.Resource, DependsOn: l.dependsOn, Backend: backend(l.plugin.id), Closer: closerOf(l)}
		if l.anonymous() {
			tasks[i].Key, tasks[i].DependsOn = fmt.Sprint("#", l.id), older
			older = nil
		}
		older = append(older, tasks[i].Key)
	}
	return tasks
}

// A leftover is a lease that a sweep closes.
type leftover struct {
	sweep *sweep
	lease *entry

	fresh, stale bool // as in a result; guarded by server.mu
}

// Prepare ends renewal, and waits for a Renew in flight so that Close has the new private data.
func (o *leftover) Prepare(wait func(idle <-chan struct{})) {
	o.sweep.mu.Lock()
	o.lease.firstClose = cmp.Or(o.lease.firstClose, time.Now())
	renewing := o.lease.renewing
	o.sweep.mu.Unlock()
	if renewing != nil {
		wait(renewing.done)
	}
}

// Close is not retried on an expired lease that the host has failed to close too,
// which is not worth outliving the host for.
func (o *leftover) Close(ctx context.Context) error {
	s := o.sweep.server
	s.mu.Lock()
	c := s.callOwn(callClose, o.lease)
	s.mu.Unlock()
	if !await(ctx, c.done) {
		c.cancel()
		return context.Cause(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	o.fresh, o.stale = c.result.Fresh, o.stale || c.result.Stale
	err := c.result.closeError()
	if err != nil && (o.lease.closesSpent() || o.lease.hostCloses > 0 && o.lease.expired()) {
		return finalError{err}
	}
	return err
}

// expired is called with server.mu held.
func (l *entry) expired() bool {
	at := l.nextRenewal().ExpiresAt
	return !at.IsZero() && at.Before(time.Now())
}

func (o *leftover) Finish(err error) {
	w := o.sweep
	w.mu.Lock()
	defer w.mu.Unlock()
	switch name := o.lease.String(); {
	case err != nil:
		w.findings = append(w.findings, finding{text: "a lease may still be open: " + name, cause: err})
	case o.fresh:
		w.findings = append(w.findings, finding{text: name + " was closed through a fresh process, since its provider had ended; check that it is gone"})
	case o.stale:
		w.findings = append(w.findings, finding{text: name + " was closed during a renewal, so its Close may have had stale private data"})
	}
}

// endPlugins ends the plugins together, and takes them off the books.
func (w *sweep) endPlugins() {
	w.mu.Lock()
	if w.hostGone {
		w.publish()
	}
	for _, l := range w.leasesOf(w.plugins) {
		w.remove(l)
	}
	var ending sync.WaitGroup
	for plugin := range w.plugins {
		plugin.stopped = true
		grace, p := plugin.launch.Limits.Exit, plugin.process
		if w.stop != nil {
			grace = w.stop.ExitGrace
		}
		ending.Go(func() { w.endPlugin(plugin, p, grace) })
	}
	w.mu.Unlock()
	ending.Wait()
}

func (s *server) endPlugin(plugin *served, p *process, grace time.Duration) {
	ended := p == nil || p.stop(grace)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !ended && p.os != nil {
		plugin.survivors = append(plugin.survivors, p.os.ID().PID)
	}
	delete(s.plugins, plugin.id)
	s.reports.put(report{Kind: stopped, ID: plugin.id, Survivors: plugin.survivors})
	if s.hostGone && len(plugin.survivors) > 0 {
		s.complain("could not end the provider processes %v", plugin.survivors)
	}
}

// publish adds the findings to what the guardian prints. It is called with s.mu held.
func (w *sweep) publish() {
	scrubber := sync.OnceValue(func() func(string) string { return w.scrubber(w.all) })
	for _, f := range w.findings {
		if f.cause != nil {
			// Quoted, because the provider's text may be bound for a terminal.
			f.text += fmt.Sprintf(": %q", scrubber()(f.cause.Error()))
		}
		w.problems = append(w.problems, f.text)
	}
}
