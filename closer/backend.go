package closer

import (
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
)

const (
	// timeoutWeight is how many errors a timeout counts as. An error shows one
	// call too many, while a timeout shows a queue that has grown for long.
	timeoutWeight = 4

	// probes is how many retries run at once after a timeout. A back end that
	// queues is still working on the abandoned calls, and more would time out
	// behind them. A single probe might be a lease that always hangs.
	probes = 4
)

// A backend estimates, from how calls end, how many at once a server can take.
//
// An error does not say whether the server or the lease is at fault, so there
// are two estimates. That for first calls falls gently, so that a few bad
// leases do not slow the healthy ones. That for retries is halved, and soon
// reaches one call at a time, where overload can no longer be the cause.
type backend struct {
	limit      int
	trouble    int // failed first calls that no success has made up for
	retryWidth int // how many retries may run at once

	running   int
	successAt time.Duration // when a call last succeeded
	started   int           // how many calls have begun
	halvedAt  int           // started, when retryWidth was last halved
	idleAt    time.Duration // until then it may be working on abandoned calls
}

// A flight is what a backend knew when a call began.
type flight struct {
	number     int // counts from 1
	others     int // calls that were running
	began      time.Duration
	backlogged bool
}

// firstWidth returns how many first calls may run at once. One bad lease, even
// one that times out, takes nothing off it.
func (b *backend) firstWidth() int { return max(b.limit-max(b.trouble-timeoutWeight, 0), 1) }

func (b *backend) begin(now time.Duration) *flight {
	f := &flight{number: b.started + 1, others: b.running, began: now, backlogged: now < b.idleAt}
	b.started++
	b.running++
	return f
}

// end records a call that succeeded or crashed. A crash says nothing of the server.
func (b *backend) end(f flight, how outcome, now, callTimeout time.Duration) {
	b.running--
	if how != succeeded {
		return
	}
	b.successAt = now
	// Where calls have timed out, a slow success shows that the queue is long enough.
	if b.idleAt == 0 || now-f.began <= callTimeout/4 {
		b.trouble = max(b.trouble-1, 0)
		b.retryWidth = min(b.retryWidth, b.limit-1) + 1
	}
}

// fail records a call that failed or timed out, and reports whether it had the
// server to itself.
func (b *backend) fail(f flight, first bool, how outcome, now, callTimeout time.Duration) (alone bool) {
	b.running--
	overlapped := f.others + b.started - f.number
	alone = overlapped == 0 && !f.backlogged

	// The failures of one burst halve the width once.
	if f.number > b.halvedAt {
		b.retryWidth, b.halvedAt = max(min(b.retryWidth, overlapped+1)/2, 1), b.started
	}
	weight := 1
	if how == timedOut {
		weight, b.retryWidth = timeoutWeight, min(b.retryWidth, probes)
		if overlapped > 0 {
			// A call that could succeed by itself takes the server at most this long.
			b.idleAt = alarm.Add(max(b.idleAt, now), callTimeout)
		}
	}
	switch {
	case first && alone:
		// Fewer calls have not helped, so the leases that are left need not wait.
		b.trouble = 0
	case first && b.firstWidth() > 1:
		b.trouble += weight
	}
	return alone
}
