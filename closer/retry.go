package closer

import (
	"container/heap"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
)

const (
	firstBackoff   = 250 * time.Millisecond
	longestBackoff = 2 * time.Second
)

// A retry is a task that has failed and is to be called again.
type retry struct {
	heapEntry
	task     int
	lane     *lane
	err      error // of the last call
	used     int   // failures that count against Config.Retries
	backoff  time.Duration
	failedAt time.Duration
	due      time.Duration
}

// retryOrConclude decides what follows a call. The caller goes on to call finish.
func (b *batch) retryOrConclude(c *call, how outcome, err error) {
	if b.cfg.Retries <= 0 {
		b.conclude(c.turn, err)
		return
	}
	now := b.alarm.Now().Elapsed
	if how == succeeded || how == crashed {
		c.lane.backend.end(*c.flight, how, now, b.cfg.CallTimeout)
		b.queue.update(c.lane)
		b.conclude(c.turn, err)
		return
	}
	alone := c.lane.backend.fail(*c.flight, c.retry == nil, how, now, b.cfg.CallTimeout)
	b.queue.update(c.lane)
	r := c.retry
	if r == nil {
		r = &retry{task: c.task, lane: c.lane}
	}
	if alone {
		r.used++
	}
	// A longer wait would only leave idle a back end that is getting through its work.
	if alone || c.lane.backend.successAt <= r.failedAt {
		r.backoff *= 2
	}
	r.backoff = min(max(r.backoff, firstBackoff), longestBackoff)
	r.err, r.failedAt, r.due = err, now, alarm.Add(now, r.backoff)
	if r.used > b.cfg.Retries || r.due >= b.cfg.Timeout || b.phase == overdue {
		b.conclude(c.turn, err)
		return
	}
	b.queue.release(c.turn)
	heap.Push(&b.backoffs, r)
	b.alarm.RingBy(r.due)
}

// expireBackoffs queues the retries that are due, and returns when the next one is.
func (b *batch) expireBackoffs(now time.Duration) time.Duration {
	for len(b.backoffs) > 0 {
		if due := b.backoffs[0].due; due > now {
			return due
		}
		b.queue.addRetry(heap.Pop(&b.backoffs).(*retry))
	}
	return alarm.Never
}

// dropRetries ends each task that waits to be retried, with its last error.
func (b *batch) dropRetries() {
	for _, r := range append(b.queue.removeRetries(), b.backoffs...) {
		b.conclude(turn{task: r.task}, r.err)
	}
	b.backoffs = nil
}

func (r *retry) before(other *retry) bool {
	return r.due < other.due || r.due == other.due && r.task < other.task
}
