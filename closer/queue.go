package closer

import (
	"cmp"
	"container/heap"
)

// A queue holds the calls that order and backoff allow, and hands out the
// places that the limit allows.
type queue struct {
	limit   int
	taken   int  // places
	gaveWay bool // only retries are still limited, and only by their back end
	served  int  // counts the turns, to tell which lane has waited longest

	lanes map[laneName]*lane
	open  heapOf[*lane] // those that could start a call
}

// A laneName tells lanes apart. Without retries there is only the zero one.
type laneName struct {
	backend string
	noCall  bool // tasks without a Closer wait behind no back end
}

// A lane is the part of a queue that is bound for one back end.
type lane struct {
	heapEntry
	backend backend
	firsts  []int32 // tasks that wait for their first call
	retries []*retry

	firstPlaces, retryPlaces int
	lastServed               int
	load                     int // the places that count when lanes are ranked
}

// A turn is a place for one call of a task.
type turn struct {
	task  int
	lane  *lane  // nil if it holds no place
	retry *retry // nil for the first call
}

func (q *queue) addFirsts(name laneName, tasks []int32) {
	l := q.lanes[name]
	if l == nil {
		l = &lane{backend: backend{limit: q.limit, retryWidth: q.limit}}
		q.lanes[name] = l
	}
	l.firsts = append(l.firsts, tasks...)
	q.update(l)
}

func (q *queue) addRetry(r *retry) {
	r.lane.retries = append(r.lane.retries, r)
	q.update(r.lane)
}

func (q *queue) removeRetries() (removed []*retry) {
	for _, l := range q.lanes {
		removed, l.retries = append(removed, l.retries...), nil
		q.update(l)
	}
	return removed
}

func (q *queue) giveWay() {
	q.gaveWay = true
	for _, l := range q.lanes {
		q.update(l)
	}
}

func (q *queue) canStart() bool { return len(q.open) > 0 && (q.taken < q.limit || q.gaveWay) }

// take hands out the next turn. canStart must be true.
func (q *queue) take() turn {
	l := q.open[0]
	t := turn{lane: l}
	if len(l.firsts) > 0 {
		t.task, l.firsts = int(l.firsts[0]), l.firsts[1:]
		l.firstPlaces++
	} else {
		t.task, t.retry, l.retries = l.retries[0].task, l.retries[0], l.retries[1:]
		l.retryPlaces++
	}
	q.taken++
	q.served++
	l.lastServed = q.served
	q.update(l)
	return t
}

// release gives back the place of a turn.
func (q *queue) release(t turn) {
	switch {
	case t.lane == nil:
		return
	case t.retry == nil:
		t.lane.firstPlaces--
	default:
		t.lane.retryPlaces--
	}
	q.taken--
	q.update(t.lane)
}

// isOpen reports whether l has a call that its back end can take. Within a
// lane, retries wait until no first call does.
func (q *queue) isOpen(l *lane) bool {
	if len(l.firsts) > 0 {
		return q.gaveWay || l.firstPlaces < l.backend.firstWidth()
	}
	return len(l.retries) > 0 && l.retryPlaces < l.backend.retryWidth
}

// update puts l where it belongs among the open lanes, after any change to it.
func (q *queue) update(l *lane) {
	// A free place goes to the back end that holds fewest, so one that hangs
	// cannot collect them all. But once order has given way, first calls lead.
	l.load = l.firstPlaces + l.retryPlaces
	if q.gaveWay {
		l.load = 0
	}
	switch open := q.isOpen(l); {
	case open && !l.inHeap():
		heap.Push(&q.open, l)
	case open && len(q.open) > 1:
		heap.Fix(&q.open, l.index())
	case !open && l.inHeap():
		heap.Remove(&q.open, l.index())
	}
}

func (l *lane) before(other *lane) bool {
	if l.load == other.load && (len(l.firsts) > 0) != (len(other.firsts) > 0) {
		return len(l.firsts) > 0
	}
	return cmp.Or(l.load-other.load, l.lastServed-other.lastServed) < 0
}
