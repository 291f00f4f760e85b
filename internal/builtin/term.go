package builtin

import "time"

// roundingSlack is how far an expiry may seem to move when a server counts in whole seconds.
const roundingSlack = 2 * time.Second

// A term says when a lease is due for renewal and when it ends. A zero time
// means never.
type term struct {
	RenewAt   time.Time `json:",omitzero"`
	ExpiresAt time.Time `json:",omitzero"`
	Stalled   bool      `json:",omitzero"` // the last renewal did not move the expiry
}

// newTerm renews a third of the way to the expiry, which leaves the rest for
// retries and for a replacement. start is when the request was sent, since the
// other side began to count after that.
func newTerm(start time.Time, ttl time.Duration, renewable bool) term {
	t := term{ExpiresAt: start.Add(ttl)}
	if renewable && ttl > 0 {
		t.RenewAt = start.Add(ttl / 3)
	}
	return t
}

// margin is the time between the renewal and the expiry.
func (t term) margin() time.Duration { return t.ExpiresAt.Sub(t.RenewAt) }

// due reports whether the time to renew has come, or nearly.
func (t term) due(now time.Time) bool {
	return !t.RenewAt.IsZero() && t.RenewAt.Sub(now) <= max(0, t.margin()/8)
}

// renewed returns the term after a renewal. Renewing ends when the expiry has
// stood still twice in a row, which shows the maximum lifetime. Once could be
// a smaller grant that happens to end at the same time.
func (t term) renewed(start time.Time, ttl time.Duration, renewable bool) term {
	next := newTerm(start, ttl, renewable)
	next.Stalled = t.due(start) && next.ExpiresAt.Sub(t.ExpiresAt).Abs() < min(roundingSlack, t.margin()/4)
	if t.Stalled && next.Stalled {
		next.RenewAt = time.Time{}
	}
	return next
}
