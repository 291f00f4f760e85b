package closer

import (
	"time"

	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/core/prio"
)

// widthAfterTimeout is the most retries that run at once after a timeout. A back
// end that queues is still working on the abandoned calls, and more would time
// out behind them. A single retry might be a lease that always hangs.
const widthAfterTimeout = 4

// A backend is the calls that wait for one server, and how many retries it is
// sent at once: each success adds one, and a failure halves the number.
//
// First calls are not narrowed. An error does not say whether the server or the
// lease is at fault, and bad leases must not hold up healthy ones.
type backend struct {
	waiting     prio.Entry[int, *backend] // in the queue, if it has a call that may start
	firsts      []int                     // tasks that wait for their first call
	retries     prio.Queue[int64, *retry] // those whose backoff is over
	places      int                       // that its turns hold
	retryWindow pacing.Window             // a retry stays in it until the width reflects its end

	running    int // calls in flight
	begun      int // calls ever
	successes  int
	narrowedAt time.Duration // of the last halving

	endings   []ending // that the width does not yet reflect, oldest first
	adjusting timer
}

// adjustDelay is how long after a call's end the width is adjusted. The calls that
// end at one instant then count together, whichever goroutine was first, so equal
// runs on a fake clock are equal.
const adjustDelay = time.Millisecond

// A ticket is what a backend knew when a call began.
type ticket struct {
	began  time.Duration
	number int  // counts from 1
	onIdle bool // no other call was in flight
}

// An ending is how and when a call ended.
type ending struct {
	began, at time.Duration
	verdict   verdict
	retry     bool
}

func (b *backend) begin(now time.Duration) ticket {
	b.begun++
	b.running++
	return ticket{began: now, number: b.begun, onIdle: b.running == 1}
}

// end notes how a call ended. It reports whether the call had the server to
// itself, so that overload cannot have made it fail.
func (b *backend) end(c *call, v verdict, now time.Duration) (alone bool) {
	b.running--
	b.endings = append(b.endings, ending{c.ticket.began, now, v, c.retry != nil})
	return c.ticket.onIdle && c.ticket.number == b.begun
}

// successesBefore counts the calls that succeeded before the present moment.
func (b *backend) successesBefore(now time.Duration) int {
	n := b.successes
	for i := 0; i < len(b.endings) && b.endings[i].at < now; i++ {
		if b.endings[i].verdict == succeeded {
			n++
		}
	}
	return n
}

// adjust fits the width to the calls that ended before the present moment.
func (b *backend) adjust(now time.Duration, limit int) {
	width, load := &b.retryWindow.Width, b.running+len(b.endings)
	halve, most := false, limit
	for len(b.endings) > 0 && b.endings[0].at < now {
		e := b.endings[0]
		b.endings = b.endings[1:]
		if e.retry {
			b.retryWindow.Leave()
		}
		switch e.verdict {
		case succeeded:
			b.successes++
			*width = min(*width, limit-1) + 1
			load--
		case timedOut:
			most = widthAfterTimeout
		}
		// Calls that began before the last halving show the same overload, and do not halve again.
		halve = halve || e.verdict.passing() && e.began >= b.narrowedAt
	}
	if halve {
		*width, b.narrowedAt = max(min(*width, load)/2, 1), now
	}
	*width = min(*width, most)
}
