package closer

import (
	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/core/prio"
)

// A queue holds the calls that order and backoff allow, and hands out the
// places that the limit allows.
type queue struct {
	places   pacing.Window
	gaveWay  bool // only retries are still limited, and only by their back end
	backends map[string]*backend
	waiting  prio.Queue[int, *backend]
}

// A turn is a place for one call of a task.
type turn struct {
	task    int
	backend *backend // nil if it holds no place
	retry   *retry   // nil for the first call
	once    bool     // no retry may follow
}

func (q *queue) addFirst(name string, task int) {
	b := q.backends[name]
	if b == nil {
		b = &backend{retryWindow: pacing.Window{Width: q.places.Width}}
		b.waiting.Value, q.backends[name] = b, b
	}
	b.firsts = append(b.firsts, task)
	q.rank(b)
}

// addRetry queues r behind those that have failed less often, and among equals
// in the order of the tasks, so that equal runs retry in the same order.
func (q *queue) addRetry(b *backend, r *retry) {
	r.waiting.Value = r
	b.retries.Set(&r.waiting, int64(r.failures)<<32|int64(r.task))
	q.rank(b)
}

func (q *queue) removeRetries() (removed []*retry) {
	for _, b := range q.backends {
		for _, e := range b.retries.Entries() {
			b.retries.Remove(e)
			removed = append(removed, e.Value)
		}
		q.rank(b)
	}
	return removed
}

func (q *queue) giveWay() {
	q.gaveWay = true
	for _, e := range q.waiting.Entries() {
		q.rank(e.Value)
	}
}

func (q *queue) canStart() bool { return q.waiting.First() != nil && (q.gaveWay || !q.places.Full()) }

// take hands out the next turn. canStart must be true. A back end's first calls
// come before its retries.
func (q *queue) take() turn {
	b := q.waiting.First().Value
	t := turn{backend: b}
	if len(b.firsts) > 0 {
		t.task, b.firsts = b.firsts[0], b.firsts[1:]
	} else {
		r := b.retries.First().Value
		b.retries.Remove(&r.waiting)
		t.task, t.retry = r.task, r
		b.retryWindow.Enter()
	}
	b.places++
	q.places.Enter()
	q.rank(b)
	return t
}

// release gives back the place of a turn.
func (q *queue) release(t turn) {
	if t.backend == nil {
		return
	}
	t.backend.places--
	q.places.Leave()
	q.rank(t.backend)
}

// rank puts b where it belongs among the waiting back ends, after any change to it.
//
// A free place goes to the back end that holds fewest, so that one that hangs
// cannot collect them all. Among equals first calls lead, and once the limit has
// given way all are equal.
func (q *queue) rank(b *backend) {
	priority := 2 * b.places
	if q.gaveWay {
		priority = 0
	}
	switch {
	case len(b.firsts) > 0:
		q.waiting.Set(&b.waiting, priority)
	case b.retries.First() != nil && !b.retryWindow.Full():
		q.waiting.Set(&b.waiting, priority+1)
	default:
		q.waiting.Remove(&b.waiting)
	}
}
