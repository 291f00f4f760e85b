package sim

import (
	"slices"
	"time"

	"github.com/tflease/tflease/ephemeral"
)

func doubled(d time.Duration, times int, most time.Duration) time.Duration {
	for ; times > 0 && d < most; times-- {
		d *= 2
	}
	return min(d, most)
}

// retryWait returns the least and the most that a retry waits after so many
// failures in a row, with so much time left, or with zero for no expiry (N4).
func (m *model) retryWait(failures int, left time.Duration) (least, most time.Duration) {
	o := m.options
	most = doubled(o.Backoff, failures-1, o.MaxBackoff)
	least = most / 2
	if left > 0 {
		least, most = min(least, left/2), min(most, left/2)
	}
	floor := max(o.MinInterval, time.Millisecond)
	return max(least, floor), max(most, floor)
}

// callLimit returns when a Renew or Reopen is given up that begins with so much
// time left, or with zero for no expiry (N4).
func (m *model) callLimit(begin instant, left, needed time.Duration) instant {
	limit := never
	if m.options.RenewTimeout > 0 {
		limit = begin.add(m.options.RenewTimeout)
	}
	if left > 0 {
		limit = min(limit, begin.add(max(left/2, needed+needed/4, time.Second)))
	}
	return limit
}

// fail retries, or loses the lease (N3).
func (lf *life) fail(final bool) {
	o, now := lf.options, lf.now.lo
	lf.failures++
	if lf.failures == 1 {
		lf.firstFailure = now
	}
	if lf.closing {
		return
	}
	least, most := lf.retryWait(lf.failures, lf.left())
	patience := o.Outage - (now.time() - lf.firstFailure.time())
	if lf.request.ExpiresAt.IsZero() {
		least, most = min(least, max(patience, o.MinInterval)), min(most, max(patience, o.MinInterval))
	}
	if final || o.Retries != noCap && lf.failures > o.Retries || lf.request.ExpiresAt.IsZero() && patience <= 0 {
		lf.lose()
		return
	}
	lf.noteFailure()
	lf.heard[ephemeral.EventRetrying]++
	lf.due = window{now.add(least), now.add(most)}

	// A wall clock that was set back holds up a retry, as it does a renewal.
	started := lf.latest.begin.at
	if slices.ContainsFunc(lf.jumps, func(j jump) bool {
		return started < j.at && j.at <= lf.due.hi && lf.wallAt(j.at) < wall(lf.request.RenewAt)
	}) {
		lf.due.hi = lf.whenWall(lf.request.RenewAt, started, lf.due.hi).hi
	}
}

// slowDown returns how long after a success the next call has to wait, if the
// provider keeps naming times that have passed.
func (lf *life) slowDown() time.Duration {
	o, renewAt := lf.options, lf.request.RenewAt
	if renewAt.IsZero() || wall(renewAt) > lf.wallAt(lf.now.lo) {
		lf.pastTimes = 0
		return 0
	}
	lf.pastTimes++
	if lf.pastTimes == 3 && !lf.warnedOfPast {
		lf.warnedOfPast = true
		lf.report.add(pastRenewal, asWarning)
	}
	if lf.pastTimes == 1 {
		return 0
	}
	wait := doubled(max(o.MinInterval, 100*time.Millisecond), lf.pastTimes-1, o.MaxBackoff)
	if left := lf.left(); left > 0 {
		wait = min(wait, left/2)
	}
	return wait
}
