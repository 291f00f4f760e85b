package ephemeral

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/addrs"
)

// A LeaseStatus describes one lease at one moment. It holds no value and no private data.
type LeaseStatus struct {
	Addr  addrs.AbsResourceInstance
	State LeaseState
	// Generation is 0 for the lease that was registered, 1 for its successor, and so on.
	Generation int
	// RenewAt is the time of the next renewal or retry, and ExpiresAt the expiry.
	// Zero is never, or unknown.
	RenewAt, ExpiresAt time.Time
	// LastError is the latest failure to renew, replace or close the lease. It is
	// nil once a later call has made that good.
	LastError *hcl.Diagnostic
}

// LeaseState says where a lease is in its life.
type LeaseState uint8

// The states of a lease.
const (
	LeaseLive    LeaseState = iota // references give its value
	LeaseLost                      // it no longer works, and has no successor yet
	LeaseOld                       // it has a successor, and stays open for those who still use it
	LeaseClosing                   // its close has begun, or has failed and will be tried again
)

// String returns the state in lower case, as in "live".
func (s LeaseState) String() string {
	if names := [...]string{"live", "lost", "old", "closing"}; int(s) < len(names) {
		return names[s]
	}
	return fmt.Sprintf("LeaseState(%d)", uint8(s))
}

// Leases describes every lease that is not yet closed, old generations included,
// in order of address and then of generation. It never waits for a server.
func (r *Resources) Leases() []LeaseStatus {
	var leases []*lease
	var all []LeaseStatus
	r.mu.RLock()
	for m := range r.graph.All {
		if l := m.Lease; !l.discarded {
			leases, all = append(leases, l), append(all, l.status())
		}
	}
	r.mu.RUnlock()
	var describer describer
	for i, l := range leases {
		s, actor := &all[i], l.renewal()
		if s.State == LeaseLive && !actor.Live() {
			s.State = LeaseLost
		}
		s.RenewAt, s.ExpiresAt = actor.Times()
		if d := cmp.Or(s.LastError, l.lastError.Load()); d != nil {
			s.LastError = describer.describe(l, hcl.Diagnostics{d})[0]
		}
	}
	slices.SortFunc(all, func(a, b LeaseStatus) int {
		return cmp.Or(a.Addr.Compare(b.Addr), cmp.Compare(a.Generation, b.Generation))
	})
	return all
}

// status returns what the tracker's lock guards of the lease's status.
func (l *lease) status() LeaseStatus {
	s := LeaseStatus{Addr: l.addr(), Generation: l.generationNumber()}
	switch {
	case l.unreadable:
		s.State = LeaseClosing
	case l.old():
		s.State = LeaseOld
	case l.gen != nil:
		s.LastError = l.gen.lastError
	}
	return s
}

// noteError keeps the first error of a Renew or Close, if it had one, for [Resources.Leases].
func (l *lease) noteError(diags hcl.Diagnostics) {
	if d := firstError(diags); d != nil {
		l.lastError.Store(d)
	}
}
