package ephemeraltest

import (
	"slices"
	"sync"
	"time"
)

// A server plays a [Backend]. It needs no goroutine, because every call takes
// equally long and none is withdrawn, so a call's end follows from its start.
//
// It takes the calls of one moment in address order, so that the scheduler does
// not decide which are refused. A call may thus lose its place to one that
// arrives after it, but only before any time has passed.
type server struct {
	Backend
	start time.Time

	mu      sync.Mutex
	now     time.Time   // the latest moment at which a call came
	tickets []*ticket   // of the calls taken at that moment, in address order
	before  []time.Time // when the last Capacity calls of earlier moments end, oldest first
	after   []time.Time // the same, with the tickets' calls
}

// A ticket is a Close call's place at a server.
type ticket struct {
	instance *Instance
	delay    time.Duration // until the server is done with it; guarded by server.mu
	refused  chan struct{} // closed if it has no place
}

func (s *server) downAt(t time.Time) bool {
	since := t.Round(0).Sub(s.start) - s.DownAfter
	return since >= 0 && since < s.DownFor
}

// upFrom returns the first time from t on at which the server is up.
func (s *server) upFrom(t time.Time) time.Time {
	if s.downAt(t) {
		return s.start.Add(s.DownAfter).Add(s.DownFor)
	}
	return t
}

// admit returns the ticket for a Close of in that comes now.
func (s *server) admit(in *Instance, now time.Time) *ticket {
	t := &ticket{instance: in, delay: max(s.Latency, 0), refused: make(chan struct{})}
	if s.Capacity <= 0 {
		return t
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !now.Equal(s.now) {
		s.now, s.tickets, s.before = now, nil, s.after
	}
	s.tickets = append(s.tickets, t)
	slices.SortStableFunc(s.tickets, func(a, b *ticket) int { return a.instance.history.compare(b.instance.history) })
	s.allot()
	return t
}

// allot gives each ticket its delay, and refuses those for which there is no room.
func (s *server) allot() {
	ends := slices.Clone(s.before)
	for i, t := range s.tickets {
		var wait time.Duration
		if len(ends) == s.Capacity {
			wait = max(ends[0].Sub(s.now), 0)
			if wait > 0 && !s.Queues {
				for _, t := range s.tickets[i:] {
					close(t.refused)
				}
				s.tickets = s.tickets[:i]
				break
			}
			ends = ends[1:]
		}
		t.delay = wait + max(s.Latency, 0)
		ends = append(ends, s.now.Add(t.delay))
	}
	s.after = ends
}

func (s *server) delayOf(t *ticket) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return t.delay
}
