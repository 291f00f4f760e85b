package sim

import (
	"time"

	"github.com/tflease/tflease/ephemeral"
)

// backoff returns the longest wait after the given number of failures in a row (N4).
func (m *model) backoff(failures int) time.Duration {
	return doubled(m.options.Backoff, failures-1, m.options.MaxBackoff)
}

func doubled(d time.Duration, times int, most time.Duration) time.Duration {
	for ; times > 0 && d < most; times-- {
		d *= 2
	}
	return min(d, most)
}

// outageEnd returns when a lease with no known expiry stops being retried.
func (lf *life) outageEnd() window {
	return window{lf.firstFailure.lo.add(lf.options.Outage), lf.firstFailure.hi.add(lf.options.Outage)}
}

// outlastsOutage reports whether a failure is retried although the retries are used up.
func (lf *life) outlastsOutage() bool {
	end := lf.outageEnd()
	switch {
	case lf.options.Outage <= 0:
		return false
	case !lf.request.ExpiresAt.IsZero() || lf.now.hi < end.lo:
		return true
	case lf.now.lo >= end.hi:
		return false
	case lf.path.choose(2) == 0:
		lf.now.lo = max(lf.now.lo, end.lo)
		return false
	}
	lf.now.hi = min(lf.now.hi, end.hi)
	return true
}

// cutToOutage brings forward a retry that would come after the outage's end.
func (lf *life) cutToOutage() {
	o, end := lf.options, lf.outageEnd()
	if o.Outage <= 0 || !lf.request.ExpiresAt.IsZero() || lf.now.lo >= end.hi {
		return
	}
	lf.due.lo = min(lf.due.lo, max(end.lo, lf.now.lo, lf.started.lo.add(o.MinInterval)))
	if lf.failures > o.Retries {
		lf.due.hi = min(lf.due.hi, max(end.hi, lf.now.hi.add(max(o.MinInterval, time.Millisecond))))
	}
}

// skipRetries passes over the retries that fail because the last call is still
// running. In an outage there is no end to them, and they show in no call.
func (lf *life) skipRetries() {
	o := lf.options
	if lf.lost != noWindow || lf.failures <= max(o.Retries, replaceAfterRetries) {
		return
	}
	lf.skipping, lf.uncounted = lf.running, true
	lf.report.allowAnyNumber(key{kind: ephemeral.FaultTimeout}, asFailure)
	returns := lf.running.end.at
	next := window{returns, returns.add(max(o.MaxBackoff, o.MinInterval))}
	if end := lf.outageEnd(); lf.request.ExpiresAt.IsZero() {
		next = window{min(next.lo, end.lo), min(next.hi, end.hi.add(max(o.MinInterval, time.Millisecond)))}
	}
	lf.due = window{max(lf.due.lo, next.lo), max(lf.due.hi, next.hi)}
	lf.allowForSetback()
	lf.started.hi = max(lf.started.hi, min(returns, lf.due.hi))
}

// slowDown returns how long after a success the next call has to wait, if the
// provider keeps naming times that have passed.
func (lf *life) slowDown() time.Duration {
	o, now, next := lf.options, lf.wallAt(lf.now.lo), lf.request
	if o.Outage == 0 || next.RenewAt.IsZero() || wall(next.RenewAt) > now {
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
	if !next.ExpiresAt.IsZero() {
		wait = min(wait, max(wall(next.ExpiresAt)-now, 0)/2)
	}
	return wait
}
