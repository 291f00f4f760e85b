package renewal

import (
	"slices"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
)

// queue is a heap with one entry for each lease that has a deadline. It is
// written out, with four children to a node, because on container/heap renewals
// that are due together take over a tenth more processor time.
type queue []queued

type queued struct {
	at    time.Duration
	lease *Lease
}

const arity = 4

// earliest returns the first deadline, or alarm.Never.
func (q queue) earliest() time.Duration {
	if len(q) == 0 {
		return alarm.Never
	}
	return q[0].at
}

// set adds or moves l's entry, or removes it if at is alarm.Never.
func (q *queue) set(l *Lease, at time.Duration) {
	i, e := int(l.position)-1, queued{at, l}
	switch {
	case at != alarm.Never && i < 0:
		i = len(*q)
		*q = append(*q, e)
	case at == alarm.Never && i < 0:
		return
	case at == alarm.Never:
		l.position = 0
		last := len(*q) - 1
		e, (*q)[last] = (*q)[last], queued{}
		*q = (*q)[:last]
		if cap(*q) > 1024 && last < cap(*q)/8 {
			*q = slices.Clone(*q)
		}
		if i == last {
			return
		}
	}
	q.sift(i, e)
}

// sift puts e into the hole at i, or as far above or below it as it belongs.
func (q queue) sift(i int, e queued) {
	for i > 0 && e.at < q[(i-1)/arity].at {
		parent := (i - 1) / arity
		q.put(i, q[parent])
		i = parent
	}
	for first := arity*i + 1; first < len(q); first = arity*i + 1 {
		least := first
		for c := first + 1; c < min(first+arity, len(q)); c++ {
			if q[c].at < q[least].at {
				least = c
			}
		}
		if q[least].at >= e.at {
			break
		}
		q.put(i, q[least])
		i = least
	}
	q.put(i, e)
}

func (q queue) put(i int, e queued) {
	q[i] = e
	e.lease.position = int32(i + 1)
}
