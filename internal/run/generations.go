package run

import (
	"slices"
	"time"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/ephemeral"
)

// Generations says which lease of each instance a set of values came from. An
// instance whose first lease it was is left out.
type Generations map[addrs.AbsResourceInstance]int

// Lost returns an instance whose lease in g no longer works, whether or not it has a
// successor. leases are from [Engine.Leases].
func (g Generations) Lost(leases []ephemeral.LeaseStatus) (addr addrs.AbsResourceInstance, found bool) {
	stillWorks := map[addrs.AbsResourceInstance]bool{}
	for _, l := range leases { // an instance's current generation comes last
		switch {
		case l.State == ephemeral.LeaseOld && l.Generation == g[l.Addr]:
			expired := !l.ExpiresAt.IsZero() && time.Since(l.ExpiresAt) > 0
			givenUp := l.LastError != nil && l.RenewAt.IsZero()
			stillWorks[l.Addr] = !expired && !givenUp
		case l.State == ephemeral.LeaseLost,
			l.State == ephemeral.LeaseLive && l.Generation > g[l.Addr] && !stillWorks[l.Addr]:
			return l.Addr, true
		}
	}
	return addr, false
}

func (e *Engine) currentGenerations() Generations {
	current := Generations{}
	if !e.outdated.Load() {
		return current
	}
	for _, lease := range e.tracker.Leases() {
		if lease.Generation > current[lease.Addr] {
			current[lease.Addr] = lease.Generation
		}
	}
	return current
}

// leasesAmong lists the open generations that any of sets has.
func (e *Engine) leasesAmong(sets []Generations) map[addrs.AbsResourceInstance][]int {
	if len(sets) == 0 {
		return nil
	}
	found := map[addrs.AbsResourceInstance][]int{}
	for _, lease := range e.tracker.Leases() {
		addr, n := lease.Addr, lease.Generation
		if slices.ContainsFunc(sets, func(g Generations) bool { return g[addr] == n }) {
			found[addr] = append(found[addr], n)
		}
	}
	return found
}
