package renewal

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/tflease/tflease/internal/core/alarm"
	"github.com/tflease/tflease/internal/core/pacing"
	"github.com/tflease/tflease/internal/core/prio"
	"github.com/tflease/tflease/internal/core/tally"
)

// A wall clock that has moved this far against the running time has jumped.
const jumpThreshold = 100 * time.Millisecond

// A Supervisor drives any number of leases. It is safe for concurrent use.
type Supervisor struct {
	policy policy
	clock  clock.Clock
	notify func(Event)

	mu      sync.Mutex // never held during Renew
	alarm   *alarm.Alarm
	origin  time.Time                         // the wall time at zero elapsed time, when the queue was last ordered
	queue   prio.Queue[time.Duration, *Lease] // the leases that have a deadline
	watches map[<-chan struct{}]*watch
	spare   bool // a worker has been started, and has not yet taken the lock
	started uint32
}

// NewSupervisor returns a Supervisor with no leases. It starts nothing.
func NewSupervisor(cfg Config) *Supervisor {
	if cfg.Clock == nil {
		cfg.Clock = clock.New()
	}
	s := &Supervisor{policy: newPolicy(cfg), clock: cfg.Clock, notify: cfg.Notify, watches: map[<-chan struct{}]*watch{}}
	s.alarm = alarm.New(s.clock, &s.mu, s.work)
	return s
}

// Start begins to renew a lease, as first says, until it is lost or stopped or
// ctx ends. It does not block or fail. The caller must call [Lease.Stop]. r
// may be nil if first has no RenewAt.
func (s *Supervisor) Start(ctx context.Context, r Renewer, first Request) *Lease {
	first.Private = slices.Clone(first.Private)
	l := &Lease{supervisor: s, ctx: ctx, renewer: r}
	l.queued.Value = l
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	s.started++
	l.id = s.started
	l.take(now, first)
	if l.pending() {
		if keyed, ok := r.(pacing.Keyed); ok {
			l.id = keyed.JitterKey()
		}
		s.watch(l)
	}
	s.reschedule(l, now)
	s.arm(now)
	return l
}

// now reads the clock. The queue is ordered by running time, so that timeouts
// ignore the wall clock; when that jumps, the deadlines are worked out anew.
func (s *Supervisor) now() alarm.Instant {
	now := s.alarm.Now()
	if origin := now.Wall.Add(-now.Elapsed); origin.Sub(s.origin).Abs() > jumpThreshold {
		s.origin = origin
		for _, e := range s.queue.Entries() {
			e.Value.jumped(now)
			s.queue.Set(e, e.Value.deadline(now))
		}
	}
	return now
}

// work makes calls until none is due. It is entered with the lock held, and
// releases it.
//
// Before each call it sets a timer or starts another worker for the next
// deadline. So a call that blocks delays no other, while quick calls that are
// due together share a few goroutines.
func (s *Supervisor) work() {
	for now := s.now(); ; {
		c := s.nextCall(now)
		s.arm(now)
		s.mu.Unlock()
		if c == nil {
			return
		}
		c.run(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.arm(s.finish(c))
		})
		s.mu.Lock()
		now = s.finish(c)
	}
}

// earliest returns the first deadline, or alarm.Never.
func (s *Supervisor) earliest() time.Duration {
	if e := s.queue.First(); e != nil {
		return e.Priority()
	}
	return alarm.Never
}

// nextCall handles the deadlines that have come, up to one that starts a call,
// and returns that call or nil.
func (s *Supervisor) nextCall(now alarm.Instant) *call {
	for s.earliest() <= now.Elapsed {
		l := s.queue.First().Value
		s.lapse(l, now)
		if l.call != nil && l.call.ended.Load() {
			s.deliver(l.call, now)
			continue
		}
		e := l.tick(&s.policy, now)
		s.apply(l, now, e)
		s.reschedule(l, now)
		if e.event == EventRenewing {
			l.call = newCall(l)
			return l.call
		}
	}
	return nil
}

// finish takes the reply of a call that has ended, and returns the time.
func (s *Supervisor) finish(c *call) alarm.Instant {
	now := s.now()
	s.deliver(c, now)
	return now
}

// deliver gives a call's reply to its lease, unless it was delivered before or the lease has stopped.
func (s *Supervisor) deliver(c *call, now alarm.Instant) {
	l := c.lease
	if c.released || l.stopped {
		return
	}
	s.lapse(l, now)
	c.release()
	s.apply(l, now, l.returned(&s.policy, now, c.reply))
	s.reschedule(l, now)
}

func (s *Supervisor) lapse(l *Lease, now alarm.Instant) {
	var cause error
	if l.watch != nil && l.ctx.Err() != nil {
		cause = context.Cause(l.ctx)
	}
	s.apply(l, now, l.lapse(now, cause))
}

func (s *Supervisor) apply(l *Lease, now alarm.Instant, e effect) {
	if e.event == EventLost {
		l.publish() // Live must be false by the time the event is seen
	}
	if e.cancel != nil {
		l.call.cancel(e.cancel)
	}
	if e.event != noEvent && s.notify != nil {
		event := Event{Kind: e.event, Renewer: l.renewer, Time: now.Wall, Elapsed: e.elapsed, RenewAt: e.next, Diagnostics: tally.Diagnostics(e.diags)}
		if e.event == EventRenewed || e.event == EventRetrying {
			event.ExpiresAt = l.req.ExpiresAt
		}
		s.notify(event)
	}
}

// reschedule updates l's status, queue entry and watch after its machine has changed.
func (s *Supervisor) reschedule(l *Lease, now alarm.Instant) {
	l.publish()
	if at := l.deadline(now); at == alarm.Never {
		s.queue.Remove(&l.queued)
	} else {
		s.queue.Set(&l.queued, at)
	}
	if l.watch != nil && !l.cancellable() {
		s.unwatch(l)
	}
}

// arm sets the timer for the earliest deadline, or starts a worker if that has come.
func (s *Supervisor) arm(now alarm.Instant) {
	switch at := s.earliest(); {
	case at == alarm.Never:
		s.alarm.Stop()
	case s.spare:
	case at <= now.Elapsed:
		s.spare = true
		go func() {
			s.mu.Lock()
			s.spare = false
			s.work()
		}()
	default:
		s.alarm.RingBy(min(at, alarm.Add(now.Elapsed, pacing.LongestTimer)))
	}
}
