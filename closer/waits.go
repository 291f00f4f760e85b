package closer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tflease/tflease/internal/core/alarm"
)

// A wait is a call or a grace that ends at a given time.
type wait struct {
	until      time.Duration
	prev, next *wait

	over chan struct{} // of a grace: closed when it is up

	task     int // of a call
	cancel   context.CancelCauseFunc
	returned atomic.Bool // set before the lock is taken, so that a return beats its timeout
}

// waits is a ring of waits that are equally long, so the oldest ends first and
// one timer serves them all.
type waits struct{ root wait }

func (l *waits) init() {
	l.root.until, l.root.prev, l.root.next = alarm.Never, &l.root, &l.root
}

func (l *waits) push(w *wait) {
	w.prev, w.next = l.root.prev, &l.root
	w.prev.next, w.next.prev = w, w
}

// earliest returns when the oldest wait ends, or alarm.Never.
func (l *waits) earliest() time.Duration { return l.root.next.until }

// expire removes the waits that end by the given time, and hands each to f.
func (l *waits) expire(by time.Duration, f func(*wait)) {
	for w := l.root.next; w != &l.root && w.until <= by; w = l.root.next {
		w.remove()
		f(w)
	}
}

func (w *wait) remove() {
	if w.next != nil {
		w.prev.next, w.next.prev = w.next, w.prev
		w.prev, w.next = nil, nil
	}
}
