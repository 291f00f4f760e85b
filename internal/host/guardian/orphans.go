package guardian

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tflease/tflease/internal/core/intern"
)

// closeLeases closes the leases of a host that has died, and those that its
// Opens in flight go on to return.
//
// It does so in rounds. Each closes what no unanswered Open depends on, so a
// slow Open keeps only its own inputs open, and those for at most half the
// shutdown limit. The rounds share that limit, but for the one call's worth of
// time that a late answer always gets.
func (s *server) closeLeases(leases []*entry, opens []*relay) {
	var limits Limits
	for _, p := range s.plugins {
		limits = limits.Merge(p.launch.Limits)
	}
	deadline, holdUntil := time.Now().Add(limits.Shutdown), time.Now().Add(limits.Shutdown/2)
	for len(leases)+len(opens) > 0 {
		var arrived []*entry
		arrived, opens = s.collect(opens)
		due, held := append(leases, arrived...), []*entry(nil)
		if time.Now().Before(holdUntil) {
			due, held = splitNeeded(due, opens)
		}
		leases = held
		switch {
		case len(due) > 0:
			round := limits
			round.Shutdown = max(time.Until(deadline), min(limits.Close, limits.Shutdown))
			s.closeRound(due, round)
		case len(opens) > 0:
			wakeAt := slices.MinFunc(opens, func(a, b *relay) int { return a.deadline().Compare(b.deadline()) }).deadline()
			if len(held) > 0 && holdUntil.Before(wakeAt) {
				wakeAt = holdUntil
			}
			select {
			case <-s.openEnded:
			case <-time.After(time.Until(wakeAt)):
			}
		}
	}
}

// deadline is when the guardian stops waiting for the answer to an Open.
func (c *relay) deadline() time.Time { return c.began.Add(c.plugin.launch.Limits.Open) }

// collect returns the leases of the Opens that have ended, and the Opens that
// are still worth waiting for. It names those that were never answered.
func (s *server) collect(opens []*relay) (arrived []*entry, waiting []*relay) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range opens {
		switch ended := isClosed(c.done); {
		case !ended && time.Now().Before(c.deadline()):
			waiting = append(waiting, c)
		case !ended || c.result.Code != codes.OK:
			s.complain("%s may be open: its provider never answered the Open", c.lease.name())
		case c.result.Change == opened:
			arrived = append(arrived, c.lease)
		}
	}
	return arrived, waiting
}

// splitNeeded sets apart the leases that Opens depend on, however indirectly.
func splitNeeded(leases []*entry, opens []*relay) (free, needed []*entry) {
	if len(opens) == 0 {
		return leases, nil
	}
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
	seen := make(map[intern.ID[string]]bool)
	for i := 0; i < len(dependents); i++ {
		list := dependents[i].dependsOn
		if seen[intern.IDOf(list)] {
			continue
		}
		seen[intern.IDOf(list)] = true
		for _, resource := range list {
			dependents = append(dependents, byResource[resource]...)
			delete(byResource, resource)
		}
	}
	for _, others := range byResource {
		free = append(free, others...)
	}
	return free, dependents[len(opens):]
}

// closeRound closes leases, and notes what went wrong.
func (s *server) closeRound(leases []*entry, limits Limits) {
	slices.SortFunc(leases, func(a, b *entry) int { return cmp.Compare(a.id, b.id) })
	orphans := make([]orphan, len(leases))
	leftovers := make([]leftover, len(leases))
	s.mu.Lock()
	for i, l := range leases {
		orphans[i] = orphan{server: s, lease: l}
		leftovers[i] = leftover{id: l.id, plugin: l.plugin.id, record: l.leaseRecord, dependsOn: l.dependsOn, closer: &orphans[i]}
		if l.renewing != nil {
			leftovers[i].busy = l.renewing.done
		}
	}
	s.mu.Unlock()

	errs := closeLeftovers(leftovers, limits)

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, o := range orphans {
		switch name := o.lease.name(); {
		case errs[i] != nil:
			s.problems = append(s.problems, problem{text: "a lease may still be open: " + name, cause: errs[i]})
		case o.fresh:
			s.complain("%s was closed through a fresh process, since its provider had ended; check that it is gone", name)
		case o.stale:
			s.complain("%s was closed during a renewal, so its Close may have had stale private data", name)
		}
	}
}

// An orphan is a lease whose host has died.
type orphan struct {
	server *server
	lease  *entry

	// These are guarded by server.mu.
	fresh bool // a fresh process closed it
	stale bool // a Renew was still in flight at its Close
}

// Close lets a Close that is in flight finish, and makes its own unless that succeeds.
func (o *orphan) Close(ctx context.Context) error {
	s, l := o.server, o.lease
	for ctx.Err() == nil {
		s.mu.Lock()
		c, own := l.closing, l.closing == nil
		if own {
			o.stale = o.stale || l.renewing != nil
			c = s.callOwn(callClose, l)
		}
		s.mu.Unlock()
		if !await(ctx, c.done) {
			c.cancel()
			break
		}
		if c.result.Change == closed {
			s.mu.Lock()
			defer s.mu.Unlock()
			o.fresh = c.result.Fresh
			return nil
		}
		if own {
			return c.closeError()
		}
	}
	return context.Cause(ctx)
}

// closeError says why a Close failed.
func (c *relay) closeError() error {
	err := errors.New(c.result.Text)
	if c.result.Code == codes.OK {
		err = responseError(c.result.Response)
	}
	if c.result.Fresh {
		return fmt.Errorf("its provider had ended, and a fresh process failed: %w", err)
	}
	return err
}
