package run

import (
	"slices"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// Generations says which leases a set of values came from. That is one generation of
// each instance, unless it was replaced while the values were being evaluated.
type Generations struct {
	// An instance that was never replaced is left out of both.
	oldest, newest map[addrs.AbsResourceInstance]int
}

// Newest returns the latest generation of addr that the values may have come from.
func (g Generations) Newest(addr addrs.AbsResourceInstance) int { return g.newest[addr] }

// Lost returns an instance whose lease in g no longer works, whether or not it has a
// successor. leases are from [Engine.Leases].
func (g Generations) Lost(leases []ephemeral.LeaseStatus) (addr addrs.AbsResourceInstance, found bool) {
	stillWorks := map[addrs.AbsResourceInstance]bool{}
	for _, l := range leases { // an instance's current generation comes last
		switch {
		case l.State == ephemeral.LeaseOld && l.Generation == g.newest[l.Addr]:
			expired := !l.ExpiresAt.IsZero() && time.Since(l.ExpiresAt) > 0
			givenUp := l.LastError != nil && l.RenewAt.IsZero()
			stillWorks[l.Addr] = !expired && !givenUp
		case l.State == ephemeral.LeaseLost,
			l.State == ephemeral.LeaseLive && l.Generation > g.newest[l.Addr] && !stillWorks[l.Addr]:
			return l.Addr, true
		}
	}
	return addr, false
}

// GenerationsSoFar returns the Generations of the values that Open has given.
func (e *Engine) GenerationsSoFar() Generations { return Generations{newest: e.newestGenerations()} }

func (e *Engine) newestGenerations() map[addrs.AbsResourceInstance]int {
	newest := map[addrs.AbsResourceInstance]int{}
	for _, lease := range e.tracker.Leases() {
		if lease.Generation > newest[lease.Addr] {
			newest[lease.Addr] = lease.Generation
		}
	}
	return newest
}

// leasesAmong lists the open generations that any of sets has.
func (e *Engine) leasesAmong(sets []Generations) map[addrs.AbsResourceInstance][]int {
	if len(sets) == 0 {
		return nil
	}
	found := map[addrs.AbsResourceInstance][]int{}
	for _, lease := range e.tracker.Leases() {
		addr, n := lease.Addr, lease.Generation
		if slices.ContainsFunc(sets, func(g Generations) bool { return g.oldest[addr] <= n && n <= g.newest[addr] }) {
			found[addr] = append(found[addr], n)
		}
	}
	return found
}
