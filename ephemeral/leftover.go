package ephemeral

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/closer"
	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/tally"
)

// A leftover is a lease that a shutdown could not close within its bound.
type leftover struct {
	closes  int  // how many shutdowns have tried
	retried bool // the tracker goes on trying by itself
	retryAt time.Duration
}

// A fate is what becomes of a lease when a shutdown is through with it.
type fate uint8

const (
	closedWell   fate = iota
	expired           // no Close succeeded, but none is needed any more
	retryLater        // the tracker tries again by itself
	leftForClose      // the final Close tries again
	givenUp           // nobody tries again
)

// fateAfter decides about a lease whose last Close ended with err.
func (c *closing) fateAfter(err error) fate {
	r := c.op.tracker
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.outlived(c.lease):
		return expired
	case errors.Is(err, closer.ErrFinal), errors.Is(err, closer.ErrPanic):
		return givenUp
	case c.op.config.Retries != 0, r.final != nil && !c.hasHeir: // the user's cap, or the end of the run
		return givenUp
	}
	c.left = &leftover{closes: 1, retried: c.op.role.retries()}
	if c.earlier != nil {
		c.left.closes += c.earlier.closes
	}
	if !c.op.role.retries() {
		return leftForClose
	}
	return retryLater
}

// conclude adds what there is to say now about the Close calls, given the
// diagnostics of the last. They are errors only if the lease is left alive and
// the tracker will not try again by itself.
func (c *closing) conclude(fate fate, last hcl.Diagnostics) {
	note := [...]string{
		closedWell: "The lease was closed afterwards.", expired: "The lease has expired since.",
		retryLater: "Close will be called again.", leftForClose: "", givenUp: "",
	}[fate]
	if c.failures != nil {
		c.failures.Add(tally.Items(last...))
		if note != "" {
			c.failures.Excuse(note)
		}
		last = c.failures.Report("Further close diagnostics")
	} else if note != "" {
		last = excuse(last, note)
	}
	c.closes = append(c.closes, last...)
}

// outlived reports whether l is of no use to the runtime, and has expired. It needs the lock.
func (r *Resources) outlived(l *lease) bool {
	g := l.gen
	return g != nil && (g.old || l.discarded) && !g.expiresAt.IsZero() && !g.expiresAt.After(r.clock.Now())
}

// keep holds on to a lease that c has left open. It needs the lock.
func (r *Resources) keep(c *closing) {
	r.unlist(c.lease)
	if !c.op.role.retries() {
		r.unplan(c.lease)
		return
	}
	// The planner still counts it as closing, so what it was opened from stays open.
	c.left.retryAt = alarm.Add(r.alarm.Now().Elapsed, r.backoff.Wait(c.left.closes))
	r.leftovers, r.retryAt = append(r.leftovers, c), min(r.retryAt, c.left.retryAt)
}

// dueLeftovers takes the leftovers whose next close is due. It needs the lock.
func (r *Resources) dueLeftovers(now alarm.Instant) (due []*lease) {
	if r.retryAt > now.Elapsed {
		return nil
	}
	r.retryAt = alarm.Never
	r.leftovers = slices.DeleteFunc(r.leftovers, func(c *closing) bool {
		switch {
		case c.lease.closing != c: // another close has taken it
		case c.left.retryAt <= now.Elapsed:
			due = append(due, c.lease)
		default:
			r.retryAt = min(r.retryAt, c.left.retryAt)
			return false
		}
		return true
	})
	return due
}

// closeUnattended closes leases for which no caller waits. It needs the lock.
func (r *Resources) closeUnattended(leases []*lease) {
	if len(leases) == 0 {
		return
	}
	op := r.newShutdown(context.Background(), unattended)
	op.claimAll(leases)
	go func() { _ = op.run() }() // it saves its diagnostics
}

// postpone hands an old generation back to the planner if its turn has come although
// a dependent in the same shutdown is not closed. The run goes on, so nothing forces
// order to give way, and the dependent's next Close may need it. It needs the lock.
func (c *closing) postpone() bool {
	op, l, r := c.op, c.lease, c.op.tracker
	if !op.role.retries() || c.earlier != nil || l.discarded || r.final != nil && !c.hasHeir {
		return false
	}
	if op.unclosed == nil {
		op.postponed = map[*lease]struct{}{}
		op.unclosed = r.graph.Search(func(dependent *lease) bool {
			_, postponed := op.postponed[dependent]
			return postponed || dependent.closing != nil && dependent.closing.op == op
		})
	}
	if !op.unclosed.Any(l.Resource) {
		return false
	}
	op.postponed[l], l.closing = struct{}{}, nil
	r.planner.Postponed(l.gen.plan)
	c.partEnded()
	return true
}
