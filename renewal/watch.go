package renewal

import "context"

// A watch waits for one context on behalf of all the leases that share it. A
// context.AfterFunc for each would add half again to an idle lease's memory.
type watch struct {
	done   <-chan struct{}
	stop   func() bool
	leases map[*Lease]struct{}
}

// watch arranges for l to be looked at when its context ends.
func (s *Supervisor) watch(l *Lease) {
	done := l.ctx.Done()
	if done == nil {
		return
	}
	w := s.watches[done]
	if w == nil {
		w = &watch{done: done, leases: map[*Lease]struct{}{}}
		w.stop = context.AfterFunc(l.ctx, func() { s.cancelled(w) })
		s.watches[done] = w
	}
	l.watch, w.leases[l] = w, struct{}{}
}

func (s *Supervisor) unwatch(l *Lease) {
	w := l.watch
	l.watch = nil
	delete(w.leases, l)
	if len(w.leases) == 0 {
		w.stop()
		delete(s.watches, w.done)
	}
}

func (s *Supervisor) cancelled(w *watch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for l := range w.leases {
		s.lapse(l, now)
		s.reschedule(l, now)
	}
	s.arm(now)
}
