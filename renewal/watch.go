package renewal

import "context"

// A watch waits for one context on behalf of all the leases that share it. A
// context.AfterFunc for each would add half again to a lease's memory, and
// container/list a tenth, so the leases themselves are the list's elements.
type watch struct {
	done  <-chan struct{}
	stop  func() bool
	first *Lease // of a list through prev and next
}

// watch arranges for l to be looked at when its context ends.
func (s *Supervisor) watch(l *Lease) {
	done := l.ctx.Done()
	if done == nil {
		return
	}
	w := s.watches[done]
	if w == nil {
		w = &watch{done: done}
		w.stop = context.AfterFunc(l.ctx, func() { s.cancelled(w) })
		s.watches[done] = w
	}
	if w.first != nil {
		w.first.prev = l
	}
	l.watch, l.next, w.first = w, w.first, l
}

func (s *Supervisor) unwatch(l *Lease) {
	w := l.watch
	if l.next != nil {
		l.next.prev = l.prev
	}
	if l.prev != nil {
		l.prev.next = l.next
	} else {
		w.first = l.next
	}
	l.watch, l.prev, l.next = nil, nil, nil
	if w.first == nil {
		w.stop()
		delete(s.watches, w.done)
	}
}

func (s *Supervisor) cancelled(w *watch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for l := w.first; l != nil; {
		next := l.next
		s.lapse(l, now)
		s.reschedule(l, now)
		l = next
	}
	s.arm(now)
}
